//! One thread's record: its call sites, the spans that are open, and the events that await the file.
//!
//! Listing an event allocates nothing, so a failing PE can do it from a signal handler.

use super::file::{TIMELINE, Timeline, clock};
use super::site::{Caller, Event, Kind, Totals, json_string};
use crate::job::Pe;
use crate::origin::Origin;
use crate::sys;
use std::collections::HashMap;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;

/// The most call sites of a thread. Any others are counted together.
const MOST_SITES: usize = 4096;
/// The most spans that may be open on a thread.
const DEEPEST: usize = 256;
/// The most characters of a name.
const LONGEST_NAME: usize = 200;
/// The text that is written when there is this much of it, and the room for one more event.
const BUFFER: usize = 48 << 10;
const SLACK: usize = 16 << 10;
/// The nanoseconds after which an event is written, and the wait that gets a small operation listed.
const OLDEST: u64 = 100_000_000;
const LONG_WAIT: u64 = 200_000;

pub(super) struct Site {
    pub kind: Kind,
    pub name: String,
    pub place: String,
    pub totals: Totals,
    /// What its events have in common, as JSON.
    json: String,
    /// The small operations that have not been listed.
    run: Option<Open>,
}

#[derive(Clone, Copy)]
struct Open {
    site: usize,
    /// `None` for a small operation, which reads no clock.
    began: Option<u64>,
    calls: usize,
    bytes: usize,
    /// Whether its bytes are those of the calls inside it.
    sums_bytes: bool,
    waited: u64,
    peer: Option<Pe>,
    team: Option<(u64, usize)>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The kernel's number for the thread that has the ledger, or 0.
    pub thread: u32,
    pub sites: Vec<Site>,
    /// The sites at each place, which differ in name.
    index: HashMap<(usize, usize), Vec<usize>>,
    open: Vec<Open>,
    /// The sites that have a run.
    running: Vec<usize>,
    text: Vec<u8>,
    written_at: u64,
}

impl Ledger {
    /// Gives the ledger to the calling thread.
    pub fn adopt(&mut self) {
        self.thread = sys::thread::id();
        if let Some(timeline) = TIMELINE.get() {
            let name = rustix::thread::name().unwrap_or_default();
            let (pid, tid, name) = (
                timeline.me.0,
                self.thread,
                json_string(&name.to_string_lossy()),
            );
            self.text.reserve(BUFFER + SLACK);
            _ = write!(
                self.text,
                ",\n{{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":{pid},\"tid\":{tid},\"args\":{{\"name\":{name}}}}}"
            );
        }
    }

    /// Counts an event as part of the library's call that is open, if there is one.
    pub fn absorb(&mut self, event: &Event) -> bool {
        let is_inside = |open: &&mut Open| self.sites[open.site].kind.is_the_librarys();
        let Some(outer) = self
            .open
            .last_mut()
            .filter(is_inside)
            .filter(|_| event.kind.is_the_librarys())
        else {
            return self.open.len() == DEEPEST;
        };
        if outer.sums_bytes {
            outer.bytes += event.bytes;
        }
        true
    }

    /// Opens a span, and returns the depth at which it [ends](Self::end).
    pub fn begin(&mut self, event: &Event, caller: Option<Caller>) -> usize {
        let (site, began) = (self.site(event, caller), (!event.is_small()).then(clock));
        if began.is_some() {
            self.end_runs();
        }
        let Event {
            calls,
            bytes,
            peer,
            team,
            ..
        } = *event;
        let sums_bytes = bytes == 0;
        self.open.push(Open {
            site,
            began,
            calls,
            bytes,
            sums_bytes,
            waited: 0,
            peer,
            team,
        });
        self.open.len() - 1
    }

    fn site(&mut self, event: &Event, caller: Option<Caller>) -> usize {
        let name = caller
            .filter(|_| event.kind != Kind::User)
            .map_or(event.name, |caller| caller.routine);
        let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
        let key = caller.map_or(event.origin.identity(), |caller| {
            (caller.place.as_ptr().addr(), 1)
        });
        let mut known = self.index.get(&key).into_iter().flatten().copied();
        if let Some(site) =
            known.find(|&site| self.sites[site].name == name && self.sites[site].kind == event.kind)
        {
            return site;
        }
        const OTHERS: &str = "too many other call sites";
        if self.sites.len() >= MOST_SITES && name != OTHERS {
            return self.site(
                &Event::new(event.kind, OTHERS, Origin::Routine(OTHERS)),
                None,
            );
        }
        let place = match (caller, event.origin) {
            (Some(caller), _) => caller.place.into(),
            (_, Origin::Source(at)) => format!("{}:{}", at.file(), at.line()),
            (_, Origin::Routine(routine)) => routine.into(),
        };
        let source = json_string(
            &place[place.ceil_char_boundary(place.len().saturating_sub(LONGEST_NAME))..],
        );
        let json = format!(
            r#""name":{},"cat":"{}","args":{{"source":{source}"#,
            json_string(name),
            event.kind.name()
        );
        self.index.entry(key).or_default().push(self.sites.len());
        self.sites.push(Site {
            kind: event.kind,
            name: name.into(),
            place,
            totals: Totals::default(),
            json,
            run: None,
        });
        self.sites.len() - 1
    }

    /// Adds a wait to the innermost span, and says whether there is one of the library's.
    pub fn wait(&mut self, time: u64, on: Option<Pe>) -> bool {
        let Some(open) = self
            .open
            .last_mut()
            .filter(|open| self.sites[open.site].kind.is_the_librarys())
        else {
            return false;
        };
        open.waited += time;
        let site = &mut self.sites[open.site];
        if let Some(pe) = on.or(open.peer).filter(|_| site.kind != Kind::Collective) {
            *site.totals.waited_for.entry(pe).or_default() += time;
            open.peer.get_or_insert(pe);
        }
        true
    }

    /// Ends the span at `depth`, and any that are inside it.
    pub fn end(&mut self, depth: usize) {
        while let Some(mut open) = (self.open.len() > depth).then(|| self.open.pop()).flatten() {
            let site = &mut self.sites[open.site];
            site.totals.calls += open.calls as u64;
            site.totals.bytes += open.bytes as u64;
            site.totals.waited += open.waited;
            let Some(timeline) = TIMELINE.get() else {
                continue;
            };
            if open.began.is_some() || open.waited >= LONG_WAIT {
                let now = clock();
                open.began.get_or_insert(now - open.waited);
                self.end_runs();
                self.list(timeline, &open, Some(now), "");
                if now > self.written_at + OLDEST {
                    self.write(now);
                }
            } else if let Some(run) = &mut site.run {
                (run.calls, run.bytes, run.waited) = (
                    run.calls + open.calls,
                    run.bytes + open.bytes,
                    run.waited + open.waited,
                );
                run.peer = run.peer.filter(|_| run.peer == open.peer);
            } else {
                site.run = Some(Open {
                    began: Some(clock()),
                    ..open
                });
                self.running.push(open.site);
            }
        }
    }

    /// Lists each run of small operations as one instant, at its start.
    fn end_runs(&mut self) {
        while let Some((site, timeline)) = self.running.pop().zip(TIMELINE.get()) {
            let run = self.sites[site].run.take().expect("the site has a run");
            self.list(timeline, &run, None, "");
        }
    }

    /// `more` is further arguments. An event that has some is listed whatever the limit.
    fn list(&mut self, timeline: &Timeline, open: &Open, ended: Option<u64>, more: &str) {
        if more.is_empty() && timeline.wanted.fetch_add(1, Relaxed) >= timeline.limit {
            return;
        }
        let (text, began) = (&mut self.text, open.began.unwrap_or(ended.unwrap_or(0)));
        let (pid, tid, start) = (
            timeline.me.0,
            self.thread,
            Micros(began.saturating_sub(timeline.zero)),
        );
        _ = match ended {
            Some(ended) => write!(text, ",\n{{\"ph\":\"X\",\"dur\":{}", Micros(ended - began)),
            None => write!(text, ",\n{{\"ph\":\"i\",\"s\":\"t\""),
        };
        _ = write!(
            text,
            r#","ts":{start},"pid":{pid},"tid":{tid},{}"#,
            self.sites[open.site].json
        );
        for (name, value) in [
            ("calls", open.calls * usize::from(ended.is_none())),
            ("bytes", open.bytes),
        ] {
            _ = (value > 0).then(|| write!(text, r#","{name}":{value}"#));
        }
        _ = (open.waited > 0).then(|| write!(text, r#","waited_us":{}"#, Micros(open.waited)));
        _ = open.peer.map(|pe| write!(text, r#","peer":{}"#, pe.0));
        _ = open.team.map(|team| match team {
            (0, _) => write!(text, r#","team":"world""#),
            (id, size) => write!(text, r#","team":"{id:x}, of {size} PEs""#),
        });
        _ = write!(text, "{more}}}}}");
        if text.len() >= BUFFER {
            timeline.write(text);
        }
    }

    /// Moves the events that are complete to the file.
    pub fn write(&mut self, now: u64) {
        self.end_runs();
        self.written_at = now;
        TIMELINE
            .get()
            .inspect(|timeline| timeline.write(&mut self.text));
    }

    /// Does a [`write`](Self::write) for a process that is ending, so also of the open spans.
    pub fn write_last(&mut self, timeline: &Timeline) {
        let now = clock();
        self.end_runs();
        while let Some(open) = self.open.pop() {
            self.list(timeline, &open, Some(now), r#","unfinished":true"#);
        }
        self.write(now);
    }

    /// Marks on the timeline that this many events are not in it.
    pub fn note_dropped(&mut self, timeline: &Timeline, dropped: usize) {
        let (pid, tid, now) = (
            timeline.me.0,
            self.thread,
            Micros(clock().saturating_sub(timeline.zero)),
        );
        _ = write!(
            self.text,
            ",\n{{\"ph\":\"i\",\"s\":\"p\",\"ts\":{now},\"pid\":{pid},\"tid\":{tid},\"name\":\"events dropped\",\"args\":{{\"dropped\":{dropped}}}}}"
        );
        timeline.write(&mut self.text);
    }
}

/// Nanoseconds, shown as microseconds.
struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
