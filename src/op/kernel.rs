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
    /// Folds each element of `later` into that of `earlier`. They need not be aligned.
    fn fold(&self, earlier: &mut [u8], later: &[u8]);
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

    fn fold(&self, earlier: &mut [u8], later: &[u8]) {
        #[cfg(target_arch = "x86_64")]
        if std::is_x86_feature_detected!("avx2") {
            // SAFETY: the processor has the feature.
            return unsafe { fold_with_avx2(&self.0, earlier, later) };
        }
        fold(&self.0, earlier, later);
    }
}

/// It does not fuse multiplications and additions, so hosts with and without AVX2 get the same bits.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn fold_with_avx2<T: Pod>(op: &impl ReduceOp<T>, earlier: &mut [u8], later: &[u8]) {
    fold(op, earlier, later);
}

#[inline(always)]
fn fold<T: Pod>(op: &impl ReduceOp<T>, earlier: &mut [u8], later: &[u8]) {
    let count = earlier.len().min(later.len()) / size_of::<T>().max(1);
    let (earlier, later) = (earlier.as_mut_ptr().cast::<T>(), later.as_ptr().cast::<T>());
    for index in 0..count {
        // SAFETY: the element lies in both slices, and any bytes are a valid `T`.
        unsafe {
            let (a, b) = (earlier.add(index), later.add(index));
            a.write_unaligned(op.combine(a.read_unaligned(), b.read_unaligned()));
        }
    }
}
