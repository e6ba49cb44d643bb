//! A multi-PE test's settings, and jobs whose PEs run another program.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::outcome::{Layout, Outcome};
use super::{history, process};
use crate::launch::{self, environment};

/// Puts every job on one host, for `make test-arm`, which has no libfabric.
const ONE_HOST_VARIABLE: &str = "SYMHEAP_TEST_ONE_HOST";

/// A multi-PE test: runs once for each of its PE counts on each of its layouts.
///
/// A combination that repeats another, such as one PE on a second layout, is skipped.
#[derive(Clone, Debug)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    pes: Vec<usize>,
    layouts: Vec<Layout>,
    env: Vec<(OsString, OsString)>,
    timeout: Duration,
}

impl Default for Job {
    fn default() -> Self {
        Self::new()
    }
}

impl Job {
    /// A job of 3 PEs on every layout, with 120 seconds for each run.
    pub fn new() -> Self {
        let timeout = Duration::from_secs(120);
        Self {
            pes: vec![3],
            layouts: Layout::ALL.into(),
            env: Vec::new(),
            timeout,
        }
    }

    /// Sets the numbers of PEs.
    ///
    /// # Panics
    /// If there is none, or one is not from 1 to 1024.
    #[track_caller]
    pub fn pes(mut self, counts: impl IntoIterator<Item = usize>) -> Self {
        self.pes = counts.into_iter().collect();
        let (counts, max) = (&self.pes, launch::MAX_PES);
        assert!(
            !counts.is_empty() && counts.iter().all(|pes| (1..=max).contains(pes)),
            "a job needs PE counts from 1 to {max}, but was given {counts:?}"
        );
        self
    }

    /// Sets the layouts.
    ///
    /// # Panics
    /// If there is none.
    #[track_caller]
    pub fn layouts(mut self, layouts: impl IntoIterator<Item = Layout>) -> Self {
        self.layouts = layouts.into_iter().collect();
        assert!(!self.layouts.is_empty(), "a job needs at least one layout");
        self
    }

    /// Sets an environment variable for the PEs.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets the time after which a run is killed and the test fails.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Runs another program, which must start symheap, and expects every run to succeed.
    ///
    /// # Panics
    /// If a run fails or hits the time limit.
    #[track_caller]
    pub fn run_program(
        &self,
        path: impl AsRef<Path>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Vec<Outcome> {
        self.program(path.as_ref(), args, Expect::Success)
    }

    /// Runs another program, and expects every run to fail.
    ///
    /// # Panics
    /// If a run succeeds or hits the time limit.
    #[track_caller]
    pub fn run_program_failing(
        &self,
        path: impl AsRef<Path>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Vec<Outcome> {
        self.program(path.as_ref(), args, Expect::Failure)
    }

    /// Runs another program, whatever its status.
    ///
    /// # Panics
    /// If a run hits the time limit.
    #[track_caller]
    #[must_use = "nothing has checked how the runs ended"]
    pub fn program_outcomes(
        &self,
        path: impl AsRef<Path>,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Vec<Outcome> {
        self.program(path.as_ref(), args, Expect::Anything)
    }

    #[track_caller]
    fn program(
        &self,
        path: &Path,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        expect: Expect,
    ) -> Vec<Outcome> {
        if let Some(outcomes) = history::replay() {
            return outcomes;
        }
        assert!(
            !history::in_pe(),
            "a PE cannot run a job: did the test take another path there?"
        );
        let args: Vec<OsString> = args.into_iter().map(|arg| arg.as_ref().into()).collect();
        let (entry, mut outcomes) = (history::Entry::default(), Vec::new());
        for (pes, layout) in self.combinations() {
            let mut command = Command::new(path);
            command.args(&args);
            let outcome = self.run_once(command, pes, layout);
            expect.check(&outcome);
            outcomes.push(outcome);
        }
        entry.complete(outcomes)
    }

    pub(super) fn combinations(&self) -> Vec<(usize, Layout)> {
        let mut seen = std::collections::HashSet::new();
        let layouts = match std::env::var_os(ONE_HOST_VARIABLE) {
            Some(_) => &[Layout::OneHost],
            None => &self.layouts[..],
        };
        let all = self
            .pes
            .iter()
            .flat_map(|&pes| layouts.iter().map(move |&l| (pes, l)));
        all.filter(|&(pes, layout)| {
            seen.insert((pes, layout.pes_per_host().unwrap_or(pes).min(pes)))
        })
        .collect()
    }

    #[track_caller]
    pub(super) fn run_once(&self, mut command: Command, pes: usize, layout: Layout) -> Outcome {
        for name in environment::variables() {
            command.env_remove(name);
        }
        match layout.pes_per_host() {
            Some(count) => command.env("SYMHEAP_PES_PER_HOST", count.to_string()),
            None => command.env_remove("SYMHEAP_PES_PER_HOST"),
        };
        // Tests run side by side, so no job has cores of its own.
        command
            .env("SYMHEAP_BIND", "0")
            .env(environment::NPES_VARIABLE, pes.to_string());
        command.envs(self.env.iter().cloned());
        let program = command.get_program().to_owned();
        let process::Ended {
            status,
            output,
            elapsed,
            timed_out,
        } = match process::run(command, self.timeout) {
            Ok(ended) => ended,
            Err(e) => panic!("cannot run {program:?}: {e}"),
        };
        let outcome = Outcome {
            status,
            output,
            elapsed,
            pes,
            layout,
        };
        assert!(
            !timed_out,
            "the job hit its time limit of {:?}: {outcome}",
            self.timeout
        );
        outcome
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expect {
    Success,
    Failure,
    Anything,
}

impl Expect {
    #[track_caller]
    pub(super) fn check(self, outcome: &Outcome) {
        match (self, outcome.status.success()) {
            (Self::Success, false) => panic!("the job failed: {outcome}"),
            (Self::Failure, true) => panic!("the job should have failed: {outcome}"),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Layout::*;
    use super::*;

    #[test]
    fn combinations_that_repeat_another_are_skipped() {
        let expected = [
            (1, OneHost),
            (2, OneHost),
            (2, Fabric),
            (3, OneHost),
            (3, Fabric),
            (3, Mixed),
        ];
        assert_eq!(Job::new().pes([1, 2, 3, 3]).combinations(), expected);
        assert_eq!(
            Job::new().pes([1]).layouts([Mixed]).combinations(),
            [(1, Mixed)]
        );
    }
}
