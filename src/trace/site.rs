//! What a span is about, and the call site under which it is counted.

use crate::job::Pe;
use crate::origin::Origin;
use std::collections::BTreeMap;

/// A transfer of fewer bytes is counted, not listed.
const SMALL: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// All members make the call, so the one that waits least has kept the others waiting.
    Collective,
    Transfer,
    Wait,
    /// These three run the program's code, whose own calls are recorded.
    Phase,
    #[cfg_attr(not(feature = "serde"), allow(dead_code))]
    Handler,
    User,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        ["collective", "transfer", "wait", "phase", "handler", "user"][self as usize]
    }

    pub(super) fn is_the_librarys(self) -> bool {
        matches!(self, Self::Collective | Self::Transfer | Self::Wait)
    }
}

/// What is known of one call.
#[derive(Clone, Copy)]
pub(crate) struct Event<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub origin: Origin,
    pub bytes: usize,
    pub peer: Option<Pe>,
    /// Its id and size.
    pub team: Option<(u64, usize)>,
    /// It is 0 for the later part of a call that has been counted.
    pub calls: usize,
}

impl<'a> Event<'a> {
    pub fn new(kind: Kind, name: &'a str, origin: Origin) -> Self {
        Self {
            kind,
            name,
            origin,
            bytes: 0,
            peer: None,
            team: None,
            calls: 1,
        }
    }

    /// A transfer from the caller's line.
    #[track_caller]
    pub fn transfer(name: &'a str, peer: Option<Pe>, bytes: usize) -> Self {
        Self {
            peer,
            bytes,
            ..Self::new(Kind::Transfer, name, Origin::caller())
        }
    }

    pub fn continued(self) -> Self {
        Self {
            calls: 0,
            bytes: 0,
            ..self
        }
    }

    /// Whether it is listed only if it has to wait long.
    pub(super) fn is_small(&self) -> bool {
        self.kind == Kind::Transfer && self.bytes < SMALL
    }
}

/// A C routine, and the place in the program that has called it.
#[derive(Clone, Copy)]
pub struct Caller {
    /// The routine's name.
    pub routine: &'static str,
    /// Equal places have equal addresses.
    pub place: &'static str,
}

/// What some calls add up to.
#[derive(Clone, Default)]
pub(crate) struct Totals {
    pub calls: u64,
    pub bytes: u64,
    /// In nanoseconds.
    pub waited: u64,
    /// The part of that for which a wait knew whom it needed.
    pub waited_for: BTreeMap<Pe, u64>,
}

impl Totals {
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.bytes += other.bytes;
        self.waited += other.waited;
        for (&pe, time) in &other.waited_for {
            *self.waited_for.entry(pe).or_default() += time;
        }
    }
}

/// `text` as a JSON string, with its quotes.
pub fn json_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' | ..' ' => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
