//! Raw access to memory that other PEs can reach. Nothing else in the crate dereferences it,
//! except [`atomic`](super::atomic) and code that has proved that it has a range to itself.
//!
//! Two rules:
//! 1. **No references to the data.** Another process or a NIC may write at any moment, and `&T`
//!    promises the compiler that nobody does.
//! 2. **The optimiser sees no plain access.** It may repeat a plain read and assume the same answer,
//!    or hoist it out of a loop. So aligned scalars move by relaxed atomics, and everything else
//!    through a call that it cannot see into. A race then yields stale or torn bytes, and those are
//!    still a valid `Pod` value.

#[cfg(target_arch = "x86_64")]
use super::vector_copy;
use bytemuck::Pod;
use std::mem::{MaybeUninit, transmute_copy};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// Whether one machine instruction moves a `T`.
pub(crate) const fn is_scalar<T>() -> bool {
    matches!(size_of::<T>(), 1 | 2 | 4 | 8) && align_of::<T>() == size_of::<T>()
}

/// # Safety
/// `from` is aligned and readable for a `T`.
#[inline(always)]
pub(crate) unsafe fn load<T: Pod>(from: *mut u8) -> T {
    // SAFETY: each arm reads exactly one `T`, for which any bits are valid.
    unsafe {
        match (is_scalar::<T>(), size_of::<T>()) {
            (true, 1) => transmute_copy(&AtomicU8::from_ptr(from).load(Relaxed)),
            (true, 2) => transmute_copy(&AtomicU16::from_ptr(from.cast()).load(Relaxed)),
            (true, 4) => transmute_copy(&AtomicU32::from_ptr(from.cast()).load(Relaxed)),
            (true, 8) => transmute_copy(&AtomicU64::from_ptr(from.cast()).load(Relaxed)),
            _ => {
                let mut value = MaybeUninit::<T>::uninit();
                copy(from, value.as_mut_ptr().cast(), size_of::<T>());
                value.assume_init()
            }
        }
    }
}

/// # Safety
/// `to` is aligned and writable for a `T`.
#[inline(always)]
pub(crate) unsafe fn store<T: Pod>(to: *mut u8, value: T) {
    // SAFETY: each arm writes exactly one `T`, which has no padding.
    unsafe {
        match (is_scalar::<T>(), size_of::<T>()) {
            (true, 1) => AtomicU8::from_ptr(to).store(transmute_copy(&value), Relaxed),
            (true, 2) => AtomicU16::from_ptr(to.cast()).store(transmute_copy(&value), Relaxed),
            (true, 4) => AtomicU32::from_ptr(to.cast()).store(transmute_copy(&value), Relaxed),
            (true, 8) => AtomicU64::from_ptr(to.cast()).store(transmute_copy(&value), Relaxed),
            _ => copy((&raw const value).cast(), to, size_of::<T>()),
        }
    }
}

/// Copies `len` bytes. The ranges may overlap.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if len > vector_copy::SHORT {
            return copy_long(from, to, len);
        }
        memmove(from, to, len);
    }
}

#[inline(always)]
unsafe fn memmove(from: *const u8, to: *mut u8, len: usize) {
    type Move =
        unsafe extern "C" fn(*mut libc::c_void, *const libc::c_void, usize) -> *mut libc::c_void;
    static MOVE: Move = libc::memmove;
    // SAFETY: the volatile read of a static hides which function is called; the caller vouches
    // for the ranges.
    unsafe { (&raw const MOVE).read_volatile()(to.cast(), from.cast(), len) };
}

#[cfg(target_arch = "x86_64")]
#[inline(never)]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the conditions are the caller's, and `suits` checks the others.
    unsafe {
        if !vector_copy::suits(from, to, len) {
            return memmove(from, to, len);
        }
        let done = vector_copy::copy(from, to, len);
        for end in [0..done.start, done.end..len] {
            if !end.is_empty() {
                memmove(from.add(end.start), to.add(end.start), end.len());
            }
        }
    }
}

/// Like [`copy`], but an aligned word is read and written exactly once. Programs wait on such
/// words and reset them, and `memmove` stores short lengths twice.
///
/// # Safety
/// As for [`copy`].
#[inline(always)]
pub(crate) unsafe fn copy_whole(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the conditions are the caller's.
    unsafe {
        if len > 8 {
            return copy(from, to, len);
        }
        match len {
            8 => copy_word::<u64>(from, to),
            4 => copy_word::<u32>(from, to),
            2 => copy_word::<u16>(from, to),
            _ => copy(from, to, len),
        }
    }
}

#[inline]
unsafe fn copy_word<T: Pod>(from: *const u8, to: *mut u8) {
    // SAFETY: the caller vouches that both places hold a `T`.
    unsafe {
        let mut word = T::zeroed();
        match from.cast::<T>().is_aligned() {
            true => word = load(from.cast_mut()),
            false => copy(from, (&raw mut word).cast(), size_of::<T>()),
        }
        match to.cast::<T>().is_aligned() {
            true => store(to, word),
            false => copy((&raw const word).cast(), to, size_of::<T>()),
        }
    }
}

/// From this many words on, a call of [`copy`] is quicker than a loop.
const MANY_WORDS: usize = 16;

/// Relaxed stores of as many words as there are places.
#[inline(always)]
pub(crate) fn store_words(places: &[AtomicU64], words: &[[u8; 8]]) {
    let words = &words[..places.len()];
    if words.len() < MANY_WORDS {
        let store =
            |(place, &word): (&AtomicU64, _)| place.store(u64::from_ne_bytes(word), Relaxed);
        return places.iter().zip(words).for_each(store);
    }
    let to = places.as_ptr().cast_mut().cast();
    // SAFETY: both have that length, and atomics may be written through a shared reference.
    unsafe { copy(words.as_ptr().cast(), to, size_of_val(words)) };
}

/// Relaxed loads of the places, appended to `words`.
#[inline(always)]
pub(crate) fn load_words(places: &[AtomicU64], words: &mut Vec<u64>) {
    if places.len() < MANY_WORDS {
        return words.extend(places.iter().map(|place| place.load(Relaxed)));
    }
    words.reserve(places.len());
    // SAFETY: the room was just reserved, and the copy fills it.
    unsafe {
        let end = words.as_mut_ptr().add(words.len());
        copy(places.as_ptr().cast(), end.cast(), size_of_val(places));
        words.set_len(words.len() + places.len());
    }
}

/// Starts to fetch the cache line at any address, valid or not. It goes to the second level, which
/// can have several times as many misses in flight as the first.
#[inline(always)]
pub(crate) fn prefetch(at: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(at.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
    let _ = at;
}

/// Starts to fetch the cache line at any address, valid or not, in order to write to it.
#[inline(always)]
pub(crate) fn prefetch_to_write(at: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
    let _ = at;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_copy_moves_exactly_its_bytes_at_any_distance() {
        for len in [2049, 4096, 4097, 3 * 4096 - 1, (16 << 20) + 77] {
            let apart = usize::next_multiple_of(len + 64, 4096);
            let mut original = vec![0u8; 2 * apart + 4096];
            fastrand::Rng::with_seed(1).fill(&mut original);
            for (from, to) in [
                (0, apart),
                (5, apart + 21),
                (apart + 63, 2),
                (0, 16),
                (16, 0),
            ] {
                let (mut bytes, mut expected) = (original.clone(), original.clone());
                let start = bytes.as_mut_ptr();
                // SAFETY: both ranges lie in the vector.
                unsafe { copy(start.add(from), start.add(to), len) };
                expected.copy_within(from..from + len, to);
                assert!(bytes == expected, "{len} bytes from {from} to {to}");
            }
        }
    }
}
