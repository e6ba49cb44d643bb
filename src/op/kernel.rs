//! A reduction's operator and type behind one untyped interface, so that the collectives are
//! compiled once.

use super::ReduceOp;
use bytemuck::Pod;
use std::marker::PhantomData;

pub(crate) trait Kernel {
    /// The bytes in an element.
    fn size(&self) -> usize;
    /// 24 bits that members compare.
    fn code(&self) -> u32;
    /// Whether the members' values may be combined in any order.
    fn commutes(&self) -> bool;
    /// Folds each element of `later` into that of `earlier`, as far as both reach. They need not be
    /// aligned.
    fn fold(&self, earlier: &mut [u8], later: &[u8]);
    /// Like [`fold`](Self::fold), but leaves the result in `later`.
    fn fold_into_later(&self, later: &mut [u8], earlier: &[u8]);
}

#[inline(always)]
pub(crate) fn kernel<T: Pod>(op: impl ReduceOp<T>) -> impl Kernel {
    Typed(op, PhantomData)
}

struct Typed<T, O>(O, PhantomData<T>);

impl<T: Pod, O: ReduceOp<T>> Kernel for Typed<T, O> {
    fn size(&self) -> usize {
        size_of::<T>()
    }

    fn code(&self) -> u32 {
        O::CODE
    }

    fn commutes(&self) -> bool {
        O::COMMUTES
    }

    fn fold(&self, earlier: &mut [u8], later: &[u8]) {
        guarded(|| fold_fastest(|a, b| self.0.combine(a, b), earlier, later));
    }

    fn fold_into_later(&self, later: &mut [u8], earlier: &[u8]) {
        if O::COMMUTES {
            self.fold(later, earlier);
        } else {
            guarded(|| fold_fastest(|a, b| self.0.combine(b, a), later, earlier));
        }
    }
}

/// Ends the job if the operator panics, before unwinding reaches a message that is under way.
#[inline(always)]
fn guarded(fold: impl FnOnce()) {
    crate::job::NoUnwind("an operator").run(fold);
}

/// Replaces each element of `ours` by `combine` of it and that of `theirs`.
#[inline(always)]
fn fold_fastest<T: Pod>(combine: impl Fn(T, T) -> T, ours: &mut [u8], theirs: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    if std::is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the feature.
        return unsafe { fold_with_avx2(combine, ours, theirs) };
    }
    fold(combine, ours, theirs);
}

/// It does not fuse multiplications and additions, so hosts with and without AVX2 get the same bits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn fold_with_avx2<T: Pod>(combine: impl Fn(T, T) -> T, ours: &mut [u8], theirs: &[u8]) {
    fold(combine, ours, theirs);
}

#[inline(always)]
fn fold<T: Pod>(combine: impl Fn(T, T) -> T, ours: &mut [u8], theirs: &[u8]) {
    let count = ours.len().min(theirs.len()) / size_of::<T>().max(1);
    let (ours, theirs) = (ours.as_mut_ptr().cast::<T>(), theirs.as_ptr().cast::<T>());
    for index in 0..count {
        // SAFETY: the element lies in both slices, and any bytes are a valid `T`.
        unsafe {
            let (a, b) = (ours.add(index), theirs.add(index));
            a.write_unaligned(combine(a.read_unaligned(), b.read_unaligned()));
        }
    }
}
