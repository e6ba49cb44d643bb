//! The operations of a soak, and what each must yield.
//!
//! Every PE owns a lane of words on every PE, and keeps a private copy of what each must hold. What
//! all PEs contend for is only counted. A round ends by having each lane checked where it lies.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use fastrand::Rng;
use symheap::prelude::*;
use symheap::{Context, Result, SymLock};

const OPERATIONS_PER_ROUND: usize = 500;

/// The words that all PEs update: by atomics, by signals, and by get and put under the lock.
const ADDED: usize = 0;
const SIGNALLED: usize = 1;
const LOCKED: usize = 2;

pub struct Soak {
    team: Team,
    seed: u64,
    rng: Rng,
    /// A lane for each PE.
    data: SymSlice<u64>,
    /// What each PE says that its lane here must hash to.
    digests: SymSlice<u64>,
    counters: SymSlice<u64>,
    lock: SymLock,
    context: Context,
    /// By PE: what this one's lane there must hold.
    models: Vec<Vec<u64>>,
    /// By PE: a range that covers the writes since the last fence.
    unfenced: Vec<Range<usize>>,
    /// What this PE has added to the counters, on all PEs together.
    counted: [u64; 3],
    pub operations: u64,
    pub bytes: u64,
}

fn digest(words: &[u64]) -> u64 {
    let mut hasher = DefaultHasher::new();
    words.hash(&mut hasher);
    hasher.finish()
}

/// From 1 to `most`, with every order of magnitude about as likely.
fn length(rng: &mut Rng, most: usize) -> usize {
    let scale = rng.u32(..=most.ilog2());
    rng.usize(1..=most >> scale)
}

impl Soak {
    pub fn new(team: &Team, seed: u64) -> Result<Self> {
        let n = team.n_pes();
        // Long enough for several pieces of a bulk transfer, while the job is small.
        let lane = ((1 << 19) / n).clamp(2048, 1 << 17);
        Ok(Self {
            team: team.clone(),
            seed,
            rng: Rng::with_seed(digest(&[seed, team.my_pe() as u64])),
            data: team.alloc_slice(n * lane)?,
            digests: team.alloc_slice(n)?,
            counters: team.alloc_slice(3)?,
            lock: team.alloc_lock()?,
            context: team.context(),
            models: vec![vec![0; lane]; n],
            unfenced: vec![0..0; n],
            counted: [0; 3],
            operations: 0,
            bytes: 0,
        })
    }

    /// Collective.
    ///
    /// # Panics
    /// If a result differs from the model's.
    pub fn round(&mut self) -> Result<()> {
        for _ in 0..OPERATIONS_PER_ROUND {
            let pe = self.rng.usize(..self.team.n_pes());
            match self.rng.u8(..100) {
                0..50 => self.on_a_word(pe),
                50..85 => self.on_a_range(pe),
                85..97 => self.contend(pe),
                97 => self.under_the_lock(pe),
                98 => self.context.quiet(),
                _ => self.team.quiet(),
            }
            self.operations += 1;
        }
        self.check_everything();
        self.use_a_team()
    }

    #[track_caller]
    fn expect(&self, what: &str, pe: usize, found: &[u64], wanted: &[u64]) {
        if found != wanted {
            let at = found.iter().zip(wanted).take_while(|(a, b)| a == b).count();
            panic!(
                "PE {}, seed {}, after {} operations: word {at} of {} in {what} on PE {pe} is {:#x}, \
                 but the model has {:#x}",
                self.team.my_pe(),
                self.seed,
                self.operations,
                found.len(),
                found[at],
                wanted[at]
            );
        }
    }

    /// Picks a range of the lane, and fences only if a write to it would otherwise race.
    fn pick(&mut self, pe: usize, len: usize, writes: bool) -> Range<usize> {
        let start = self.rng.usize(..=self.models[pe].len() - len);
        let (range, dirty) = (start..start + len, self.unfenced[pe].clone());
        if writes && range.start < dirty.end && dirty.start < range.end {
            self.team.fence();
            self.unfenced.fill(0..0);
        }
        if writes {
            self.unfenced[pe] = match self.unfenced[pe].is_empty() {
                true => range.clone(),
                false => dirty.start.min(range.start)..dirty.end.max(range.end),
            };
        }
        self.bytes += 8 * len as u64;
        range
    }

    fn lane_start(&self) -> usize {
        self.team.my_pe() * self.models[0].len()
    }

    fn on_a_word(&mut self, pe: usize) {
        let (kind, value) = (self.rng.u8(..10), self.rng.u64(..));
        let index = self.pick(pe, 1, kind >= 2).start;
        let word = self.data.on(pe).at(self.lane_start() + index);
        let old = self.models[pe][index];
        let (seen, new) = match kind {
            0 => (word.get(), old),
            1 => (word.load(), old),
            2 | 3 => {
                word.put(value);
                (old, value)
            }
            4 => {
                word.add(value);
                (old, old.wrapping_add(value))
            }
            5 => {
                word.xor(value);
                (old, old ^ value)
            }
            6 => (word.fetch_add(value), old.wrapping_add(value)),
            7 => (word.fetch_max(value), old.max(value)),
            8 => (word.swap(value), value),
            _ => {
                let wrong = value & 1;
                let seen = word.compare_exchange(old ^ wrong, value);
                (
                    seen.unwrap_or_else(|seen| seen),
                    if wrong == 0 { value } else { old },
                )
            }
        };
        self.expect("an operation on one word", pe, &[seen], &[old]);
        self.models[pe][index] = new;
    }

    fn on_a_range(&mut self, pe: usize) {
        let kind = self.rng.u8(..7);
        let most = if kind == 6 {
            2048
        } else {
            self.models[pe].len()
        };
        let len = length(&mut self.rng, most);
        let range = self.pick(pe, len, kind >= 2);
        let lane = self.data.on(pe).slice(self.lane_start()..);
        let (view, model) = (lane.slice(range.clone()), &self.models[pe][range.clone()]);
        if kind < 2 {
            let mut seen = vec![0; len];
            match kind {
                0 => view.get(&mut seen),
                _ => symheap::scope(|scope| view.get_nb(scope, &mut seen)),
            }
            return self.expect("a get", pe, &seen, model);
        }
        let (first, step) = (self.rng.u64(..), self.rng.u64(..));
        let mut values = vec![0; len];
        let mut next = first;
        values.fill_with(|| {
            next = next.wrapping_add(step);
            next
        });
        match kind {
            2 => view.put(&values),
            3 => symheap::scope(|scope| view.put_nb(scope, &values)),
            4 => {
                view.via(&self.context).put(&values);
                self.context.quiet();
            }
            5 => {
                view.put_signal(&values, self.counters.on(pe).at(SIGNALLED), Signal::Add(1));
                self.counted[SIGNALLED] += 1;
            }
            _ => {
                let mut seen = vec![0; len];
                view.fetch_apply(Xor, &values, &mut seen);
                self.expect("atomic operations on a range", pe, &seen, model);
                values.iter_mut().zip(model).for_each(|(x, old)| *x ^= old);
            }
        }
        self.models[pe][range].copy_from_slice(&values);
    }

    fn contend(&mut self, pe: usize) {
        let (word, amount) = (self.counters.on(pe).at(ADDED), self.rng.u64(1..100));
        match self.rng.u8(..3) {
            0 => word.add(amount),
            1 => _ = word.fetch_add(amount),
            _ => _ = word.fetch_update(|old| Some(old + amount)),
        }
        self.counted[ADDED] += amount;
    }

    fn under_the_lock(&mut self, pe: usize) {
        let (word, _guard) = (self.counters.on(pe).at(LOCKED), self.lock.lock());
        word.put(word.get() + 1);
        self.counted[LOCKED] += 1;
    }

    fn check_everything(&mut self) {
        let me = self.team.my_pe();
        for (pe, model) in self.models.iter().enumerate() {
            self.digests.on(pe).at(me).put(digest(model));
        }
        self.team.barrier();
        self.unfenced.fill(0..0);
        let (promised, counters) = (
            self.digests.local().to_vec(),
            self.counters.local().to_vec(),
        );
        let lane = self.models[0].len();
        let found: Vec<_> = self
            .data
            .exclusive_phase(|words| words.chunks(lane).map(digest).collect());
        self.expect("the lanes' digests", me, &found, &promised);
        let total = |counts: &[u64]| -> Vec<_> {
            let sum = |&count| self.team.reduce(count, Sum);
            counts.iter().map(sum).collect()
        };
        self.expect(
            "the counters' totals",
            me,
            &total(&counters),
            &total(&self.counted),
        );
    }

    /// Makes a team and an object of its own, which must start as zeros, uses both and drops them.
    fn use_a_team(&mut self) -> Result<()> {
        let team = self.team.split(self.rng.usize(..2), self.rng.usize(..9))?;
        let (me, n) = (team.my_pe(), team.n_pes());
        let len = team.broadcast(length(&mut self.rng, 1 << 16), 0);
        let ring = team.alloc_slice::<u64>(len)?;
        let (next, here) = ((me + 1) % n, self.team.my_pe());
        let fresh = ring.on(next).to_vec();
        self.expect("a new object", team.world_pe(next), &fresh, &vec![0; len]);
        ring.on(next).put(&vec![!(next as u64); len]);
        team.barrier();
        let wanted = vec![!(me as u64); len];
        self.expect("a team's object", here, &ring.local().to_vec(), &wanted);

        let (message, mut seen) = (vec![!(next as u64); len], vec![0; len]);
        symheap::scope(|scope| {
            team.send_nb(scope, next, &message);
            team.recv((me + n - 1) % n, &mut seen)
        })?;
        self.expect("a message", here, &seen, &wanted);
        team.reduce_in_place(&mut seen, Min);
        self.expect("a reduction", here, &seen, &vec![!(n as u64 - 1); len]);
        Ok(())
    }
}
