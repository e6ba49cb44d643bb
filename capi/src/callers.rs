//! Tells the statistics and the timeline which routine is running, and who has called it.
//!
//! The exported routines spend no instruction on that. While a job is recorded, every address takes the
//! checked path, which notes the routine, and the caller is found by unwinding the stack.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use symheap::Span;
use symheap::bridge::Caller;

use crate::error::{Routine, fail};
use crate::state::slots::lock;

/// For each return address, its place in the program, or `None` if it is in this library.
static PLACES: Mutex<BTreeMap<usize, Option<&'static str>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The last routine that checked an address.
    static ROUTINE: Cell<Option<&'static str>> = const { Cell::new(None) };
    static SPANS: RefCell<Vec<Span>> = const { RefCell::new(Vec::new()) };
}

pub fn note(routine: Routine) {
    ROUTINE.set(Some(routine));
}

/// `name` is the core's for the event, which may know the `routine` itself.
pub fn find(name: &str, routine: Option<&'static str>) -> Option<Caller> {
    let routine = routine
        .or((name == "quiet").then_some("shmem_quiet"))
        .or(ROUTINE.get());
    let mut place = None;
    backtrace::trace(|frame| {
        place = *lock(&PLACES)
            .entry(frame.ip().addr())
            .or_insert_with(|| describe(frame));
        place.is_none()
    });
    Some(Caller {
        routine: routine.unwrap_or("shmem"),
        place: place?,
    })
}

/// `solver.c:12 (main)`, or with no debugging information `main+0x3c`.
fn describe(frame: &backtrace::Frame) -> Option<&'static str> {
    let (mut name, mut line) = (None, None);
    backtrace::resolve_frame(frame, |symbol| {
        name = symbol
            .name()
            .map(|name| (name.as_bytes().to_vec(), name.to_string()))
            .or(name.take());
        let here = symbol
            .filename()
            .and_then(|path| path.file_name())
            .zip(symbol.lineno());
        line = line
            .take()
            .or(here.map(|(file, line)| format!("{}:{line}", file.display())));
    });
    let offset = frame
        .ip()
        .addr()
        .wrapping_sub(frame.symbol_address().addr());
    let place = match (name, line) {
        (Some((raw, shown)), _) if is_ours(&raw, &shown) => return None,
        (Some((_, name)), Some(line)) => format!("{line} ({name})"),
        (Some((_, name)), None) => format!("{name}+{offset:#x}"),
        // Where a module starts differs between PEs, but the place in a page does not.
        (None, _) => format!("an address that ends in {:#05x}", frame.ip().addr() % 4096),
    };
    Some(place.leak())
}

/// Whether a function is Rust's, or an exported routine.
fn is_ours(raw: &[u8], shown: &str) -> bool {
    let has_hash = shown
        .rsplit_once("::h")
        .is_some_and(|(_, hash)| hash.len() == 16);
    let routines = [
        "pshmem",
        "shmem_",
        "shmemx_",
        "pshmalloc",
        "pshfree",
        "pstart_pes",
        "_Unwind",
    ];
    has_hash || raw.starts_with(b"_R") || routines.iter().any(|start| shown.starts_with(start))
}

pub unsafe fn span_begin(routine: Routine, name: *const c_char) {
    if name.is_null() {
        fail!(routine, "`name` is a null pointer");
    }
    // SAFETY: the crate's conditions.
    let span = symheap::span(&unsafe { CStr::from_ptr(name) }.to_string_lossy());
    _ = SPANS.try_with(|spans| spans.borrow_mut().push(span));
}

pub fn span_end(routine: Routine) {
    if SPANS.try_with(|spans| spans.borrow_mut().pop().is_none()) == Ok(true) {
        fail!(routine, "this thread has begun no span");
    }
}
