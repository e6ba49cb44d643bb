//! The untyped core, as the C interfaces need it. It may change in any release.
//!
//! # Safety
//! An `unsafe` function here needs its pointers valid for the lengths that it is given, and its
//! places to lie in symmetric memory that no Rust reference covers. A typed one needs them aligned.

#![allow(
    clippy::missing_safety_doc,
    reason = "the module states the conditions once"
)]

mod collective;
mod place;
mod rofi;
mod team;

use std::fmt::Display;
use std::ops::Range;

pub use crate::heap::atomic::{Op, Scalar};
pub use crate::team::Scan;
pub use place::{Lock, Peer, Place, Stream};
pub use rofi::{start_preferring, supports};
pub use team::{Object, Team};

use crate::error::Bytes;
use crate::heap::Layout;
use crate::heap::globals::{self, Image};
use crate::runtime::{self, Options};
use crate::transport::wait;
use crate::{Result, job, transport};

/// A started PE.
pub struct Core {
    /// The team of all PEs.
    pub world: Team,
    /// Every PE, by world rank.
    pub peers: &'static [Peer],
    /// The symmetric heap, which is at offset 0, and the unused margin after it.
    pub heap: Segment,
    /// The executable's writable variables.
    pub globals: Segment,
    /// Where the executable's read-only data lies.
    pub constants: Vec<Range<usize>>,
}

/// A range of this process's memory that other PEs can reach, in whole cache lines.
pub struct Segment {
    /// Where it lies in this process.
    pub addresses: Range<usize>,
    /// Where it starts in every PE's mapping.
    pub offset: usize,
}

/// Joins the job, with the executable's variables symmetric. Only the first call in a process starts
/// anything. Collective.
pub fn start() -> Result<Core> {
    let image = Image::of_program();
    let variables = image.globals();
    let share = Box::new(|file: std::os::fd::BorrowedFd, offset| globals::share(file, offset));
    let world = runtime::init_with(Options {
        globals: Some((variables.len(), share)),
        ..Options::default()
    })?;
    wait::finalize::enable();
    Ok(Core::new(&world, variables, image.constant))
}

impl Core {
    fn new(world: &crate::World, variables: Range<usize>, constants: Vec<Range<usize>>) -> Self {
        let topology = transport::get().topology;
        let base = topology.segment.mapping.base().expose_provenance();
        // The runtime may have been started without them, by another interface.
        let (variables, margin) = match topology.segment.layout.globals.is_empty() {
            true => (0..0, 0),
            false => (variables, Layout::MARGIN),
        };
        Self {
            world: Team((**world).clone()),
            peers: Peer::all(&topology.peers),
            heap: Segment {
                addresses: base..base + topology.segment.layout.heap.len() + margin,
                offset: 0,
            },
            globals: Segment {
                addresses: variables,
                offset: topology.segment.layout.globals.start,
            },
            constants,
        }
    }
}

/// Prepares for `fork`. Call it before the program can register fork handlers of its own.
pub fn watch_forks() {
    globals::watch_forks();
}

/// Each setting's variable and its value in this job.
pub fn settings() -> Vec<(&'static str, String)> {
    let topology = transport::get().topology;
    let mut settings = topology.settings.clone();
    settings.heap_size = Some(topology.segment.layout.heap.len());
    settings.describe()
}

/// A size as messages show it.
pub fn bytes(size: usize) -> impl Display {
    Bytes(size)
}

/// Prints a message under this PE's name.
pub fn report(message: impl Display) {
    job::report(message);
}

/// Prints a message under this PE's name, and ends the job.
pub fn fatal(message: impl Display) -> ! {
    job::fatal(message)
}

/// Flushes this PE's output, and ends the job with `status`.
pub fn abort(status: i32) -> ! {
    job::abort(status)
}

/// Sends what is buffered and serves other PEs.
#[inline]
pub fn poll() {
    transport::get().poll();
}

/// Repeats `attempt` until it gives something. `describe` completes "has waited 5 s for".
#[inline]
pub fn wait_for<R>(describe: &dyn Fn() -> String, attempt: impl FnMut() -> Option<R>) -> R {
    wait::for_value(describe, attempt)
}

/// One `attempt`, with the progress that a loop of them needs.
#[inline]
pub fn test<R>(attempt: impl FnOnce() -> Option<R>) -> Option<R> {
    let mut result = None;
    wait::test(|| {
        result = attempt();
        result.is_some()
    });
    result
}
