//! Reads this PE's own frames back, to find the puts and gets that the NIC could carry out instead.

use super::encode::{Command, words_for};
use crate::heap::Offset;
use crate::heap::atomic::{Datatype, with_type};

/// A command that needs nothing of the target's CPU.
#[derive(Debug, PartialEq)]
pub(crate) enum Direct<'a> {
    /// The bytes are padded to whole words.
    Put {
        at: Offset,
        len: usize,
        bytes: &'a [u64],
    },
    Get {
        at: Offset,
        len: usize,
    },
    /// Later puts follow this many fences.
    Fence(u64),
}

/// Each command of a frame, up to and including the first that needs the CPU, which is `None`.
pub(crate) fn direct_commands(mut words: &[u64]) -> impl Iterator<Item = Option<Direct<'_>>> {
    std::iter::from_fn(move || {
        let first = *words.split_off_first()?;
        let at = Offset((first >> 16) as usize);
        let len = match Command::of(first)? {
            Command::Put | Command::Get => *words.split_off_first()? as usize,
            Command::Store => {
                with_type!(Datatype::ALL[first as usize >> 9 & 15], T => size_of::<T>())
            }
            Command::Fence => return Some(Some(Direct::Fence(at.0 as u64))),
            Command::Atomic | Command::Batch | Command::Control => {
                words = &[];
                return Some(None);
            }
        };
        Some(Some(match Command::of(first)? {
            Command::Get => Direct::Get { at, len },
            _ => Direct::Put {
                at,
                len,
                bytes: words.split_off(..words_for(len))?,
            },
        }))
    })
}
