//! Allgather: a [tree] to each host's leader, [Bruck's pattern](bruck) among the leaders, and a
//! [pipeline] within each host. If hosts' ranks interleave, the parts are [staged](Staging) in
//! another order; if they are too long for that, the team works as one level.

use super::algorithm::{bruck, pipeline, tree};
use super::buffers::Scratch;
use super::levels::Staging;
use super::{Buffers, Parts, SEGMENT, check_len};
use crate::Element;
use crate::heap::Region;
use crate::team::round::Collective;
use crate::team::{CallKind, Origin, Team};

impl Team {
    /// Returns every member's value, by rank. Collective.
    #[inline]
    #[track_caller]
    pub fn allgather<T: Element>(&self, value: T) -> Vec<T> {
        let mut all = vec![value; self.n_pes()];
        self.allgather_in_place(&mut all);
        all
    }

    /// Joins all members' sources, which are equally long, in every `destination`. Collective.
    ///
    /// # Panics
    /// If `destination` is not as long as all sources together.
    #[inline]
    #[track_caller]
    pub fn allgather_into<T: Element>(&self, source: &[T], destination: &mut [T]) {
        let total = source.len().saturating_mul(self.n_pes());
        check_len("destination", destination.len(), total);
        let parts = Parts::Equal(size_of_val(source));
        self.allgather_bytes(
            Buffers::apart(source, destination),
            &parts,
            Origin::caller(),
        );
    }

    /// Takes `values` as one equal part for each member, and fills in the others' from theirs.
    /// Collective.
    ///
    /// # Panics
    /// If the length is not a multiple of the team's size.
    #[inline]
    #[track_caller]
    pub fn allgather_in_place<T: Element>(&self, values: &mut [T]) {
        let parts = Parts::Equal(self.part_of("slice", values.len()) * size_of::<T>());
        self.allgather_bytes(Buffers::in_place(values), &parts, Origin::caller());
    }

    /// Joins sources of differing lengths in every `destination`. All members give the same
    /// `counts`: those lengths, by rank. Collective.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// let mine = vec![7u8; world.my_pe() + 1];
    /// let counts = world.allgather(mine.len());
    /// let mut all = vec![0; counts.iter().sum()];
    /// world.allgather_varying(&mine, &mut all, &counts);
    /// # assert!(all.iter().all(|&byte| byte == 7));
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is not one count for each member, or a slice's length does not match them.
    #[track_caller]
    pub fn allgather_varying<T: Element>(
        &self,
        source: &[T],
        destination: &mut [T],
        counts: &[usize],
    ) {
        check_len("destination", destination.len(), self.total_of(counts));
        check_len("source", source.len(), counts[self.my_pe()]);
        let parts = Parts::varying(counts, size_of::<T>());
        self.allgather_bytes(
            Buffers::apart(source, destination),
            &parts,
            Origin::caller(),
        );
    }

    /// The destination holds exactly the parts. In place, the input is this member's part of it.
    pub(crate) fn allgather_bytes(&self, mut buffers: Buffers, parts: &Parts, origin: Origin) {
        let call = parts.call([CallKind::Allgather, CallKind::AllgatherVarying], 0, origin);
        let (total, mine) = (parts.edge(self.n_pes()), parts.of(self.my_pe()));
        self.collective(call, |collective| {
            if self.round_carries(total) {
                let all = buffers.destination;
                all[..mine.start].fill(0);
                all[mine.end..].fill(0);
                if let Some(source) = buffers.source {
                    all[mine].copy_from_slice(source);
                }
                return collective.share(all);
            }
            if collective.gather_on_host(&mut buffers, parts, None) {
                return;
            }
            if let Some(source) = buffers.source {
                Region::from(&mut buffers.destination[mine]).copy_from(source);
            }
            collective.allgather_by_messages(buffers.destination, parts);
        });
    }
}

impl Collective<'_> {
    fn allgather_by_messages(&self, all: &mut [u8], parts: &Parts) {
        let in_order = self.team.is_in_host_order();
        if self.team.is_on_one_host() || (!in_order && all.len() > SEGMENT) {
            return self.in_team(|team| bruck::allgather(team, all, &|rank| parts.edge(rank)));
        }
        let staging = Staging::new(self.team, parts);
        let exchange = |staged: &mut [u8]| {
            self.in_levels(0, |levels| {
                tree::gather(levels.host, staged, &staging.neighbour_edge(), levels.head);
                if let Some(heads) = levels.heads {
                    bruck::allgather(heads, staged, &staging.host_edge());
                }
                pipeline::broadcast(levels.host, &mut Buffers::in_place(staged), levels.head);
            });
        };
        if in_order {
            return exchange(all);
        }
        let mut staged = Scratch::new(all.len());
        staged[staging.mine()].copy_from_slice(&all[parts.of(self.team.my_pe())]);
        exchange(&mut staged);
        staging.empty(&staged, all);
    }
}
