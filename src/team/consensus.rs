//! One answer for all members from each member's own: a result, or a condition.
//!
//! **Cost.** One round. A failure adds a broadcast of its message.

use super::{Buffers, Call, CallKind, Origin, Team};
use crate::error::{Error, ErrorKind, Result, error};
use bytemuck::{Pod, Zeroable};
use std::fmt::Display;

/// The members that failed, and the error of the one with the lowest rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Failures {
    count: usize,
    /// `usize::MAX` if there is none.
    first: usize,
    /// A position in [`ErrorKind::ALL`].
    kind: usize,
    message_len: usize,
}

impl Team {
    /// Returns each member's own value if all succeeded, and otherwise the same error on all, so
    /// that `?` takes every member the same way. Collective.
    ///
    /// ```
    /// # let world = symheap::init()?;
    /// let error = world.agree(std::fs::File::open("/no/such/file")).unwrap_err();
    /// assert!(error.to_string().starts_with("PE 0: No such file"));
    /// # Ok::<(), symheap::Error>(())
    /// ```
    ///
    /// # Errors
    /// If any member's `result` is an error. The kind is [`Failed`](ErrorKind::Failed), and the
    /// message is that of the lowest rank that failed, after its number in the world.
    #[track_caller]
    pub fn agree<T, E: Display>(&self, result: Result<T, E>) -> Result<T> {
        let result = result.map_err(|cause| error!(Failed, "{cause}"));
        self.agree_as(result, Origin::caller())
    }

    /// Like [`agree`](Self::agree), for the library's own errors, whose kind it keeps.
    pub(crate) fn agree_as<T>(&self, result: Result<T>, origin: Origin) -> Result<T> {
        self.share_first_error(result.as_ref().err(), origin)?;
        result
    }

    fn share_first_error(&self, own: Option<&Error>, origin: Origin) -> Result<()> {
        let mut message = own.map(Error::to_string).unwrap_or_default().into_bytes();
        let mut failures = [Failures {
            count: own.is_some().into(),
            first: own.map_or(usize::MAX, |_| self.my_pe()),
            kind: own.map_or(0, |error| error.kind() as usize),
            message_len: message.len(),
        }];
        self.collective(Call::new(CallKind::Agree, origin), |collective| {
            collective.round(&mut failures, |ours, theirs| {
                let count = ours[0].count + theirs[0].count;
                let first = std::cmp::min_by_key(ours[0], theirs[0], |each| each.first);
                ours[0] = Failures { count, ..first };
            });
        });
        let [failures] = failures;
        if failures.count == 0 {
            return Ok(());
        }
        message.resize(failures.message_len, 0);
        self.broadcast_bytes(Buffers::in_place(&mut message), failures.first, origin);
        let others = match failures.count {
            1 => String::new(),
            count => format!(" ({count} of {} members failed)", self.n_pes()),
        };
        let (pe, message) = (
            self.world_pe(failures.first),
            String::from_utf8_lossy(&message),
        );
        Err(Error::new(
            ErrorKind::ALL[failures.kind],
            format!("PE {pe}: {message}{others}"),
        ))
    }

    /// Gives every member the same error unless all have the same `facts`: lines such as
    /// `the shape [4, 4]`. The error shows the first that differs. `call` opens the comparison.
    pub(crate) fn check_same(&self, call: Call, facts: &[String]) -> Result<()> {
        let ours = facts.join("\0");
        let mut len = [ours.len()];
        self.collective(call, |collective| collective.round(&mut len, |_, _| {}));
        let mut theirs = ours.clone().into_bytes();
        theirs.resize(len[0], 0);
        self.broadcast_bytes(Buffers::in_place(&mut theirs), 0, call.origin);
        let theirs = String::from_utf8_lossy(&theirs);
        let mut pairs = ours.split('\0').zip(theirs.split('\0'));
        let difference = pairs.find(|(ours, theirs)| ours != theirs);
        let verdict = difference.map_or(Ok(()), |(ours, theirs)| {
            let (name, first) = (call.name(), self.world_pe(0));
            Err(error!(
                Mismatch,
                "the members of {self} disagree in {name}: this one has {ours}, but PE {first} has {theirs}"
            ))
        });
        self.agree_as(verdict, call.origin)
    }

    /// Whether `condition` is true on at least one member. Collective.
    #[inline]
    #[track_caller]
    #[must_use]
    pub fn any(&self, condition: bool) -> bool {
        self.holds_anywhere(condition, Call::new(CallKind::Any, Origin::caller()))
    }

    /// Whether `condition` is true on every member. Collective.
    #[inline]
    #[track_caller]
    #[must_use]
    pub fn all(&self, condition: bool) -> bool {
        !self.holds_anywhere(!condition, Call::new(CallKind::All, Origin::caller()))
    }

    fn holds_anywhere(&self, condition: bool, call: Call) -> bool {
        let mut found = [u64::from(condition)];
        self.collective(call, |collective| {
            collective.round(&mut found, |ours, theirs| ours[0] |= theirs[0]);
        });
        found != [0]
    }
}
