//! The buffers of a test, and the patterns that `--verify` puts in them and looks for.

use crate::command::Failure;
use symheap::bytemuck::{self, Pod};
use symheap::prelude::*;

/// Memory that no other PE addresses.
pub enum Local<T> {
    Heap(SymSlice<T>),
    Ordinary(Vec<T>),
}

impl<T: Pod> Local<T> {
    /// Collective.
    pub fn new(world: &World, len: usize, in_heap: bool) -> Result<Self, Failure> {
        let mut local = if in_heap {
            Self::Heap(world.alloc_slice(len)?)
        } else {
            let refused = |()| {
                format!(
                    "there is no memory for {} bytes; lower --sizes or --window",
                    len * size_of::<T>()
                )
            };
            Self::Ordinary(bytemuck::try_zeroed_vec(len).map_err(refused)?)
        };
        // Untouched pages would all be the same page of zeros, which is always in the cache.
        bytemuck::cast_slice_mut::<_, u8>(local.get()).fill(1);
        Ok(local)
    }

    pub fn get(&mut self) -> &mut [T] {
        match self {
            // SAFETY: no view of the object is ever made.
            Self::Heap(slice) => unsafe { slice.local_mut() },
            Self::Ordinary(values) => values,
        }
    }
}

/// An element of a buffer.
pub trait Word: Pod + PartialEq + std::fmt::LowerHex {
    fn from_bits(bits: u64) -> Self;
}

impl Word for u8 {
    fn from_bits(bits: u64) -> Self {
        (bits >> 56) as u8
    }
}

impl Word for u64 {
    fn from_bits(bits: u64) -> Self {
        bits
    }
}

/// Values that differ with the run, the PE and the position.
#[derive(Clone, Copy, Default)]
pub struct Pattern(u64);

impl Pattern {
    pub fn advance(&mut self) {
        self.0 += 1;
    }

    pub fn at<T: Word>(self, pe: usize, index: usize) -> T {
        let mix = |bits: u64| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        T::from_bits(mix(mix(mix(self.0) ^ pe as u64) ^ index as u64))
    }

    pub fn fill<T: Word>(self, pe: usize, values: &mut [T]) {
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.at(pe, index);
        }
    }
}

pub fn check<T: Word>(found: &[T], expected: impl Fn(usize) -> T) -> Result<(), Failure> {
    match (0..found.len()).find(|&index| found[index] != expected(index)) {
        None => Ok(()),
        Some(index) => Err(format!(
            "wrong data at byte {}: expected {:#x}, found {:#x}",
            index * size_of::<T>(),
            expected(index),
            found[index]
        )
        .into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_finds_data_that_is_damaged_stale_shifted_or_from_another_pe() {
        let (mut pattern, mut values) = (Pattern(1), [0u64; 64]);
        pattern.fill(3, &mut values);
        assert!(check(&values, |index| pattern.at(3, index)).is_ok());
        assert!(check(&values, |index| pattern.at(2, index)).is_err());
        assert!(check(&values[1..], |index| pattern.at(3, index)).is_err());
        values[5] ^= 1;
        let error = check(&values, |index| pattern.at(3, index)).unwrap_err();
        assert!(error.to_string().starts_with("wrong data at byte 40"));
        pattern.advance();
        assert!(check(&values[..1], |index| pattern.at(3, index)).is_err());
    }
}
