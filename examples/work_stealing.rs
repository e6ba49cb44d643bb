//! Searches an unbalanced tree, with idle PEs stealing work by remote atomics.
//!
//! The tree is the binomial one of the UTS benchmark: below the root, a node has four children
//! with a chance of just under a quarter, and otherwise none. So nearly all nodes lie in a few
//! subtrees, and nobody can tell in advance which.
//!
//! A busy PE keeps some of its nodes on a *shelf* in symmetric memory. A thief claims a shelf with
//! a compare-and-swap, and copies it without its owner's help. A counter on PE 0 holds the number
//! of busy PEs and full shelves, so the search is over when it is 0.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example work_stealing -- --subtrees 100000
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use std::error::Error;
use std::time::Instant;
use symheap::prelude::*;

/// The most nodes on a shelf.
const SHELF: usize = 1024;
/// Nodes that a PE visits between looks at its shelf.
const STINT: usize = 4096;

// A shelf's state is the number of nodes on it, or one of these.
const EMPTY: usize = 0;
const CLAIMED: usize = usize::MAX;

/// A depth-first search. A node is a random number, from which its children follow.
struct Search {
    stack: Vec<u64>,
    /// Nodes below this have children.
    fertile: u64,
    visited: u64,
    checksum: u64,
}

impl Search {
    fn new(subtrees: usize, mean_size: usize) -> Self {
        Self {
            stack: (0..subtrees as u64).map(random::nth).collect(),
            fertile: (1 << 62) - (1 << 62) / mean_size as u64,
            visited: 0,
            checksum: 0,
        }
    }

    fn visit(&mut self, most: usize) {
        for _ in 0..most {
            let Some(node) = self.stack.pop() else { break };
            self.visited += 1;
            self.checksum = self.checksum.wrapping_add(node);
            if node < self.fertile {
                self.stack
                    .extend((0..4).map(|child| random::nth(node + child)));
            }
        }
    }
}

struct Shelves {
    state: SymBox<usize>,
    nodes: SymSlice<u64>,
    /// On PE 0: busy PEs and full shelves.
    outstanding: SymBox<usize>,
}

impl Shelves {
    /// Moves the older half of `stack` to this PE's shelf, if that is empty.
    fn offer(&self, stack: &mut Vec<u64>) {
        let count = (stack.len() / 2).min(SHELF);
        if count > 0 && self.state.local().load() == EMPTY {
            // Fetching waits, so the shelf is counted before a thief can finish with it.
            self.outstanding.on(0).fetch_add(1);
            self.nodes.local().slice(..count).put(&stack[..count]);
            self.state.local().store(count);
            stack.drain(..count);
        }
    }

    /// The shelf's place in the count passes to the thief.
    fn take(&self, pe: usize) -> Option<Vec<u64>> {
        let state = self.state.on(pe);
        let claim = |count| (count != EMPTY && count != CLAIMED).then_some(CLAIMED);
        let count = state.fetch_update(claim).ok()?;
        let nodes = self.nodes.on(pe).slice(..count).to_vec();
        state.swap(EMPTY);
        Some(nodes)
    }
}

/// Returns how often this PE stole from another.
fn share(world: &Team, search: &mut Search) -> symheap::Result<usize> {
    let (me, n) = (world.my_pe(), world.n_pes());
    let shelves = Shelves {
        state: world.alloc(EMPTY)?,
        nodes: world.alloc_slice(SHELF)?,
        outstanding: world.alloc(n)?,
    };
    let (mut steals, mut victims) = (0, (me << 32..).map(|draw| random::below(draw, n)));
    loop {
        while !search.stack.is_empty() {
            shelves.offer(&mut search.stack);
            search.visit(STINT);
            world.progress();
        }
        shelves.outstanding.on(0).sub(1);
        for victim in [me].into_iter().chain(&mut victims) {
            if let Some(nodes) = shelves.take(victim) {
                search.stack = nodes;
                steals += usize::from(victim != me);
                break;
            }
            if shelves.outstanding.on(0).load() == 0 {
                return Ok(steals);
            }
            std::thread::yield_now();
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Searches an unbalanced tree by work stealing.");
    let subtrees = options.count("subtrees", "children of the root", 40_000, [0, 1 << 27]);
    let mean_size = options.count("mean-size", "mean nodes in a subtree", 2000, [1, 1 << 30]);
    options.finish();

    let world = symheap::init()?;
    let me = world.my_pe();
    let mut search = Search::new(if me == 0 { subtrees } else { 0 }, mean_size);

    world.barrier();
    let started = Instant::now();
    let steals = world.reduce(share(&world, &mut search)?, Sum);
    let seconds = started.elapsed().as_secs_f64();

    // The check searches again, with the subtrees dealt out and nothing stolen.
    let mut check = Search::new(subtrees, mean_size);
    check.stack = check
        .stack
        .into_iter()
        .skip(me)
        .step_by(world.n_pes())
        .collect();
    check.visit(usize::MAX);
    let totals =
        |search: &Search| [search.visited, search.checksum].map(|sum| world.reduce(sum, Sum));
    let ([nodes, checksum], expected) = (totals(&search), totals(&check));
    if [nodes, checksum] != expected {
        return Err(format!(
            "the {nodes} nodes visited are not the tree's {}",
            expected[0]
        )
        .into());
    }
    let most = world.reduce(search.visited, Max);
    if me == 0 {
        let n = world.n_pes();
        println!(
            "work_stealing: {nodes} nodes, {n} PEs, {steals} steals, at most {most} nodes on one PE"
        );
        println!("verified: {:.2} M nodes/s", nodes as f64 / seconds / 1e6);
    }
    Ok(())
}
