//! The one protocol by which a PE says that it has finished.
//!
//! Finalisations are barriers, so all PEs number them alike. A *finalize notice* carries that
//! number, and counts only at a PE that has yet to enter the same one: its sender cannot go on
//! before then. So none has to be withdrawn when a C program initialises again. A notice follows
//! all that its sender has sent, and lists the tokens of the locks that it holds.
//!
//! **Cost.** A wait that has become suspect subscribes to the PEs that it depends on, and a
//! finalisation that has become suspect notifies its subscribers, or all if it holds a lock. Short
//! waits send nothing.

use crate::job::Pe;
use crate::lock::Lock;
use crate::transport::base::peer::Peer;
use crate::transport::progress::transport::Transport;
use crate::transport::tagged::{Channel, Envelope};
use std::collections::{BTreeMap, BTreeSet};

const SUBSCRIPTION: u64 = 0;
const NOTICE: u64 = 1;

struct Tracker {
    /// The finalisations that this PE has come out of, which is the number of the next.
    passed: u64,
    is_inside: bool,
    /// While this PE is in one that it announces, the tokens that it holds.
    announcing: Option<Vec<u64>>,
    subscribed: BTreeSet<Pe>,
    subscribers: Vec<Pe>,
    /// The PEs that have been sent this finalisation's notice.
    notified: BTreeSet<Pe>,
    /// Each PE's latest notice: its number and its tokens.
    notices: BTreeMap<Pe, (u64, Vec<u64>)>,
}

static TRACKER: Lock<Tracker> = Lock::new(Tracker {
    passed: 0,
    is_inside: false,
    announcing: None,
    subscribed: BTreeSet::new(),
    subscribers: Vec::new(),
    notified: BTreeSet::new(),
    notices: BTreeMap::new(),
});

/// Runs the barrier of a finalisation, once this PE's operations are complete. `held` lists the
/// tokens of its locks. It is `None` for a nested finalisation, which is not announced, since other
/// threads may work on.
pub(crate) fn during(held: Option<Vec<u64>>, barrier: impl FnOnce()) {
    let mut tracker = TRACKER.lock();
    (tracker.is_inside, tracker.announcing) = (true, held);
    drop(tracker);
    barrier();
    let mut tracker = TRACKER.lock();
    (tracker.is_inside, tracker.announcing) = (false, None);
    tracker.passed += 1;
    tracker.notified.clear();
}

/// Whether this PE is in a finalisation, where it is no fault that others are too.
pub(super) fn is_inside() -> bool {
    TRACKER.lock().is_inside
}

/// Reads subscriptions and notices, and sends the notices that are due.
pub(super) fn attend(transport: &Transport) {
    let tracker = &mut *TRACKER.lock();
    while let Some((header, bytes)) = transport.take_notification(Channel::FINALIZE) {
        if header.envelope.tag == SUBSCRIPTION {
            tracker.subscribers.push(header.source);
        } else {
            let notice = (header.envelope.data, bytemuck::pod_collect_to_vec(&bytes));
            tracker.notices.insert(header.source, notice);
        }
    }
    let Some(held) = &tracker.announcing else {
        return;
    };
    // Whoever waits for a lock does not know whom to subscribe to.
    let everybody = transport
        .topology
        .peers
        .iter()
        .filter(|_| !held.is_empty())
        .map(Peer::pe);
    for pe in everybody.chain(tracker.subscribers.iter().copied()) {
        if pe != transport.topology.me && tracker.notified.insert(pe) {
            transport.notify(
                pe,
                envelope(NOTICE, tracker.passed),
                bytemuck::cast_slice(held),
            );
        }
    }
}

fn envelope(tag: u64, data: u64) -> Envelope {
    Envelope {
        channel: Channel::FINALIZE,
        tag,
        data,
    }
}

/// Whether `pe` is known to wait for this PE to finalise. The first call subscribes to it.
pub(super) fn has_finished(transport: &Transport, pe: Pe) -> bool {
    let mut tracker = TRACKER.lock();
    if tracker.subscribed.insert(pe) {
        transport.notify(pe, envelope(SUBSCRIPTION, 0), &[]);
    }
    (tracker.notices.get(&pe)).is_some_and(|&(number, _)| number >= tracker.passed)
}

/// The PE that is known to have finished while it holds the lock with this token.
pub(super) fn holder_of(token: u64) -> Option<Pe> {
    let tracker = TRACKER.lock();
    let holds =
        |(number, held): &(u64, Vec<u64>)| *number >= tracker.passed && held.contains(&token);
    tracker
        .notices
        .iter()
        .find_map(|(&pe, notice)| holds(notice).then_some(pe))
}
