//! How a job starts and ends: with `SYMHEAP_NPES`, and under MPICH's and Open MPI's launchers.

use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use shmem_tests::launchers::{HYDRA, OPEN_MPI, under};
use shmem_tests::{assert_line, assert_mentions};
use symheap::testing::{Job, Layout, Outcome};

const LIFE: &str = env!("CARGO_BIN_EXE_life");

#[track_caller]
fn assert_all_started(outcome: &Outcome) {
    let pes = outcome.pes;
    assert_eq!(outcome.output.matches("ready: ").count(), pes, "{outcome}");
    for pe in 0..pes {
        assert!(
            outcome.output.contains(&format!("ready: {pe} of {pes},")),
            "{outcome}"
        );
    }
}

/// Runs one plain process with these variables.
fn alone(variables: &[(&str, &str)]) -> Outcome {
    let job = Job::new().pes([1]).env("SYMHEAP_NPES", "");
    let job = variables
        .iter()
        .fold(job, |job, (name, value)| job.env(name, value));
    job.program_outcomes(LIFE, ["live"]).remove(0)
}

#[test]
fn a_plain_run_is_one_pe() {
    for variables in [
        &[][..],
        &[("SLURM_NTASKS", "8")],
        &[("SLURM_STEP_NUM_TASKS", "1")],
        &[("FLUX_JOB_SIZE", "1")],
        &[("PALS_RANKID", "0"), ("PMI_SIZE", "1")],
    ] {
        let outcome = alone(variables);
        assert!(outcome.status.success(), "{outcome}");
        assert_all_started(&outcome);
    }
}

#[test]
fn symheap_npes_starts_copies_with_the_same_arguments() {
    let args = ["live", "", "two words", "$HOME; *", ""];
    for outcome in Job::new().pes([1, 5]).run_program(LIFE, args) {
        assert_all_started(&outcome);
        assert_eq!(
            outcome.output.matches(&format!("{args:?}")).count(),
            outcome.pes
        );
    }
}

#[test]
fn a_launcher_that_cannot_be_reached_is_an_error_and_not_a_job_of_one() {
    for (variables, advice) in [
        (&[("SLURM_STEP_NUM_TASKS", "4")][..], "srun --mpi=pmix"),
        (
            &[("SLURM_STEP_NUM_TASKS", "4"), ("SYMHEAP_NPES", "4")],
            "srun --mpi=pmix",
        ),
        (&[("OMPI_COMM_WORLD_SIZE", "4")], "OMPI_COMM_WORLD_SIZE=4"),
        (&[("PMI_SIZE", "4")], "PMI_SIZE=4"),
        (&[("FLUX_JOB_SIZE", "4")], "flux run -o pmi=simple"),
        (
            &[("FLUX_JOB_SIZE", "4"), ("SLURM_STEP_NUM_TASKS", "2")],
            "FLUX_JOB_SIZE=4",
        ),
        (
            &[("PALS_RANKID", "3"), ("PALS_LOCAL_SIZE", "1")],
            "PALS_RANKID=3",
        ),
        (
            &[("PALS_RANKID", "0"), ("PALS_LOCAL_SIZE", "1")],
            "mpiexec --pmi=pmix",
        ),
        (&[("PMI_FD", "77")], "PMI_FD is 77"),
        (&[("PMI_FD", "1")], "not an open socket"),
        (&[("PMI_FD", "x")], "PMI_FD is \"x\""),
        (
            &[("PMIX_RANK", "0"), ("PMIX_NAMESPACE", "gone")],
            "unset PMIX_RANK",
        ),
        (&[("SYMHEAP_NPES", "0")], "SYMHEAP_NPES is \"0\""),
        (&[("SYMHEAP_NPES", "1025")], "from 1 to 1024"),
    ] {
        let outcome = alone(variables);
        assert!(
            !outcome.status.success() && outcome.output.contains(advice),
            "{outcome}"
        );
    }
}

#[test]
fn a_failing_pe_ends_the_job_within_two_seconds_and_is_named() {
    for (args, code, message, cause) in [
        (
            &["panic"][..],
            101,
            "out of luck",
            "PE 1 exited with status 101",
        ),
        (&["error"], 1, "out of luck", "PE 1 exited with status 1"),
        (&["exit", "3"], 3, "", "PE 1 exited with status 3"),
        (&["abort"], 134, "", "PE 1 was killed by SIGABRT"),
        (&["kill"], 137, "", "PE 1 was killed by SIGKILL on host "),
        (
            &["vanish"],
            1,
            "",
            "PE 1 exited with status 0 without finalizing",
        ),
        (&["exit", "0"], 1, "", "PE 1"),
    ] {
        for layout in [Layout::OneHost, Layout::Fabric, Layout::Mixed] {
            let job = Job::new().layouts([layout]).env("RUST_BACKTRACE", "0");
            let outcome = job.run_program_failing(LIFE, args).remove(0);
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
            let (_, after) = outcome.output.split_once("now: ").unwrap();
            let failed = Duration::from_millis(after.lines().next().unwrap().parse().unwrap());
            assert!(now - failed < Duration::from_secs(2), "{outcome}");
            assert_eq!(outcome.status.code(), Some(code), "{outcome}");
            let (before, _) = outcome
                .output
                .rsplit_once(cause)
                .unwrap_or_else(|| panic!("{outcome}"));
            assert!(before.contains(message), "{outcome}");
        }
    }
}

#[test]
fn no_pe_outlives_a_killed_launcher_even_behind_a_wrapper() {
    for args in [&["hang"][..], &["wrapped", LIFE, "hang"]] {
        for pes_per_host in ["3", "1"] {
            let mut command = Command::new(LIFE);
            command
                .args(args)
                .env("SYMHEAP_NPES", "3")
                .env("SYMHEAP_PES_PER_HOST", pes_per_host);
            let mut launcher = command.stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(launcher.stdout.take().unwrap()).lines();
            let pid = |line: io::Result<String>| {
                line.unwrap()
                    .split_once("process ")?
                    .1
                    .split_once(',')?
                    .0
                    .parse()
                    .ok()
            };
            let pes: Vec<_> = lines.by_ref().filter_map(pid).take(3).map(watch).collect();
            launcher.kill().unwrap();
            launcher.wait().unwrap();
            assert_eq!(
                pes.iter().filter(|pe| exits_soon(pe)).count(),
                3,
                "{args:?}"
            );
        }
    }
}

fn watch(pid: libc::pid_t) -> OwnedFd {
    // SAFETY: `pidfd_open` takes integers.
    let fd = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    assert!(fd >= 0, "{}", io::Error::last_os_error());
    // SAFETY: the descriptor is new, and nothing else owns it.
    unsafe { OwnedFd::from_raw_fd(fd as i32) }
}

fn exits_soon(process: &OwnedFd) -> bool {
    let mut interest = libc::pollfd {
        fd: process.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    // SAFETY: the pointer is to one entry.
    unsafe { libc::poll(&mut interest, 1, 10_000) == 1 }
}

#[test]
fn a_pes_child_does_not_inherit_its_place_in_the_job() {
    let job = Job::new().layouts([Layout::OneHost]);
    let outcome = job.run_program(LIFE, ["spawn", LIFE]).remove(0);
    assert!(outcome.output.contains("a job of its own"), "{outcome}");
    assert!(
        outcome.output.contains("child: exit status: 1"),
        "{outcome}"
    );
}

#[test]
fn foreign_launchers_start_one_job() {
    for launcher in [HYDRA, OPEN_MPI] {
        let wide = under(launcher, 24, [Layout::OneHost], &[LIFE]);
        let narrow = under(launcher, 3, [Layout::Fabric, Layout::Mixed], &[LIFE]);
        for outcome in wide.into_iter().chain(narrow) {
            assert!(outcome.status.success(), "{}: {outcome}", launcher[0]);
            assert_all_started(&outcome);
        }
    }
}

#[test]
fn hydra_starts_a_job_through_a_port() {
    let outcome = under(HYDRA, 3, [Layout::OneHost], &["-pmi-port", LIFE]).remove(0);
    assert!(outcome.status.success(), "{outcome}");
    assert_all_started(&outcome);
}

#[test]
fn under_foreign_launchers_a_failing_pe_ends_the_job_after_its_message() {
    for launcher in [HYDRA, OPEN_MPI] {
        for (fate, code) in [("panic", 101), ("error", 1)] {
            for outcome in under(launcher, 3, [Layout::OneHost, Layout::Mixed], &[LIFE, fate]) {
                assert_eq!(
                    outcome.status.code(),
                    Some(code),
                    "{}: {outcome}",
                    launcher[0]
                );
                assert!(
                    outcome.output.contains("out of luck"),
                    "{}: {outcome}",
                    launcher[0]
                );
            }
        }
    }
}

#[test]
fn under_foreign_launchers_a_killed_pe_ends_the_job() {
    // Hydra names the host, but any process on it.
    for (launcher, report) in [
        (HYDRA, ["RUNNING AT 127.0.0.1", "signal 9"]),
        (OPEN_MPI, ["rank 1 ", "signal 9"]),
    ] {
        for outcome in under(
            launcher,
            3,
            [Layout::OneHost, Layout::Mixed],
            &[LIFE, "kill"],
        ) {
            assert!(!outcome.status.success(), "{}: {outcome}", launcher[0]);
            assert_mentions(&outcome, &report);
        }
    }
}

#[test]
fn neighbours_name_a_killed_pe_whose_wrapper_hides_its_death_from_the_launcher() {
    let command = ["sh", "-c", r#""$0" kill; exec sleep 100"#, LIFE];
    let outcome = under(HYDRA, 3, [Layout::OneHost], &command).remove(0);
    assert!(!outcome.status.success(), "{outcome}");
    assert_line(&outcome, &["PE 1 on host ", "has died"]);
}

#[test]
fn symheap_npes_may_not_contradict_the_launcher() {
    let outcome = under(
        HYDRA,
        2,
        [Layout::OneHost],
        &["env", "SYMHEAP_NPES=5", LIFE],
    )
    .remove(0);
    assert!(!outcome.status.success(), "{outcome}");
    assert!(
        outcome
            .output
            .contains("SYMHEAP_NPES is 5, but the launcher started 2"),
        "{outcome}"
    );
}
