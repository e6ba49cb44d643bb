//! The calls that start non-blocking collectives. Each checks its arguments as its blocking form does,
//! and starts the same schedule.

use super::pending::Pending;
use crate::Element;
use crate::op::{ReduceOp, kernel};
use crate::sym::Scope;
use crate::team::{Buffers, Call, Origin, Parts, Scan, Team, check_len};

/// Starts a schedule that captures only `Pod` values, slices of them, and operators that are `Send`.
macro_rules! start {
    ($team:ident, $scope:ident, $call:ident, |$collective:ident| $body:expr) => {
        // SAFETY: plain bytes and such operators may be used on any thread.
        unsafe { $team.start_in($scope, $call, async move |$collective| $body) }
    };
}

/// [Non-blocking collectives](crate::nonblocking). One on slices hands its destination back.
///
/// # Panics
/// Where the blocking form does, and if 65,536 are open on the team.
impl Team {
    /// Starts a [`broadcast`](Self::broadcast). Collective.
    #[inline]
    #[track_caller]
    pub fn broadcast_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        value: T,
        root: usize,
    ) -> Pending<'scope, T> {
        let call = self.broadcast_call(size_of::<T>(), root, Origin::caller());
        start!(self, scope, call, |collective| {
            let mut value = [value];
            collective
                .broadcast(Buffers::in_place(&mut value), root)
                .await;
            value[0]
        })
    }

    /// Starts a [`broadcast_in_place`](Self::broadcast_in_place). Collective.
    #[inline]
    #[track_caller]
    pub fn broadcast_in_place_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        values: &'env mut [T],
        root: usize,
    ) -> Pending<'scope, &'env mut [T]> {
        let call = self.broadcast_call(size_of_val(values), root, Origin::caller());
        start!(self, scope, call, |collective| {
            collective.broadcast(Buffers::in_place(values), root).await;
            values
        })
    }

    /// Starts a [`reduce`](Self::reduce). Collective.
    #[inline]
    #[track_caller]
    pub fn reduce_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        value: T,
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, T> {
        let (mut value, kernel) = ([value], kernel(op));
        let call = Call::reduce(size_of::<T>(), &kernel, Origin::caller());
        start!(self, scope, call, |collective| {
            collective
                .reduce(Buffers::in_place(&mut value), &kernel)
                .await;
            value[0]
        })
    }

    /// Starts a [`reduce_in_place`](Self::reduce_in_place). Collective.
    #[inline]
    #[track_caller]
    pub fn reduce_in_place_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        values: &'env mut [T],
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, &'env mut [T]> {
        let kernel = kernel(op);
        let call = Call::reduce(size_of_val(values), &kernel, Origin::caller());
        start!(self, scope, call, |collective| {
            collective.reduce(Buffers::in_place(values), &kernel).await;
            values
        })
    }

    /// Starts a [`reduce_into`](Self::reduce_into). Collective.
    #[inline]
    #[track_caller]
    pub fn reduce_into_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        source: &'env [T],
        destination: &'env mut [T],
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, &'env mut [T]> {
        check_len("destination", destination.len(), source.len());
        let kernel = kernel(op);
        let call = Call::reduce(size_of_val(source), &kernel, Origin::caller());
        start!(self, scope, call, |collective| {
            collective
                .reduce(Buffers::apart(source, destination), &kernel)
                .await;
            destination
        })
    }

    /// Starts a [`scan`](Self::scan). Collective.
    #[inline]
    #[track_caller]
    pub fn scan_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        value: T,
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, T> {
        self.start_scan(scope, [value], op, Scan::Inclusive, |[value]| value)
    }

    /// Starts a [`scan_in_place`](Self::scan_in_place). Collective.
    #[inline]
    #[track_caller]
    pub fn scan_in_place_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        values: &'env mut [T],
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, &'env mut [T]> {
        self.start_scan(scope, values, op, Scan::Inclusive, |values| values)
    }

    /// Starts an [`exclusive_scan`](Self::exclusive_scan). Collective.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        value: T,
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, Option<T>> {
        let has_result = self.my_pe() > 0;
        self.start_scan(scope, [value], op, Scan::Exclusive, move |[value]| {
            has_result.then_some(value)
        })
    }

    /// Starts an [`exclusive_scan_in_place`](Self::exclusive_scan_in_place). Collective.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan_in_place_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        values: &'env mut [T],
        op: impl ReduceOp<T> + Send + 'env,
    ) -> Pending<'scope, &'env mut [T]> {
        self.start_scan(scope, values, op, Scan::Exclusive, |values| values)
    }

    /// Starts an [`allgather`](Self::allgather). Collective.
    #[inline]
    #[track_caller]
    pub fn allgather_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        value: T,
    ) -> Pending<'scope, Vec<T>> {
        let (mut all, parts) = (vec![value; self.n_pes()], Parts::Equal(size_of::<T>()));
        let call = Call::allgather(&parts, Origin::caller());
        start!(self, scope, call, |collective| {
            collective
                .allgather(Buffers::in_place(&mut all), &parts)
                .await;
            all
        })
    }

    /// Starts an [`allgather_into`](Self::allgather_into). Collective.
    #[inline]
    #[track_caller]
    pub fn allgather_into_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        source: &'env [T],
        destination: &'env mut [T],
    ) -> Pending<'scope, &'env mut [T]> {
        let total = source.len().saturating_mul(self.n_pes());
        check_len("destination", destination.len(), total);
        let parts = Parts::Equal(size_of_val(source));
        let call = Call::allgather(&parts, Origin::caller());
        start!(self, scope, call, |collective| {
            collective
                .allgather(Buffers::apart(source, destination), &parts)
                .await;
            destination
        })
    }

    /// Starts an [`all_to_all`](Self::all_to_all). Collective.
    #[inline]
    #[track_caller]
    pub fn all_to_all_nb<'scope, 'env, T: Element>(
        &self,
        scope: &'scope Scope<'env>,
        source: &'env [T],
        destination: &'env mut [T],
    ) -> Pending<'scope, &'env mut [T]> {
        check_len("destination", destination.len(), source.len());
        let (count, size) = (self.part_of("source", source.len()), size_of::<T>());
        let call = Call::all_to_all(count * size, size, Origin::caller());
        start!(self, scope, call, |collective| {
            collective
                .all_to_all(Buffers::apart(source, destination), size)
                .await;
            destination
        })
    }

    /// `values` is an array or a borrowed slice, and `finish` captures plain values only.
    #[inline]
    #[track_caller]
    fn start_scan<'scope, 'env, T: Element, V: AsMut<[T]> + 'env, R: 'env>(
        &self,
        scope: &'scope Scope<'env>,
        mut values: V,
        op: impl ReduceOp<T> + Send + 'env,
        scan: Scan,
        finish: impl FnOnce(V) -> R + 'env,
    ) -> Pending<'scope, R> {
        let kernel = kernel(op);
        let call = Call::scan(
            size_of_val(values.as_mut()),
            scan,
            &kernel,
            Origin::caller(),
        );
        start!(self, scope, call, |collective| {
            collective
                .scan(Buffers::in_place(values.as_mut()), scan, &kernel)
                .await;
            finish(values)
        })
    }
}
