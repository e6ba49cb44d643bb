//! What a collective call is, in words that members compare and in text for when they differ.

use super::slots::Signature;
use crate::op::CLOSURE;
use crate::origin::Origin;
use std::fmt::{self, Write};

macro_rules! kinds {
    ($($kind:ident: $name:literal $(, $argument:literal)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(dead_code, reason = "some kinds belong to features")]
        pub(crate) enum CallKind { $($kind),* }

        /// Each kind's name, and what its arguments mean.
        const KINDS: &[(&str, &[&str])] = &[$(($name, &[$($argument),*])),*];
    };
}

kinds! {
    Init: "init";
    Finalize: "finalize";
    Barrier: "barrier";
    Sync: "sync";
    Arrive: "arrive";
    StartBarrier: "a non-blocking barrier";
    Allocate: "allocate";
    AllocateDevice: "an allocation of device memory";
    OpenDevice: "device";
    DeviceBarrier: "a barrier on a stream";
    DeviceBroadcast: "broadcast of device memory", "bytes", "root";
    DeviceAllgather: "allgather of device memory", "bytes each";
    DeviceAllToAll: "all_to_all of device memory", "bytes each";
    DeviceReduce: "reduce of device memory", "bytes";
    Fill: "alloc_slice_with";
    Free: "free", "object at offset";
    Resize: "resize", "object at offset";
    EnterPhase: "the start of a phase", "first object at offset", "objects";
    LeavePhase: "the end of a phase", "first object at offset", "objects";
    Exchange: "a mailbox's exchange", "object at offset", "item bytes";
    AllocateHalo: "alloc_halo";
    HaloExchange: "a halo's exchange", "object at offset";
    HaloAccumulate: "a halo's accumulate", "object at offset";
    AllocateArray: "alloc_array";
    RefreshGhosts: "with_ghosts", "object at offset";
    AccumulateGhosts: "accumulate_ghosts", "object at offset";
    EnterGlobalPhase: "the start of a global phase", "object at offset";
    LeaveGlobalPhase: "the end of a global phase", "object at offset";
    Redistribute: "copy_from", "destination at offset", "source at offset";
    Save: "save_npy", "object at offset";
    Load: "load_npy", "object at offset";
    Agree: "agree";
    Any: "any";
    All: "all";
    Split: "split";
    SplitStrided: "split_strided", "start", "size";
    Split2d: "split_2d", "columns";
    SplitHost: "split_host";
    Broadcast: "broadcast", "bytes", "root";
    Reduce: "reduce", "bytes";
    ReduceTo: "reduce_to", "bytes", "root";
    Scan: "scan", "bytes";
    ExclusiveScan: "exclusive_scan", "bytes";
    Gather: "gather", "bytes each", "root";
    GatherVarying: "gather_varying", "checksum of the counts", "root";
    Scatter: "scatter", "bytes each", "root";
    ScatterVarying: "scatter_varying", "checksum of the counts", "root";
    Allgather: "allgather", "bytes each";
    AllgatherVarying: "allgather_varying", "checksum of the counts";
    AllToAll: "all_to_all", "bytes each";
    AllToAllVarying: "all_to_all_varying", "element size";
    Handle: "a service's handler";
    BroadcastValue: "broadcast_value", "root";
    GatherValues: "gather_values", "root";
    AllgatherValues: "allgather_values";
    AllToAllValues: "all_to_all_values";
    AllocateValueMailbox: "alloc_value_mailbox";
    Serve: "serve";
    Finish: "a service's finish", "object at offset";
    AllocateMap: "alloc_map";
    Update: "a map's update", "object at offset";
    EnterLocalPhase: "the start of a map's local phase", "object at offset";
    LeaveLocalPhase: "the end of a map's local phase", "object at offset";
}

/// A line number, or 0, and the end of the file's or routine's name.
pub(super) type OriginWords = [u64; 16];

impl Origin {
    pub(super) fn words(self) -> OriginWords {
        let (line, name) = match self {
            Self::Source(location) => (location.line(), location.file().as_bytes()),
            Self::Routine(name) => (0, name.as_bytes()),
        };
        let mut words = OriginWords::default();
        words[0] = line.into();
        let text: &mut [u8] = bytemuck::cast_slice_mut(&mut words[1..]);
        let len = name.len().min(text.len());
        text[..len].copy_from_slice(&name[name.len() - len..]);
        words
    }
}

/// A collective call. All of it but the origin must be the same on every member.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub kind: CallKind,
    /// 24 bits that tell operators, types or modes apart.
    pub detail: u32,
    pub arguments: [u64; 2],
    pub origin: Origin,
}

impl Call {
    #[inline(always)]
    pub fn new(kind: CallKind, origin: Origin) -> Self {
        Self {
            kind,
            detail: 0,
            arguments: [0; 2],
            origin,
        }
    }

    #[inline(always)]
    pub fn with(self, arguments: [usize; 2]) -> Self {
        Self {
            arguments: arguments.map(|argument| argument as u64),
            ..self
        }
    }

    #[inline(always)]
    pub fn detail(self, detail: u32) -> Self {
        Self { detail, ..self }
    }

    #[inline(always)]
    pub(super) fn signature(&self, epoch: u32) -> Signature {
        let what = u64::from(self.detail & 0xff_ffff) << 8 | self.kind as u64;
        [
            u64::from(epoch) << 32 | what,
            self.arguments[0],
            self.arguments[1],
        ]
    }

    /// The bytes that its arguments tell of.
    pub(super) fn bytes(&self) -> usize {
        let is_bytes = |label: &&str| label.starts_with("bytes");
        KINDS[self.kind as usize]
            .1
            .first()
            .filter(|label| is_bytes(label))
            .map_or(0, |_| self.arguments[0] as usize)
    }

    #[inline(always)]
    pub(super) fn name(&self) -> &'static str {
        KINDS[self.kind as usize].0
    }
}

/// Whether the call whose signature starts with `first` is of this kind.
pub(super) fn is_kind(first: u64, kind: CallKind) -> bool {
    first as u8 == kind as u8
}

/// Whether that call is a reduction or a scan by a closure.
pub(super) fn has_closure(first: u64) -> bool {
    use CallKind::{ExclusiveScan, Reduce, ReduceTo, Scan};
    let reduces = [Reduce, ReduceTo, Scan, ExclusiveScan].map(|kind| is_kind(first, kind));
    reduces.contains(&true) && (first >> 8) as u8 == CLOSURE as u8
}

fn name_and_labels(first: u64) -> (&'static str, &'static [&'static str]) {
    *(KINDS.get(first as u8 as usize)).unwrap_or(&("an unknown collective", &[]))
}

/// The name of that call.
pub(super) fn name(first: u64) -> &'static str {
    name_and_labels(first).0
}

/// `at src/main.rs:12`, or `in shmem_barrier_all`.
pub(super) fn place(origin: &OriginWords) -> String {
    let place = String::from_utf8_lossy(bytemuck::cast_slice(&origin[1..]));
    match (origin[0], place.trim_end_matches('\0')) {
        (0, routine) => format!("in {routine}"),
        (line, file) => format!("at {file}:{line}"),
    }
}

/// `broadcast (bytes 8, root 0) at src/main.rs:12`, for any member's call.
pub(super) fn describe(signature: &Signature, origin: &OriginWords) -> String {
    let (name, labels) = name_and_labels(signature[0]);
    let arguments = labels
        .iter()
        .zip(&signature[1..])
        .map(|(label, &value)| format!("{label} {}", value as i64));
    let mut text = name.to_owned();
    if !labels.is_empty() {
        let _ = write!(text, " ({})", arguments.collect::<Vec<_>>().join(", "));
    }
    format!("{text} {}", place(origin))
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.signature(0), &self.origin.words()))
    }
}
