//! What must hold for any words at all. The property tests and the fuzz target both call it.

use super::execute::{Target, execute};
use crate::heap::Region;

pub(crate) const WRITABLE: usize = 512;
pub(crate) const READABLE: usize = 768;
pub(crate) const FILL: u8 = 0x5a;
const GUARD: usize = 256;
const REPLY_LIMIT: usize = 128;

#[repr(align(16))]
struct Memory([u8; GUARD + READABLE + GUARD]);

/// What a frame did.
#[derive(Debug, PartialEq)]
pub(crate) struct Effect {
    pub result: Result<(), &'static str>,
    pub memory: Vec<u8>,
    pub reply: Vec<u64>,
    pub controls: Vec<Vec<u64>>,
}

/// Applies a frame to a small target between two bands of `guard` bytes.
fn run_between(guard: u8, words: &[u64]) -> Effect {
    let mut memory = Memory([guard; _]);
    memory.0[GUARD..][..READABLE].fill(FILL);
    let before = memory.0;
    let target = Target {
        memory: Region::from(&mut memory.0[GUARD..][..READABLE]),
        writable: WRITABLE,
        reply_limit: REPLY_LIMIT,
    };
    let (mut reply, mut controls) = (Vec::new(), Vec::new());
    let result = execute(words, &target, &mut reply, |message| {
        controls.push(message.to_vec())
    });
    assert_eq!(memory.0[..GUARD], before[..GUARD]);
    assert_eq!(memory.0[GUARD + WRITABLE..], before[GUARD + WRITABLE..]);
    assert!(reply.len() <= REPLY_LIMIT);
    Effect {
        result,
        memory: memory.0[GUARD..][..READABLE].into(),
        reply,
        controls,
    }
}

/// Applies a frame to a small target.
///
/// # Panics
/// If it changes a byte that is not writable, replies at too great a length, or has an effect that
/// depends on a byte that is not readable.
pub(crate) fn run(words: &[u64]) -> Effect {
    let effect = run_between(0x33, words);
    assert_eq!(effect, run_between(0xcc, words));
    effect
}

/// Applies any bytes as a frame's commands, and panics if they escape their target.
pub fn check_commands(bytes: &[u8]) {
    let words = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    run(&words.collect::<Vec<_>>());
}
