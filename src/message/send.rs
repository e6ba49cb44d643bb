//! Sending.

use super::operation::{Goal, Operation};
use super::pending::{Extra, Pending, ScopedRequest};
use super::{To, unit};
use crate::job::{NoUnwind, Pe};
use crate::trace;
use crate::transport::tagged::{Envelope, Request};
use crate::{Element, Scope, Team, transport};
use bytemuck::Pod;

fn bytes_of<T: Pod>(values: &[T]) -> &[u8] {
    unit::<T>();
    bytemuck::cast_slice(values)
}

fn gathered<T: Pod>(parts: &[&[T]]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(parts.iter().map(|part| size_of_val(*part)).sum());
    parts
        .iter()
        .for_each(|part| packed.extend_from_slice(bytes_of(part)));
    packed
}

/// Sending [messages](crate::message). None of these is collective, and each panics if the team has
/// no such member.
impl Team {
    /// Sends `values`, and returns when they may be changed again. That may be only once they have
    /// been received.
    #[inline]
    #[track_caller]
    pub fn send<T: Element>(&self, to: impl Into<To>, values: &[T]) {
        self.send_bytes(to.into(), bytes_of(values));
    }

    /// Starts to send `values`, which stay borrowed until the scope ends.
    ///
    /// It waits only while more than 16,384 of the scope's sends wait to be received.
    #[inline]
    #[track_caller]
    pub fn send_nb<'env, T: Element>(
        &self,
        scope: &Scope<'env>,
        to: impl Into<To>,
        values: &'env [T],
    ) {
        self.start_send(scope, to.into(), bytes_of(values), Extra::None);
    }

    /// Sends `parts`, end to end, as one message. They are copied together first.
    #[track_caller]
    pub fn send_vectored<T: Element>(&self, to: impl Into<To>, parts: &[&[T]]) {
        self.send_bytes(to.into(), &gathered(parts));
    }

    /// Starts to send `parts`, end to end, as one message. They are copied together first.
    #[track_caller]
    pub fn send_vectored_nb<T: Element>(
        &self,
        scope: &Scope<'_>,
        to: impl Into<To>,
        parts: &[&[T]],
    ) {
        self.send_owned(scope, to.into(), gathered(parts));
    }

    /// Starts to send bytes that the scope keeps.
    #[track_caller]
    pub(crate) fn send_owned(&self, scope: &Scope<'_>, to: To, bytes: Vec<u8>) {
        self.start_send(scope, to, &[], Extra::Gathered(bytes));
    }

    #[track_caller]
    fn send_bytes(&self, to: To, bytes: &[u8]) {
        let (transport, (to, envelope)) = (transport::get(), to.resolve(self));
        transport.assert_open();
        let (tag, len) = (envelope.tag, bytes.len());
        let operation = Operation::new(Goal::Send {
            to,
            tag,
            bytes: len,
        });
        let _span = trace::begin(|| operation.event(self));
        if !transport.send_at_once(to, envelope, bytes) {
            self.send_and_wait(&operation, to, envelope, bytes);
        }
    }

    #[inline(never)]
    #[track_caller]
    fn send_and_wait(&self, operation: &Operation, to: Pe, envelope: Envelope, bytes: &[u8]) {
        let (transport, request) = (transport::get(), Request::default());
        NoUnwind("a send").run(|| {
            // SAFETY: the request and the bytes outlive the wait.
            unsafe { transport.send(to, envelope, bytes.into(), &request) };
            operation.wait(self, &request);
        });
    }

    /// Sends `lent`, or what `extra` has gathered.
    #[track_caller]
    fn start_send<'env>(&self, scope: &Scope<'env>, to: To, lent: &'env [u8], extra: Extra) {
        let (to, envelope) = to.resolve(self);
        let len = extra.gathered().unwrap_or(lent).len();
        let goal = Goal::Send {
            to,
            tag: envelope.tag,
            bytes: len,
        };
        let entry = ScopedRequest::new(self, Operation::new(goal), extra);
        let _span = trace::begin(|| entry.operation.event(self));
        let bytes = entry.extra.gathered().unwrap_or(lent);
        // SAFETY: the scope keeps the entry until it has an outcome, and waits for that, or
        // detaches the send, before the borrow ends.
        unsafe { transport::get().send(to, envelope, bytes.into(), &entry.request) };
        if entry.request.outcome().is_none() {
            scope.messages::<Pending>().add_send(entry);
        }
    }
}

impl Extra {
    fn gathered(&self) -> Option<&[u8]> {
        match self {
            Self::Gathered(packed) => Some(packed),
            _ => None,
        }
    }
}
