//! Scopes for non-blocking operations.

use crate::transport::{Completion, wait};
use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::OnceLock;

/// The messages or the collectives of a scope, which the layer above keeps.
pub(crate) trait Requests: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Whether [`complete`](Self::complete) would return without waiting.
    fn is_done(&self) -> bool;

    /// Waits for all of them.
    ///
    /// # Panics
    /// If a receive failed, and the program has not been told.
    #[track_caller]
    fn complete(&self);

    /// Takes back the buffers of those that are left, and waits only for bytes that are moving.
    fn abandon(&self);
}

/// Holds the buffers of non-blocking operations until they are no longer in use. See [`scope`].
pub struct Scope<'env> {
    pub(super) done: Completion,
    /// Made by the first send or receive that has to wait.
    messages: OnceLock<Box<dyn Requests>>,
    /// Made by the first non-blocking collective.
    collectives: OnceLock<Box<dyn Requests>>,
    /// Made by the first call of a service.
    calls: OnceLock<Box<dyn Requests>>,
    opened: &'static Location<'static>,
    /// Invariant, so that a buffer cannot be lent for less than the whole scope.
    env: PhantomData<&'env mut &'env ()>,
}

/// Runs `body`, which may start non-blocking operations, and then waits for them, even if it
/// panics. Afterwards every get has its values, and every put's buffer may be changed; puts are
/// complete only after a [`quiet`](crate::Team::quiet) or a barrier.
///
/// # Panics
/// If a [receive](crate::message) that nobody waited for has failed.
///
/// It also waits for the [messages](crate::message) that `body` started to send or receive. If
/// `body` panics, receives that nothing has matched are cancelled, and sends go on from a copy.
/// It waits for [non-blocking collectives](crate::nonblocking) too, and a panic while one is open
/// ends the job.
///
/// ```
/// # let world = symheap::init()?;
/// let table = world.alloc_slice_from(&[1, 2, 3])?;
/// let mut copies = vec![[0; 3]; world.n_pes()];
/// symheap::scope(|scope| {
///     for (pe, copy) in copies.iter_mut().enumerate() {
///         table.on(pe).get_nb(scope, copy);
///     }
/// });
/// assert_eq!(copies[0], [1, 2, 3]);
/// # Ok::<(), symheap::Error>(())
/// ```
#[inline]
#[track_caller]
pub fn scope<'env, R>(body: impl FnOnce(&Scope<'env>) -> R) -> R {
    /// Waits through a shared reference, since the network has pointers into the scope.
    struct Ending<'a, 'env>(&'a Scope<'env>);

    impl Drop for Ending<'_, '_> {
        #[inline]
        fn drop(&mut self) {
            self.0.requests().for_each(Requests::abandon);
            self.0.done.wait_at("the end of the scope", self.0.opened);
        }
    }

    let scope = Scope {
        done: Completion::default(),
        messages: OnceLock::new(),
        collectives: OnceLock::new(),
        calls: OnceLock::new(),
        opened: Location::caller(),
        env: PhantomData,
    };
    let _ending = Ending(&scope);
    let result = body(&scope);
    for requests in scope.requests() {
        requests.complete();
    }
    result
}

impl Scope<'_> {
    /// Makes progress, and says whether the scope could end now without waiting.
    pub fn test(&self) -> bool {
        wait::test(|| self.done.is_done() && self.requests().all(Requests::is_done))
    }

    /// The messages come last, since a failed receive panics.
    #[inline(always)]
    fn requests(&self) -> impl Iterator<Item = &dyn Requests> {
        let all = [&self.collectives, &self.calls, &self.messages];
        all.into_iter().filter_map(OnceLock::get).map(Box::as_ref)
    }

    #[inline]
    pub(crate) fn messages<R: Requests + Default>(&self) -> &R {
        kept_in(&self.messages)
    }

    #[inline]
    pub(crate) fn collectives<R: Requests + Default>(&self) -> &R {
        kept_in(&self.collectives)
    }

    #[cfg(feature = "serde")]
    #[inline]
    pub(crate) fn calls<R: Requests + Default>(&self) -> &R {
        kept_in(&self.calls)
    }
}

#[inline]
fn kept_in<R: Requests + Default>(place: &OnceLock<Box<dyn Requests>>) -> &R {
    let requests: &dyn Any = &**place.get_or_init(|| Box::new(R::default()));
    requests.downcast_ref().expect("each place has one type")
}

impl fmt::Debug for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scope({})", self.opened)
    }
}
