//! Atomics, and the queries for which there are.

use crate::error::{Refusal, not_null};
use crate::job::{Job, job, status};
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use symheap::bridge::{self, Op, Scalar};
use symheap::num_complex::Complex;

/// The three functions, which differ in what they take.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Fetch,
    Compare,
}

/// By `rofi_atomic_op_t`. ROFI has the value to compare with on the left of a test, and symheap on
/// the right, so the orderings are mirrored.
const OPS: [Op; 19] = {
    use Op::*;
    [
        Min, Max, Sum, Product, LogicalOr, LogicalAnd, Or, And, LogicalXor, Xor, Read, SwapIfEq,
        SwapIfNe, SwapIfGe, SwapIfGt, SwapIfLe, SwapIfLt, SwapMasked, Write,
    ]
};

/// Evaluates an expression with `$t` as the type of a `rofi_datatype_t`, if it is one.
macro_rules! with_type {
    ($code:expr, $t:ident => $body:expr) => {
        with_type!($code, $t, $body, 0 i8, 1 u8, 2 i16, 3 u16, 4 i32, 5 u32, 6 i64, 7 u64,
            8 f32, 9 f64, 10 Complex<f32>, 11 Complex<f64>)
    };
    ($code:expr, $t:ident, $body:expr, $($number:literal $type:ty),*) => {
        match $code {
            $($number => {
                type $t = $type;
                Some($body)
            })*
            _ => None,
        }
    };
}

/// The operation, if this form takes it for this type.
fn supported(form: Form, datatype: c_uint, op: c_uint) -> Option<Op> {
    use Op::*;
    let op = *OPS.get(op as usize)?;
    let (is_integer, is_real) = (datatype < 8, datatype < 10);
    let fits_type = match op {
        And | Or | Xor | SwapMasked => is_integer,
        Min | Max | SwapIfLt | SwapIfLe | SwapIfGt | SwapIfGe => is_real,
        _ => true,
    };
    let fits_form = match op {
        Read => form == Form::Fetch,
        SwapIfEq | SwapIfNe | SwapIfLt | SwapIfLe | SwapIfGt | SwapIfGe | SwapMasked => {
            form == Form::Compare
        }
        _ => form != Form::Compare,
    };
    (fits_type && fits_form && with_type!(datatype, T => bridge::supports::<T>(op))?).then_some(op)
}

#[derive(Clone, Copy)]
struct Call {
    form: Form,
    target: usize,
    values: *const c_void,
    compare: *const c_void,
    old: *mut c_void,
    count: usize,
    pe: c_uint,
}

impl Call {
    unsafe fn run(self, routine: &str, datatype: c_uint, op: c_uint) -> isize {
        status(routine, |job| {
            let Some(op) = supported(self.form, datatype, op) else {
                return Err(format!("it does not take operation {op} on datatype {datatype}; the rofi_query functions say which it takes").into());
            };
            // SAFETY: the crate's conditions.
            with_type!(datatype, T => unsafe { self.start::<T>(job, op) })
                .expect("the type is supported")
        }) as isize
    }

    unsafe fn start<T: Scalar>(self, job: &Job, op: Op) -> Result<(), Refusal> {
        let (
            Self {
                form,
                target,
                count,
                ..
            },
            size,
        ) = (self, size_of::<T>());
        let (values, compare, old) = (
            self.values.cast::<T>(),
            self.compare.cast::<T>(),
            self.old.cast::<T>(),
        );
        if op != Op::Read {
            not_null("the operands' address", values)?;
        }
        if form == Form::Compare {
            not_null("the address of the values to compare with", compare)?;
        }
        if form != Form::Plain {
            not_null("the results' address", old)?;
        }
        if count == 0 {
            return Err("the count is 0".into());
        }
        let first = job.place(target, count.saturating_mul(size), self.pe)?;
        if !target.is_multiple_of(size) || !old.is_aligned() {
            return Err(format!("the target {target:#x} must be aligned to {size} bytes, and the results to their type").into());
        }
        for index in 0..count {
            let place = first.advanced((index * size) as isize);
            // SAFETY: the place lies in a region and is aligned; the rest is the crate's conditions.
            unsafe {
                let read = |from: *const T, is_used| {
                    if is_used {
                        from.add(index).read_unaligned()
                    } else {
                        T::zeroed()
                    }
                };
                let arguments = [
                    read(values, op != Op::Read),
                    read(compare, form == Form::Compare),
                ];
                match form {
                    Form::Plain => place.apply(op, arguments[0]),
                    _ => place.start_fetch(op, arguments, old.add(index)),
                }
            }
        }
        Ok(())
    }
}

fn query(form: Form, datatype: c_uint, op: c_uint) -> c_int {
    job()
        .ok()
        .and_then(|_| supported(form, datatype, op))
        .map_or(-1, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn rofi_has_atomics() -> c_int {
    job().is_ok().into()
}

#[unsafe(no_mangle)]
extern "C" fn rofi_query_atomic(datatype: c_uint, op: c_uint) -> c_int {
    query(Form::Plain, datatype, op)
}

#[unsafe(no_mangle)]
extern "C" fn rofi_query_fetch_atomic(datatype: c_uint, op: c_uint) -> c_int {
    query(Form::Fetch, datatype, op)
}

#[unsafe(no_mangle)]
extern "C" fn rofi_query_compare_atomic(datatype: c_uint, op: c_uint) -> c_int {
    query(Form::Compare, datatype, op)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_atomic_op(
    target: *mut c_void,
    values: *const c_void,
    count: usize,
    datatype: c_uint,
    op: c_uint,
    pe: c_uint,
) -> isize {
    let call = Call {
        form: Form::Plain,
        target: target.addr(),
        values,
        compare: ptr::null(),
        old: ptr::null_mut(),
        count,
        pe,
    };
    // SAFETY: the crate's conditions.
    unsafe { call.run("rofi_atomic_op", datatype, op) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_atomic_fetch(
    target: *mut c_void,
    values: *const c_void,
    old: *mut c_void,
    count: usize,
    datatype: c_uint,
    op: c_uint,
    pe: c_uint,
) -> isize {
    let call = Call {
        form: Form::Fetch,
        target: target.addr(),
        values,
        compare: ptr::null(),
        old,
        count,
        pe,
    };
    // SAFETY: the crate's conditions.
    unsafe { call.run("rofi_atomic_fetch", datatype, op) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_compare_atomic(
    target: *mut c_void,
    values: *const c_void,
    compare: *const c_void,
    old: *mut c_void,
    count: usize,
    datatype: c_uint,
    op: c_uint,
    pe: c_uint,
) -> isize {
    let call = Call {
        form: Form::Compare,
        target: target.addr(),
        values,
        compare,
        old,
        count,
        pe,
    };
    // SAFETY: the crate's conditions.
    unsafe { call.run("rofi_compare_atomic", datatype, op) }
}
