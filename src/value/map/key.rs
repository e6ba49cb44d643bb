//! The forms in which a key can be given, and who owns it.

use serde::Serialize;
use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};

/// What finds a key `K` in a [`Map`](super::Map): `K` itself, `str` for a `String`, `[T]` for a
/// `Vec<T>`, the same for their boxes, and `Path` for a `PathBuf`. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a `&{Self}` cannot stand for a key of type `{K}`",
    note = "give a `&{K}`"
)]
pub trait Key<K>: sealed::Sealed<K> {}

mod sealed {
    /// It is hashed and serialised exactly as the `K` that it stands for.
    pub trait Sealed<K>: super::Serialize + super::Hash {}
}

macro_rules! keys {
    ($(<$($parameter:ident)?> $form:ty => $key:ty;)*) => {$(
        impl<$($parameter: Serialize + Hash)?> sealed::Sealed<$key> for $form {}
        impl<$($parameter: Serialize + Hash)?> Key<$key> for $form {}
    )*};
}

keys! {
    <K> K => K;
    <> str => String;
    <> str => Box<str>;
    <T> [T] => Vec<T>;
    <T> [T] => Box<[T]>;
    <> Path => PathBuf;
}

/// The member of `n` that has a key. It is the same in every process of one build.
#[inline(always)]
pub(super) fn owner(key: &(impl Hash + ?Sized), n: usize) -> usize {
    let hash = foldhash::quality::FixedState::with_seed(0).hash_one(key);
    ((u128::from(hash) * n as u128) >> 64) as usize
}

/// What members compare, since builds may differ in their hash function.
pub(super) fn fact() -> String {
    let probe = owner(&("a key of some length, and a number", 1u64), usize::MAX);
    format!("the hash function {probe:x}")
}
