//! Reductions: to each host's head, among the heads, and back out within each host.
//!
//! **Invariant.** An element is either computed by one member and copied to the others, or computed
//! by all in one order. That order depends on the layout, the length and the path taken. For an
//! operator that may not commute it is that of the ranks, so if the hosts' ranks interleave, the
//! team works as one level.

use super::algorithm::{bruck, doubling, pairwise, pipeline, tree};
use super::buffers::Scratch;
use super::host::Fold;
use super::levels::Levels;
use super::{Buffers, SEGMENT, check_len, pieces, whole, with_zeros};
use crate::Element;
use crate::op::{Kernel, ReduceOp, kernel};
use crate::team::group::Group;
use crate::team::round::{Collective, fits};
use crate::team::{Call, CallKind, Origin, Team};

/// Up to this length, half as many steps are worth more than fewer bytes.
const DOUBLING: usize = 16 << 10;
/// The same for two members, which send as many bytes either way, and only combine twice as many.
const DOUBLING_OF_TWO: usize = 64 << 10;
/// The shortest block that is worth a step of the pairwise exchange.
const PAIRWISE: usize = 4 << 10;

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
    pub(crate) fn reduce_bytes(&self, mut buffers: Buffers, kernel: &dyn Kernel, origin: Origin) {
        let len = buffers.destination.len();
        check_len("source", buffers.input().len(), len);
        let call = call(len, kernel.size(), kernel.code(), origin);
        self.collective(call, |collective| {
            if self.round_carries(len) && self.reduces_by_host(kernel, len) {
                buffers.settle();
                collective.fold(buffers.destination, kernel);
            } else if !collective.fold_on_host(&mut buffers, Fold::ToAll, kernel) {
                let step = whole(SEGMENT, kernel.size()).min(len);
                let mut reducer = Reducer::new(kernel, step);
                collective.in_reduction_levels(kernel, 0, |levels| {
                    for segment in pieces(len, step) {
                        if levels.host.len() == self.n_pes() {
                            reducer.for_all(levels.host, buffers.part(segment));
                        } else {
                            reducer.for_all_hosts(levels, buffers.part(segment));
                        }
                    }
                });
            }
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
        let (len, is_root) = (values.len(), self.my_pe() == root);
        let call = Call::new(CallKind::ReduceTo, origin)
            .with([len, root])
            .detail(kernel.code());
        self.collective(call, |collective| {
            if self.round_carries(len) && self.reduces_by_host(kernel, len) {
                return with_zeros(len, |copy| {
                    copy.copy_from_slice(values);
                    collective.fold(if is_root { values } else { copy }, kernel);
                });
            }
            if collective.fold_on_host(&mut Buffers::in_place(values), Fold::ToRoot(root), kernel) {
                return;
            }
            let step = whole(SEGMENT, kernel.size()).min(len);
            let mut reducer = Reducer::new(kernel, step);
            let mut partial = Scratch::new(if is_root { 0 } else { step });
            collective.in_reduction_levels(kernel, root, |levels| {
                for segment in values.chunks_mut(step) {
                    let mut buffers = if is_root {
                        Buffers::in_place(segment)
                    } else {
                        Buffers::apart(segment, &mut partial[..segment.len()])
                    };
                    reducer.for_head(levels, &mut buffers);
                    if let Some(heads) = levels.heads {
                        reducer.for_root(heads, buffers, levels.root);
                    }
                }
            });
        });
    }

    /// Whether each host may combine its own members' `len` bytes first, as a round does.
    #[inline]
    fn reduces_by_host(&self, kernel: &dyn Kernel, len: usize) -> bool {
        self.is_in_host_order() || kernel.commutes() || len == 0
    }
}

impl Collective<'_> {
    /// Runs `body` on the team's two levels or, if those would break the order that the operator
    /// needs, as if all members were on one host.
    fn in_reduction_levels(&self, kernel: &dyn Kernel, root: usize, body: impl FnOnce(&Levels)) {
        if self.team.is_in_host_order() || kernel.commutes() {
            return self.in_levels(root, body);
        }
        self.in_team(|all| {
            body(&Levels {
                host: all,
                head: root,
                heads: None,
                root: 0,
            });
        });
    }
}

#[inline(always)]
fn call(len: usize, size: usize, code: u32, origin: Origin) -> Call {
    Call::new(CallKind::Reduce, origin)
        .with([len, size])
        .detail(code)
}

/// Reduces one segment after another.
struct Reducer<'a> {
    kernel: &'a dyn Kernel,
    scratch: Scratch,
}

impl<'a> Reducer<'a> {
    fn new(kernel: &'a dyn Kernel, longest: usize) -> Self {
        Self {
            kernel,
            scratch: Scratch::new(longest),
        }
    }

    /// Leaves each member with one block of the result, and says where the blocks lie.
    fn scatter(&mut self, group: Group, buffers: Buffers) -> impl Fn(usize) -> usize + use<> {
        let (n, size) = (group.len(), self.kernel.size());
        let count = buffers.destination.len() / size;
        let edge = move |member| count * member / n * size;
        if self.kernel.commutes() {
            bruck::reduce_scatter(group, buffers, &mut self.scratch, &edge, self.kernel);
        } else {
            pairwise::reduce_scatter(group, buffers, &mut self.scratch, &edge, self.kernel);
        }
        edge
    }

    /// Whether `len` bytes are too few to be worth the steps of a reduce-scatter.
    fn is_short(&self, group: Group, len: usize) -> bool {
        let pairwise = !self.kernel.commutes() && group.len() > 2;
        len <= DOUBLING || (pairwise && len < PAIRWISE * group.len())
    }

    fn for_all(&mut self, group: Group, mut buffers: Buffers) {
        let len = buffers.destination.len();
        if self.is_short(group, len) || (group.len() == 2 && len <= DOUBLING_OF_TWO) {
            buffers.settle();
            let scratch = &mut self.scratch[..len];
            doubling::all_reduce(group, buffers.destination, scratch, self.kernel);
        } else {
            let edge = self.scatter(group, buffers.part(0..len));
            bruck::allgather(group, buffers.destination, &edge);
        }
    }

    fn for_root(&mut self, group: Group, mut buffers: Buffers, root: usize) {
        if self.is_short(group, buffers.destination.len()) {
            return self.for_all(group, buffers);
        }
        let edge = self.scatter(group, buffers.part(0..buffers.destination.len()));
        tree::gather(group, buffers.destination, &edge, root);
    }

    /// Makes the host's result its head's input.
    fn for_head(&mut self, levels: &Levels, buffers: &mut Buffers) {
        if levels.host.len() > 1 {
            let all = buffers.part(0..buffers.destination.len());
            self.for_root(levels.host, all, levels.head);
            buffers.source = None;
        }
    }

    fn for_all_hosts(&mut self, levels: &Levels, mut buffers: Buffers) {
        self.for_head(levels, &mut buffers);
        if let Some(heads) = levels.heads {
            self.for_all(heads, buffers.part(0..buffers.destination.len()));
        }
        buffers.source = None;
        pipeline::broadcast(levels.host, &mut buffers, levels.head);
    }
}
