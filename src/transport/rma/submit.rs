//! The two ways to hand work to the network: the thread's own ring, or the engine's lock.
//!
//! A ring serves all destinations, so its size does not grow with the job. A thread keeps its ring
//! until the kernel says that the thread is gone. No destructor is involved, so the thread's order
//! holds to its last instruction. The ring then goes to a new thread.

use crate::lock::Lock;
use crate::sys;
use crate::transport::base::context::Ctx;
use crate::transport::base::loan::Loan;
use crate::transport::base::peer::Peer;
use crate::transport::net::ring::Ring;
use crate::transport::net::submission::Submission;
use crate::transport::progress::transport;
use crate::transport::tagged::router::Network;
use crate::transport::wait::{self, On, Wait};
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;

const RING_WORDS: usize = 8192;
/// How many owners a new thread checks. More than one, so that few rings stay unused.
const CHECKS: usize = 4;

/// Every ring with the id of its thread, in the order in which they are to be checked.
static OWNERS: Lock<VecDeque<(u32, &'static Arc<Ring>)>> = Lock::new(VecDeque::new());

thread_local! {
    static MINE: Cell<Option<&'static Ring>> = const { Cell::new(None) };
}

impl Peer {
    /// Queues a short command without a lock.
    #[inline(always)]
    pub(super) fn submit(&self, ctx: Ctx, command: &[u64], answer: Option<Loan>) {
        let submission = Submission {
            pe: self.pe(),
            ctx,
            command,
            answer,
        };
        let ring = MINE.get().unwrap_or_else(adopt_ring);
        if !ring.has_room(submission.len()) {
            make_room(ring, submission.len());
        }
        // SAFETY: the ring is this thread's, and has room.
        unsafe { submission.write_to(ring) };
    }
}

#[cold]
fn adopt_ring() -> &'static Ring {
    let mut owners = OWNERS.lock();
    let abandoned = (0..CHECKS.min(owners.len())).find_map(|_| {
        owners.rotate_left(1);
        owners.pop_back_if(|(owner, _)| !sys::thread::exists(*owner))
    });
    drop(owners);
    let ring = abandoned.map_or_else(new_ring, |(_, ring)| ring);
    OWNERS.lock().push_back((sys::thread::id(), ring));
    MINE.set(Some(ring));
    ring
}

fn new_ring() -> &'static Arc<Ring> {
    let ring = Box::leak(Box::new(Arc::new(Ring::new(RING_WORDS))));
    transport::get().with_open_engine(|engine| engine.network().add_ring(ring.clone()));
    ring
}

#[cold]
fn make_room(ring: &Ring, len: usize) {
    transport::get().poll_without_flushing();
    wait_for_room(|| ring.has_room(len));
}

fn wait_for_room(has_room: impl FnMut() -> bool) {
    wait::until(
        Wait::new(On::Network, &|| "room in the network's queues".into()),
        has_room,
    );
}

/// Gives the network work that follows all that threads have submitted, and waits while its queues
/// are over their limit.
#[track_caller]
pub(super) fn with_network(work: impl FnOnce(&mut Network)) {
    let transport = transport::get();
    let has_room = transport.with_open_engine(|engine| {
        let network = engine.network();
        network.drain_rings();
        work(network);
        network.has_room()
    });
    if !has_room {
        wait_for_room(|| {
            transport
                .with_engine(|engine| engine.router.network.as_ref().is_none_or(Network::has_room))
        });
    }
}
