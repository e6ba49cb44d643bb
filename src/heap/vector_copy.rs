//! Long copies on AMD's processors, by vector moves.
//!
//! glibc before 2.39 uses `rep movsb` there, which is a little slower at best. It
//! [trips](trips_string_copy) often, since a large `malloc` buffer starts 16 bytes into a page.
//! Intel's `rep movsb` is faster than these loops.

use crate::sys::host::{is_amd, trips_string_copy};
use std::arch::asm;

/// Up to this length glibc uses vector moves itself.
pub(super) const SHORT: usize = 2048;
/// Within the first-level cache, `rep movsb` is as fast at its best.
const LONG: usize = 32 << 10;
/// What one step moves. Steps start on a cache line of the destination.
const STEP: usize = 128;
/// A longer copy would take over half of the last cache, which eight cores share, and so bypasses it.
const CACHED: usize = 8 << 20;

/// Whether [`copy`] may be used, and pays.
#[inline]
pub(super) fn suits(from: *const u8, to: *mut u8, len: usize) -> bool {
    (len >= LONG || trips_string_copy(from.addr(), to.addr()))
        && from.addr().abs_diff(to.addr()) >= len
        && is_amd()
        && is_x86_feature_detected!("avx")
}

/// Copies all but a few bytes at either end, and returns the range that it has copied.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes, which is more than [`SHORT`]. The ranges do
/// not overlap.
#[target_feature(enable = "avx")]
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) -> std::ops::Range<usize> {
    let start = to.addr().wrapping_neg() % 64;
    let count = (len - start) / STEP;
    let steps = (0..count).map(|index| start + index * STEP);
    // A load waits for an earlier store to the same place in another page.
    let runs_into_stores = (1..512).contains(&(to.addr().wrapping_sub(from.addr()) % 4096));
    macro_rules! each {
        ($steps:expr, $store:literal) => {
            for at in $steps {
                // SAFETY: the step lies in both ranges, and its destination is aligned.
                unsafe {
                    asm!(
                        "vmovdqu {a}, [{from}]",
                        "vmovdqu {b}, [{from} + 32]",
                        "vmovdqu {c}, [{from} + 64]",
                        "vmovdqu {d}, [{from} + 96]",
                        concat!($store, " [{to}], {a}"),
                        concat!($store, " [{to} + 32], {b}"),
                        concat!($store, " [{to} + 64], {c}"),
                        concat!($store, " [{to} + 96], {d}"),
                        from = in(reg) from.add(at),
                        to = in(reg) to.add(at),
                        a = out(ymm_reg) _,
                        b = out(ymm_reg) _,
                        c = out(ymm_reg) _,
                        d = out(ymm_reg) _,
                        options(nostack, preserves_flags),
                    );
                }
            }
        };
    }
    if len > CACHED {
        each!(steps, "vmovntdq");
        // Later stores, such as a signal's, could otherwise overtake those that bypass the cache.
        std::arch::x86_64::_mm_sfence();
    } else if runs_into_stores {
        each!(steps.rev(), "vmovdqa");
    } else {
        each!(steps, "vmovdqa");
    }
    // Older instructions are slow while the registers' upper halves are in use.
    std::arch::x86_64::_mm256_zeroupper();
    start..start + count * STEP
}
