//! The threads' ledgers, and what saves them when the process ends.

use super::file::{TIMELINE, clock};
use super::ledger::Ledger;
use super::site::{Caller, Event, Kind, Totals};
use crate::job::{self, Pe};
use crate::lock::Lock;
use crate::origin::Origin;
use crate::sys::{death, signal};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::Duration;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The process that records. A forked child has copies of its buffers.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// A ledger outlives its thread, and then serves another.
static LEDGERS: Lock<Vec<&'static Lock<Ledger>>> = Lock::new(Vec::new());
/// A signal that came while its thread was writing to its ledger.
static POSTPONED: AtomicI32 = AtomicI32::new(0);

/// How a C interface finds the routine and the caller of an event, given its name and perhaps the routine.
pub(crate) type FindCaller = fn(&str, Option<&'static str>) -> Option<Caller>;
pub(crate) static FIND_CALLER: OnceLock<FindCaller> = OnceLock::new();

thread_local! {
    static OWN: Cell<Option<&'static Lock<Ledger>>> = const { Cell::new(None) };
    static RELEASE: Release = const { Release };
}

/// Gives up the thread's ledger as the thread ends.
struct Release;

impl Drop for Release {
    fn drop(&mut self) {
        if let Some(ledger) = OWN.take().filter(|_| is_this_process()) {
            let mut ledger = ledger.lock();
            ledger.end(0);
            ledger.write(clock());
            ledger.thread = 0;
        }
    }
}

fn is_this_process() -> bool {
    PROCESS.load(Relaxed) == std::process::id()
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Starts to record, on a timeline too if one is open.
pub(crate) fn start() {
    PROCESS.store(std::process::id(), Relaxed);
    IS_ON.store(true, Relaxed);
    if TIMELINE.get().is_some() {
        _ = job::BEFORE_ABORT.set(|| flush(true));
        death::before_death(on_signal);
    }
}

/// Says whether the signal may take its course now.
fn on_signal(number: i32, is_fault: bool) -> bool {
    let is_postponed = !is_fault && OWN.get().is_some_and(Lock::is_held_by_this_thread);
    match is_postponed {
        true => POSTPONED.store(number, Relaxed),
        false => flush(true),
    }
    !is_postponed
}

/// Does nothing in a signal handler that has interrupted the same.
fn with_ledger<R>(body: impl FnOnce(&mut Ledger) -> R) -> Option<R> {
    let own = OWN.get().unwrap_or_else(adopt);
    let result = (!own.is_held_by_this_thread()).then(|| body(&mut own.lock()));
    if POSTPONED.load(Relaxed) != 0 {
        signal::raise(POSTPONED.swap(0, Relaxed));
    }
    result
}

#[cold]
fn adopt() -> &'static Lock<Ledger> {
    let mut all = LEDGERS.lock();
    let free = all.iter().copied().find(|ledger| ledger.lock().thread == 0);
    let own = free.unwrap_or_else(|| {
        let new: &_ = Box::leak(Box::default());
        all.push(new);
        new
    });
    own.lock().adopt();
    OWN.set(Some(own));
    _ = RELEASE.try_with(|_| ());
    own
}

/// A stretch of a thread's time, which ends when this is dropped. See [`span`].
#[must_use = "the span ends when this is dropped"]
pub struct Span {
    depth: Option<usize>,
    thread: PhantomData<*const ()>,
}

/// Names the calling thread's time until the result is dropped, on the timeline of `SYMHEAP_TRACE`.
/// Without that it does nothing. A name is cut after 200 bytes.
///
/// ```
/// let _solving = symheap::span("solve");
/// ```
#[inline]
#[track_caller]
pub fn span(name: &str) -> Span {
    let origin = Origin::caller();
    begin(|| Event::new(Kind::User, name, origin))
}

#[inline(always)]
pub(crate) fn begin<'a>(event: impl FnOnce() -> Event<'a>) -> Span {
    #[cold]
    #[inline(never)]
    fn record(event: &Event) -> Option<usize> {
        if with_ledger(|ledger| ledger.absorb(event))? {
            return None;
        }
        let routine = match event.origin {
            Origin::Routine(routine) => Some(routine),
            Origin::Source(_) => None,
        };
        let caller = FIND_CALLER.get().and_then(|find| find(event.name, routine));
        with_ledger(|ledger| ledger.begin(event, caller))
    }
    let depth = if is_on() { record(&event()) } else { None };
    Span {
        depth,
        thread: PhantomData,
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn end(depth: usize) {
            with_ledger(|ledger| ledger.end(depth));
        }
        if let Some(depth) = self.depth {
            end(depth);
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Span")
    }
}

/// Counts a wait that has just ended, for the PE `on` if it needed one.
pub(crate) fn waited(time: Duration, on: Option<Pe>) {
    with_ledger(|ledger| {
        let time = time.as_nanos() as u64;
        if !ledger.wait(time, on) {
            let depth = ledger.begin(
                &Event::new(
                    Kind::Transfer,
                    "other waits",
                    Origin::Routine("the library"),
                ),
                None,
            );
            ledger.wait(time, on);
            ledger.end(depth);
        }
    });
}

/// The ledgers that no interrupted call of this thread is using.
fn for_each_ledger(mut visit: impl FnMut(&mut Ledger)) {
    if is_on() && is_this_process() && !LEDGERS.is_held_by_this_thread() {
        let all = LEDGERS.lock();
        all.iter()
            .filter(|ledger| !ledger.is_held_by_this_thread())
            .for_each(|ledger| visit(&mut ledger.lock()));
    }
}

/// Writes what all threads have to the timeline. If the PE `is_ending`, that includes the open spans, and
/// what was dropped. It allocates nothing.
pub(crate) fn flush(is_ending: bool) {
    let Some(timeline) = TIMELINE
        .get()
        .filter(|timeline| !timeline.file.is_held_by_this_thread())
    else {
        return;
    };
    if !is_ending {
        return for_each_ledger(|ledger| ledger.write(clock()));
    }
    for_each_ledger(|ledger| ledger.write_last(timeline));
    for_each_ledger(|ledger| {
        let limit = timeline.limit;
        if let Some(dropped) = timeline
            .wanted
            .fetch_min(limit, Relaxed)
            .checked_sub(limit)
            .filter(|&dropped| dropped > 0)
        {
            ledger.note_dropped(timeline, dropped);
            job::report(format_args!(
                "the timeline lacks {dropped} events after the first {limit}; raise SYMHEAP_TRACE_EVENTS"
            ));
        }
    });
}

/// All threads' totals, by name and place.
pub(crate) fn totals() -> BTreeMap<(String, String), Totals> {
    let mut all = BTreeMap::<_, Totals>::new();
    for_each_ledger(|ledger| {
        for site in ledger
            .sites
            .iter()
            .filter(|site| site.kind.is_the_librarys())
        {
            all.entry((site.name.clone(), site.place.clone()))
                .or_default()
                .add(&site.totals);
        }
    });
    all
}
