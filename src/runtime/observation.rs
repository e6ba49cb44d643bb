//! Starts the recording that `SYMHEAP_STATS` and `SYMHEAP_TRACE` ask for, and prints the job's table.

use crate::error::Result;
use crate::team::{Origin, Parts, Team};
use crate::{job, trace, transport};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const ORIGIN: Origin = Origin::Routine("the job's statistics or timeline");
/// PEs compare clocks in a tree with this many children, over this many round trips.
const CHILDREN: usize = 8;
const TRIPS: usize = 16;

/// Whether any PE has asked for statistics.
static WANTS_TABLE: AtomicBool = AtomicBool::new(false);

/// Collective. Either all PEs have a path for the timeline, or none.
pub(super) fn start(world: &Team, wants_table: bool) -> Result<()> {
    let topology = transport::get().topology;
    if let Some(path) = &topology.settings.trace {
        let (me, job) = (topology.me, world.broadcast(fastrand::u64(..), 0));
        let created = if me.0 == 0 {
            trace::create(path, job)
        } else {
            Ok(())
        };
        world.agree_as(created, ORIGIN)?;
        let (host, zero) = (
            &topology.host_names[topology.peer(me).host()],
            align_clock(world),
        );
        world.agree_as(
            trace::open(path, job, (me, host), zero, topology.settings.trace_events),
            ORIGIN,
        )?;
    }
    WANTS_TABLE.store(wants_table, Relaxed);
    if wants_table || topology.settings.trace.is_some() {
        trace::start();
    }
    Ok(())
}

/// What this PE's clock read when PE 0 entered this function. The error is at most half of the quickest
/// round trip for each level of the tree, and none where PEs share a clock.
fn align_clock(world: &Team) -> u64 {
    let (me, mut zero) = (world.my_pe(), trace::clock());
    let receive = |pe, words: &mut [u64]| _ = world.recv(pe, words).expect("the message fits");
    if let Some(parent) = me.checked_sub(1).map(|rest| rest / CHILDREN) {
        let trip = |_| {
            let (sent, mut reply) = (trace::clock(), [0; 2]);
            world.send::<u64>(parent, &[]);
            receive(parent, &mut reply);
            (trace::clock() - sent, sent, reply)
        };
        let (time, sent, [their_now, their_zero]) =
            (0..TRIPS).map(trip).min().expect("there are trips");
        zero = match (sent..=sent + time).contains(&their_now) {
            true => their_zero,
            false => (sent + time / 2).saturating_sub(their_now - their_zero),
        };
    }
    for child in me * CHILDREN + 1..world.n_pes().min((me + 1) * CHILDREN + 1) {
        for _ in 0..TRIPS {
            receive(child, &mut []);
            world.send(child, &[trace::clock(), zero]);
        }
    }
    zero
}

/// Has PE 0 print the table, if it is wanted. Collective.
pub(super) fn report(world: &Team) {
    if !WANTS_TABLE.load(Relaxed) {
        return;
    }
    let record = trace::encode(&trace::totals());
    let _unlisted =
        trace::begin(|| trace::Event::new(trace::Kind::Collective, "statistics", ORIGIN));
    let parts = Parts::varying(&world.allgather(record.len()), 1);
    let mut all = vec![
        0;
        if world.my_pe() == 0 {
            parts.edge(world.n_pes())
        } else {
            0
        }
    ];
    world.gather_bytes(&record, &mut all, &parts, 0, ORIGIN);
    if world.my_pe() == 0 {
        let records = (0..world.n_pes()).map(|pe| &all[parts.of(pe)]);
        job::report(trace::table(records).unwrap_or_else(|error| error.to_string()));
    }
    // A failing exit elsewhere must not cut the table short.
    world.sync();
}
