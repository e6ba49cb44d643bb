//! Scans. Between hosts, very long data flows along a [chain](pipeline::scan) of all members, which
//! leaves each host once. Other data is scanned on two levels: within each *run*, a longest range of
//! consecutive ranks on one host, and then among the runs' last members.

use super::algorithm::{Scan, doubling, pipeline};
use super::buffers::Scratch;
use super::host::Fold;
use super::{Buffers, SEGMENT, check_len, pieces, whole};
use crate::Element;
use crate::heap::copy_slice;
use crate::job::Pe;
use crate::op::{Kernel, ReduceOp, kernel};
use crate::team::group::Group;
use crate::team::round::{Collective, Flow};
use crate::team::{Call, CallKind, Origin, Team};
use std::ops::Range;

/// What is scanned on two levels at a time. That takes up to four buffers of this length.
const STEP: usize = SEGMENT / 4;

/// Scans: [reductions](Self::reduce) over the members up to this one.
impl Team {
    /// Combines the values of the members up to and including this one. Collective.
    #[inline]
    #[track_caller]
    pub fn scan<T: Element>(&self, mut value: T, op: impl ReduceOp<T>) -> T {
        self.scan_in_place(std::slice::from_mut(&mut value), op);
        value
    }

    /// Does a [`scan`](Self::scan) of each element, in place. Collective.
    #[inline]
    #[track_caller]
    pub fn scan_in_place<T: Element>(&self, values: &mut [T], op: impl ReduceOp<T>) {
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
    pub fn exclusive_scan<T: Element>(&self, mut value: T, op: impl ReduceOp<T>) -> Option<T> {
        self.exclusive_scan_in_place(std::slice::from_mut(&mut value), op);
        (self.my_pe() > 0).then_some(value)
    }

    /// Does an [`exclusive_scan`](Self::exclusive_scan) of each element, in place. Member 0 gets
    /// zeros, whatever the operator. Collective.
    #[inline]
    #[track_caller]
    pub fn exclusive_scan_in_place<T: Element>(&self, values: &mut [T], op: impl ReduceOp<T>) {
        let buffers = Buffers::in_place(values);
        self.scan_bytes(buffers, Scan::Exclusive, &kernel(op), Origin::caller());
    }

    /// The buffers are equally long.
    #[track_caller]
    pub(crate) fn scan_bytes(
        &self,
        buffers: Buffers,
        scan: Scan,
        kernel: &dyn Kernel,
        origin: Origin,
    ) {
        let len = buffers.destination.len();
        check_len("source", buffers.input().len(), len);
        let call = Call::scan(len, scan, kernel, origin);
        self.run(call, async |collective| {
            collective.scan(buffers, scan, kernel).await
        });
    }
}

impl Call {
    #[inline]
    pub(crate) fn scan(len: usize, scan: Scan, kernel: &dyn Kernel, origin: Origin) -> Self {
        let kind = match scan {
            Scan::Inclusive => CallKind::Scan,
            Scan::Exclusive => CallKind::ExclusiveScan,
        };
        (Self::new(kind, origin).with([len, kernel.size()])).detail(kernel.code())
    }
}

impl Collective<'_> {
    /// The buffers are equally long. Member 0's exclusive result is zeros.
    pub(crate) async fn scan(&mut self, mut buffers: Buffers<'_>, scan: Scan, kernel: &dyn Kernel) {
        let (team, len) = (self.team, buffers.destination.len());
        if team.can_share(len) {
            let rows = self.share_rows(buffers.input().into()).await;
            let count = team.my_pe() + usize::from(scan == Scan::Inclusive);
            let mut values = rows.bytes().chunks(len.max(1)).take(count);
            match values.next() {
                Some(first) => copy_slice(buffers.destination, first),
                None => buffers.destination.fill(0),
            }
            values.for_each(|value| kernel.fold(buffers.destination, value));
        } else if !self
            .fold_on_host(&mut buffers, Fold::Scan(scan), kernel)
            .await
        {
            let scanner = Scanner::new(team, self.members().all(), scan, kernel);
            self.beside_round(Flow::FromAll, scanner.run(buffers)).await;
        }
    }
}

/// One member's side of a scan by messages.
struct Scanner<'a> {
    all: Group<'a>,
    scan: Scan,
    kernel: &'a dyn Kernel,
    /// The ranks of this member's run.
    run: Range<usize>,
    /// The last member of each run, and the index of this member's run.
    lasts: (Vec<Pe>, usize),
}

impl<'a> Scanner<'a> {
    fn new(team: &Team, all: Group<'a>, scan: Scan, kernel: &'a dyn Kernel) -> Self {
        let (n, host) = (all.len(), |rank| team.peer(rank).host());
        let mut ends: Vec<_> = (1..n)
            .filter(|&rank| host(rank - 1) != host(rank))
            .collect();
        // If no run has a second member, the team is better taken as one.
        if ends.len() == n - 1 {
            ends.clear();
        }
        ends.push(n);
        let index = ends.partition_point(|&end| end <= all.me);
        Self {
            all,
            scan,
            kernel,
            run: ends[..index].last().map_or(0, |&end| end)..ends[index],
            lasts: (ends.iter().map(|end| all.pes[end - 1]).collect(), index),
        }
    }

    async fn run(&self, mut buffers: Buffers<'_>) {
        let (n, runs, len) = (
            self.all.len(),
            self.lasts.0.len(),
            buffers.destination.len(),
        );
        if pipeline::suits_chain(n, len) || self.all.is_crowded() {
            let step = pipeline::piece(self.all, len).max(if runs > 1 { STEP } else { 0 });
            return pipeline::scan(self.all, buffers, self.scan, self.kernel, step).await;
        }
        for segment in pieces(len, whole(STEP, self.kernel.size())) {
            let mut segment = buffers.part(segment);
            segment.settle();
            self.on_two_levels(segment.destination, pipeline::suits_chain(runs, len))
                .await;
        }
    }

    /// `is_chain` says that enough segments follow each other to fill a chain of the runs.
    async fn on_two_levels(&self, data: &mut [u8], is_chain: bool) {
        let (kernel, len) = (self.kernel, data.len());
        let run = Group {
            pes: &self.all.pes[self.run.clone()],
            me: self.all.me - self.run.start,
            ..self.all
        };
        let mut before = Scratch::new(if self.scan == Scan::Exclusive { len } else { 0 });
        doubling::scan(run, data, &mut before, &mut Scratch::new(len), kernel).await;
        if let Some(earlier) = self.among_runs(run, data, is_chain).await {
            match self.scan {
                Scan::Inclusive => kernel.fold_into_later(data, &earlier),
                Scan::Exclusive if run.me == 0 => before = earlier,
                Scan::Exclusive => kernel.fold_into_later(&mut before, &earlier),
            }
        }
        match (self.scan, self.all.me) {
            (Scan::Inclusive, _) => {}
            (Scan::Exclusive, 0) => data.fill(0),
            (Scan::Exclusive, _) => copy_slice(data, &before),
        }
    }

    /// The total of the runs before this one, if any. A run's own is its last member's `data`.
    async fn among_runs(&self, run: Group<'_>, data: &[u8], is_chain: bool) -> Option<Scratch> {
        let (&(ref pes, me), last, len) = (&self.lasts, run.len() - 1, data.len());
        let lasts = (pes.len() > 1).then_some(Group { pes, me, ..run })?;
        let mut earlier = Scratch::new(len);
        if run.me == last && is_chain {
            let buffers = Buffers::apart(data, &mut earlier);
            pipeline::scan(lasts, buffers, Scan::Exclusive, self.kernel, len).await;
        } else if run.me == last {
            let [mut total, mut scratch] = [(); 2].map(|()| Scratch::new(len));
            copy_slice(&mut total, data);
            doubling::scan(lasts, &mut total, &mut earlier, &mut scratch, self.kernel).await;
        }
        if me > 0 {
            pipeline::broadcast(run, &mut Buffers::in_place(&mut earlier), last).await;
        }
        (me > 0).then_some(earlier)
    }
}
