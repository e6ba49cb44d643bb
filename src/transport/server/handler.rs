//! What the server runs.

use crate::transport::tagged::Header;

/// The server's thread makes all the calls. A panic in one ends the job.
pub(crate) trait Handler: Send + Sync {
    /// Handles one request. The header has its sender, and the word that was sent beside it.
    fn handle(&self, header: Header, bytes: &[u8]);

    /// Does what no request causes, such as sending what is buffered.
    fn attend(&self, occasion: Occasion) -> Status {
        match occasion {
            Occasion::Closing => Status::Ended,
            Occasion::Drained | Occasion::Tick => Status::Idle,
        }
    }
}

/// Why the server attends to its handlers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// It has handled a request, and no other waits.
    Drained,
    /// Time has passed: a millisecond while anything happens, and otherwise twenty.
    Tick,
    /// Like a tick, once every PE has entered finalisation.
    Closing,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Status {
    Idle,
    /// The next tick should come soon.
    Busy,
    /// No request for the handler will come any more, so the server drops it.
    Ended,
}
