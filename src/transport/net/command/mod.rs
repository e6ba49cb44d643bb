//! The commands in a frame: how they are written, checked and applied.
//!
//! A command is whole 64-bit words. Its first has an offset in the top 48 bits, under which lie
//! three flags, a [`Datatype`], an [`Op`] and the kind.
//!
//! | kind | words after the first | reply |
//! | --- | --- | --- |
//! | atomic | operand, and compare if the operation has one | the old value, if it fetches |
//! | batch | count, compare, 32-bit indices if indexed, one operand or all | the old values, likewise |
//! | put | length, bytes | |
//! | store | a value of 1, 2, 4 or 8 bytes | |
//! | fence | none; the count of fences stands in place of the offset | |
//! | get | length | the bytes |
//! | control | the message; its length in words stands in place of the offset | |
//!
//! Each part is padded to whole words, in a reply too.

mod direct;
mod encode;
mod execute;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
#[cfg(test)]
mod tests;

pub(crate) use direct::{Direct, direct_commands};
pub(crate) use encode::{Command, Short, batch_len, push_batch, put, words_for};
pub(crate) use execute::{Target, execute};
