//! The `symheap run` command, with shell scripts as PEs.

mod endings;
mod harness;
mod output;

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use harness::{Running, SYMHEAP, script, signal, start, symheap};

#[test]
fn each_pe_gets_its_rank_and_the_arguments_as_they_were_given() {
    let show = r#"echo "$PMI_RANK/$PMI_SIZE $0|$1|$2|$3""#;
    for option in [&["-n", "2"][..], &["-np", "2"], &["-n2", "--"], &["--np=2"]] {
        let args = [
            &["run"],
            option,
            &["sh", "-c", show, "-n", "a  b", "", "$(exit); *"],
        ]
        .concat();
        let expected = ["0/2 -n|a  b||$(exit); *", "1/2 -n|a  b||$(exit); *"];
        assert_eq!(symheap(&args).sorted_lines(), expected);
    }
}

#[test]
fn under_the_name_oshrun_the_command_is_run() {
    let oshrun =
        |args: &[&str]| start(Command::new(SYMHEAP).arg0("/opt/bin/oshrun").args(args)).end();
    assert_eq!(
        oshrun(&["-np", "2", "echo", "hi"]).sorted_lines(),
        ["hi", "hi"]
    );
    let help = oshrun(&["--help"]);
    assert!(
        help.code == Some(0) && help.stdout.contains("-np N"),
        "{help:?}"
    );
}

#[test]
fn only_oshrun_starts_another_program_and_only_at_a_colon_before_a_count() {
    let run = |name: &str, args: &str| {
        let show = r#"echo "$PMI_RANK/$PMI_SIZE $0 $*""#;
        let words = args.split(' ').flat_map(|word| match word {
            "SHOW" => vec!["sh", "-c", show],
            _ => vec![word],
        });
        start(Command::new(SYMHEAP).arg0(name).args(words)).end()
    };
    assert_eq!(
        run("oshrun", "-np 2 SHOW a : x : -np 1 SHOW b : -n 2 SHOW c :").sorted_lines(),
        ["0/5 a : x", "1/5 a : x", "2/5 b ", "3/5 c :", "4/5 c :"]
    );
    assert_eq!(
        run("symheap", "run -n 1 SHOW a : -np 2 b").sorted_lines(),
        ["0/1 a : -np 2 b"]
    );
    for (args, reason) in [
        ("-np 1 true : -np 2", "a program is needed"),
        ("-np 1000 true : -np 25 true", "1025 PEs together"),
        ("-np 1 true : -np 1 no-such-program", "as PE 1"),
    ] {
        let ended = run("oshrun", args);
        assert!(
            ended.code != Some(0) && ended.stderr.contains(reason),
            "{args}: {ended:?}"
        );
    }
}

#[test]
fn sigusr1_spares_a_pe_that_is_late_and_passes_through_a_wrapper() {
    let pe = r#"if ((PMI_RANK == 0)); then echo ready; read -r; join; pmi cmd=finalize; exit; fi
                join
                (trap 'echo got; exit' USR1; echo ready; while :; do read -r -t 0.05 <&$PMI_FD; done)
                pmi cmd=finalize"#;
    let mut job = script("-n 2", pe);
    assert_eq!([job.line(), job.line()], ["ready\n"; 2]);
    signal(job.child.id(), libc::SIGUSR1);
    assert_eq!(job.line(), "got\n");
    assert_eq!(job.end().code, Some(0));
}

#[test]
fn a_bad_command_line_is_refused_with_the_reason() {
    for (args, code, reason) in [
        ("walk", 2, "no command \"walk\""),
        ("run true", 2, "-n N"),
        ("run -n 2", 2, "a program is needed"),
        ("run -np", 2, "-np needs"),
        ("run -n 0 true", 2, "from 1 to 1024"),
        ("run -n 1025 true", 2, "from 1 to 1024"),
        ("run -np many true", 2, "-np is \"many\""),
        ("run -n 2 --hosts a true", 2, "--hosts"),
        (
            "run -n 2 no-such-program",
            127,
            "cannot start \"no-such-program\"",
        ),
        ("run -n 2 Cargo.toml", 127, "write ./Cargo.toml"),
        ("run -n 2 ./Cargo.toml", 126, "Permission denied"),
    ] {
        let ended = symheap(&args.split(' ').collect::<Vec<_>>());
        assert!(
            ended.code == Some(code) && ended.stderr.contains(reason),
            "{args}: {ended:?}"
        );
    }
}

#[test]
fn lines_stay_whole_and_carry_their_tags() {
    let pieces = "for _ in {1..200}; do for _ in {1..20}; do printf $PMI_RANK; done; echo; done
                  printf end; printf oops >&2";
    let ended = script("-n 5 --tag-output", pieces).end();
    let lines_of = |pe: usize| {
        let mut lines = vec![format!("[PE {pe}] {}", pe.to_string().repeat(20)); 200];
        lines.push(format!("[PE {pe}] end"));
        lines
    };
    assert_eq!(
        ended.sorted_lines(),
        (0..5).flat_map(lines_of).collect::<Vec<_>>()
    );
    assert_eq!(
        ended
            .stderr
            .lines()
            .filter(|line| line.ends_with("] oops"))
            .count(),
        5
    );
}

#[test]
fn one_writers_bytes_pass_unchanged_however_long_the_line() {
    let ended = script("-n 2", "((PMI_RANK)) || head -c 5000000 /dev/zero").end();
    assert!(
        ended.stdout == "\0".repeat(5_000_000),
        "{} bytes",
        ended.stdout.len()
    );
}

#[test]
fn only_pe_0_reads_standard_input() {
    let mut job = script("-n 3", r#"echo "$PMI_RANK:$(cat)""#);
    job.child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"input")
        .unwrap();
    assert_eq!(job.end().sorted_lines(), ["0:input", "1:", "2:"]);
}

#[test]
fn a_failing_pe_ends_the_job_within_two_seconds_and_is_named_last() {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let killed = format!("was killed by SIGKILL on host {}", host.trim());
    for (failure, code, cause) in [
        ("exit 7", 7, "exited with status 7"),
        ("pmi cmd=finalize; exit 7", 7, "exited with status 7"),
        ("kill -KILL $$", 137, &killed),
        ("exit 0", 1, "exited with status 0 without finalizing"),
        (
            "pmi 'cmd=abort exitcode=9'",
            9,
            "ended the job with status 9",
        ),
        (
            "pmi nonsense",
            1,
            "sent `nonsense`, which is not PMI-1 or is out of turn",
        ),
        (
            "exec {PMI_FD}>&-; exec sleep 60",
            1,
            "closed its connection to the launcher without finalizing",
        ),
    ] {
        let mut job = script(
            "-n 3",
            &format!(
                "trap '' TERM; join; pmi cmd=barrier_in; ((PMI_RANK == 1)) || exec sleep 60
                 echo failing; printf 'last words' >&2; {failure}"
            ),
        );
        job.line();
        let failed = Instant::now();
        let ended = job.end();
        assert!(
            failed.elapsed() < Duration::from_secs(2),
            "{failure}: {:?}",
            failed.elapsed()
        );
        assert_eq!(ended.stderr, format!("last words\nsymheap: PE 1 {cause}\n"));
        assert_eq!(ended.code, Some(code));
    }
}

#[test]
fn a_pe_that_never_joins_fails_a_job_that_others_have_joined() {
    let ended = script(
        "-n 3",
        "((PMI_RANK == 1)) && exit; join; pmi cmd=barrier_in",
    )
    .end();
    assert_eq!(
        ended.stderr,
        "symheap: PE 1 exited with status 0 without joining the job\n"
    );
    assert_eq!(ended.code, Some(1));
}

#[test]
fn after_an_abort_with_status_0_the_others_get_to_write_their_output() {
    let pe = "trap 'echo flushed; exit 3' TERM; join; pmi cmd=barrier_in
              if ((PMI_RANK == 1)); then echo cmd=abort exitcode=0 >&$PMI_FD; echo bye; exit; fi
              while :; do read -r -t 0.05 <&$PMI_FD; done";
    let ended = script("-n 3", pe).end();
    assert_eq!(ended.sorted_lines(), ["bye", "flushed", "flushed"]);
    assert_eq!(ended.stderr, "");
}

#[test]
fn the_key_value_store_serves_a_plain_pmi_client() {
    let pe = r#"join; pmi "cmd=put kvsname=k key=from$PMI_RANK value=v$PMI_RANK"; pmi cmd=barrier_in
                pmi "cmd=get kvsname=k key=from$((1 - PMI_RANK))"; echo "$PMI_RANK ${REPLY##* }"
                pmi "cmd=get kvsname=k key=absent"; [[ $REPLY = *rc=-1* ]] && pmi cmd=finalize"#;
    assert_eq!(
        script("-n 2", pe).end().sorted_lines(),
        ["0 value=v1", "1 value=v0"]
    );
}

#[test]
fn signals_reach_every_pe() {
    let pe = "trap 'echo got' USR1; echo ready; while :; do read -r -t 0.05 <&$PMI_FD; done";
    let mut job = script("-n 2", pe);
    assert_eq!([job.line(), job.line()], ["ready\n"; 2]);
    signal(job.child.id(), libc::SIGUSR1);
    assert_eq!([job.line(), job.line()], ["got\n"; 2]);
    signal(job.child.id(), libc::SIGTERM);
    let ended = job.end();
    assert_eq!(ended.stderr, "symheap: the job was ended by SIGTERM\n");
    assert_eq!(ended.code, Some(143));
}

#[test]
fn a_reader_that_stops_ends_the_pes_that_write() {
    let Running {
        child,
        stdout,
        _watchdog,
    } = script("-n 2", "exec yes");
    drop(stdout);
    assert_eq!(
        child.wait_with_output().unwrap().status.code(),
        Some(128 + libc::SIGPIPE)
    );
}

#[test]
fn pes_get_cores_of_their_own_while_those_suffice() {
    let cpus = |options: &str| {
        let ended = script(options, "unset OMP_NUM_THREADS; nproc").end();
        let counts = ended
            .sorted_lines()
            .into_iter()
            .map(|line| line.parse().unwrap());
        counts.collect::<Vec<usize>>()
    };
    let all = cpus("-n 1")[0];
    assert_eq!(cpus(&format!("-n {all}")), vec![1; all]);
    assert_eq!(cpus(&format!("-n {all} --no-bind")), vec![all; all]);
    assert_eq!(cpus(&format!("-n {}", all + 1)), vec![all; all + 1]);
}

#[test]
fn the_limit_on_open_files_is_raised_or_the_job_is_refused() {
    let under = |limit: &str| {
        let line = format!(r#"ulimit {limit} 64; exec "$0" run -n 40 echo hi"#);
        start(Command::new("bash").args(["-c", &line, SYMHEAP])).end()
    };
    assert_eq!(under("-Sn").sorted_lines(), ["hi"; 40]);
    let refused = under("-n");
    assert!(
        refused.stderr.contains("the hard limit is 64"),
        "{refused:?}"
    );
    assert_eq!((refused.code, refused.stdout.as_str()), (Some(2), ""));
}
