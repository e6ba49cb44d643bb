//! Jobs whose PEs run a closure of the test itself.

use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Command};
use std::{env, thread};

use super::history::{self, HistoryFile, Mark};
use super::job::{Expect, Job};
use super::outcome::Outcome;
use crate::World;

impl Job {
    /// Runs `body` on every PE, and expects every run to succeed.
    ///
    /// # Panics
    /// If a run fails or hits the time limit, with the PE count, the layout and the PEs' output.
    #[track_caller]
    pub fn run(&self, body: impl FnOnce(&World)) -> Vec<Outcome> {
        self.body(body, Expect::Success)
    }

    /// Runs `body` on every PE, and expects every run to fail.
    ///
    /// # Panics
    /// If a run succeeds, hits the time limit, or fails before `body` has begun.
    #[track_caller]
    pub fn run_failing(&self, body: impl FnOnce(&World)) -> Vec<Outcome> {
        self.body(body, Expect::Failure)
    }

    /// Runs `body` on every PE, whatever the status. Here a run may also fail in start-up.
    ///
    /// # Panics
    /// If a run hits the time limit.
    #[track_caller]
    #[must_use = "nothing has checked how the runs ended"]
    pub fn outcomes(&self, body: impl FnOnce(&World)) -> Vec<Outcome> {
        self.body(body, Expect::Anything)
    }

    #[track_caller]
    fn body(&self, body: impl FnOnce(&World), expect: Expect) -> Vec<Outcome> {
        if let Some(outcomes) = history::replay() {
            return outcomes;
        }
        if history::in_pe() {
            be_pe(body);
        }
        let (entry, mut outcomes) = (history::Entry::default(), Vec::new());
        for (pes, layout) in self.combinations() {
            let file = HistoryFile::new().expect("cannot create a file in memory");
            let mut command = this_test();
            command.env(history::VARIABLE, file.path());
            let mut outcome = self.run_once(command, pes, layout);
            outcome.output = without_banners(&outcome.output);
            expect.check(&outcome);
            assert!(
                file.has(Mark::ReachedJob),
                "the PEs never reached the job; run it from the test's own thread, on a path that \
                 every process takes: {outcome}"
            );
            let may_fail_early = expect == Expect::Anything && !outcome.status.success();
            assert!(
                may_fail_early || file.has(Mark::EnteredBody),
                "the job's body never ran (`Job::outcomes` allows a failing start-up): {outcome}"
            );
            outcomes.push(outcome);
        }
        entry.complete(outcomes)
    }
}

/// The command that runs the current test and no other.
#[track_caller]
fn this_test() -> Command {
    let mut command = Command::new(env::current_exe().expect("cannot find the test binary"));
    // The test harness names each test's thread after it.
    match thread::current().name() {
        // A doc test, or a test without the harness.
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => command
            .args([
                "--exact",
                "--include-ignored",
                "--nocapture",
                "--quiet",
                "--test-threads=1",
            ])
            .arg(test),
        None => panic!("a job must be run from the test's own thread"),
    };
    command
}

fn be_pe(body: impl FnOnce(&World)) -> ! {
    history::leave(Mark::ReachedJob);
    // The first process becomes the launcher here, and its copies come back as PEs.
    let world = crate::init().unwrap_or_else(|error| {
        eprintln!("Error: {error}");
        process::exit(1)
    });
    history::leave(Mark::EnteredBody);
    if panic::catch_unwind(AssertUnwindSafe(|| body(&world))).is_err() {
        process::exit(101);
    }
    world.finalize();
    process::exit(0)
}

/// Removes the empty line and the `running 1 test` with which the harness greets in each process.
fn without_banners(output: &str) -> String {
    let mut lines = Vec::new();
    for line in output.split_inclusive('\n') {
        if !line.ends_with("running 1 test\n") {
            lines.push(line);
        } else if let Some(empty) = lines.iter().rposition(|&line| line == "\n") {
            lines.remove(empty);
        }
    }
    lines.concat()
}
