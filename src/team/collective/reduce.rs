//! Reductions: the calls, and the choice among the round, plain copies and [messages](super::reducer).
//!
//! **Invariant.** An element is either computed by one member and copied to the others, or computed
//! by all in one order. That order depends on the layout, the length and the path taken. For an
//! operator that may not commute it is that of the ranks.

use super::host::Fold;
use super::reducer::Reducer;
use super::{Buffers, check_len, fits_round};
use crate::Element;
use crate::op::{Kernel, ReduceOp, kernel};
use crate::team::round::{Collective, Flow, fits};
use crate::team::{Call, CallKind, Origin, Team};

/// Reductions, by an [operator](crate::op) or a closure. Every member gets the same bits, and so
/// does every run on the same layout. A closure is applied in rank order. A panic in the operator
/// ends the job.
impl Team {
    /// Combines all members' values, and returns the result on each. Collective.
    ///
    /// ```
    /// # use symheap::prelude::*;
    /// # let world = symheap::init()?;
    /// assert_eq!(world.reduce(1, Sum), world.n_pes());
    /// let widest = world.reduce([3u32, 4], |a: [u32; 2], b: [u32; 2]| a.max(b));
    /// # assert_eq!(widest, [3, 4]);
    /// # Ok::<(), symheap::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn reduce<T: Element>(&self, value: T, op: impl ReduceOp<T>) -> T {
        const fn facts<T, O: ReduceOp<T>>(_: &O) -> (u32, bool) {
            (O::CODE, O::COMMUTES)
        }
        let (mut value, (code, commutes)) = ([value], facts(&op));
        if fits::<T>(1) && (commutes || self.is_in_host_order()) {
            let call = call(size_of::<T>(), size_of::<T>(), code, Origin::caller());
            self.collective(call, |collective| {
                collective.round(&mut value, |ours, theirs| {
                    ours[0] = op.combine(ours[0], theirs[0]);
                });
            });
        } else {
            self.reduce_in_place(&mut value, op);
        }
        value[0]
    }

    /// Replaces each element by the combination of that element of all members. Collective.
    #[inline]
    #[track_caller]
    pub fn reduce_in_place<T: Element>(&self, values: &mut [T], op: impl ReduceOp<T>) {
        self.reduce_bytes(Buffers::in_place(values), &kernel(op), Origin::caller());
    }

    /// Like [`reduce_in_place`](Self::reduce_in_place), but leaves `source` as it is. Collective.
    ///
    /// # Panics
    /// If the slices differ in length.
    #[inline]
    #[track_caller]
    pub fn reduce_into<T: Element>(
        &self,
        source: &[T],
        destination: &mut [T],
        op: impl ReduceOp<T>,
    ) {
        check_len("destination", destination.len(), source.len());
        let buffers = Buffers::apart(source, destination);
        self.reduce_bytes(buffers, &kernel(op), Origin::caller());
    }

    /// Combines all members' values, and returns the result on the root alone. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank.
    #[inline]
    #[track_caller]
    pub fn reduce_to<T: Element>(
        &self,
        mut value: T,
        op: impl ReduceOp<T>,
        root: usize,
    ) -> Option<T> {
        self.reduce_to_in_place(std::slice::from_mut(&mut value), op, root);
        (self.my_pe() == root).then_some(value)
    }

    /// Like [`reduce_in_place`](Self::reduce_in_place), but changes only the root's slice. Collective.
    ///
    /// # Panics
    /// If `root` is not a member's rank.
    #[inline]
    #[track_caller]
    pub fn reduce_to_in_place<T: Element>(
        &self,
        values: &mut [T],
        op: impl ReduceOp<T>,
        root: usize,
    ) {
        let values = bytemuck::cast_slice_mut(values);
        self.reduce_bytes_to(values, &kernel(op), root, Origin::caller());
    }

    /// The buffers are equally long.
    #[track_caller]
    pub(crate) fn reduce_bytes(&self, buffers: Buffers, kernel: &dyn Kernel, origin: Origin) {
        let len = buffers.destination.len();
        check_len("source", buffers.input().len(), len);
        let call = Call::reduce(len, kernel, origin);
        self.run(call, async |collective| {
            collective.reduce(buffers, kernel).await
        });
    }

    #[track_caller]
    pub(crate) fn reduce_bytes_to(
        &self,
        values: &mut [u8],
        kernel: &dyn Kernel,
        root: usize,
        origin: Origin,
    ) {
        self.check_root(root);
        let call = Call::new(CallKind::ReduceTo, origin)
            .with([values.len(), root])
            .detail(kernel.code());
        self.run(call, async |collective| {
            collective.reduce_to(values, kernel, root).await
        });
    }

    /// Whether a round may reduce `len` bytes, although each host combines its own members' first.
    #[inline]
    fn reduces_in_round(&self, kernel: &dyn Kernel, len: usize) -> bool {
        fits_round(len) && (self.is_in_host_order() || kernel.commutes() || len == 0)
    }
}

impl Collective<'_> {
    /// The buffers are equally long.
    pub(crate) async fn reduce(&mut self, mut buffers: Buffers<'_>, kernel: &dyn Kernel) {
        let len = buffers.destination.len();
        if self.team.reduces_in_round(kernel, len) {
            let result = self.fold(buffers.input(), kernel).await;
            buffers.destination.copy_from_slice(result);
        } else if !self.fold_on_host(&mut buffers, Fold::ToAll, kernel).await {
            let reducer = Reducer::new(self.members(), kernel, len, 0);
            self.beside_round(Flow::FromAll, reducer.for_all(buffers))
                .await;
        }
    }

    async fn reduce_to(&mut self, values: &mut [u8], kernel: &dyn Kernel, root: usize) {
        let (len, is_root) = (values.len(), self.team.my_pe() == root);
        if self.team.reduces_in_round(kernel, len) {
            let result = self.fold(values, kernel).await;
            if is_root {
                values.copy_from_slice(result);
            }
        } else if !(self.fold_on_host(&mut Buffers::in_place(values), Fold::ToRoot(root), kernel))
            .await
        {
            let reducer = Reducer::new(self.members(), kernel, len, root);
            self.beside_round(Flow::FromAll, reducer.for_root(values, is_root))
                .await;
        }
    }
}

impl Call {
    #[inline]
    pub(crate) fn reduce(len: usize, kernel: &dyn Kernel, origin: Origin) -> Self {
        call(len, kernel.size(), kernel.code(), origin)
    }
}

#[inline(always)]
fn call(len: usize, size: usize, code: u32, origin: Origin) -> Call {
    Call::new(CallKind::Reduce, origin)
        .with([len, size])
        .detail(code)
}
