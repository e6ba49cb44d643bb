//! A caller's memory while the network uses it.

use super::completion::{Completion, CompletionHandle};
use crate::heap::{Region, Source};

/// Bytes that stay valid until the loan is [returned](Self::give_back). Returning it uses it up, so
/// no code can reach the bytes after their owner has been told that they are free.
#[must_use]
pub(crate) struct Loan<const WRITABLE: bool = true> {
    region: Region<'static, WRITABLE>,
    done: CompletionHandle,
}

impl<const W: bool> Loan<W> {
    /// # Safety
    /// The bytes stay valid until the loan has been returned, which `done` or a quiet shows. Until
    /// then `done` is neither moved nor forgotten.
    #[inline]
    pub unsafe fn new(region: Region<W>, done: Option<&Completion>) -> Self {
        // SAFETY: the conditions are the caller's.
        let (region, done) = unsafe { (region.assume_static(), Completion::handle(done)) };
        Self { region, done }
    }

    #[inline]
    pub fn region(&self) -> Region<'_, W> {
        self.region
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.region.len()
    }

    /// Makes the first `len` bytes a loan of their own.
    pub fn split_off_front(&mut self, len: usize) -> Self {
        Self {
            region: self.region.split_off_front(len),
            done: self.done.share(),
        }
    }

    #[inline]
    pub fn give_back(self) {
        self.done.signal();
    }
}

impl Loan {
    /// The length of [`into_words`](Self::into_words).
    pub const WORDS: usize = 3;

    /// Writes what was fetched, and returns the loan.
    #[inline]
    pub fn fill(self, from: Source) {
        self.region.copy_whole_from(from);
        self.give_back();
    }

    #[inline]
    pub fn into_words(self) -> [u64; Self::WORDS] {
        let start = self.region.as_ptr().expose_provenance();
        [start as u64, self.len() as u64, self.done.into_word()]
    }

    /// # Safety
    /// The words came from [`into_words`](Self::into_words), and are used only this once.
    #[inline]
    pub unsafe fn from_words([start, len, done]: [u64; Self::WORDS]) -> Self {
        let start = std::ptr::with_exposed_provenance(start as usize);
        // SAFETY: this puts together again the loan that was taken apart.
        unsafe {
            Self {
                region: Region::from_raw(start, len as usize),
                done: CompletionHandle::from_word(done),
            }
        }
    }
}

/// Bytes whose owner learns in some other way when they are free.
impl<const W: bool> From<Region<'static, W>> for Loan<W> {
    fn from(region: Region<'static, W>) -> Self {
        let done = CompletionHandle::NONE;
        Self { region, done }
    }
}
