//! Helpers shared by the tests in `tests/`.

pub mod launchers;
pub mod workload;

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use symheap::testing::Outcome;

pub use symheap::__private::seeds;

/// Runs `body`, which must panic, and returns `file:line: message`.
pub fn panic_of<R>(body: impl FnOnce() -> R) -> String {
    static SEEN: Mutex<String> = Mutex::new(String::new());
    let usual = panic::take_hook();
    panic::set_hook(Box::new(|info| {
        let place = info.location().expect("a panic has a location");
        *SEEN.lock().unwrap() = format!(
            "{}:{}: {}",
            place.file(),
            place.line(),
            info.payload_as_str().unwrap_or_default()
        );
    }));
    let panicked = panic::catch_unwind(AssertUnwindSafe(body)).is_err();
    panic::set_hook(usual);
    assert!(panicked, "the call did not panic");
    SEEN.lock().unwrap().clone()
}

/// Asserts that an expression panics at this line, with a message that contains each text.
#[macro_export]
macro_rules! assert_panics {
    ($call:expr, $($text:expr),+ $(,)?) => {{
        let seen = $crate::panic_of(|| $call);
        $crate::assert_mentions(&seen, &[&format!("{}:", file!()), $(&$text),+]);
    }};
}

/// Asserts that `text` contains each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from: {text}");
    }
}

/// Asserts that one line of a run's output contains all of `parts`.
#[track_caller]
pub fn assert_line(outcome: &Outcome, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(
        outcome.output.lines().any(has_all),
        "no line has all of {parts:?}: {outcome}"
    );
}

/// Asserts that every run's output contains each of `parts`.
#[track_caller]
pub fn assert_all_mention(outcomes: &[Outcome], parts: &[&str]) {
    assert!(!outcomes.is_empty());
    for outcome in outcomes {
        assert_mentions(outcome, parts);
    }
}

/// Says that the current test is skipped, and why.
///
/// # Panics
/// If `CI` is set: there, every test must run.
#[track_caller]
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(!in_ci, "{test} must run when CI is set, but {reason}");
    // The harness would hide what `eprintln!` prints.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// A line of `/proc/self/status` that is in kB, such as `VmRSS`, in bytes.
pub fn memory_status(field: &str) -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
        .unwrap();
    1024 * line
        .trim()
        .trim_end_matches(" kB")
        .parse::<usize>()
        .unwrap()
}

/// This process's open descriptors, each with what it refers to.
pub fn open_files() -> impl Iterator<Item = (i32, String)> {
    let entries = std::fs::read_dir("/proc/self/fd").unwrap();
    entries.filter_map(|entry| {
        let entry = entry.ok()?;
        let target = std::fs::read_link(entry.path()).ok()?;
        let number = entry.file_name().to_str()?.parse().ok()?;
        Some((number, target.to_str()?.into()))
    })
}

/// The path of an example, built for release as its users would.
pub fn example(name: &str) -> PathBuf {
    release_folder().join("examples").join(name)
}

/// The path of the `poll` program, built for release along with the examples.
pub fn optimised_poll() -> PathBuf {
    release_folder().join("poll")
}

/// The folder with `debug` and `release`. The test binary is `PROFILE/deps/NAME` in it.
fn profiles_folder() -> PathBuf {
    let binary = std::env::current_exe().unwrap();
    binary.ancestors().nth(3).unwrap().into()
}

/// Cargo's target directory.
pub fn target_folder() -> PathBuf {
    let mut folder = profiles_folder();
    if std::env::var_os("CARGO_BUILD_TARGET").is_some() {
        folder.pop();
    }
    folder
}

fn release_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let mut cargo = Command::new(env!("CARGO"));
        // Outside `cargo test`, rustup would obey each dependency's own `rust-toolchain` file.
        let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
        if std::env::var_os("RUSTC").is_none() && rustc.exists() {
            cargo.env("RUSTC", rustc);
        }
        cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
        cargo.args(["build", "--release"]);
        cargo.args(["--package", "symheap", "--examples"]);
        cargo.args(["--package", "shmem-tests", "--bin", "poll", "--target-dir"]);
        let built = cargo.arg(target_folder()).output().unwrap();
        assert!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        profiles_folder().join("release")
    };
    FOLDER.get_or_init(build)
}
