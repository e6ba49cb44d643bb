//! All-to-all. Short parts are padded to one length, gathered on each host's leader and exchanged
//! in [Bruck's pattern](bruck). Long ones are swapped between each pair of members in turn.

use super::algorithm::{bruck, tree};
use super::buffers::Scratch;
use super::parts::checksum;
use super::{Buffers, Parts, SEGMENT, SMALL, check_len, pieces, whole};
use crate::job;
use crate::team::round::Collective;
use crate::team::{Call, CallKind, Origin, Team};
use bytemuck::Pod;
use std::ops::Range;

/// Up to this length, a part costs less to forward than to send by itself.
const SHORT: usize = 256;

/// Where the parts lie in one of the buffers.
pub(crate) struct Spread<'a> {
    /// As if the stride were 1.
    pub parts: &'a Parts,
    /// The bytes in an element.
    pub size: usize,
    /// The distance from one element to the next, in elements; at least 1.
    pub stride: usize,
}

impl<'a> Spread<'a> {
    fn of<T>(parts: &'a Parts, stride: usize) -> Self {
        Self {
            parts,
            size: size_of::<T>(),
            stride,
        }
    }

    /// The places of the elements of `dense`, a range as if the stride were 1.
    fn elements(&self, dense: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let run = if self.stride == 1 {
            dense.len()
        } else {
            self.size
        };
        (dense.step_by(run.max(1))).map(move |at| at * self.stride..at * self.stride + run)
    }

    fn pack(&self, buffer: &[u8], dense: Range<usize>, packed: &mut [u8]) {
        for (index, place) in self.elements(dense).enumerate() {
            packed[index * place.len()..][..place.len()].copy_from_slice(&buffer[place]);
        }
    }

    fn unpack(&self, buffer: &mut [u8], dense: Range<usize>, packed: &[u8]) {
        for (index, place) in self.elements(dense).enumerate() {
            let len = place.len();
            buffer[place].copy_from_slice(&packed[index * len..][..len]);
        }
    }
}

/// All-to-all: part `j` of member `i`'s source becomes part `i` of member `j`'s destination.
impl Team {
    /// Exchanges equal parts. Collective.
    ///
    /// # Panics
    /// If the slices differ in length, or that is not a multiple of the team's size.
    #[track_caller]
    pub fn all_to_all<T: Pod>(&self, source: &[T], destination: &mut [T]) {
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
    pub fn all_to_all_in_place<T: Pod>(&self, values: &mut [T]) {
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
    pub fn all_to_all_strided<T: Pod>(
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
    pub fn all_to_all_varying<T: Pod>(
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
        let call = match *from.parts {
            Parts::Equal(len) => Call::new(CallKind::AllToAll, origin).with([len, from.size]),
            Parts::Varying(_) => Call::new(CallKind::AllToAllVarying, origin).with([from.size, 0]),
        };
        let (n, plain) = (self.n_pes(), from.stride == 1 && to.stride == 1);
        self.collective(call, |collective| {
            let widest = match *from.parts {
                Parts::Equal(len) if len.saturating_mul(n * n) <= SMALL => {
                    return Exchange { buffers, from, to }.in_round(collective, len);
                }
                Parts::Equal(len) if collective.all_to_all_directly(&mut buffers, len, plain) => {
                    return;
                }
                Parts::Equal(len) => len,
                Parts::Varying(_) => collective.compare_counts(from, to),
            };
            let exchange = Exchange { buffers, from, to };
            match widest {
                0 => {}
                1..=SHORT if n > 3 && n * widest <= SEGMENT => exchange.padded(collective, widest),
                _ => exchange.pairwise(collective, widest),
            }
        });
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

impl Collective<'_> {
    /// The opening round for varying parts, which returns the longest. Each part adds a checksum at
    /// its sender and subtracts one at its receiver, so the total is 0 if all agree.
    fn compare_counts(&mut self, from: &Spread, to: &Spread) -> usize {
        let (n, me) = (self.team.n_pes(), self.team.my_pe());
        let (giving, getting) = (|j| from.parts.of(j).len(), |j| to.parts.of(j).len());
        let balance = (0..n).fold(0usize, |sum, j| {
            sum.wrapping_add(checksum(&[me, j, giving(j)]))
                .wrapping_sub(checksum(&[j, me, getting(j)]))
        });
        let mut found = [balance, (0..n).map(giving).max().unwrap_or(0)];
        self.round(&mut found, |ours, theirs| {
            ours[0] = ours[0].wrapping_add(theirs[0]);
            ours[1] = ours[1].max(theirs[1]);
        });
        if found[0] != 0 {
            let mut coming: Vec<_> = (0..n).map(giving).collect();
            self.in_team(|team| bruck::all_to_all(team, bytemuck::cast_slice_mut(&mut coming)));
            if let Some(j) = (0..n).find(|&j| coming[j] != getting(j)) {
                job::report(format_args!(
                    "member {me} expects {} elements from member {j}, which sends {}",
                    getting(j) / to.size,
                    coming[j] / to.size
                ));
            }
            self.disagree_about("the counts");
        }
        found[1]
    }
}

struct Exchange<'a> {
    buffers: Buffers<'a>,
    from: &'a Spread<'a>,
    to: &'a Spread<'a>,
}

impl Exchange<'_> {
    fn pack(&self, rank: usize, slot: &mut [u8]) {
        (self.from).pack(self.buffers.input(), self.from.parts.of(rank), slot);
    }

    fn unpack(&mut self, rank: usize, slot: &[u8]) {
        (self.to).unpack(self.buffers.destination, self.to.parts.of(rank), slot);
    }

    /// Every member sees the whole matrix of parts.
    fn in_round(mut self, collective: &mut Collective, len: usize) {
        let (n, me) = (collective.team.n_pes(), collective.team.my_pe());
        let matrix = &mut [0; SMALL][..n * n * len];
        (0..n).for_each(|rank| self.pack(rank, &mut matrix[(me * n + rank) * len..]));
        collective.share(matrix);
        (0..n).for_each(|rank| self.unpack(rank, &matrix[(rank * n + me) * len..]));
    }

    /// Each part gets a slot of `len` bytes.
    fn padded(mut self, collective: &Collective, len: usize) {
        let (n, hosts) = (collective.team.n_pes(), &collective.team.0.hosts.ranks);
        // On two levels, every host gets as many slots as the largest needs.
        let seats = hosts.iter().map(Vec::len).max().unwrap_or(1);
        let row = hosts.len() * seats * len;
        if hosts.len() == 1 || seats == 1 || seats * row > SEGMENT {
            let mut slots = Scratch::new(n * len);
            (0..n).for_each(|rank| self.pack(rank, &mut slots[rank * len..]));
            collective.in_team(|team| bruck::all_to_all(team, &mut slots));
            return (0..n).for_each(|rank| self.unpack(rank, &slots[rank * len..]));
        }
        collective.in_levels(0, |levels| {
            let slots = || {
                hosts.iter().enumerate().flat_map(|(host, ranks)| {
                    let first = levels.host.me * row + host * seats * len;
                    ranks.iter().copied().zip((first..).step_by(len))
                })
            };
            let mut rows = Scratch::new(seats * row);
            slots().for_each(|(rank, at)| self.pack(rank, &mut rows[at..]));
            tree::gather(levels.host, &mut rows, &|seat| seat * row, levels.head);
            if let Some(heads) = levels.heads {
                // A host's block is indexed by the sender's seat, then by the receiver's.
                let mut blocks = Scratch::new(rows.len());
                let in_rows = |host, here, there| here * row + (host * seats + there) * len;
                let cells = || {
                    (0..heads.len() * seats * seats)
                        .map(|cell| (cell / seats / seats, cell / seats % seats, cell % seats))
                };
                for (slot, (host, sender, receiver)) in blocks.chunks_mut(len).zip(cells()) {
                    slot.copy_from_slice(&rows[in_rows(host, sender, receiver)..][..len]);
                }
                bruck::all_to_all(heads, &mut blocks);
                for (slot, (host, sender, receiver)) in blocks.chunks(len).zip(cells()) {
                    rows[in_rows(host, receiver, sender)..][..len].copy_from_slice(slot);
                }
            }
            tree::scatter(levels.host, &mut rows, &|seat| seat * row, levels.head);
            slots().for_each(|(rank, at)| self.unpack(rank, &rows[at..]));
        });
    }

    /// In step `s`, the members whose ranks add up to `s` swap parts, which also works in place.
    fn pairwise(self, collective: &Collective, widest: usize) {
        let Self { buffers, from, to } = self;
        let (n, me) = (collective.team.n_pes(), collective.team.my_pe());
        let step = whole(SEGMENT, from.size).min(widest);
        let dense = buffers.source.filter(|_| from.stride == 1);
        let mut packed = Scratch::new(if dense.is_some() { 0 } else { step });
        let mut arrived = Scratch::new(if to.stride == 1 { 0 } else { step });
        collective.in_team(|team| {
            for partner in (0..n).map(|sum| (sum + n - me) % n) {
                let (giving, getting) = (from.parts.of(partner), to.parts.of(partner));
                for piece in pieces(giving.len().max(getting.len()), step) {
                    let [giving, getting] = [&giving, &getting].map(|part| {
                        part.end.min(part.start + piece.start)..part.end.min(part.start + piece.end)
                    });
                    let out = if let Some(source) = dense {
                        &source[giving]
                    } else {
                        from.pack(buffers.input(), giving.clone(), &mut packed);
                        &packed[..giving.len()]
                    };
                    if partner == me {
                        to.unpack(buffers.destination, getting, out);
                    } else if to.stride == 1 {
                        team.swap(partner, out, partner, &mut buffers.destination[getting]);
                    } else {
                        team.swap(partner, out, partner, &mut arrived[..getting.len()]);
                        to.unpack(buffers.destination, getting, &arrived);
                    }
                }
            }
        });
    }
}
