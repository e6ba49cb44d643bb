//! Random numbers by position, so that any PE can work out any other's without a message.

/// The `n`th number of the SplitMix64 sequence.
#[inline]
pub fn nth(n: u64) -> u64 {
    let x = n.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The `n`th number, scaled to `0..bound`.
#[inline]
pub fn below(n: usize, bound: usize) -> usize {
    ((u128::from(nth(n as u64)) * bound as u128) >> 64) as usize
}
