//! Particles of several kinds drift along a line, and move to the PE that has their stretch of it.
//!
//! They start on the last PE, spread over all, and gather on the first, so the counts are very unequal.
//!
//! ```text
//! SYMHEAP_NPES=4 cargo run --release --features serde --example particles
//! ```

#![forbid(unsafe_code)]

mod common;

use common::random;
use serde::{Deserialize, Serialize};
use std::error::Error;
use symheap::prelude::*;

#[derive(PartialEq, Serialize, Deserialize)]
enum Kind {
    Dust,
    Ion {
        charge: i8,
    },
    /// It remembers where it has been.
    Tracer {
        name: String,
        path: Vec<f32>,
    },
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Particle {
    id: usize,
    /// From 0 to 1.
    position: f64,
    kind: Kind,
}

impl Particle {
    fn new(id: usize) -> Self {
        let kind = match id % 100 {
            0 => Kind::Tracer {
                name: format!("tracer {id}"),
                path: Vec::new(),
            },
            1..30 => Kind::Ion {
                charge: (id % 3) as i8 + 1,
            },
            _ => Kind::Dust,
        };
        Self {
            id,
            position: 0.999,
            kind,
        }
    }

    fn advance(&mut self) {
        let mut drag = 0.02 + random::below(self.id, 100) as f64 / 1000.0;
        match &mut self.kind {
            Kind::Dust => {}
            Kind::Ion { charge } => drag *= f64::from(*charge),
            Kind::Tracer { path, .. } => path.push(self.position as f32),
        }
        self.position *= 1.0 - drag;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut options = common::Options::new("Moves particles of several kinds between PEs.");
    let count = options.count("particles", "particles in all", 200_000, [0, 1 << 40]);
    let steps = options.count("steps", "time steps", 60, [0, 1 << 30]);
    options.finish();

    let world = symheap::init()?;
    let (me, n) = (world.my_pe(), world.n_pes());
    let owner = |particle: &Particle| (particle.position * n as f64) as usize;
    let mut mine = Vec::from_iter((0..count).map(Particle::new).filter(|new| owner(new) == me));
    let mut moves = 0;
    for _ in 0..steps {
        mine.iter_mut().for_each(Particle::advance);
        let mut leaving = Vec::from_iter((0..n).map(|_| Vec::new()));
        for particle in mine.extract_if(.., |particle| owner(particle) != me) {
            leaving[owner(&particle)].push(particle);
            moves += 1;
        }
        mine.extend(world.all_to_all_values(leaving).into_iter().flatten());
    }

    let is_right = |particle: &Particle| {
        let mut alone = Particle::new(particle.id);
        (0..steps).for_each(|_| alone.advance());
        alone == *particle && owner(particle) == me
    };
    // With a random weight for each, a particle that is lost or doubled changes the sum.
    let weight = |sum: u64, id: usize| sum.wrapping_add(random::nth(id as u64));
    let found = world.reduce(mine.iter().map(|particle| particle.id).fold(0, weight), Sum);
    if !world.all(mine.iter().all(is_right)) || found != (0..count).fold(0, weight) {
        return Err("the particles differ from those of a serial run".into());
    }
    let (moves, counts) = (world.reduce(moves, Sum), world.allgather(mine.len()));
    if me == 0 {
        println!("particles: {count} in all, {steps} steps, {moves} moves between {n} PEs");
        println!("verified: they end as {counts:?}");
    }
    Ok(())
}
