//! Allgather: a [tree] to each host's leader, [doubling] or [Bruck's pattern](bruck) among the leaders, and a
//! [pipeline] within each host. If hosts' ranks interleave, the parts are [staged](Staging) in
//! another order; if they are too long for that, the team works as one level.

use super::algorithm::{Edge, bruck, doubling, pipeline, tree};
use super::buffers::Scratch;
use super::levels::{Members, Staging};
use super::{Buffers, Parts, SEGMENT, WIDE, check_len, fits_round};
use crate::Element;
use crate::heap::copy_slice;
use crate::team::group::Group;
use crate::team::round::{Collective, Flow};
use crate::team::{Call, CallKind, Origin, Team};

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

    pub(crate) fn allgather_bytes(&self, buffers: Buffers, parts: &Parts, origin: Origin) {
        let call = Call::allgather(parts, origin);
        self.run(call, async |collective| {
            collective.allgather(buffers, parts).await
        });
    }
}

impl Call {
    #[inline]
    pub(crate) fn allgather(parts: &Parts, origin: Origin) -> Self {
        parts.call([CallKind::Allgather, CallKind::AllgatherVarying], 0, origin)
    }
}

impl Collective<'_> {
    /// The destination holds exactly the parts. In place, the input is this member's part of it.
    pub(crate) async fn allgather(&mut self, mut buffers: Buffers<'_>, parts: &Parts) {
        let (total, mine) = (parts.edge(self.team.n_pes()), parts.of(self.team.my_pe()));
        if fits_round(total) {
            let own = buffers.source.unwrap_or(&buffers.destination[mine.clone()]);
            let all = self.share(total, mine.start, own.into()).await;
            buffers.destination.copy_from_slice(all);
        } else if !self.gather_on_host(&mut buffers, parts, None).await {
            if let Some(source) = buffers.source {
                copy_slice(&mut buffers.destination[mine], source);
            }
            let data = by_messages(self.members(), buffers.destination, parts);
            self.beside_round(Flow::FromAll, data).await;
        }
    }
}

async fn by_messages(members: Members<'_>, all: &mut [u8], parts: &Parts) {
    let (team, in_order) = (members.team, members.team.is_in_host_order());
    let has_own_hosts = team.0.hosts.leaders.len() == team.n_pes();
    if team.is_on_one_host() || has_own_hosts || (!in_order && all.len() > SEGMENT) {
        return in_group(members.all(), all, &|rank| parts.edge(rank)).await;
    }
    let (staging, levels) = (Staging::new(team, parts), members.levels(0));
    let mut scratch = Scratch::new(if in_order { 0 } else { all.len() });
    if !in_order {
        copy_slice(&mut scratch[staging.mine()], &all[parts.of(team.my_pe())]);
    }
    let staged = if in_order { &mut *all } else { &mut *scratch };
    tree::gather(levels.host, staged, &staging.neighbour_edge(), levels.head).await;
    if let Some(heads) = levels.heads() {
        in_group(heads, staged, &staging.host_edge()).await;
    }
    pipeline::broadcast(levels.host, &mut Buffers::in_place(staged), levels.head).await;
    if !in_order {
        staging.empty(&scratch, all);
    }
}

async fn in_group(mut group: Group<'_>, blocks: &mut [u8], edge: Edge<'_>) {
    // A crowded group's tree saves messages, but sends more bytes and leaves cores idle.
    if blocks.len() > 2 * WIDE {
        group.per_core = 1;
    }
    match group.len().is_power_of_two() || group.is_crowded() {
        true => doubling::allgather(group, blocks, edge).await,
        false => bruck::allgather(group, blocks, edge).await,
    }
}
