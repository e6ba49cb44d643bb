//! Reduction operators, and the Rust side of `c/native.c`, which handles `long double`.

use std::ffi::c_int;

use bytemuck::{Pod, Zeroable};
use symheap::bridge::Foreign;
use symheap::num_complex::Complex;
pub use symheap::op::{And, Max, Min, Or, Product, Sum, Xor};
use symheap::op::{Atomic, Integer, Real, ReduceOp};

use crate::contexts::Ctx;
use crate::rma;

pub type ComplexF = Complex<f32>;
pub type ComplexD = Complex<f64>;

/// C's `long double`, which Rust only moves.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct LongDouble([u8; 16]);

/// An operator that has a meaning for `T`.
pub trait Operator<T> {
    fn get() -> impl ReduceOp<T> + Send + 'static;
}

macro_rules! operators {
    ($($operator:ident: $bound:ident $(, $in_c:ident)?;)*) => {$(
        impl<T: $bound> Operator<T> for $operator {
            fn get() -> impl ReduceOp<T> + Send + 'static {
                $operator
            }
        }

        $(impl Operator<LongDouble> for $operator {
            fn get() -> impl ReduceOp<LongDouble> + Send + 'static {
                unsafe extern "C" {
                    safe fn $in_c(left: &mut LongDouble, right: &LongDouble);
                }
                Foreign($operator, |mut left, right| {
                    $in_c(&mut left, &right);
                    left
                })
            }
        })?
    )*};
}

operators! {
    And: Integer;
    Or: Integer;
    Xor: Integer;
    Max: Real, symheap_longdouble_max;
    Min: Real, symheap_longdouble_min;
    Sum: Atomic, symheap_longdouble_sum;
    Product: Atomic, symheap_longdouble_prod;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn symheap_longdouble_p(
    ctx_given: bool,
    ctx: Ctx,
    dest: *mut LongDouble,
    value: *const LongDouble,
    pe: c_int,
) {
    let routine = if ctx_given {
        &"shmem_ctx_longdouble_p"
    } else {
        &"shmem_longdouble_p"
    };
    // SAFETY: the crate's conditions.
    unsafe { rma::put(routine, ctx, dest, value, 1, pe) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn symheap_longdouble_g(
    ctx_given: bool,
    ctx: Ctx,
    value: *mut LongDouble,
    source: *const LongDouble,
    pe: c_int,
) {
    let routine = if ctx_given {
        &"shmem_ctx_longdouble_g"
    } else {
        &"shmem_longdouble_g"
    };
    // SAFETY: the crate's conditions.
    unsafe { rma::get(routine, ctx, value, source, 1, pe) }
}
