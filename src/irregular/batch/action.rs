//! What a batch can do to an element: get it, put it, or apply an atomic operation.

use crate::heap::atomic::{Op, Scalar};
use crate::heap::{Offset, Region, raw};
use crate::op::{Atomic, AtomicOp};
use crate::transport::{self, Batch, Completion, Ctx, Operands, Peer};
use crate::{Access, ReadWrite};
use bytemuck::{Pod, bytes_of};
use std::ptr::NonNull;

/// Items between an element's prefetch and its use: enough to hide a miss to memory.
pub(super) const AHEAD: usize = 64;

/// Elements of one PE's array, and an operand for each.
pub(in crate::irregular) struct Part<'a, V> {
    pub peer: &'a Peer,
    pub array: Offset,
    pub indices: &'a [u32],
    pub operands: Operands<'a, V>,
}

/// # Safety
/// Both methods have the conditions of [`Peer`]'s operations, for each element.
pub(in crate::irregular) trait Action<T>: Copy {
    type Operand: Pod;
    const FETCHES: bool;
    const IS_ATOMIC: bool = false;

    /// The PE's base address, if [`one`](Self::one) may be used on its memory.
    #[inline(always)]
    fn base(peer: &Peer) -> Option<NonNull<u8>> {
        peer.base()
    }

    /// Returns anything if the action does not fetch.
    unsafe fn one(self, at: *mut u8, operand: Self::Operand) -> T;

    /// Starts on a part, whose slices may be reused on return. If the action fetches, `results`
    /// has room for the part until `done`; otherwise it is null, and there is no `done`.
    unsafe fn many(self, part: Part<Self::Operand>, results: *mut T, done: Option<&Completion>);
}

#[derive(Clone, Copy)]
pub(in crate::irregular) struct Get;

#[derive(Clone, Copy)]
pub(in crate::irregular) struct Put;

#[derive(Clone, Copy)]
pub(in crate::irregular) struct Apply<O, const FETCHES: bool>(pub O);

/// Marks the actions that a view with access `A` allows.
pub(in crate::irregular) trait AllowedOn<A> {}

impl<A: Access> AllowedOn<A> for Get {}
impl AllowedOn<ReadWrite> for Put {}
impl<O, const FETCHES: bool> AllowedOn<ReadWrite> for Apply<O, FETCHES> {}

/// Evaluates `$word` with `$w` as the integer of `T`'s size, if there is one and `$buffer` is
/// aligned for it, and otherwise `$other`. An object's start is aligned for any integer.
macro_rules! as_word {
    ($buffer:expr, $w:ident => $word:expr, _ => $other:expr) => {
        as_word!(@ $buffer, $w, $word, $other, 1 u8, 2 u16, 4 u32, 8 u64)
    };
    (@ $buffer:expr, $w:ident, $word:expr, $other:expr, $($size:literal $type:ty),*) => {
        match size_of::<T>() {
            $($size if $buffer.cast::<$type>().is_aligned() => {
                type $w = $type;
                $word
            })*
            _ => $other,
        }
    };
}

impl<V> Part<'_, V> {
    /// Its conditions are those of [`Action::many`].
    #[inline]
    unsafe fn start<W: Scalar>(
        &self,
        op: Op,
        operands: Operands<W>,
        compare: W,
        results: *mut W,
        done: Option<&Completion>,
    ) {
        let batch = Batch {
            op,
            count: self.indices.len(),
            indices: Some(self.indices),
            operands,
            compare,
        };
        // SAFETY: the caller's conditions.
        unsafe {
            self.peer
                .batch(Ctx::DEFAULT, self.array, &batch, results, done)
        }
    }

    /// Visits the place of each element, for those that no integer can stand for.
    #[inline]
    fn each<T>(&self, mut visit: impl FnMut(usize, Offset)) {
        let place = |index: u32| self.array + index as usize * size_of::<T>();
        for (position, &index) in self.indices.iter().enumerate() {
            let later = self.indices.get(position + AHEAD);
            if let Some(address) = later.and_then(|&later| self.peer.address(place(later))) {
                raw::prefetch(address.as_ptr());
            }
            visit(position, place(index));
        }
    }
}

impl<T: Pod> Action<T> for Get {
    type Operand = ();
    const FETCHES: bool = true;

    #[inline(always)]
    unsafe fn one(self, at: *mut u8, (): ()) -> T {
        // SAFETY: the trait's conditions.
        unsafe { raw::load(at) }
    }

    unsafe fn many(self, part: Part<()>, results: *mut T, done: Option<&Completion>) {
        // SAFETY: the trait's conditions.
        unsafe {
            as_word!(results, W => part.start::<W>(Op::Read, Operands::Same(0), 0, results.cast(), done),
            _ => part.each::<T>(|position, at| {
                let to = Region::from_raw(results.add(position).cast(), size_of::<T>());
                part.peer.get_nb(Ctx::DEFAULT, at, to, done);
            }))
        }
    }
}

impl<T: Pod> Action<T> for Put {
    type Operand = T;
    const FETCHES: bool = false;

    #[inline(always)]
    unsafe fn one(self, at: *mut u8, value: T) -> T {
        // SAFETY: the trait's conditions.
        unsafe { raw::store(at, value) };
        value
    }

    unsafe fn many(self, part: Part<T>, results: *mut T, done: Option<&Completion>) {
        let first = match part.operands {
            Operands::Same(_) => std::ptr::null(),
            Operands::Each(values) => values.as_ptr(),
        };
        // SAFETY: the trait's conditions.
        unsafe {
            as_word!(first,
            W => part.start::<W>(Op::Write, part.operands.cast(), 0, results.cast(), done),
            _ => part.each::<T>(|position, at| {
                let bytes = bytes_of(part.operands.at(position));
                part.peer.put(Ctx::DEFAULT, at, bytes.into());
                // Bulk puts to one element could pass each other.
                if bytes.len() > 256 {
                    transport::fence();
                }
            }))
        }
    }
}

impl<T: Atomic, O: AtomicOp<T>, const FETCHES: bool> Action<T> for Apply<O, FETCHES> {
    type Operand = T;
    const FETCHES: bool = FETCHES;
    const IS_ATOMIC: bool = true;

    #[inline(always)]
    fn base(peer: &Peer) -> Option<NonNull<u8>> {
        peer.base_for_atomics()
    }

    #[inline(always)]
    unsafe fn one(self, at: *mut u8, operand: T) -> T {
        let (op, compare) = self.0.parts();
        // SAFETY: the trait's conditions.
        unsafe { T::apply(at, op, operand, compare, FETCHES) }
    }

    unsafe fn many(self, part: Part<T>, results: *mut T, done: Option<&Completion>) {
        let (op, compare) = self.0.parts();
        // SAFETY: the trait's conditions.
        unsafe { part.start(op, part.operands, compare, results, done) }
    }
}
