//! Collectives on device memory. Each works in place, at one offset of every member's segment.
//!
//! Where all members map each other, each copies or reduces its share between two barriers, so no
//! kernel waits for another. Otherwise the host's collective runs on one window at a time.

use super::group::Group;
use super::kernels;
use super::queue::{Queue, Site};
use super::transfer::{Memory, Side, Transfer, steps};
use crate::op::Kernel;
use crate::team::{Buffers, Call, CallKind, Parts};

/// The most bytes of host memory that a collective takes.
const WINDOW: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Plan<'a> {
    Broadcast { root: usize },
    Allgather,
    AllToAll,
    Reduce(&'a dyn Kernel),
}

impl Plan<'_> {
    /// How many equal parts the destination has.
    fn parts(self, n: usize) -> usize {
        match self {
            Self::Allgather | Self::AllToAll => n,
            Self::Broadcast { .. } | Self::Reduce(_) => 1,
        }
    }

    fn call(self, part: usize, site: Site) -> Call {
        let call = |kind, root| Call::new(kind, site.origin).with([part, root]);
        match self {
            Self::Broadcast { root } => call(CallKind::DeviceBroadcast, root),
            Self::Allgather => call(CallKind::DeviceAllgather, 0),
            Self::AllToAll => call(CallKind::DeviceAllToAll, 0),
            Self::Reduce(kernel) => call(CallKind::DeviceReduce, 0).detail(kernel.code()),
        }
    }
}

impl Group {
    /// Runs a collective on the `len` bytes at the offset `at`, which are whole parts and elements. This
    /// member's input is copied there first, if it has a `source`. One that `blocks` synchronises on the host.
    ///
    /// # Safety
    /// The range lies in an object of the team, and is aligned for a reduction. It, the source and the
    /// group stay valid until the stream has passed this.
    pub unsafe fn collective(
        &self,
        queue: Queue,
        blocks: bool,
        plan: Plan,
        source: Option<Memory>,
        at: usize,
        len: usize,
    ) {
        let (gpu, me) = (self.gpu, self.team.my_pe());
        let part = len / plan.parts(self.team.n_pes());
        let (call, own) = (plan.call(part, queue.site), gpu.on(self.team.peer(me), at));
        let has_kernel =
            !matches!(plan, Plan::Reduce(kernel) if kernels::reduction(kernel).is_none());
        // SAFETY: the conditions are the caller's.
        unsafe {
            match (source, plan) {
                (None, _) => {}
                (Some(from), Plan::Allgather) => {
                    gpu.transfer(queue, Transfer::contiguous(from, own.plus(me * part), part))
                }
                (Some(from), _) => gpu.transfer(queue, Transfer::contiguous(from, own, len)),
            }
            if !(self.is_mapped && has_kernel) {
                self.compare(queue, call, at);
                return self.through_host(queue, plan, own, part);
            }
            let sync = || match blocks {
                true => self.compare(queue, call, at),
                false => self.barrier(queue),
            };
            sync();
            self.on_gpu(queue, plan, at, part);
            sync();
        }
    }

    /// Waits for the stream, and then for all members to be in the same call.
    fn compare(&self, queue: Queue, call: Call, at: usize) {
        queue.wait();
        self.team.collective(call, |collective| {
            let mut all = [at];
            collective.round(&mut all, |ours, theirs| {
                if ours != theirs {
                    ours[0] = usize::MAX;
                }
            });
            if all == [usize::MAX] {
                collective.disagree_about("the destination");
            }
        });
    }

    unsafe fn on_gpu(&self, queue: Queue, plan: Plan, at: usize, part: usize) {
        let (gpu, me, n) = (self.gpu, self.team.my_pe(), self.team.n_pes());
        let place = |pe, more: usize| gpu.on(self.team.peer(pe), at + more);
        let others = (me + 1..n).chain(0..me).filter(|_| part > 0);
        // SAFETY: the conditions are those of `collective`.
        unsafe {
            let pull =
                |pe, more| queue.copy(Transfer::contiguous(place(pe, more), place(me, more), part));
            match plan {
                Plan::Broadcast { root } => {
                    others.filter(|&pe| pe == root).for_each(|pe| pull(pe, 0))
                }
                Plan::Allgather => others.for_each(|pe| pull(pe, pe * part)),
                // The two members of a pair swap half of their parts each.
                Plan::AllToAll => others.for_each(|pe| {
                    let half = if me < pe {
                        0..part / 16 * 8
                    } else {
                        part / 16 * 8..part
                    };
                    let [ours, theirs] = [(me, pe), (pe, me)]
                        .map(|(holder, of)| place(holder, of * part + half.start).address as u64);
                    queue.launch(
                        &gpu.kernels.swap,
                        half.len() / 8,
                        [ours, theirs, half.len() as u64],
                    );
                }),
                Plan::Reduce(kernel) => {
                    let [kind, op] = kernels::reduction(kernel).expect("the caller has looked");
                    let [first, end] = [me, me + 1].map(|pe| part / kernel.size() * pe / n);
                    let (offset, count) = ((at + first * kernel.size()) as u64, end - first);
                    let arguments = [self.bases().table, n as u64, offset, count as u64, kind, op];
                    queue.launch(&gpu.kernels.reduce, count, arguments);
                }
            }
        }
    }

    unsafe fn through_host(&self, queue: Queue, plan: Plan, own: Memory, part: usize) {
        let (team, origin, count) = (&self.team, queue.site.origin, plan.parts(self.team.n_pes()));
        let unit = if let Plan::Reduce(kernel) = plan {
            kernel.size()
        } else {
            1
        };
        let mut bytes = Vec::<u8>::new();
        for range in steps(part, (WINDOW / count / unit.max(1)).max(1) * unit.max(1)) {
            let block = range.len();
            bytes.resize(count * block, 0);
            let device = Side {
                first: own.plus(range.start),
                stride: part as isize,
            };
            let copy = |bytes: &mut [u8], is_out: bool| {
                let host = Side {
                    first: Memory::host(bytes.as_mut_ptr()),
                    stride: block as isize,
                };
                let [from, to] = if is_out {
                    [device, host]
                } else {
                    [host, device]
                };
                // SAFETY: the conditions are those of `collective`, and the copy ends before it returns.
                unsafe {
                    self.gpu.transfer(
                        queue,
                        Transfer {
                            from,
                            to,
                            block,
                            count,
                        },
                    )
                };
            };
            copy(&mut bytes, true);
            match plan {
                Plan::Broadcast { root } => {
                    team.broadcast_bytes(Buffers::in_place(&mut bytes), root, origin)
                }
                Plan::Allgather => team.allgather_bytes(
                    Buffers::in_place(&mut bytes),
                    &Parts::Equal(block),
                    origin,
                ),
                Plan::AllToAll => team.transpose(&mut bytes, origin),
                Plan::Reduce(kernel) => {
                    team.reduce_bytes(Buffers::in_place(&mut bytes), kernel, origin)
                }
            }
            copy(&mut bytes, false);
        }
    }
}
