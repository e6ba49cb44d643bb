//! The sender's side. A handler of a control message returns `None` for a malformed one.

use super::claim::Claim;
use super::copy::{CopyJob, Job};
use super::state::{Rendezvous, Sending};
use crate::heap::Source;
use crate::job::Pe;
use crate::transport::shm::cross_memory::{CrossAddress, mapped};
use crate::transport::tagged::control::{Control, Part, RequestToSend};
use crate::transport::tagged::envelope::Envelope;
use crate::transport::tagged::request::{Request, RequestHandle};
use crate::transport::tagged::router::Router;

impl Rendezvous {
    /// `bytes` are in use until the handle is completed, or [`detach`](Self::detach) succeeds.
    pub fn request_to_send(
        &mut self,
        router: &mut Router,
        to: Pe,
        envelope: Envelope,
        bytes: Source<'static>,
        handle: RequestHandle,
    ) {
        let (topology, len, send) = (router.topology, bytes.len(), self.next_id());
        let claim = (topology.peer(to).is_same_host())
            .then(|| Claim::offer(topology))
            .flatten();
        let same_host = claim.as_ref().map(|(block, _)| {
            self.introduce(router, to);
            (block.offset(), CrossAddress::of(topology, bytes))
        });
        handle.set_id(send);
        self.sends.insert(
            send,
            Sending {
                bytes,
                left: len,
                handle,
                claim,
                copy: None,
            },
        );
        let request = RequestToSend { send, same_host };
        Control::RequestToSend {
            envelope,
            len,
            request,
        }
        .send(router, to, None);
    }

    /// The caller's bytes that a send still needs, if it needs any.
    pub fn lent_by(&self, request: &Request) -> Option<Source<'static>> {
        Some(self.sends.get(&request.id())?.bytes)
    }

    /// Lets a send go on from a `copy` of its bytes, and says whether the caller's are free now.
    /// They are not while the receiver or the network is reading them.
    pub fn detach(&mut self, request: &Request, copy: Vec<u8>) -> bool {
        let Some(sending) = self.sends.get_mut(&request.id()) else {
            return true;
        };
        let is_withdrawn = |(_, claim): &(_, Claim)| claim.withdraw();
        let is_idle = !request.is_matched() && sending.claim.as_ref().is_none_or(is_withdrawn);
        if is_idle {
            // SAFETY: the copy's bytes do not move, and are kept for as long as `bytes` is.
            sending.bytes = unsafe { Source::from(&sending.copy.insert(copy)[..]).assume_static() };
        }
        is_idle
    }

    /// Takes on the second half of a message, unless the receiver has got to it first.
    pub fn on_copy_half(
        &mut self,
        router: &mut Router,
        pe: Pe,
        [send, receive]: [u64; 2],
        into: CrossAddress,
    ) -> Option<()> {
        let process = self.neighbour(pe).process;
        let sending = self.sends.get(&send)?;
        let (from, &(_, claim)) = (sending.bytes, sending.claim.as_ref()?);
        // SAFETY: it is used only if the receiver loses the claim, and then waits for the answer.
        if let Some(to) = unsafe { into.resolve(router.topology, pe, process, from.len()) }
            && claim.take_second_half()
        {
            self.copies.push_back(CopyJob(Job::WriteHalf {
                pe,
                receive,
                from,
                to,
            }));
        }
        Some(())
    }

    pub fn on_clear_to_send(
        &mut self,
        router: &mut Router,
        pe: Pe,
        send: u64,
        part: Part,
    ) -> Option<()> {
        let sending = self
            .sends
            .get(&send)
            .filter(|sending| part.len <= sending.left)?;
        let from = sending.bytes.get(part.start, part.len)?;
        sending.handle.set_matched();
        if !router.topology.peer(pe).is_same_host() {
            return router.network().send_long(pe, send, from, part.via);
        }
        let to = mapped(router.topology, pe, part.via as usize, part.len)?.into();
        self.copies.push_back(CopyJob(Job::WritePart {
            pe,
            send,
            part,
            from,
            to,
        }));
        Some(())
    }

    pub fn on_finish(&mut self, send: u64) -> Option<()> {
        self.sends.remove(&send)?.handle.complete();
        Some(())
    }

    /// Counts bytes of a send as moved, and returns its handle if they were the last.
    #[must_use]
    pub fn count_sent(&mut self, send: u64, len: usize) -> Option<RequestHandle> {
        let sending = self.sends.get_mut(&send)?;
        sending.left -= len;
        (sending.left == 0)
            .then(|| self.sends.remove(&send))?
            .map(|sending| sending.handle)
    }
}
