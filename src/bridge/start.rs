//! Starting a PE, and where its symmetric memory then lies.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::os::fd::BorrowedFd;

use super::place::Peer;
use super::team::Team;
use crate::heap::Layout;
use crate::heap::globals::{self, Image};
use crate::runtime::{self, Options};
use crate::{Result, transport};

/// A started PE.
pub struct Core {
    /// The team of all PEs.
    pub world: Team,
    /// Every PE, by world rank.
    pub peers: &'static [Peer],
    /// The symmetric heap, which is at offset 0, and the unused margin after it.
    pub heap: Segment,
    /// The executable's writable variables. Large data of the medium code model is a further segment.
    pub globals: Vec<Segment>,
    /// Where the executable's read-only data lies.
    pub constants: Vec<Range<usize>>,
    /// The PEs that run this PE's executable, and so have its variables, by world rank.
    pub same_executable: Vec<&'static Peer>,
    /// The offset on every PE of zeroed words for the interface's own use, which no address reaches.
    pub control: Option<usize>,
}

/// A range of this process's memory that other PEs can reach, in whole cache lines.
pub struct Segment {
    /// Where it lies in this process.
    pub addresses: Range<usize>,
    /// Where it starts in every PE's mapping.
    pub offset: usize,
}

/// The room for [`Core::control`], ahead of the variables. It is whole pages on every system.
const CONTROL_LEN: usize = 64 << 10;

/// Joins the job, with the executable's variables symmetric. Only the first call in a process starts
/// anything. Collective.
pub fn start() -> Result<Core> {
    let image = Image::of_program();
    let share = |file: BorrowedFd, offset| globals::share(file, offset + CONTROL_LEN);
    let world = runtime::init_with(Options {
        globals: Some((CONTROL_LEN + image.writable_len(), Box::new(share))),
        ..Options::default()
    })?;

    let mut core = Core::new(&world);
    let mut hasher = DefaultHasher::new();
    image.identify(|bytes| hasher.write(bytes));
    let own = hasher.finish();
    let executables = core.peers.iter().zip(world.allgather(own));
    core.same_executable = executables
        .filter_map(|(peer, executable)| (executable == own).then_some(peer))
        .collect();
    // Another interface may have started the runtime, without room for variables.
    let room = &transport::get().topology.segment.layout.globals;
    if !room.is_empty() {
        let segment = |(addresses, position)| Segment {
            addresses,
            offset: room.start + CONTROL_LEN + position,
        };
        core.globals = image.writable_runs().map(segment).collect();
        core.control = Some(room.start);
        core.heap.addresses.end += Layout::MARGIN;
    }
    core.constants = image.constant;
    Ok(core)
}

impl Core {
    /// A PE with only its heap symmetric.
    pub(super) fn new(world: &crate::World) -> Self {
        let topology = transport::get().topology;
        let base = topology
            .segment
            .mapping
            .region()
            .as_ptr()
            .expose_provenance();
        Self {
            world: Team((**world).clone()),
            peers: Peer::all(&topology.peers),
            heap: Segment {
                addresses: base..base + topology.segment.layout.heap.len(),
                offset: 0,
            },
            globals: Vec::new(),
            constants: Vec::new(),
            same_executable: Vec::new(),
            control: None,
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
