//! Which member owns each index of a global array, and where it keeps it.

use crate::Team;
use std::ops::Range;

/// Divides numbers below 2⁶³ by a multiplication and a shift (Granlund and Montgomery).
#[derive(Clone, Copy, PartialEq, Eq)]
struct Divisor {
    value: usize,
    /// 2 to the power of `63 + shift`, divided by the value and rounded up.
    reciprocal: u64,
    shift: u32,
}

impl Divisor {
    fn new(value: usize) -> Self {
        let shift = value.next_power_of_two().ilog2();
        Self {
            value,
            reciprocal: (1u128 << (63 + shift)).div_ceil(value as u128) as u64,
            shift,
        }
    }

    /// The quotient and the remainder.
    #[inline(always)]
    fn divide(self, number: usize) -> (usize, usize) {
        let product = u128::from(2 * number as u64) * u128::from(self.reciprocal);
        let quotient = (product >> 64) as usize >> self.shift;
        (quotient, number - quotient * self.value)
    }
}

/// How the indices `0..len` are dealt out to a team's members: in blocks of consecutive indices,
/// to each member in turn. A member keeps its indices in ascending order, at *offsets* from 0.
///
/// It is plain arithmetic, with no division and no communication. Use it with
/// [`SymSlice::global`](crate::SymSlice::global), or on its own to address a
/// [`Mailbox`](crate::Mailbox).
///
/// ```
/// # let world = symheap::init()?;
/// let rows = symheap::Distribution::cyclic(&world, 1000);
/// let (owner, offset) = rows.locate(42);
/// assert_eq!((owner, offset), (42 % world.n_pes(), 42 / world.n_pes()));
/// assert_eq!(rows.index(owner, offset), 42);
/// # Ok::<(), symheap::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Distribution {
    len: usize,
    block: Divisor,
    pes: Divisor,
    me: usize,
    /// No member has a second block.
    one_turn: bool,
}

impl Distribution {
    /// One block for each member, of `len / n_pes` indices rounded up; the last may have fewer.
    ///
    /// # Panics
    /// If `len` is more than `isize::MAX`, as for the other layouts.
    #[track_caller]
    pub fn block(team: &Team, len: usize) -> Self {
        Self::block_cyclic(team, len, len.div_ceil(team.n_pes()).max(1))
    }

    /// Index `i` belongs to member `i % n_pes`.
    #[track_caller]
    pub fn cyclic(team: &Team, len: usize) -> Self {
        Self::block_cyclic(team, len, 1)
    }

    /// Index `i` belongs to member `i / block % n_pes`.
    ///
    /// # Panics
    /// If `block` is 0.
    #[track_caller]
    pub fn block_cyclic(team: &Team, len: usize, block: usize) -> Self {
        Self::new(team.my_pe(), team.n_pes(), len, block)
    }

    #[track_caller]
    fn new(me: usize, n_pes: usize, len: usize, block: usize) -> Self {
        assert!(block > 0, "a block must have at least one index, not 0");
        assert!(
            isize::try_from(len).is_ok(),
            "cannot distribute {len} indices: the most is {}",
            isize::MAX
        );
        let block = block.min(len.max(1));
        Self {
            len,
            block: Divisor::new(block),
            pes: Divisor::new(n_pes),
            me,
            one_turn: len.div_ceil(block) <= n_pes,
        }
    }

    /// The number of indices on all members together.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no indices.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The most indices that any member has, which is the length of the slice to allocate.
    pub fn max_local_len(&self) -> usize {
        self.len_on(0)
    }

    /// The number of indices that this PE has.
    pub fn local_len(&self) -> usize {
        self.len_on(self.me)
    }

    /// This PE's blocks of indices, ascending. A [`block`](Self::block) layout has at most one.
    pub fn local_ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let this = *self;
        (0..this.local_len())
            .step_by(this.block.value)
            .map(move |offset| this.index(this.me, offset))
            .map(move |start| start..this.len.min(start + this.block.value))
    }

    /// This PE's indices, in the order of their offsets.
    pub fn local_indices(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let this = *self;
        (0..this.local_len()).map(move |offset| this.index(this.me, offset))
    }

    /// The member that owns `index`, and its offset there.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn locate(&self, index: usize) -> (usize, usize) {
        #[cold]
        #[inline(never)]
        #[track_caller]
        fn out_of_range(index: usize, len: usize) -> ! {
            panic!("index {index} is out of range for a global length of {len}")
        }
        if index >= self.len {
            out_of_range(index, self.len);
        }
        self.place(index)
    }

    /// For an index in range, the owner is below the team's size, and the offset below `max_local_len`.
    #[inline(always)]
    pub(super) fn place(&self, index: usize) -> (usize, usize) {
        if self.one_turn {
            self.block.divide(index)
        } else if self.block.value == 1 {
            let (turn, pe) = self.pes.divide(index);
            (pe, turn)
        } else {
            let (block, within) = self.block.divide(index);
            let (turn, pe) = self.pes.divide(block);
            (pe, turn * self.block.value + within)
        }
    }

    /// The bits of an index that are its offset, if the rest are its owner.
    pub(super) fn offset_bits(&self) -> Option<u32> {
        (self.one_turn && self.block.value.is_power_of_two()).then_some(self.block.shift)
    }

    /// The index that member `pe` keeps at `offset`: the inverse of [`locate`](Self::locate).
    ///
    /// # Panics
    /// If there is no such member, or it has no such offset.
    #[inline]
    #[track_caller]
    pub fn index(&self, pe: usize, offset: usize) -> usize {
        let (turn, within) = self.block.divide(offset.min(self.len));
        let block = turn.saturating_mul(self.pes.value).saturating_add(pe);
        let index = block
            .saturating_mul(self.block.value)
            .saturating_add(within);
        assert!(
            pe < self.pes.value && index < self.len,
            "PE {pe} has no offset {offset} in {self:?}"
        );
        index
    }

    fn len_on(&self, pe: usize) -> usize {
        let (blocks, rest) = self.block.divide(self.len);
        let (turns, next) = self.pes.divide(blocks);
        let last = match pe.cmp(&next) {
            std::cmp::Ordering::Less => self.block.value,
            std::cmp::Ordering::Equal => rest,
            std::cmp::Ordering::Greater => 0,
        };
        turns * self.block.value + last
    }

    pub(super) fn n_pes(&self) -> usize {
        self.pes.value
    }

    pub(super) fn block_len(&self) -> usize {
        self.block.value
    }

    /// How many indices from `index` to the end of its block.
    pub(super) fn rest_of_block(&self, index: usize) -> usize {
        self.block.value - self.block.divide(index).1
    }
}

impl std::fmt::Debug for Distribution {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "Distribution({} indices in blocks of {} over {} PEs)",
            self.len, self.block.value, self.pes.value
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX: usize = isize::MAX as usize;

    #[test]
    fn a_divisor_agrees_with_the_hardware_up_to_the_largest_index() {
        let mut random = fastrand::Rng::with_seed(1);
        let powers = (1..63).flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1]);
        let others: Vec<_> = (0..2000)
            .map(|_| random.usize(1..=MAX) >> random.u32(..63) | 1)
            .collect();
        for value in (1..200).chain(powers).chain(others).chain([MAX]) {
            let (divisor, top) = (Divisor::new(value), MAX / value * value);
            for number in [0, value - 1, value, top - 1, top, MAX, random.usize(..MAX)] {
                assert_eq!(divisor.divide(number), (number / value, number % value));
            }
        }
    }

    #[test]
    fn every_index_has_one_place_and_members_keep_theirs_in_order() {
        for (n, len, block) in (1..6).flat_map(|n| {
            (0..40).flat_map(move |len| [1, 2, 3, 8, 39, usize::MAX].map(|block| (n, len, block)))
        }) {
            for me in 0..n {
                let spread = Distribution::new(me, n, len, block);
                let mine: Vec<_> = (0..len).filter(|index| index / block % n == me).collect();
                assert_eq!(spread.local_indices().collect::<Vec<_>>(), mine);
                assert_eq!(spread.local_ranges().flatten().collect::<Vec<_>>(), mine);
                assert!(mine.len() <= spread.max_local_len());
                for (offset, &index) in mine.iter().enumerate() {
                    assert_eq!(spread.locate(index), (me, offset));
                }
                if let Some(bits) = spread.offset_bits() {
                    assert!((0..len).all(|i| spread.locate(i) == (i >> bits, i % (1 << bits))));
                }
            }
        }
    }

    #[test]
    fn the_longest_distribution_reaches_its_last_index() {
        for block in [1, 7, MAX / 3 + 1, MAX] {
            let spread = Distribution::new(0, 3, MAX, block);
            let (pe, offset) = spread.locate(MAX - 1);
            assert_eq!(pe, (MAX - 1) / block % 3);
            assert_eq!(spread.index(pe, offset), MAX - 1);
        }
    }

    #[test]
    #[should_panic(expected = "PE 2 has no offset 2")]
    fn an_offset_that_a_member_lacks_is_refused() {
        Distribution::new(0, 3, 10, 4).index(2, 2);
    }
}
