//! Watches the PEs until all have exited, and ends the job when one of them fails.
//!
//! It sleeps in `poll`, with a deadline only while a job is being ended.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use super::server::{Event, Server};
use super::signals::{self, Signal, Signals};
use super::{Ending, sys};

/// Between SIGTERM and SIGKILL; also how long an exit may trail an abort or a closed connection.
const GRACE: Duration = Duration::from_millis(500);
/// How long the others may go on after a PE fails that had left the job in good order.
const EPILOGUE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It has not spoken to us, and a program that does not use symheap never will.
    Outside,
    Joined,
    Finished,
}

struct Pe {
    /// `None` once reaped, when the number may be given to another process.
    pid: Option<libc::pid_t>,
    stage: Stage,
}

/// What happens at the deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// This PE has closed its connection, and has not exited to tell us why.
    Blame(usize),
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
    /// The first PE that exited with status 0 without finishing.
    deserter: Option<usize>,
    /// The last signal by which the user asked the job to end.
    interrupt: Option<c_int>,
}

/// Returns once every PE is reaped, with the reason if the job was cut short.
pub(super) fn supervise(pids: &[libc::pid_t], server: Server, signals: &Signals) -> Option<Ending> {
    let pes = pids
        .iter()
        .map(|&pid| Pe {
            pid: Some(pid),
            stage: Stage::Outside,
        })
        .collect();
    let mut job = Supervisor {
        pes,
        server,
        ending: None,
        next: None,
        deserter: None,
        interrupt: None,
    };
    while job.pes.iter().any(|pe| pe.pid.is_some()) {
        let mut fds = vec![sys::interest(signals.fd(), libc::POLLIN)];
        fds.extend(job.server.interests());
        sys::poll(&mut fds, job.next.map(|(deadline, _)| deadline));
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
        job.check_desertion();
        job.take_due_step();
    }
    job.ending
}

impl Supervisor {
    /// Records the first failure, and schedules SIGTERM.
    fn fail(&mut self, status: u8, cause: String, delay: Duration, awaited: Option<usize>) {
        if self.ending.is_none() {
            self.ending = Some(Ending { status, cause });
            self.next = Some((Instant::now() + delay, Step::Terminate(awaited)));
        }
    }

    fn signal_all(&self, signal: c_int) {
        self.pes
            .iter()
            .filter_map(|pe| pe.pid)
            .for_each(|pid| sys::kill(pid, signal));
    }

    fn forward(
        &mut self,
        Signal {
            number,
            reached_pes,
        }: Signal,
    ) {
        if number == libc::SIGCHLD {
            return;
        }
        if !reached_pes {
            self.signal_all(number);
        }
        // PEs may handle one request to end, to save their work. A second one is enforced.
        if !matches!(number, libc::SIGUSR1 | libc::SIGUSR2)
            && self.interrupt.replace(number).is_some()
        {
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
                Event::Joined => self.pes[pe].stage = Stage::Joined,
                Event::Finished => self.pes[pe].stage = Stage::Finished,
                Event::Aborted(status) => {
                    let cause = format!("PE {pe} ended the job with status {status}");
                    self.fail(status as u8, cause, GRACE, Some(pe));
                }
                Event::HungUp if self.pes[pe].stage == Stage::Joined && self.ending.is_none() => {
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
        loop {
            let mut status = 0;
            // SAFETY: `status` is valid for writing.
            let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
            if pid <= 0 {
                break;
            }
            if let Some(pe) = self.pes.iter().position(|pe| pe.pid == Some(pid)) {
                self.pes[pe].pid = None;
                exits.push((pe, ExitStatus::from_raw(status)));
            }
        }
        // Among simultaneous exits, a death by signal is more likely the cause than an effect.
        exits.sort_by_key(|(_, status)| status.signal().is_none());
        for (pe, status) in exits {
            self.listen(pe);
            self.judge(pe, status);
        }
    }

    fn judge(&mut self, pe: usize, status: ExitStatus) {
        let finished = self.pes[pe].stage == Stage::Finished;
        let delay = if finished { EPILOGUE } else { Duration::ZERO };
        if let Some(signal) = status.signal() {
            let cause = if self.interrupt == Some(signal) {
                interrupted(signal)
            } else {
                let core = if status.core_dumped() {
                    " (core dumped)"
                } else {
                    ""
                };
                let (name, host) = (signals::name(signal), sys::host_name());
                format!("PE {pe} was killed by {name} on host {host}{core}")
            };
            self.fail(128 + signal as u8, cause, delay, None);
        } else if let Some(code @ 1..) = status.code() {
            self.fail(
                code as u8,
                format!("PE {pe} exited with status {code}"),
                delay,
                None,
            );
        } else if !finished {
            self.deserter.get_or_insert(pe);
        }
    }

    fn check_desertion(&mut self) {
        let Some(deserter) = self.deserter else {
            return;
        };
        let mut others = self
            .pes
            .iter()
            .enumerate()
            .filter(|&(pe, _)| pe != deserter);
        if others.any(|(_, other)| other.stage != Stage::Outside) {
            let omission = match self.pes[deserter].stage {
                Stage::Outside => "joining the job",
                Stage::Joined | Stage::Finished => "finalizing",
            };
            let cause = format!("PE {deserter} exited with status 0 without {omission}");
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
                let cause =
                    format!("PE {pe} closed its connection to the launcher without finalizing");
                self.fail(1, cause, Duration::ZERO, None);
            }
            Step::Blame(_) => {}
            Step::Terminate(_) => {
                self.signal_all(libc::SIGTERM);
                self.next = Some((Instant::now() + GRACE, Step::Kill));
            }
            Step::Kill => self.signal_all(libc::SIGKILL),
        }
    }
}

fn interrupted(signal: c_int) -> String {
    format!("the job was ended by {}", signals::name(signal))
}
