//! Halo plans: which entries of a distributed vector each member needs, and from whom.

use super::exchange::{Direction, Exchange, Link, element_fact, meanwhile};
use super::pairs::Pairs;
use crate::Element;
use crate::error::{Result, error};
use crate::job::NoUnwind;
use crate::op::ReduceOp;
use crate::team::{Call, CallKind, Origin, Team};
use bytemuck::Pod;
use std::fmt;

/// A plan that brings each member the entries of a distributed vector that it needs: the *ghosts* of
/// an unstructured mesh or a sparse matrix. [`Team::alloc_halo`] makes one.
///
/// The vector and the ghosts are ordinary slices, so one plan serves any number of vectors.
///
/// ```
/// use symheap::prelude::*;
/// # let world = symheap::init()?;
/// let (me, n) = (world.my_pe(), world.n_pes());
/// let mut x = vec![me as f64; 10];
/// let next = (me + 1) % n * 10; // the next member's first entry
/// let mut halo = world.alloc_halo::<f64>(x.len(), &[next])?;
///
/// let mut ghosts = [0.0];
/// halo.exchange(&x, &mut ghosts);
/// assert_eq!(ghosts[0], ((me + 1) % n) as f64);
/// halo.accumulate(Sum, &[0.5], &mut x);
/// assert_eq!(x[0], me as f64 + 0.5);
/// # Ok::<(), symheap::Error>(())
/// ```
///
/// Its calls are collective, but wait only for the members that this one shares entries with, and
/// allocate nothing. A panic in one of their closures ends the job.
///
/// # Panics
/// Each call panics if a slice has another length than the plan was made for.
pub struct Halo<T> {
    exchange: Exchange<T>,
    /// One for each link.
    routes: Box<[Route]>,
    /// The ghosts of this member's own entries.
    own: Pairs,
    owned_len: usize,
    ghosts_len: usize,
}

/// A message holds each entry once, however many ghosts it has.
struct Route {
    /// This member's entries, and their places in the message that goes out.
    lent: Pairs,
    /// Places in the message that comes in, each with its first ghost.
    firsts: Pairs,
    /// The same places with their other ghosts.
    repeats: Pairs,
}

impl Team {
    /// Plans a [`Halo`] for a vector of which this member has `len` entries. Members' parts follow
    /// each other by rank, and may differ in length. Ghost `i` is the entry with the global index
    /// `needed[i]`; indices may come in any order, repeat, or be this member's own. Collective.
    ///
    /// # Errors
    /// If an index is out of range, the members' element types differ, or the heap is full. Every
    /// member gets the same error.
    #[track_caller]
    pub fn alloc_halo<T: Element>(&self, len: usize, needed: &[usize]) -> Result<Halo<T>> {
        let call = Call::new(CallKind::AllocateHalo, Origin::caller());
        self.check_same(call, &[element_fact::<T>()])?;
        let starts = starts(&self.allgather(len))?;
        self.agree_as(check_indices(needed, starts[self.n_pes()]), call.origin)?;
        let (links, routes, own) = self.plan_routes(&starts, needed);
        Ok(Halo {
            exchange: Exchange::new(self, links.into_iter())?,
            routes: routes.into(),
            own,
            owned_len: len,
            ghosts_len: needed.len(),
        })
    }

    /// Tells each owner which of its entries this member needs.
    #[track_caller]
    fn plan_routes(&self, starts: &[usize], needed: &[usize]) -> (Vec<Link>, Vec<Route>, Pairs) {
        let mut by_owner = vec![Vec::new(); self.n_pes()];
        for (ghost, &index) in needed.iter().enumerate() {
            let owner = starts.partition_point(|&start| start <= index) - 1;
            by_owner[owner].push([index - starts[owner], ghost]);
        }
        let own = Pairs::new(&std::mem::take(&mut by_owner[self.my_pe()]));
        by_owner.iter_mut().for_each(|pairs| pairs.sort_unstable());
        let entries = |owner: usize| by_owner[owner].chunk_by(|a, b| a[0] == b[0]);

        let members = 0..self.n_pes();
        let asked: Vec<_> = members
            .clone()
            .flat_map(entries)
            .map(|same| same[0][0])
            .collect();
        let asking: Vec<_> = members
            .clone()
            .map(|owner| entries(owner).count())
            .collect();
        let mut lending = asking.clone();
        self.all_to_all_in_place(&mut lending);
        let mut lent = vec![0; lending.iter().sum()];
        self.all_to_all_varying(&asked, &asking, &mut lent, &lending);

        let (mut links, mut routes, mut lent) = (Vec::new(), Vec::new(), lent.into_iter());
        for pe in members.filter(|&pe| lending[pe] + asking[pe] > 0) {
            let lent = (0..lending[pe]).zip(&mut lent);
            let (mut firsts, mut repeats) = (Vec::new(), Vec::new());
            for (place, same) in entries(pe).enumerate() {
                firsts.push([place, same[0][1]]);
                repeats.extend(same[1..].iter().map(|&[_, ghost]| [place, ghost]));
            }
            let sends = [lending[pe], asking[pe]];
            links.push(Link { pe, sends });
            routes.push(Route {
                lent: Pairs::new(
                    &lent
                        .map(|(place, entry)| [entry, place])
                        .collect::<Vec<_>>(),
                ),
                firsts: Pairs::new(&firsts),
                repeats: Pairs::new(&repeats),
            });
        }
        (links, routes, own)
    }
}

/// The global index at which each member's part starts, and then the total.
fn starts(lens: &[usize]) -> Result<Vec<usize>> {
    let mut starts = vec![0usize];
    for (pe, &len) in lens.iter().enumerate() {
        starts.push(starts[pe].checked_add(len).ok_or_else(|| {
            error!(
                InvalidArgument,
                "a halo's vector is too long to count: member {pe} has {len} entries after {} others",
                starts[pe]
            )
        })?);
    }
    Ok(starts)
}

fn check_indices(needed: &[usize], total: usize) -> Result<()> {
    match needed.iter().position(|&index| index >= total) {
        None => Ok(()),
        Some(position) => Err(error!(
            InvalidArgument,
            "index {} at position {position} of the halo is out of range for a global length of {total}",
            needed[position]
        )),
    }
}

impl<T: Pod> Halo<T> {
    /// Sets each ghost to its entry of the vector, of which `owned` is this member's part.
    #[inline]
    #[track_caller]
    pub fn exchange(&mut self, owned: &[T], ghosts: &mut [T]) {
        self.exchange_while(owned, ghosts, || ());
    }

    /// Does an [`exchange`](Self::exchange), and runs `work` while the entries travel.
    #[track_caller]
    pub fn exchange_while<R>(
        &mut self,
        owned: &[T],
        ghosts: &mut [T],
        work: impl FnOnce() -> R,
    ) -> R {
        self.check_lens(owned, ghosts);
        let (call, routes) = (self.exchange.call(CallKind::HaloExchange), &self.routes);
        self.exchange.start(call, Direction::Out, |link, message| {
            routes[link].lent.copy_out(owned, message);
        });
        let result = meanwhile(work);
        self.own.copy_out(owned, ghosts);
        self.exchange.finish(|link, message| {
            routes[link].firsts.copy_out(message, ghosts);
            routes[link].repeats.copy_out(message, ghosts);
        });
        result
    }

    /// Combines each ghost into its entry of the vector, by an [operator](crate::op) or a closure.
    ///
    /// The plan alone fixes the order, so floating-point results have the same bits in every run.
    #[inline]
    #[track_caller]
    pub fn accumulate(&mut self, op: impl ReduceOp<T>, ghosts: &[T], owned: &mut [T]) {
        self.accumulate_while(op, ghosts, owned, |_| ());
    }

    /// Does an [`accumulate`](Self::accumulate), and runs `work` while the ghosts travel. It gets
    /// `owned`, into which nothing has been combined yet.
    #[track_caller]
    pub fn accumulate_while<O: ReduceOp<T>, R>(
        &mut self,
        op: O,
        ghosts: &[T],
        owned: &mut [T],
        work: impl FnOnce(&mut [T]) -> R,
    ) -> R {
        self.check_lens(owned, ghosts);
        let call = self.exchange.call(CallKind::HaloAccumulate).detail(O::CODE);
        let (routes, fold) = (&self.routes, |cell, more| op.combine(cell, more));
        NoUnwind("a halo's accumulate").run(|| {
            self.exchange.start(call, Direction::Back, |link, message| {
                routes[link]
                    .firsts
                    .fold_back(ghosts, message, |_, first| first);
                routes[link].repeats.fold_back(ghosts, message, fold);
            });
            let result = meanwhile(|| work(owned));
            self.own.fold_back(ghosts, owned, fold);
            self.exchange
                .finish(|link, message| routes[link].lent.fold_back(message, owned, fold));
            result
        })
    }

    #[inline]
    #[track_caller]
    fn check_lens(&self, owned: &[T], ghosts: &[T]) {
        assert!(
            (owned.len(), ghosts.len()) == (self.owned_len, self.ghosts_len),
            "the halo was planned for {} entries and {} ghosts, but was given {} and {}",
            self.owned_len,
            self.ghosts_len,
            owned.len(),
            ghosts.len()
        );
    }
}

impl<T: Pod> fmt::Debug for Halo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (owned, ghosts, team) = (self.owned_len, self.ghosts_len, self.exchange.team());
        write!(f, "Halo({owned} entries and {ghosts} ghosts in {team})")
    }
}
