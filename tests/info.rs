//! `symheap info`, and a host whose libfabric cannot be loaded.

use std::path::{Path, PathBuf};
use std::process::Command;
use symheap::testing::{Job, Layout};

const SYMHEAP: &str = env!("CARGO_BIN_EXE_symheap");
const ADVICE: &str = "install it (Debian and Ubuntu: libfabric1";

/// The status and all output.
fn info(args: &[&str], variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let mut command = Command::new(SYMHEAP);
    command
        .arg("info")
        .args(args)
        .envs(variables.iter().copied());
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat());
    (output.status.code(), text.unwrap())
}

/// The value in the first row with this name.
#[track_caller]
fn row<'a>(text: &'a str, name: &str) -> &'a str {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix("  ")?.strip_prefix(name));
    value
        .unwrap_or_else(|| panic!("no {name:?} in {text}"))
        .trim()
}

/// A folder for `LD_LIBRARY_PATH`. The loader gives up at its empty `libfabric.so.1`.
fn without_libfabric() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("without-libfabric");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("libfabric.so.1"), "").unwrap();
    folder
}

#[test]
fn info_shows_the_settings_the_heap_and_the_provider_that_a_job_would_take() {
    let variables = [
        ("SHMEM_SYMMETRIC_SIZE", "20m"),
        ("SYMHEAP_PROVIDER", "sockets"),
    ];
    let (status, text) = info(&["-n", "4"], &variables);
    assert_eq!(status, Some(0), "{text}");
    assert_eq!(row(&text, "SYMHEAP_PROVIDER"), "sockets");
    assert_eq!(
        row(&text, "heap per PE"),
        "20.0 MiB with 4 PE(s) on the host"
    );
    assert!(
        row(&text, "version").starts_with(char::is_numeric),
        "{text}"
    );
    assert!(
        row(&text, "within this machine").starts_with("sockets"),
        "{text}"
    );
}

#[test]
fn info_refuses_a_bad_argument_or_setting_and_names_it() {
    for (args, variables, named) in [
        (&["-n", "0"][..], &[][..], "-n is \"0\""),
        (&["--all"], &[], "--all"),
        (
            &[],
            &[("SHMEM_SYMMETRIC_SIZE", "lots")],
            "SHMEM_SYMMETRIC_SIZE is \"lots\"",
        ),
    ] {
        let (status, text) = info(args, variables);
        assert!(status == Some(2) && text.contains(named), "{text}");
    }
}

#[test]
fn without_libfabric_info_says_what_to_install() {
    let folder = without_libfabric();
    let (status, text) = info(&[], &[("LD_LIBRARY_PATH", folder.to_str().unwrap())]);
    assert_eq!(status, Some(0), "{text}");
    assert!(row(&text, "not available").contains(ADVICE), "{text}");
}

#[test]
fn without_libfabric_one_host_works_and_a_wider_job_says_what_to_install() {
    let job = Job::new().env("LD_LIBRARY_PATH", without_libfabric());
    for outcome in job.outcomes(|world| world.barrier()) {
        let on_one_host = outcome.layout == Layout::OneHost;
        assert_eq!(outcome.status.success(), on_one_host, "{outcome}");
        assert_eq!(outcome.output.contains(ADVICE), !on_one_host, "{outcome}");
    }
}
