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

#[test]
fn info_shows_the_endpoint_type_and_what_its_provider_can_do() {
    for endpoint in ["rdm", "msg"] {
        let variables = [
            ("SYMHEAP_PROVIDER", "tcp"),
            ("SYMHEAP_DOMAIN", "lo"),
            ("SYMHEAP_ENDPOINT", endpoint),
            ("SYMHEAP_RMA", "nic"),
        ];
        let (status, text) = info(&[], &variables);
        assert_eq!(status, Some(0), "{text}");
        assert_eq!(row(&text, "SYMHEAP_ENDPOINT"), endpoint);
        assert_eq!(row(&text, "SYMHEAP_RMA"), "nic");
        assert_eq!(
            row(&text, "abilities"),
            format!(
                "{endpoint} endpoints; RMA in software; ordered after a write: reads, writes, sends"
            )
        );
    }
}

#[test]
fn a_provider_domain_or_endpoint_type_that_is_not_there_is_refused_with_what_is() {
    for (variables, named) in [
        (
            &[("SYMHEAP_PROVIDER", "nonesuch")][..],
            "SYMHEAP_PROVIDER (`nonesuch`)",
        ),
        (&[("SYMHEAP_DOMAIN", "mlx9_9")], "SYMHEAP_DOMAIN (`mlx9_9`)"),
        (
            &[("SYMHEAP_DOMAIN", "lo+mlx9_9")],
            "SYMHEAP_DOMAIN (`lo+mlx9_9`)",
        ),
        (
            &[
                ("SYMHEAP_PROVIDER", "tcp;ofi_rxm"),
                ("SYMHEAP_ENDPOINT", "msg"),
            ],
            "found with the endpoints that SYMHEAP_ENDPOINT=msg needs",
        ),
    ] {
        let job = Job::new().pes([3]).layouts([Layout::Fabric]);
        let job = (variables.iter()).fold(job, |job, (name, value)| job.env(name, value));
        for outcome in job.run_program_failing(SYMHEAP, ["soak", "--seconds", "1"]) {
            for words in [named, "tcp;ofi_rxm (", "lo)"] {
                assert!(outcome.output.contains(words), "{words}: {outcome}");
            }
        }
    }
}
