//! A value as one [message](crate::message).

use super::codec::{Value, decode_named, encode_named};
use crate::message::{Match, Status, To};
use crate::{Scope, Team};

/// The room that a receive tries first.
const USUAL: usize = 512;

/// [Values](crate::value) as [messages](crate::message). They share the tags and the order of the
/// team's other messages. None of these is collective, and each panics if the team has no such member.
impl Team {
    /// Like [`send`](Self::send), and so it may wait until the value has been received.
    #[track_caller]
    pub fn send_value<T: Value>(&self, to: impl Into<To>, value: &T) {
        self.send(to, &encoded(value));
    }

    /// Starts to send a copy of `value`.
    #[track_caller]
    pub fn send_value_nb<T: Value>(&self, scope: &Scope<'_>, to: impl Into<To>, value: &T) {
        self.send_owned(scope, to.into(), encoded(value));
    }

    /// Waits for a value of any length. The status counts its bytes.
    #[track_caller]
    pub fn recv_value<T: Value>(&self, from: impl Into<Match>) -> (T, Status) {
        let (from, mut bytes) = (from.into(), vec![0u8; USUAL]);
        loop {
            if let Ok(status) = self.recv(from, &mut bytes) {
                let sender = self.world_pe(status.source);
                return (decode_named(&bytes[..status.len], sender), status);
            }
            // The message was too long. Another thread may have taken it since.
            if let Ok(Some(status)) = self.try_probe::<u8>(from) {
                bytes = vec![0; status.len];
            }
        }
    }
}

fn encoded<T: Value>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(USUAL);
    encode_named(value, &mut bytes);
    bytes
}
