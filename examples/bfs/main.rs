//! Breadth-first search of an undirected graph whose vertices are spread over all PEs.
//!
//! Each level is one exchange: the frontier's neighbours go by mailbox to their owners, which keep
//! those that they have not seen. The graph is a generated R-MAT one, or is [read](input) from an
//! edge list or a Matrix Market file.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --example bfs -- --scale 22
//! SYMHEAP_NPES=4 cargo run --release --example bfs -- --file graph.mtx --root 1
//! ```

#![forbid(unsafe_code)]

#[path = "../common/mod.rs"]
mod common;
mod ends;
mod fields;
mod input;
mod totals;

use common::random;
use ends::Choice;
use std::error::Error;
use std::path::Path;
use std::time::Instant;
use symheap::prelude::*;

const UNREACHED: u32 = u32::MAX;

/// This PE's share of the edges, wherever their ends belong.
struct Edges {
    vertices: usize,
    share: Vec<[u32; 2]>,
    root: u32,
    /// What the user calls the root.
    root_name: u64,
}

/// The Graph 500's R-MAT graph: each bit of an edge's ends comes from a biased choice of quadrant.
fn generate(world: &Team, scale: usize, degree: usize, root: Option<u64>) -> Result<Edges, String> {
    let vertices = 1 << scale;
    let edge = |number: usize| {
        let ends = (0..scale).fold([0u32; 2], |[from, to], bit| {
            let (row, column) = match random::below(number * scale + bit, 100) {
                0..57 => (0, 0),
                57..76 => (0, 1),
                76..95 => (1, 0),
                _ => (1, 1),
            };
            [from << 1 | row, to << 1 | column]
        });
        // Vertices with few bits set have most of the edges, so this shuffles them among the PEs.
        ends.map(|end| end.wrapping_mul(0x9e37_79b1).reverse_bits() >> (32 - scale))
    };
    let root = root.unwrap_or(0);
    if root >= vertices as u64 {
        return Err(format!(
            "--root is {root}, but the last vertex is {}",
            vertices - 1
        ));
    }
    let (numbers, mut share) = (Distribution::block(world, degree * vertices), Vec::new());
    share
        .try_reserve(numbers.local_len())
        .map_err(|_| "no memory for the edges; lower --scale")?;
    share.extend(numbers.local_indices().map(edge));
    Ok(Edges {
        vertices,
        share,
        root: root as u32,
        root_name: root,
    })
}

/// PE 0 reads the file, which may therefore be a pipe, and deals the edges out in turn.
fn load(
    world: &Team,
    path: &Path,
    columns: Option<&Choice>,
    root: Option<u64>,
) -> symheap::Result<Edges> {
    let (mut share, mut facts) = (Vec::new(), Ok([0; 3]));
    world.alloc_mailbox::<[u32; 2]>()?.exchange(
        |outbox| {
            if world.my_pe() > 0 {
                return;
            }
            let mut turn = 0;
            let names = input::read(path, columns, |edge| {
                outbox.push(turn, edge);
                turn = (turn + 1) % world.n_pes();
            });
            facts = names.and_then(|names| {
                let (name, number) = names
                    .root(root)
                    .map_err(|why| format!("{}: {why}", path.display()))?;
                Ok([names.count() as u64, number.into(), name])
            });
        },
        |edge, _, _| share.push(edge),
    );
    let [vertices, root, root_name] =
        world.broadcast(facts.unwrap_or_else(|why| common::refuse(why)), 0);
    Ok(Edges {
        vertices: vertices as usize,
        share,
        root: root as u32,
        root_name,
    })
}

/// This PE's vertices and their neighbours, in compressed rows.
struct Graph {
    vertices: Distribution,
    /// By offset, and one more for the end.
    starts: Vec<usize>,
    neighbours: Vec<u32>,
}

impl Graph {
    fn new(world: &Team, edges: &Edges) -> symheap::Result<Self> {
        let (vertices, mut arcs) = (Distribution::cyclic(world, edges.vertices), Vec::new());
        world.alloc_mailbox::<[u32; 2]>()?.exchange(
            |outbox| {
                for [from, to] in edges.share.iter().flat_map(|&[a, b]| [[a, b], [b, a]]) {
                    let (owner, offset) = vertices.locate(from as usize);
                    outbox.push(owner, [offset as u32, to]);
                }
            },
            |arc, _, _| arcs.push(arc),
        );
        let mut starts = vec![0; vertices.local_len() + 1];
        arcs.iter()
            .for_each(|&[from, _]| starts[from as usize] += 1);
        for offset in 1..starts.len() {
            starts[offset] += starts[offset - 1];
        }
        let mut neighbours = vec![0; arcs.len()];
        for [from, to] in arcs {
            starts[from as usize] -= 1;
            neighbours[starts[from as usize]] = to;
        }
        Ok(Self {
            vertices,
            starts,
            neighbours,
        })
    }

    fn neighbours(&self, offset: usize) -> &[u32] {
        &self.neighbours[self.starts[offset]..self.starts[offset + 1]]
    }

    /// Sets the level of each of this PE's vertices that can be reached, and returns the deepest.
    fn search(&self, world: &Team, root: u32, levels: &mut [u32]) -> symheap::Result<u32> {
        let (mut mailbox, mut frontier) = (world.alloc_mailbox::<u32>()?, Vec::new());
        let (owner, offset) = self.vertices.locate(root as usize);
        if owner == world.my_pe() {
            levels[offset] = 0;
            frontier.push(offset);
        }
        let mut depth = 0;
        loop {
            let mut next = Vec::new();
            mailbox.exchange(
                |outbox| {
                    for &offset in &frontier {
                        for &neighbour in self.neighbours(offset) {
                            let (owner, offset) = self.vertices.locate(neighbour as usize);
                            outbox.push(owner, offset as u32);
                        }
                    }
                },
                |offset, _, _| {
                    if levels[offset as usize] == UNREACHED {
                        levels[offset as usize] = depth + 1;
                        next.push(offset as usize);
                    }
                },
            );
            if world.reduce(next.len(), Sum) == 0 {
                return Ok(depth);
            }
            (frontier, depth) = (next, depth + 1);
        }
    }

    /// The levels are the distances if the root's is 0, and every other vertex's is one more than
    /// the least of its neighbours'. Returns how many of this PE's vertices break that rule.
    fn faults(&self, root: u32, levels: symheap::SharedView<u32>) -> usize {
        let mut theirs = vec![0; self.neighbours.len()];
        let indices = self.neighbours.iter().map(|&vertex| vertex as usize);
        levels.global(self.vertices).gather(indices, &mut theirs);
        let is_wrong = |&(offset, vertex): &(usize, usize)| {
            let least = theirs[self.starts[offset]..self.starts[offset + 1]]
                .iter()
                .min();
            let expected = least.map_or(UNREACHED, |least| least.saturating_add(1));
            levels[offset] != if vertex == root as usize { 0 } else { expected }
        };
        self.vertices
            .local_indices()
            .enumerate()
            .filter(is_wrong)
            .count()
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Breadth-first search of an undirected graph.");
    let file = options.path(
        "file",
        "an edge list or Matrix Market file, instead of R-MAT",
    );
    let scale = options.count("scale", "R-MAT: 2^N vertices", 19, [1, 31]);
    let degree = options.count(
        "edge-factor",
        "R-MAT: edges for each vertex",
        16,
        [0, 1 << 16],
    );
    let root = options.optional(
        "root",
        "where to start (default 0, or a file's first vertex)",
    );
    let columns = options.shaped(
        "columns",
        "A,B",
        "the file's columns that hold an edge's ends, by name or by number from 1",
    );
    options.finish();
    if columns.is_some() && file.is_none() {
        common::refuse("--columns needs --file");
    }

    let world = symheap::init()?;
    let edges = match &file {
        Some(path) => Ok(load(&world, path, columns.as_ref(), root)?),
        None => generate(&world, scale, degree, root),
    };
    // One PE says what is wrong with the input, and the others wait to be ended with it.
    let reporter = world.reduce(
        if edges.is_err() {
            world.my_pe()
        } else {
            usize::MAX
        },
        Min,
    );
    if let (Err(why), true) = (&edges, reporter == world.my_pe()) {
        common::refuse(why);
    }
    world.barrier();
    let edges = edges?;
    let graph = Graph::new(&world, &edges)?;
    let mut levels = world.alloc_slice_with(graph.vertices.max_local_len(), |_| UNREACHED)?;

    let started = Instant::now();
    let depth = levels.exclusive_phase(|levels| graph.search(&world, edges.root, levels))?;
    let seconds = started.elapsed().as_secs_f64();

    let faults = world.reduce(
        levels.shared_phase(|levels| graph.faults(edges.root, levels)),
        Sum,
    );
    if faults > 0 {
        return Err(format!("{faults} vertices have the wrong level").into());
    }
    let levels = levels.local().to_vec();
    let mine = (0..graph.vertices.local_len()).filter(|&offset| levels[offset] != UNREACHED);
    let arcs = mine
        .clone()
        .map(|offset| graph.neighbours(offset).len())
        .sum();
    let [count, reached, arcs] =
        [edges.share.len(), mine.count(), arcs].map(|part| world.reduce(part, Sum));
    if world.my_pe() == 0 {
        let Edges {
            vertices,
            root_name,
            ..
        } = edges;
        println!(
            "bfs: {vertices} vertices, {count} edges, {} PEs",
            world.n_pes()
        );
        println!("from vertex {root_name}: {reached} reached, depth {depth}");
        println!(
            "verified: {:.2} M edges/s",
            (arcs / 2) as f64 / seconds / 1e6
        );
    }
    Ok(())
}
