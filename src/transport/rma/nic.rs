//! `SYMHEAP_ATOMICS=nic`: every atomic operation is an `fi_atomic`, within a host too, since a NIC's
//! atomics and a CPU's do not exclude each other.

use super::submit::with_network;
use crate::heap::atomic::{Datatype, Op, Scalar};
use crate::heap::{Offset, Region};
use crate::transport::base::batch::Batch;
use crate::transport::base::completion::Completion;
use crate::transport::base::context::Ctx;
use crate::transport::base::loan::Loan;
use crate::transport::base::peer::Peer;
use crate::transport::fabric::endpoint::AtomicKind;
use crate::transport::net::command::words_for;
use crate::transport::net::config::LONGEST_ATOMIC;
use crate::transport::progress::transport;
use std::sync::OnceLock;

struct Abilities {
    provider: String,
    /// By operation and type, the most elements in one call; 0 if the provider lacks the pair.
    counts: Vec<Vec<usize>>,
}

static ABILITIES: OnceLock<Abilities> = OnceLock::new();

/// Records what `ask` says of each pair. It is called once.
pub(crate) fn learn(provider: &str, ask: impl Fn(AtomicKind) -> usize) {
    let by_type = |&op| {
        Datatype::ALL
            .iter()
            .map(|&datatype| ask(AtomicKind { op, datatype }))
            .collect()
    };
    ABILITIES.get_or_init(|| Abilities {
        provider: provider.into(),
        counts: Op::ALL.iter().map(by_type).collect(),
    });
}

/// Whether the pair can be used in this job. Where CPUs apply atomics, every pair can.
pub(crate) fn supports(op: Op, datatype: Datatype) -> bool {
    ABILITIES
        .get()
        .is_none_or(|nic| nic.counts[op as usize][datatype as usize] > 0)
}

/// Starts a batch. One on this host is also waited for, since no queue could hold back the loads and
/// stores that follow it.
///
/// # Safety
/// As for [`Peer::batch`].
#[track_caller]
pub(super) unsafe fn start<T: Scalar>(
    peer: &Peer,
    ctx: Ctx,
    array: Offset,
    batch: &Batch<T>,
    results: Option<Region>,
    done: Option<&Completion>,
) {
    let nic = ABILITIES.get().expect("start-up has asked the provider");
    let most = nic.counts[batch.op as usize][T::TYPE as usize].min(LONGEST_ATOMIC / size_of::<T>());
    assert!(
        most > 0,
        "{} has no atomic {} on {}; ask `World::supports_atomic` first, or unset SYMHEAP_ATOMICS",
        nic.provider,
        match batch.op {
            Op::SwapIfSameBits => "compare_exchange".into(),
            op => format!("{op:?}"),
        },
        std::any::type_name::<T>(),
    );
    let kind = AtomicKind {
        op: batch.op,
        datatype: T::TYPE,
    };
    let step = if batch.indices.is_some() { 1 } else { most };
    let start = |done: Option<&Completion>| {
        for first in (0..batch.count).step_by(step) {
            let len = step.min(batch.count - first) * size_of::<T>();
            let mut arguments = [0u64; 2 * LONGEST_ATOMIC / 8];
            let (operands, comparands) = arguments.split_at_mut(words_for(len));
            let [operands, comparands] = [operands, comparands].map(Region::from);
            for (position, offset) in (first..).zip((0..len).step_by(size_of::<T>())) {
                operands.store(offset, *batch.operands.at(position));
                comparands.store(offset, batch.compare);
            }
            let (at, start) = (
                array + batch.index(first) * size_of::<T>(),
                first * size_of::<T>(),
            );
            let room = results.map_or(Region::EMPTY, |all| all.slice(start..start + len));
            with_network(|network| {
                // SAFETY: the caller lends the results until `done`.
                let (room, now) = (unsafe { Loan::new(room, done) }, transport::get().now());
                network.nic_atomic((peer.pe(), ctx, at), (kind, len), &arguments, room, now);
            });
        }
    };
    if peer.is_same_host() {
        peer.waiting("an atomic operation on", start);
    } else {
        start(done.filter(|_| results.is_some()));
    }
}
