//! What a test and its PEs tell each other, through a nameless file.
//!
//! The test writes the outcomes of its earlier jobs. A PE replays them, so the first job without
//! an entry is its own. It then appends marks that show how far it came.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use super::outcome::{Layout, Outcome};
use crate::sys;

/// Holds the file's path in a PE.
pub(super) const VARIABLE: &str = "SYMHEAP_TEST_HISTORY";

thread_local! {
    /// The outcomes of the jobs that this test has run; in a PE, of those still to be replayed.
    static HISTORY: RefCell<VecDeque<Vec<Outcome>>> = RefCell::new(inherited());
}

/// How far a PE came.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    ReachedJob,
    EnteredBody,
}

pub(super) fn in_pe() -> bool {
    std::env::var_os(VARIABLE).is_some()
}

/// In a PE, the outcomes of the next job if that is not the PE's own.
pub(super) fn replay() -> Option<Vec<Outcome>> {
    let outcomes = HISTORY.with_borrow_mut(|history| history.pop_front_if(|_| in_pe()))?;
    assert!(
        !outcomes.is_empty(),
        "this job failed in the test's process"
    );
    Some(outcomes)
}

/// A job's place in the history. It stays empty if the job panics, which a test may survive.
#[derive(Default)]
pub(super) struct Entry(Vec<Outcome>);

impl Entry {
    pub(super) fn complete(mut self, outcomes: Vec<Outcome>) -> Vec<Outcome> {
        self.0.clone_from(&outcomes);
        outcomes
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        HISTORY.with_borrow_mut(|history| history.push_back(std::mem::take(&mut self.0)));
    }
}

/// Called in a PE.
pub(super) fn leave(mark: Mark) {
    let path = std::env::var_os(VARIABLE).unwrap_or_default();
    let file = File::options().append(true).open(path);
    file.and_then(|mut file| file.write_all(&[mark as u8]))
        .expect("the test holds the file open");
}

/// The test's end of the file.
pub(super) struct HistoryFile {
    file: File,
    /// Where the marks begin.
    history_len: usize,
}

impl HistoryFile {
    pub(super) fn new() -> io::Result<Self> {
        let mut file = sys::fd::nameless_file(c"symheap-test")?;
        let history = HISTORY.with_borrow(encode);
        file.write_all(&history)?;
        Ok(Self {
            file,
            history_len: history.len(),
        })
    }

    pub(super) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd())
    }

    pub(super) fn has(&self, mark: Mark) -> bool {
        fs::read(self.path()).is_ok_and(|bytes| bytes[self.history_len..].contains(&(mark as u8)))
    }
}

fn inherited() -> VecDeque<Vec<Outcome>> {
    std::env::var_os(VARIABLE).map_or_else(VecDeque::new, |path| {
        let history = fs::read(&path).ok().and_then(|bytes| decode(&bytes));
        history.unwrap_or_else(|| panic!("{VARIABLE} is {path:?}, which no test wrote; unset it"))
    })
}

fn encode(history: &VecDeque<Vec<Outcome>>) -> Vec<u8> {
    let mut bytes = (history.len() as u64).to_ne_bytes().to_vec();
    for job in history {
        bytes.extend((job.len() as u64).to_ne_bytes());
        for Outcome {
            status,
            output,
            elapsed,
            pes,
            layout,
        } in job
        {
            let (status, nanos) = (status.into_raw() as u64, elapsed.as_nanos() as u64);
            let words = [
                status,
                nanos,
                *pes as u64,
                *layout as u64,
                output.len() as u64,
            ];
            bytes.extend(
                words
                    .into_iter()
                    .flat_map(u64::to_ne_bytes)
                    .chain(output.bytes()),
            );
        }
    }
    bytes
}

fn decode(mut bytes: &[u8]) -> Option<VecDeque<Vec<Outcome>>> {
    fn word(bytes: &mut &[u8]) -> Option<u64> {
        Some(u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?))
    }
    fn outcome(bytes: &mut &[u8]) -> Option<Outcome> {
        let status = ExitStatus::from_raw(word(bytes)? as i32);
        let elapsed = Duration::from_nanos(word(bytes)?);
        let pes = word(bytes)? as usize;
        let layout = *Layout::ALL.get(word(bytes)? as usize)?;
        let len = word(bytes)? as usize;
        let output = str::from_utf8(bytes.split_off(..len)?).ok()?.to_owned();
        Some(Outcome {
            status,
            output,
            elapsed,
            pes,
            layout,
        })
    }
    let bytes = &mut bytes;
    (0..word(bytes)?)
        .map(|_| (0..word(bytes)?).map(|_| outcome(bytes)).collect())
        .collect()
}
