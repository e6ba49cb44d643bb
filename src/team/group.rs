//! Blocking messages among a list of PEs, from which collectives are built.
//!
//! All of a team's collective traffic has one tag: messages from one sender match in order, and
//! members run the same steps. A long send waits for its receive, so an algorithm whose members
//! send to each other in a cycle must do so in [`Group::exchange`].

use crate::heap::Region;
use crate::job::{self, Pe};
use crate::transport;
use crate::transport::tagged::{Channel, Envelope, Outcome, Request, Selector};
use crate::transport::wait::{self, On};

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub pes: &'a [Pe],
    /// This PE's index in `pes`.
    pub me: usize,
    pub channel: Channel,
    pub tag: u64,
    /// What the messages are for, in the report of a stuck wait.
    pub describe: &'a dyn Fn() -> String,
}

impl Group<'_> {
    /// Sends and receives at once, to and from the given indices. Returns the bytes received.
    pub fn exchange(
        &self,
        send: Option<(usize, &[u8])>,
        receive: Option<(usize, &mut [u8])>,
    ) -> usize {
        let (transport, Self { channel, tag, .. }) = (transport::get(), *self);
        let (sent, received) = (Request::default(), Request::default());
        let (to, from) = (
            send.map(|(to, _)| self.pes[to]),
            receive.as_ref().map(|(from, _)| self.pes[*from]),
        );
        let end = |pe, request| wait::request::outcome(request, On::Sender(pe), self.describe);
        transport.assert_open();
        job::NoUnwind("a collective").run(|| {
            // SAFETY: both requests and their buffers outlive the waits below.
            unsafe {
                if let Some((_, buffer)) = receive {
                    transport.receive(
                        Selector {
                            channel,
                            source: from,
                            tag,
                            ignore: 0,
                        },
                        Region::from(buffer).into(),
                        &received,
                    );
                }
                if let Some((to, bytes)) = send {
                    transport.send(
                        self.pes[to],
                        Envelope {
                            channel,
                            tag,
                            data: 0,
                        },
                        bytes.into(),
                        &sent,
                    );
                }
            }
            let len = match from.map(|pe| end(pe, &received)) {
                Some(Outcome::Received(header)) => header.len,
                Some(Outcome::TooLong(header)) => job::fatal(format_args!(
                    "{} sent {} bytes, more than expected, in {}",
                    header.source,
                    header.len,
                    (self.describe)()
                )),
                _ => 0,
            };
            if let Some(pe) = to {
                end(pe, &sent);
            }
            len
        })
    }

    pub fn len(&self) -> usize {
        self.pes.len()
    }

    /// An exchange whose lengths both sides know. An empty buffer makes no message, and its index
    /// is then not looked at.
    pub fn swap(&self, to: usize, out: &[u8], from: usize, into: &mut [u8]) {
        let expected = into.len();
        if out.is_empty() && expected == 0 {
            return;
        }
        let received = self.exchange(
            (!out.is_empty()).then_some((to, out)),
            (expected > 0).then_some((from, into)),
        );
        if received != expected {
            job::fatal(format_args!(
                "{} sent {received} bytes instead of {expected} in {}",
                self.pes[from],
                (self.describe)()
            ));
        }
    }

    pub fn send(&self, to: usize, bytes: &[u8]) {
        self.swap(to, bytes, to, &mut []);
    }

    pub fn receive(&self, from: usize, bytes: &mut [u8]) {
        self.swap(from, &[], from, bytes);
    }
}
