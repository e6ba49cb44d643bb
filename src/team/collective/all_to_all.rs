//! All-to-all: the calls, and the opening round. [`transpose`](super::transpose) has the algorithms.

use super::algorithm::bruck;
use super::buffers::Scratch;
use super::parts::checksum;
use super::spread::{Exchange, Spread};
use super::{Buffers, Parts, check_len};
use crate::Element;
use crate::job;
use crate::team::round::{Collective, Flow};
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::wait::steps;
use bytemuck::Pod;

/// All-to-all: part `j` of member `i`'s source becomes part `i` of member `j`'s destination.
impl Team {
    /// Exchanges equal parts. Collective.
    ///
    /// # Panics
    /// If the slices differ in length, or that is not a multiple of the team's size.
    #[track_caller]
    pub fn all_to_all<T: Element>(&self, source: &[T], destination: &mut [T]) {
        check_len("destination", destination.len(), source.len());
        let parts = Parts::Equal(self.part_of("source", source.len()) * size_of::<T>());
        let (buffers, both) = (
            Buffers::apart(source, destination),
            Spread::of::<T>(&parts, 1),
        );
        self.all_to_all_bytes(buffers, &both, &both, Origin::caller());
    }

    /// Exchanges the equal parts of one slice. Collective.
    ///
    /// # Panics
    /// If the length is not a multiple of the team's size.
    #[track_caller]
    pub fn all_to_all_in_place<T: Element>(&self, values: &mut [T]) {
        self.transpose(values, Origin::caller());
    }

    #[track_caller]
    pub(crate) fn transpose<T: Pod>(&self, values: &mut [T], origin: Origin) {
        let parts = Parts::Equal(self.part_of("slice", values.len()) * size_of::<T>());
        let both = Spread::of::<T>(&parts, 1);
        self.all_to_all_bytes(Buffers::in_place(values), &both, &both, origin);
    }

    /// Exchanges parts of `count` elements, using only every `source_stride`-th element of `source`
    /// and every `destination_stride`-th of `destination`, from the first on. Collective.
    ///
    /// # Panics
    /// If a stride is 0, or a slice ends before its last such element.
    #[track_caller]
    pub fn all_to_all_strided<T: Element>(
        &self,
        source: &[T],
        source_stride: usize,
        destination: &mut [T],
        destination_stride: usize,
        count: usize,
    ) {
        let total = count.saturating_mul(self.n_pes());
        check_reach("source", source.len(), total, source_stride);
        check_reach("destination", destination.len(), total, destination_stride);
        let parts = Parts::Equal(count * size_of::<T>());
        self.all_to_all_bytes(
            Buffers::apart(source, destination),
            &Spread::of::<T>(&parts, source_stride),
            &Spread::of::<T>(&parts, destination_stride),
            Origin::caller(),
        );
    }

    /// Exchanges parts of differing lengths, which lie back to back. This member sends
    /// `source_counts[j]` elements to member `j`, and gets `destination_counts[j]` from it; if that
    /// member expects otherwise, the job ends. Collective.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// let giving = vec![world.my_pe() + 1; world.n_pes()];
    /// let source = vec![0.5; giving.iter().sum()];
    /// let mut getting = giving.clone();
    /// world.all_to_all_in_place(&mut getting);
    /// let mut destination = vec![0.0; getting.iter().sum()];
    /// world.all_to_all_varying(&source, &giving, &mut destination, &getting);
    /// # assert!(destination.iter().all(|&x| x == 0.5));
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Panics
    /// If there is not one count for each member, or a slice's length is not its counts' sum.
    #[track_caller]
    pub fn all_to_all_varying<T: Element>(
        &self,
        source: &[T],
        source_counts: &[usize],
        destination: &mut [T],
        destination_counts: &[usize],
    ) {
        check_len("source", source.len(), self.total_of(source_counts));
        let total = self.total_of(destination_counts);
        check_len("destination", destination.len(), total);
        self.all_to_all_bytes(
            Buffers::apart(source, destination),
            &Spread::of::<T>(&Parts::varying(source_counts, size_of::<T>()), 1),
            &Spread::of::<T>(&Parts::varying(destination_counts, size_of::<T>()), 1),
            Origin::caller(),
        );
    }

    /// The buffers reach to their spreads' last elements. In place, the two spreads are the same.
    pub(crate) fn all_to_all_bytes(
        &self,
        mut buffers: Buffers,
        from: &Spread,
        to: &Spread,
        origin: Origin,
    ) {
        let exchange = Exchange::new(&mut buffers, from, to);
        if let Parts::Equal(len) = *from.parts {
            let call = Call::all_to_all(len, from.size, origin);
            return self.run(call, async |collective| {
                collective.exchange(&exchange, len).await
            });
        }
        let call = Call::new(CallKind::AllToAllVarying, origin).with([from.size, 0]);
        self.collective(call, |collective| {
            let Counts { widest, total, .. } = collective.compare_counts(from, to);
            steps::run(&|| self.awaiting(&call), async {
                if widest > 0 && !collective.all_to_all_on_host(&exchange, widest).await {
                    exchange
                        .by_messages(collective.members(), widest, total)
                        .await;
                }
            });
        });
    }
}

impl Call {
    /// For equal parts of `len` bytes, and elements of `size`.
    #[inline]
    pub(crate) fn all_to_all(len: usize, size: usize, origin: Origin) -> Self {
        Self::new(CallKind::AllToAll, origin).with([len, size])
    }
}

#[track_caller]
fn check_reach(buffer: &str, len: usize, count: usize, stride: usize) {
    assert!(
        stride > 0,
        "the {buffer}'s stride is 0; it must be at least 1"
    );
    assert!(
        count <= len.div_ceil(stride),
        "the {buffer} has {len} elements, too few for {count} at a stride of {stride}"
    );
}

/// What the members' varying parts come to, in bytes.
#[derive(Clone, Copy, Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Counts {
    /// Each part adds a checksum at its sender and subtracts one at its receiver.
    balance: usize,
    widest: usize,
    total: usize,
}

impl Collective<'_> {
    /// Exchanges the equal parts of buffers that are equally long, and whose elements have `size` bytes.
    pub(crate) async fn all_to_all(&mut self, mut buffers: Buffers<'_>, size: usize) {
        let len = buffers.destination.len() / self.team.n_pes();
        let parts = &Parts::Equal(len);
        let both = Spread {
            parts,
            size,
            stride: 1,
        };
        self.exchange(&Exchange::new(&mut buffers, &both, &both), len)
            .await;
    }

    /// Each part has `len` bytes. If they are short, every member gets all of them.
    async fn exchange(&mut self, exchange: &Exchange<'_>, len: usize) {
        let (n, me, all) = (self.team.n_pes(), self.team.my_pe(), &(0..len));
        if self.team.can_share(n * len) {
            let mut packed = Scratch::new(if exchange.from.stride > 1 { n * len } else { 0 });
            let row = exchange.packed(n, len, &mut packed);
            let rows = self.share_rows(row).await;
            for from in 0..n {
                exchange.unpack(from, all, rows.bytes()[(from * n + me) * len..].into());
            }
        } else if !self.all_to_all_on_host(exchange, len).await {
            let data = exchange.by_messages(self.members(), len, len.saturating_mul(n * n));
            self.beside_round(Flow::FromAll, data).await;
        }
    }

    /// The opening round for varying parts. It ends the job unless the members agree on them.
    fn compare_counts(&mut self, from: &Spread, to: &Spread) -> Counts {
        let (n, me) = (self.team.n_pes(), self.team.my_pe());
        let (giving, getting) = (|j| from.parts.of(j).len(), |j| to.parts.of(j).len());
        let balance = (0..n).fold(0usize, |sum, j| {
            sum.wrapping_add(checksum(&[me, j, giving(j)]))
                .wrapping_sub(checksum(&[j, me, getting(j)]))
        });
        let mut found = [Counts {
            balance,
            widest: from.parts.longest(),
            total: from.parts.edge(n),
        }];
        self.round(&mut found, |ours, theirs| {
            let (ours, theirs) = (&mut ours[0], theirs[0]);
            ours.balance = ours.balance.wrapping_add(theirs.balance);
            ours.widest = ours.widest.max(theirs.widest);
            ours.total += theirs.total;
        });
        if found[0].balance != 0 {
            let mut coming: Vec<_> = (0..n).map(giving).collect();
            let (team, blocks) = (self.members().all(), bytemuck::cast_slice_mut(&mut coming));
            steps::run(
                &|| self.team.awaiting(&self.call),
                bruck::all_to_all(team, blocks),
            );
            if let Some(j) = (0..n).find(|&j| coming[j] != getting(j)) {
                job::report(format_args!(
                    "member {me} expects {} elements from member {j}, which sends {}",
                    getting(j) / to.size,
                    coming[j] / to.size
                ));
            }
            self.disagree_about("the counts");
        }
        found[0]
    }
}
