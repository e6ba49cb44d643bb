//! The receiver's side. A handler of a control message returns `None` for a malformed one.

use super::claim::{Claim, middle};
use super::copy::{CopyJob, Job};
use super::state::{Receiving, Rendezvous};
use crate::heap::Region;
use crate::job::{self, Pe};
use crate::transport::shm::cross_memory::{self, CrossAddress, mapped};
use crate::transport::tagged::control::{Control, Part, RequestToSend};
use crate::transport::tagged::request::RequestHandle;
use crate::transport::tagged::router::Router;

const WINDOW: usize = 64 << 10;
/// The most windows that one neighbour fills at a time.
const WINDOWS: usize = 4;
/// From this length on, two copies at once repay the control messages that arrange them.
const SHARE_FROM: usize = 64 << 10;

impl Rendezvous {
    /// Starts to move a message into `room`, which is in use until the handle is completed.
    pub fn accept(
        &mut self,
        router: &mut Router,
        source: Pe,
        request: RequestToSend,
        room: Region<'static>,
        handle: RequestHandle,
    ) {
        let (topology, len, send) = (router.topology, room.len(), request.send);
        handle.set_matched();
        if len == 0 {
            return Control::Finish { send }.send(router, source, Some(handle));
        }
        let receive = self.next_id();
        let receiving = Receiving {
            room,
            left: len,
            is_spoilt: false,
            handle,
            source,
            send,
            windows: None,
        };
        self.receives.insert(receive, receiving);
        let claimed = request.same_host.and_then(|(claim, bytes)| {
            let process = self.neighbour(source).process;
            // SAFETY: it is used only under the claim, and the sender then waits for `Finish`.
            let from = unsafe { bytes.resolve(topology, source, process, len) }?;
            let claim = Claim::of(topology, source, claim)?;
            claim.start_reading().then_some((claim, from))
        });
        let Some((claim, from)) = claimed else {
            return self.ask_for_all(router, receive);
        };
        let shared = (len >= SHARE_FROM && source != topology.me).then(|| {
            self.introduce(router, source);
            let into = CrossAddress::of(topology, room.source());
            Control::CopyHalf {
                send,
                receive,
                into,
            }
            .send(router, source, None);
            claim
        });
        self.copies.push_back(CopyJob(Job::Read {
            receive,
            from,
            to: room,
            shared,
        }));
    }

    pub fn on_half_copied(&mut self, router: &mut Router, receive: u64, done: bool) -> Option<()> {
        let len = self.receives.get(&receive)?.room.len();
        self.count_copied_in_place(router, receive, len - middle(len), done)
    }

    /// After the last of its bytes, the receive ends, or starts again if the kernel refused some.
    pub(super) fn count_copied_in_place(
        &mut self,
        router: &mut Router,
        receive: u64,
        len: usize,
        done: bool,
    ) -> Option<()> {
        let receiving = self.receives.get_mut(&receive)?;
        receiving.left = receiving.left.checked_sub(len)?;
        receiving.is_spoilt |= !done;
        match (receiving.left, receiving.is_spoilt) {
            (0, true) => self.ask_for_all(router, receive),
            (0, false) => {
                let Receiving {
                    source,
                    send,
                    handle,
                    ..
                } = self.receives.remove(&receive)?;
                Control::Finish { send }.send(router, source, Some(handle));
            }
            _ => {}
        }
        Some(())
    }

    /// Has the sender move all the bytes of a receive.
    fn ask_for_all(&mut self, router: &mut Router, receive: u64) {
        let receiving = self.receives.get_mut(&receive).expect("it has begun");
        let (topology, source, room) = (router.topology, receiving.source, receiving.room);
        receiving.left = room.len();
        if !topology.peer(source).is_same_host() {
            if !self.is_closing {
                router.network().receive_long(source, receive, room);
            }
        } else if let Some(at) = cross_memory::offset_of(topology, room.source()) {
            let (len, via) = (room.len(), at.0 as u64);
            self.clear_to_send(
                router,
                Part {
                    receive,
                    start: 0,
                    len,
                    via,
                },
            );
        } else {
            self.neighbour(source).waiting.push_back(receive);
            self.open_windows(router, source);
        }
    }

    /// Starts the receives from a neighbour that windows can be found for. Each neighbour has a
    /// share of its own, so none waits for another.
    fn open_windows(&mut self, router: &mut Router, source: Pe) {
        while let Some(&receive) = self.neighbour(source).waiting.front() {
            let whole = self.receives[&receive].room.len();
            let (total, sender) = (whole.min(WINDOWS * WINDOW), self.neighbour(source));
            if sender.windows + total > WINDOWS * WINDOW {
                return;
            }
            sender.windows += total;
            sender.waiting.pop_front();
            let windows = router.topology.segment.pool.take(total);
            let windows = windows.unwrap_or_else(|error| job::fatal(error));
            for start in (0..total).step_by(WINDOW) {
                let (len, via) = (
                    WINDOW.min(whole - start),
                    (windows.offset() + start).0 as u64,
                );
                self.clear_to_send(
                    router,
                    Part {
                        receive,
                        start,
                        len,
                        via,
                    },
                );
            }
            self.receives
                .get_mut(&receive)
                .expect("it has begun")
                .windows = Some(windows);
        }
    }

    /// Asks the sender for a part.
    pub fn clear_to_send(&self, router: &mut Router, part: Part) {
        let Receiving { source, send, .. } = self.receives[&part.receive];
        Control::ClearToSend { send, part }.send(router, source, None);
    }

    pub fn on_part_copied(&mut self, router: &mut Router, part: Part) -> Option<()> {
        let (topology, receiving) = (router.topology, self.receives.get(&part.receive)?);
        let (room, source) = (receiving.room, receiving.source);
        let place = room.get(part.start, part.len)?;
        (part.len <= receiving.left && topology.peer(source).is_same_host()).then_some(())?;
        let windows = receiving
            .windows
            .as_ref()
            .map_or(0, |block| block.region().len());
        if windows > 0 {
            place.copy_from(mapped(topology, topology.me, part.via as usize, part.len)?);
            let start = part.start + windows;
            if start < room.len() {
                let len = WINDOW.min(room.len() - start);
                self.clear_to_send(router, Part { start, len, ..part });
            }
        }
        if self.count_received(part.receive, part.len) {
            self.neighbour(source).windows -= windows;
            self.open_windows(router, source);
        }
        Some(())
    }

    /// Counts bytes that the sender has moved. If they were the last, it ends the receive and says so.
    pub fn count_received(&mut self, receive: u64, len: usize) -> bool {
        let receiving = self.receives.get_mut(&receive).expect("it has begun");
        receiving.left -= len;
        let ended = (receiving.left == 0)
            .then(|| self.receives.remove(&receive))
            .flatten();
        ended.map(|receiving| receiving.handle.complete()).is_some()
    }
}
