//! Put, get, send and receive.

use crate::error::{Refusal, not_null};
use crate::job::status;
use std::ffi::{c_int, c_uint, c_ulong};
use std::slice;
use symheap::bridge::Stream;
use symheap::message::Match;

#[inline]
fn check_buffer(buffer: *const u8, size: usize) -> Result<(), Refusal> {
    not_null("the local buffer", buffer)?;
    if size == 0 || size > isize::MAX as usize {
        return Err(format!("the size is {size}; give one from 1 to SSIZE_MAX").into());
    }
    Ok(())
}

macro_rules! one_sided {
    ($($name:ident($first:ident, $second:ident): $start:ident($target:ident, $local:ident), waits: $waits:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($first: *mut u8, $second: *mut u8, size: usize, pe: c_uint, _: c_ulong) -> c_int {
            status(stringify!($name), |job| {
                check_buffer($local, size)?;
                let place = job.place($target.addr(), size, pe)?;
                // SAFETY: the place lies in a region, and the caller lends the buffer until a quiet.
                unsafe { place.$start($local, size) };
                if $waits {
                    Stream::DEFAULT.quiet();
                }
                Ok(())
            })
        }
    )*};
}

one_sided! {
    rofi_put(target, from): start_put(target, from), waits: false;
    rofi_iput(target, from): start_put(target, from), waits: true;
    rofi_get(into, target): start_get(target, into), waits: false;
    rofi_iget(into, target): start_get(target, into), waits: true;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_send(pe: c_uint, from: *const u8, size: usize, _: c_ulong) -> c_int {
    status("rofi_send", |job| {
        check_buffer(from, size)?;
        // SAFETY: the crate's conditions.
        job.world.send(job.rank(pe.into())?, unsafe {
            slice::from_raw_parts(from, size)
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_recv(into: *mut u8, size: usize, _: c_ulong) -> c_int {
    status("rofi_recv", |job| {
        check_buffer(into, size)?;
        // SAFETY: the crate's conditions.
        job.world.recv(Match::any(), unsafe {
            slice::from_raw_parts_mut(into, size)
        })?;
        Ok(())
    })
}
