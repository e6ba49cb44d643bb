//! What a view allows.

use std::marker::PhantomData;

mod sealed {
    pub trait Sealed {}
}

/// What a view allows: [`ReadWrite`] or [`ReadOnly`]. It is sealed.
pub trait Access: sealed::Sealed {}

/// The access of a view that comes from a handle.
#[derive(Debug)]
pub enum ReadWrite {}

/// The access of a view inside a shared phase.
#[derive(Debug)]
pub enum ReadOnly {}

impl sealed::Sealed for ReadWrite {}
impl sealed::Sealed for ReadOnly {}
impl Access for ReadWrite {}
impl Access for ReadOnly {}

/// Borrows a handle, and is `Send` and `Sync` whatever `T` is.
pub(crate) type Marker<'a, T, A> = PhantomData<(&'a (), fn() -> (T, A))>;
