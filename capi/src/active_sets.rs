//! The deprecated collectives on active sets. A set becomes a team the first time that it is used.

#![allow(clippy::too_many_arguments, reason = "the specification's signatures")]

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::fmt;
use std::sync::{Arc, Mutex};

use bytemuck::Pod;

use crate::collectives::{self, AtRoot};
use crate::error::{Routine, fail};
use crate::native::Operator;
use crate::state::library;
use crate::state::slots::lock;
use crate::state::team::{Team, TeamConfig};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ActiveSet {
    start: c_int,
    log_stride: c_int,
    size: c_int,
}

static TEAMS: Mutex<BTreeMap<ActiveSet, Arc<Team>>> = Mutex::new(BTreeMap::new());

pub fn forget_all() {
    lock(&TEAMS).clear();
}

impl ActiveSet {
    pub fn new(start: c_int, log_stride: c_int, size: c_int) -> Self {
        // The stride of a set of one says nothing, and programs pass anything for it.
        Self {
            start,
            log_stride: if size == 1 { 0 } else { log_stride },
            size,
        }
    }

    #[inline]
    fn run(self, routine: Routine, collective: impl FnOnce(&Team)) {
        let world = &library::get(routine).world;
        if self == Self::new(0, 0, world.peers.len() as c_int) {
            collective(world);
        } else if let Some(team) = self.team(routine, world) {
            collective(&team);
        }
    }

    /// There is none for a PE outside the set, which no member waits for.
    fn team(self, routine: Routine, world: &Team) -> Option<Arc<Team>> {
        if let Some(team) = lock(&TEAMS).get(&self) {
            return Some(team.clone());
        }
        let Self {
            start,
            log_stride,
            size,
        } = self;
        let member = |index: c_int| start as usize + ((index as usize) << log_stride);
        let (me, n) = (world.core.my_pe(), world.peers.len());
        if start < 0 || size < 1 || !(0..32).contains(&log_stride) || member(size - 1) >= n {
            fail!(routine, "{self} does not lie within the {n} PEs of the job");
        }
        if !(member(0)..=member(size - 1)).contains(&me)
            || !(me - member(0)).is_multiple_of(1 << log_stride)
        {
            library::get(routine).warn(routine, format_args!("the caller is not in {self}"));
            return None;
        }
        let members: Vec<_> = (0..size).map(member).collect();
        let team = world
            .core
            .subteam(routine, &members)
            .unwrap_or_else(|error| fail!(routine, "{error}"));
        let team = Arc::new(Team::new(team, TeamConfig::default()));
        lock(&TEAMS).insert(self, team.clone());
        Some(team)
    }
}

impl fmt::Display for ActiveSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the active set with PE_start {}, logPE_stride {} and PE_size {}",
            self.start, self.log_stride, self.size
        )
    }
}

pub fn barrier(routine: Routine, set: ActiveSet) {
    set.run(routine, |team| team.core.barrier(routine));
}

pub fn sync(routine: Routine, set: ActiveSet) {
    set.run(routine, |team| team.core.sync(routine));
}

/// Defines routines as a collective on the set's team.
macro_rules! on_set {
    ($($name:ident($($parameter:ident: $type:ty),*) => $on_team:ident($($extra:expr)?);)*) => {$(
        #[inline(never)]
        pub unsafe fn $name<T: Pod>(routine: Routine, dest: *mut T, source: *const T, $($parameter: $type,)* set: ActiveSet) {
            // SAFETY: the crate's conditions.
            set.run(routine, |team| unsafe { collectives::$on_team(routine, team, dest, source, $($parameter,)* $($extra)?) });
        }
    )*};
}

on_set! {
    broadcast(nelems: usize, root: c_int) => broadcast_on(AtRoot::Leave);
    collect(nelems: usize) => collect_on();
    fcollect(nelems: usize) => fcollect_on();
    alltoall(nelems: usize) => alltoall_on();
    alltoalls(dst: isize, sst: isize, nelems: usize) => alltoalls_on();
}

#[inline(never)]
pub unsafe fn to_all<T: Pod, O: Operator<T>>(
    routine: Routine,
    dest: *mut T,
    source: *const T,
    count: c_int,
    set: ActiveSet,
) {
    let count =
        usize::try_from(count).unwrap_or_else(|_| fail!(routine, "nreduce {count} is negative"));
    // SAFETY: the crate's conditions.
    set.run(routine, |team| unsafe {
        collectives::reduce_on::<T, O>(routine, team, dest, source, count)
    });
}
