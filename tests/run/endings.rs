//! Whom the launcher blames, and what it does about PEs that have finalized.

use std::io::Write;

use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::harness::{script, signal};

#[test]
fn pes_that_finalized_together_may_end_in_any_way_while_the_others_work_on() {
    // PE 0 outlasts every period of grace before it has even sent its own notice.
    let jobs = [
        ("exit 0", 0, ""),
        ("exec true", 0, ""),
        ("exit 2", 2, "symheap: PE 1 exited with status 2\n"),
    ]
    .map(|(end, code, message)| {
        let pe = format!(
            "join; pmi cmd=barrier_in; ((PMI_RANK)) || sleep 2; pmi 'cmd=finalize together=1'
             ((PMI_RANK == 1)) && {end}; echo written"
        );
        (script("-n 3", &pe), code, message)
    });
    for (job, code, message) in jobs {
        let ended = job.end();
        assert_eq!(ended.stdout, "written\nwritten\n", "{ended:?}");
        assert_eq!((ended.code, &*ended.stderr), (Some(code), message));
    }
}

#[test]
fn a_failure_after_finalizing_spares_the_others_that_have_finalized() {
    let pe =
        "join; pmi cmd=finalize; pmi cmd=barrier_in; ((PMI_RANK)) && exit 2; sleep 2; echo written";
    let ended = script("-n 2", pe).end();
    assert_eq!((ended.code, &*ended.stdout), (Some(2), "written\n"));
}

#[test]
fn a_pe_that_joins_again_is_needed_again_and_needs_the_others() {
    for (rest, cause) in [
        (
            "join; pmi cmd=barrier_in; ((PMI_RANK)) && exit",
            "PE 1 exited with status 0 without finalizing",
        ),
        (
            "((PMI_RANK)) && exit; join",
            "PE 0 initialized again, but PE 1 had finalized and exited",
        ),
    ] {
        let pe = format!("join; pmi 'cmd=finalize together=1'; {rest}; pmi cmd=barrier_in");
        let ended = script("-n 2", &pe).end();
        assert_eq!(
            (ended.code, ended.stderr),
            (Some(1), format!("symheap: {cause}\n"))
        );
    }
}

#[test]
fn a_killed_pe_is_the_cause_even_if_its_effects_are_seen_before_it_can_be_reaped() {
    for effect in [":", "echo cmd=abort exitcode=1 >&$PMI_FD"] {
        let pe = format!(
            "join; pmi cmd=barrier_in; ((PMI_RANK)) && echo $$ && exec sleep 60
             trap 'echo ended; exit' TERM; read -r; {effect}
             while :; do read -r -t 0.05 <&$PMI_FD; done"
        );
        let mut job = script("-n 2", &pe);
        let victim: libc::pid_t = job.line().trim().parse().unwrap();
        // The launcher cannot reap a traced process before its tracer has, as if it had gigabytes to free.
        // SAFETY: `PTRACE_SEIZE` without options touches no memory.
        let traced = unsafe { libc::ptrace(libc::PTRACE_SEIZE, victim, 0usize, 0usize) };
        assert_eq!(traced, 0, "{}", std::io::Error::last_os_error());
        signal(victim as u32, libc::SIGKILL);
        let wait = |options| {
            let victim = WaitId::Pid(Pid::from_raw(victim).unwrap());
            waitid(victim, WaitIdOptions::EXITED | options).unwrap()
        };
        wait(WaitIdOptions::NOWAIT);
        job.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        assert_eq!(job.line(), "ended\n");
        wait(WaitIdOptions::empty());
        let ended = job.end();
        assert!(
            ended.stderr.contains("PE 1 was killed by SIGKILL"),
            "{effect}: {ended:?}"
        );
        assert_eq!(ended.code, Some(137));
    }
}

#[test]
fn a_pe_that_is_out_of_descriptors_is_named_when_another_gives_it_up() {
    let pe = r#"join; ((PMI_RANK)) && pmi cmd=barrier_in && exit 1
                exec >&$PMI_FD <&$PMI_FD; ulimit -n 32
                for fd in {3..31}; do [ -e /proc/$$/fd/$fd ] || eval "exec $fd<&0"; done
                echo cmd=barrier_in; read -r; read -r"#;
    let ended = script("-n 2", pe).end();
    assert!(
        ended
            .stderr
            .contains("PE 0 has used all of its 32 file descriptors"),
        "{ended:?}"
    );
}
