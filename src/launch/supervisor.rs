//! Watches the PEs until all have exited, and ends the job when one of them fails.
//!
//! It sleeps in `poll`, with a deadline only while a job is being ended.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::ending::Ending;
use super::server::{Event, Server};
use super::signals::{Signal, Signals};
use crate::sys::{fd, host, open_files, process, signal};

/// Between SIGTERM and SIGKILL; also how long an exit may trail an abort or a closed connection.
const GRACE: Duration = Duration::from_millis(500);
/// How long the others have to finish after a PE fails that had left the job in good order.
const EPILOGUE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It has not spoken to us, and a program that does not use symheap never will.
    Outside,
    Joined,
    /// `together` says that every other PE was about to finish too.
    Finished {
        together: bool,
    },
}

struct Pe {
    /// `None` once reaped, when the number may be given to another process.
    pid: Option<u32>,
    stage: Stage,
    /// How often it has joined. A C program may initialise again after finalising.
    joins: u32,
}

impl Pe {
    fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished { .. })
    }
}

/// What happens at the deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// This PE has closed its connection, and has not exited to tell us why.
    Blame(usize),
    /// A PE has failed after finishing. The job goes on only if all the others have finished too.
    Review,
    /// With the PE whose exit need not be waited for any longer than it takes.
    Terminate(Option<usize>),
    Kill,
}

struct Supervisor {
    pes: Vec<Pe>,
    server: Server,
    /// The first failure.
    ending: Option<Ending>,
    next: Option<(Instant, Step)>,
    /// Whether the PEs are being ended.
    is_stopping: bool,
    /// The first PE that exited with status 0 without finishing.
    unfinished: Option<usize>,
    /// Of the PEs that finished and then exited, one that had joined least often.
    departed: Option<usize>,
    /// The last signal by which the user asked the job to end.
    interrupt: Option<c_int>,
    /// The PE under gdb. Its session outlasts a failure of the job.
    debugged: Option<usize>,
}

/// Returns once every PE is reaped, with the reason if the job was cut short.
pub(super) fn supervise(
    pids: &[u32],
    server: Server,
    signals: &Signals,
    debugged: Option<usize>,
) -> Option<Ending> {
    let pes = pids
        .iter()
        .map(|&pid| Pe {
            pid: Some(pid),
            stage: Stage::Outside,
            joins: 0,
        })
        .collect();
    let mut job = Supervisor {
        pes,
        server,
        ending: None,
        next: None,
        is_stopping: false,
        unfinished: None,
        departed: None,
        interrupt: None,
        debugged,
    };
    while job.pes.iter().any(|pe| pe.pid.is_some()) {
        let mut fds = vec![fd::interest(signals.fd(), libc::POLLIN)];
        fds.extend(job.server.interests());
        fd::poll(&mut fds, job.next.map(|(deadline, _)| deadline));
        // Deaths come first: a message from a PE that noticed one is not the cause.
        if fds[0].revents != 0 {
            signals
                .take()
                .into_iter()
                .for_each(|signal| job.forward(signal));
            job.reap();
        }
        for pe in (0..pids.len()).filter(|pe| fds[1 + pe].revents != 0) {
            job.listen(pe);
        }
        job.check_for_missing_pes();
        job.check_for_lone_rejoin();
        job.take_due_step();
    }
    job.ending
}

impl Supervisor {
    /// Records a failure if it is the first, and schedules SIGTERM.
    fn fail(&mut self, status: u8, mut cause: String, delay: Duration, awaited: Option<usize>) {
        if self.ending.is_none() {
            cause.insert_str(0, &self.out_of_descriptors().unwrap_or_default());
            self.ending = Some(Ending::new(status, cause));
        }
        if !std::mem::replace(&mut self.is_stopping, true) {
            self.next = Some((Instant::now() + delay, Step::Terminate(awaited)));
        }
    }

    fn living(&self) -> impl Iterator<Item = (usize, u32)> {
        let pes = self.pes.iter().enumerate();
        pes.filter_map(|(pe, state)| Some((pe, state.pid?)))
    }

    /// A PE that cannot accept a connection seems dead to the others, and does not know it itself.
    fn out_of_descriptors(&self) -> Option<String> {
        let (pe, limit) = self
            .living()
            .filter(|&(pe, _)| self.pes[pe].stage == Stage::Joined)
            .find_map(|(pe, pid)| Some((pe, open_files::exhausted_limit(pid)?)))?;
        Some(format!(
            "PE {pe} has used all of its {limit} file descriptors, so raise `ulimit -n`; "
        ))
    }

    /// Judges a PE that is still dying, if its status `may_be_cause`. Its connections close long
    /// before it can be reaped, so what follows from its death may be seen first.
    fn look_for_cause(&mut self, may_be_cause: impl Fn(usize, ExitStatus) -> bool) {
        if self.is_stopping {
            return;
        }
        let dying = self
            .living()
            .filter(|&(pe, _)| !self.pes[pe].is_finished())
            .filter_map(|(pe, pid)| Some((pe, process::pending_failure(pid)?)))
            .filter(|&(pe, status)| may_be_cause(pe, status))
            .min_by_key(|(_, status)| status.signal().is_none());
        if let Some((pe, status)) = dying {
            self.judge(pe, status);
        }
    }

    fn signal_all(&self, signal: c_int) {
        let is_spared = |pe| Some(pe) == self.debugged && self.interrupt.is_none();
        (self.living().filter(|&(pe, _)| !is_spared(pe)))
            .for_each(|(_, pid)| process::kill(pid, signal));
    }

    fn forward(
        &mut self,
        Signal {
            number,
            reached_pes,
        }: Signal,
    ) {
        if number == libc::SIGCHLD || (reached_pes && self.debugged.is_some()) {
            return;
        }
        // PEs may handle one request to end, to save their work. A second one is enforced.
        let is_second = !matches!(number, libc::SIGUSR1 | libc::SIGUSR2)
            && self.interrupt.replace(number).is_some();
        if number == libc::SIGUSR1 {
            for (pe, pid) in self.living() {
                ask_for_report(pid, self.pes[pe].stage == Stage::Joined);
            }
        } else if !reached_pes {
            self.signal_all(number);
        }
        if is_second {
            self.fail(
                128 + number as u8,
                interrupted(number),
                Duration::ZERO,
                None,
            );
        }
    }

    fn listen(&mut self, pe: usize) {
        for event in self.server.serve(pe) {
            match event {
                Event::Joined => {
                    self.pes[pe].stage = Stage::Joined;
                    self.pes[pe].joins += 1;
                }
                Event::Finished { together } => self.pes[pe].stage = Stage::Finished { together },
                Event::Aborted(status) => {
                    self.look_for_cause(|other, end| {
                        other != pe && end.code() != Some(status & 0xff)
                    });
                    let cause = format!("PE {pe} ended the job with status {status}");
                    self.fail(status as u8, cause, GRACE, Some(pe));
                }
                Event::HungUp if self.pes[pe].stage == Stage::Joined && !self.is_stopping => {
                    self.next
                        .get_or_insert((Instant::now() + GRACE, Step::Blame(pe)));
                }
                Event::HungUp => {}
                Event::Confused(line) => {
                    let cause =
                        format!("PE {pe} sent `{line}`, which is not PMI-1 or is out of turn");
                    self.fail(1, cause, Duration::ZERO, None);
                }
            }
        }
    }

    fn reap(&mut self) {
        let mut exits = Vec::new();
        while let Some((pid, status)) = process::reap_any() {
            if let Some(pe) = self.pes.iter().position(|pe| pe.pid == Some(pid)) {
                self.pes[pe].pid = None;
                exits.push((pe, status));
            }
        }
        // Among simultaneous exits, a death by signal is more likely the cause than an effect.
        exits.sort_by_key(|(_, status)| status.signal().is_none());
        for (pe, status) in exits {
            self.listen(pe);
            if status.code().is_some_and(|code| code != 0) {
                self.look_for_cause(|_, end| end.signal().is_some());
            }
            self.judge(pe, status);
        }
    }

    fn judge(&mut self, pe: usize, status: ExitStatus) {
        let failure = self.failure(pe, status);
        let Stage::Finished { together } = self.pes[pe].stage else {
            match failure {
                Some(Ending { status, cause }) => self.fail(status, cause, Duration::ZERO, None),
                None => _ = self.unfinished.get_or_insert(pe),
            }
            return;
        };
        let departed = self.departed.into_iter().chain([pe]);
        self.departed = departed.min_by_key(|&pe| self.pes[pe].joins);
        match failure {
            Some(Ending { status, cause }) if self.interrupt.is_some() => {
                self.fail(status, cause, EPILOGUE, None);
            }
            Some(failure) => {
                self.ending.get_or_insert(failure);
                if !together {
                    self.next
                        .get_or_insert((Instant::now() + EPILOGUE, Step::Review));
                }
            }
            None => {}
        }
    }

    fn failure(&self, pe: usize, status: ExitStatus) -> Option<Ending> {
        let Some(signal) = status.signal() else {
            let code = status.code().filter(|&code| code != 0)?;
            return Some(Ending::new(
                code as u8,
                format!("PE {pe} exited with status {code}"),
            ));
        };
        let cause = if self.interrupt == Some(signal) {
            interrupted(signal)
        } else {
            let core = if status.core_dumped() {
                " (core dumped)"
            } else {
                ""
            };
            let (name, host) = (signal::name(signal), host::name());
            format!("PE {pe} was killed by {name} on host {host}{core}")
        };
        Some(Ending::new(128 + signal as u8, cause))
    }

    /// A PE that joins again would wait for ever for one that has finished and gone.
    fn check_for_lone_rejoin(&mut self) {
        let Some(gone) = self.departed else { return };
        let rejoined = |pe: &Pe| pe.stage == Stage::Joined && pe.joins > self.pes[gone].joins;
        if let Some(pe) = self.pes.iter().position(rejoined) {
            let cause =
                format!("PE {pe} initialized again, but PE {gone} had finalized and exited");
            self.fail(1, cause, Duration::ZERO, None);
        }
    }

    fn check_for_missing_pes(&mut self) {
        let Some(unfinished) = self.unfinished else {
            return;
        };
        let mut others = self
            .pes
            .iter()
            .enumerate()
            .filter(|&(pe, _)| pe != unfinished);
        if others.any(|(_, other)| other.stage != Stage::Outside) {
            let omission = match self.pes[unfinished].stage {
                Stage::Outside => "joining the job",
                Stage::Joined | Stage::Finished { .. } => "finalizing",
            };
            let cause = format!("PE {unfinished} exited with status 0 without {omission}");
            self.fail(1, cause, Duration::ZERO, None);
        }
    }

    fn take_due_step(&mut self) {
        let Some((deadline, step)) = self.next else {
            return;
        };
        let awaited_is_gone =
            matches!(step, Step::Terminate(Some(pe)) if self.pes[pe].pid.is_none());
        if Instant::now() < deadline && !awaited_is_gone {
            return;
        }
        self.next = None;
        match step {
            Step::Blame(pe) if self.pes.len() > 1 => {
                self.look_for_cause(|_, _| true);
                let cause =
                    format!("PE {pe} closed its connection to the launcher without finalizing");
                self.fail(1, cause, Duration::ZERO, None);
            }
            Step::Blame(_) => {}
            Step::Review if self.living().all(|(pe, _)| self.pes[pe].is_finished()) => {}
            Step::Review | Step::Terminate(_) => {
                self.is_stopping = true;
                self.signal_all(libc::SIGTERM);
                self.next = Some((Instant::now() + GRACE, Step::Kill));
            }
            Step::Kill => self.signal_all(libc::SIGKILL),
        }
    }
}

/// Passes on SIGUSR1, unless it would kill a PE that is late or the wrapper of one that has joined.
fn ask_for_report(pid: u32, has_joined: bool) {
    if process::handles(pid, libc::SIGUSR1) {
        process::kill(pid, libc::SIGUSR1);
    } else if has_joined {
        for child in process::children(pid) {
            ask_for_report(child, has_joined);
        }
    }
}

fn interrupted(signal: c_int) -> String {
    format!("the job was ended by {}", signal::name(signal))
}
