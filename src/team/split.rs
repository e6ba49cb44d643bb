//! The ways to make a team. Each works out a list of members, who then form the team by themselves.

use super::area;
use super::call::{Call, CallKind};
use super::collective::algorithm::bruck;
use super::group::{Group, Traffic};
use super::members::{Team, listed};
use super::serving;
use crate::error::{Result, error};
use crate::heap::Offset;
use crate::job::{NoUnwind, Pe};
use crate::origin::Origin;
use crate::record::hash;
use crate::transport::tagged::Channel;
use crate::transport::wait::steps;
use crate::transport::{self, Peer};
use bytemuck::Pod;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

impl Team {
    /// Divides the team: members with the same `colour` form a new one, ordered by `key` and then
    /// by their rank here. Collective.
    ///
    /// # Errors
    /// Like every way to make a team, if a member has no private memory left for it.
    #[track_caller]
    pub fn split(&self, colour: usize, key: usize) -> Result<Team> {
        let call = Call::new(CallKind::Split, Origin::caller());
        let (choices, tag) = self.collective(call, |collective| {
            collective.sync();
            let describe = || format!("{call} on {self}");
            let choices = allgather(collective.members().all(), [colour, key], &describe);
            (choices, hash((self.id(), collective.epoch())))
        });
        let mut ranks: Vec<_> = (0..self.n_pes())
            .filter(|&rank| choices[rank][0] == colour)
            .collect();
        ranks.sort_by_key(|&rank| choices[rank][1]);
        self.form(ranks, tag, call.origin)
    }

    /// The team of the `size` members `start`, `start + stride` and so on; `None` on the others.
    /// The stride may be negative. Collective.
    ///
    /// # Errors
    /// If those are not distinct members of this team.
    #[track_caller]
    pub fn split_strided(&self, start: usize, stride: isize, size: usize) -> Result<Option<Team>> {
        self.split_strided_from(start, stride, size, Origin::caller())
    }

    pub(crate) fn split_strided_from(
        &self,
        start: usize,
        stride: isize,
        size: usize,
        origin: Origin,
    ) -> Result<Option<Team>> {
        // A detail has 24 bits. Strides beyond them all leave any team, and so have the same result.
        let detail = stride.clamp(-1 << 23, (1 << 23) - 1) as u32;
        let tag = self.agree_on_tag(
            Call::new(CallKind::SplitStrided, origin)
                .with([start, size])
                .detail(detail),
        );
        let rank = |index: usize| start as i128 + stride as i128 * index as i128;
        let is_member = |index| (0..self.n_pes() as i128).contains(&rank(index));
        if size == 0 || (stride == 0 && size > 1) || !is_member(0) || !is_member(size - 1) {
            let n = self.n_pes();
            return Err(error!(
                InvalidArgument,
                "start {start}, stride {stride} and size {size} do not pick distinct members of a team of {n} PEs"
            ));
        }
        let ranks: Vec<_> = (0..size).map(|index| rank(index) as usize).collect();
        ranks
            .contains(&self.my_pe())
            .then(|| self.form(ranks, tag, origin))
            .transpose()
    }

    /// Lays the team out in rows of `columns` members, of which the last may be short, and returns
    /// this PE's row and its column. Collective.
    ///
    /// # Errors
    /// If `columns` is 0.
    #[track_caller]
    pub fn split_2d(&self, columns: usize) -> Result<(Team, Team)> {
        self.split_2d_from(columns, Origin::caller())
    }

    pub(crate) fn split_2d_from(&self, columns: usize, origin: Origin) -> Result<(Team, Team)> {
        let call = Call::new(CallKind::Split2d, origin).with([columns, 0]);
        let tag = self.agree_on_tag(call);
        if columns == 0 {
            return Err(error!(
                InvalidArgument,
                "a team cannot be split into rows of 0 columns"
            ));
        }
        let (me, n) = (self.my_pe(), self.n_pes());
        let first = me - me % columns;
        // Both are formed before either can fail, as the two have different members.
        let row = self.form((first..n).take(columns).collect(), tag, origin);
        let column = self.form((me % columns..n).step_by(columns).collect(), !tag, origin);
        let failed = usize::from(row.is_err() || column.is_err());
        let [_, ([any_failed], pe)] =
            self.collective(call, |collective| collective.extremes([failed]));
        let both = (row?, column?);
        if any_failed == 1 {
            return Err(error!(
                OutOfMemory,
                "the row or column of PE {pe} could not be made; drop some teams"
            ));
        }
        Ok(both)
    }

    /// The members that share memory with this one. Collective.
    #[track_caller]
    pub fn split_host(&self) -> Result<Team> {
        let origin = Origin::caller();
        let tag = self.agree_on_tag(Call::new(CallKind::SplitHost, origin));
        self.form(self.0.hosts.ranks[self.0.hosts.mine].clone(), tag, origin)
    }

    /// The team of the listed members of this one, in that order. Only they call it, each with the
    /// same list. Callers whose lists have different members wait for each other until
    /// `SYMHEAP_TIMEOUT`, if it is set.
    ///
    /// # Errors
    /// If the list has a duplicate or an unknown PE, lacks the caller, or is in another order on
    /// another member; or if another thread is forming a team of the same PEs.
    #[track_caller]
    pub fn subteam(&self, pes: &[usize]) -> Result<Team> {
        self.subteam_from(pes, Origin::caller())
    }

    pub(crate) fn subteam_from(&self, pes: &[usize], origin: Origin) -> Result<Team> {
        /// Messages are told apart by the set of members alone.
        static FORMING: Mutex<Vec<u64>> = Mutex::new(Vec::new());
        let refuse = |why: String| {
            Err(error!(
                InvalidArgument,
                "cannot make a team of {pes:?}: {why}"
            ))
        };
        if let Some(unknown) = pes.iter().find(|&&pe| pe >= self.n_pes()) {
            return refuse(format!(
                "PE {unknown} is out of range for a team of {} PEs",
                self.n_pes()
            ));
        }
        let mut sorted: Vec<_> = pes.iter().map(|&pe| (self.world_pe(pe), pe)).collect();
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return refuse(format!("PE {} is listed twice", pair[0].1));
        }
        if !pes.contains(&self.my_pe()) {
            return refuse(format!("the caller, PE {}, is not listed", self.my_pe()));
        }
        transport::get().assert_open();
        serving::check(&Call::new(CallKind::Split, origin), || pes.len());
        let tag = hash(
            sorted
                .iter()
                .map(|&(world_pe, _)| world_pe)
                .collect::<Vec<_>>(),
        );
        {
            let mut forming = FORMING.lock().unwrap();
            if forming.contains(&tag) {
                return refuse("another thread is making a team of the same PEs".into());
            }
            forming.push(tag);
        }
        let team = self.form(pes.into(), tag, origin);
        FORMING.lock().unwrap().retain(|&other| other != tag);
        team
    }

    /// Compares the call, and returns a tag that is this call's alone.
    fn agree_on_tag(&self, call: Call) -> u64 {
        self.collective(call, |collective| {
            collective.sync();
            hash((self.id(), collective.epoch()))
        })
    }

    /// Makes the team of these ranks, which include this PE's.
    fn form(&self, ranks: Vec<usize>, tag: u64, origin: Origin) -> Result<Team> {
        static FORMED: AtomicU64 = AtomicU64::new(1);
        let topology = transport::get().topology;
        let peers: Vec<&'static Peer> = ranks.iter().map(|&rank| self.0.peers[rank]).collect();
        let order: Vec<Pe> = peers.iter().map(|peer| peer.pe()).collect();
        let mut sorted = order.clone();
        sorted.sort_unstable();
        let place = |pe| sorted.binary_search(&pe).expect("it is a member");

        // It is the token of this PE's sync area, and the lowest PE's is also the team's id.
        let id = u64::from(topology.me.0) << 40 | FORMED.fetch_add(1, Relaxed);
        let own = area::prepare(topology, id);
        let describe = || {
            format!(
                "{} to form a team: {}",
                listed(order.iter().copied()),
                Call::new(CallKind::Split, origin)
            )
        };
        let group = Group {
            pes: &sorted,
            me: place(topology.me),
            channel: Channel::FORMING,
            tag,
            per_core: 1,
            traffic: Traffic::Data,
        };
        let records = allgather(
            group,
            [
                id,
                own.as_ref().map_or(0, |block| block.offset().0 as u64),
                hash(&order),
            ],
            &describe,
        );

        let with = |test: &dyn Fn(&[u64; 3]) -> bool| {
            records.iter().position(test).map(|index| sorted[index])
        };
        let failure = if let Some(pe) = with(&|record| record[2] != records[0][2]) {
            Some(error!(
                Mismatch,
                "{} and {pe} listed the members of a new team in different orders", sorted[0]
            ))
        } else {
            with(&|record| record[1] == 0).map(|pe| {
                error!(
                    OutOfMemory,
                    "{pe} has no private memory for another team; drop some teams"
                )
            })
        };
        let own = own?;
        if let Some(failure) = failure {
            return Err(failure);
        }
        let areas = order
            .iter()
            .map(|&pe| records[place(pe)])
            .map(|[token, at, _]| (Offset(at as usize), token))
            .collect();
        let me = order
            .iter()
            .position(|&pe| pe == topology.me)
            .expect("it is a member");
        Ok(Team::new(records[0][0], peers.into(), me, areas, Some(own)))
    }
}

/// Every member's value, in the order of the group.
fn allgather<T: Pod>(group: Group, mine: T, describe: &dyn Fn() -> String) -> Vec<T> {
    let mut all = vec![mine; group.len()];
    let edge = |member| member * size_of::<T>();
    transport::get().assert_open();
    let schedule = bruck::allgather(group, bytemuck::cast_slice_mut(&mut all), &edge);
    NoUnwind("a collective").run(|| steps::run(describe, schedule));
    all
}
