//! The compact records and digests that PEs exchange.

use crate::error::{Result, error};
use std::hash::{Hash, Hasher};

/// Writes numbers in base 128, so that small ones take a byte, and bytes behind their length.
#[derive(Default)]
pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub fn number(&mut self, mut number: u64) -> &mut Self {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.number(bytes.len() as u64).0.extend_from_slice(bytes);
        self
    }

    pub fn finish(self) -> Vec<u8> {
        self.0
    }
}

pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(record: &'a [u8]) -> Self {
        Self(record)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0
            .split_off(..len)
            .ok_or_else(|| error!(Launch, "a PE's start-up record is cut short"))
    }

    pub fn number(&mut self) -> Result<u64> {
        let len = self
            .0
            .iter()
            .position(|byte| byte & 0x80 == 0)
            .unwrap_or(self.0.len())
            + 1;
        Ok(self
            .take(len)?
            .iter()
            .rev()
            .fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len as usize)
    }

    pub fn text(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }
}

/// A digest that is the same in every process, whichever Rust release built it (FNV-1a).
pub(crate) fn hash(value: impl Hash) -> u64 {
    struct Fnv(u64);

    impl Hasher for Fnv {
        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes.iter().fold(self.0, |state, &byte| {
                (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
            });
        }

        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
    value.hash(&mut hasher);
    hasher.finish()
}
