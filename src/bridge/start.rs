//! Starting a PE, and where its symmetric memory then lies.

use std::ops::Range;

use super::place::Peer;
use super::team::Team;
use crate::heap::Layout;
use crate::heap::globals::{self, Image};
use crate::runtime::{self, Options};
use crate::transport::wait;
use crate::{Result, transport};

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
    pub(super) fn new(
        world: &crate::World,
        variables: Range<usize>,
        constants: Vec<Range<usize>>,
    ) -> Self {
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

/// Turns the runtime's exit handler off. The caller must call [`end_process`] in its place, before
/// libfabric's destructors run.
pub fn take_over_exit() {
    runtime::take_over_exit();
}

/// Does what this PE owes the job when its process exits with `status`.
pub fn end_process(status: i32) {
    runtime::end_process(status);
}

/// Prepares for `fork`. Call it before the program can register fork handlers of its own.
pub fn watch_forks() {
    globals::watch_forks();
}
