//! Scans. Long data flows along a [chain](pipeline::scan) of all members. Short data is scanned by
//! [doubling], within each host and then among the hosts if their ranks are consecutive.

use super::algorithm::{Scan, doubling, pipeline};
use super::buffers::Scratch;
use super::{Buffers, SEGMENT, SMALL, check_len, pieces, whole};
use crate::op::{Kernel, ReduceOp, kernel};
use crate::team::group::Group;
use crate::team::round::Collective;
use crate::team::{Call, CallKind, Origin, Team};
use bytemuck::Pod;

/// Scans: [reductions](Self::reduce) over the members up to this one.
impl Team {
    /// Combines the values of the members up to and including this one. Collective.
    #[inline]
    #[track_caller]
    pub fn scan<T: Pod>(&self, mut value: T, op: impl ReduceOp<T>) -> T {
        self.scan_in_place(std::slice::from_mut(&mut value), op);
        value
    }

    /// Does a [`scan`](Self::scan) of each element, in place. Collective.
    #[inline]
    #[track_caller]
    pub fn scan_in_place<T: Pod>(&self, values: &mut [T], op: impl ReduceOp<T>) {
        let buffers = Buffers::in_place(values);
        self.scan_bytes(buffers, Scan::Inclusive, &kernel(op), Origin::caller());
    }

    /// Combines the values of the members before this one. Member 0 gets `None`. Collective.
    ///
    /// ```
    /// # use symheap::prelude::*;
    /// # let world = symheap::init()?;
    /// let my_first_row = world.exclusive_scan(100, Sum).unwrap_or(0);
    /// assert_eq!(my_first_row, 100 * world.my_pe());
    /// # Ok::<(), symheap::Error>(())
    /// ```
    #[inline]
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, mut value: T, op: impl ReduceOp<T>) -> Option<T> {
        self.exclusive_scan_in_place(std::slice::from_mut(&mut value), op);
        (self.my_pe() > 0).then_some(value)
    }

    /// Does an [`exclusive_scan`](Self::exclusive_scan) of each element, in place. Member 0 gets
    /// zeros, whatever the operator. Collective.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan_in_place<T: Pod>(&self, values: &mut [T], op: impl ReduceOp<T>) {
        let buffers = Buffers::in_place(values);
        self.scan_bytes(buffers, Scan::Exclusive, &kernel(op), Origin::caller());
    }

    /// The buffers are equally long. Member 0's exclusive result is zeros.
    #[track_caller]
    pub(crate) fn scan_bytes(
        &self,
        mut buffers: Buffers,
        scan: Scan,
        kernel: &dyn Kernel,
        origin: Origin,
    ) {
        let (n, me, len) = (self.n_pes(), self.my_pe(), buffers.destination.len());
        check_len("source", buffers.input().len(), len);
        let kind = match scan {
            Scan::Inclusive => CallKind::Scan,
            Scan::Exclusive => CallKind::ExclusiveScan,
        };
        let call = Call::new(kind, origin)
            .with([len, kernel.size()])
            .detail(kernel.code());
        self.collective(call, |collective| {
            if len.saturating_mul(n) <= SMALL {
                let all = &mut [0; SMALL][..n * len];
                all[me * len..][..len].copy_from_slice(buffers.input());
                collective.share(all);
                let count = me + usize::from(scan == Scan::Inclusive);
                let mut values = all.chunks(len.max(1)).take(count);
                match values.next() {
                    Some(first) => buffers.destination.copy_from_slice(first),
                    None => buffers.destination.fill(0),
                }
                return values.for_each(|value| kernel.fold(buffers.destination, value));
            }
            collective.sync();
            if pipeline::suits_chain(n, len) {
                return collective.in_team(|all| pipeline::scan(all, buffers, scan, kernel));
            }
            for segment in pieces(len, whole(SEGMENT / 4, kernel.size())) {
                collective.scan_by_doubling(buffers.part(segment), scan, kernel);
            }
        });
    }
}

impl Collective<'_> {
    fn scan_by_doubling(&self, mut buffers: Buffers, scan: Scan, kernel: &dyn Kernel) {
        buffers.settle();
        let (data, hosts) = (buffers.destination, &self.team.0.hosts);
        let [mut before, mut scratch] = [(); 2].map(|()| Scratch::new(data.len()));
        if self.team.is_on_one_host() || !self.team.is_in_host_order() {
            self.in_team(|all| doubling::scan(all, data, &mut before, &mut scratch, kernel));
        } else {
            self.in_group(&hosts.neighbours, hosts.position, |host| {
                doubling::scan(host, data, &mut before, &mut scratch, kernel);
                let Some(earlier) = self.scan_hosts(host, data, &mut scratch, kernel) else {
                    return;
                };
                kernel.fold_into_later(data, &earlier);
                if host.me == 0 {
                    before.copy_from_slice(&earlier);
                } else {
                    kernel.fold_into_later(&mut before, &earlier);
                }
            });
        }
        match (scan, self.team.my_pe()) {
            (Scan::Inclusive, _) => {}
            (Scan::Exclusive, 0) => data.fill(0),
            (Scan::Exclusive, _) => data.copy_from_slice(&before),
        }
    }

    /// The total of the hosts before this one, if any. A host's own is its last member's `data`.
    fn scan_hosts(
        &self,
        host: Group,
        data: &[u8],
        scratch: &mut [u8],
        kernel: &dyn Kernel,
    ) -> Option<Scratch> {
        let (hosts, last) = (&self.team.0.hosts, host.len() - 1);
        let mut earlier = Scratch::new(data.len());
        if host.me == last {
            let last_of = |ranks: &Vec<usize>| self.team.peer(ranks[ranks.len() - 1]).pe();
            let pes: Vec<_> = hosts.ranks.iter().map(last_of).collect();
            let mut total = Scratch::new(data.len());
            total.copy_from_slice(data);
            self.in_group(&pes, hosts.mine, |lasts| {
                doubling::scan(lasts, &mut total, &mut earlier, scratch, kernel);
            });
        }
        (hosts.mine > 0).then(|| {
            pipeline::broadcast(host, &mut Buffers::in_place(&mut earlier), last);
            earlier
        })
    }
}
