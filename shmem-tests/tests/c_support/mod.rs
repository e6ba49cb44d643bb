//! Installs the C interface under the target directory, and builds the programs in `c/` with it.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, thread};

use symheap::testing::Outcome;

pub const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-Werror", "-pedantic"];

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn source(name: &str) -> PathBuf {
    checkout().join("shmem-tests/c").join(name)
}

/// Runs `make install` with the profile of this test.
pub fn install_into(prefix: &Path) {
    let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(temporary).unwrap();
    // Test processes may run side by side.
    let lock = File::create(temporary.join("c-install.lock")).unwrap();
    lock.lock().unwrap();

    let mut make = Command::new("make");
    // Build scripts watch these, so passing on the test's own would rebuild them.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "MAKEFLAGS"]
            .iter()
            .any(|own| text.starts_with(own))
        {
            make.env_remove(name);
        }
    }
    run(make
        .current_dir(checkout())
        .arg("install")
        .env_remove("DESTDIR")
        .env("PREFIX", prefix)
        .env(
            "PROFILE",
            if cfg!(debug_assertions) {
                "dev"
            } else {
                "release"
            },
        )
        .env("CARGO_TARGET_DIR", shmem_tests::target_folder()));
}

/// The installation that the tests share.
pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c-prefix");
        install_into(&prefix);
        prefix
    })
}

/// An installed command, with the default compilers.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(prefix().join("bin").join(name));
    command.env_remove("SYMHEAP_CC").env_remove("SYMHEAP_CXX");
    command
}

/// A directory of the current test's own, emptied on every call.
pub fn scratch() -> PathBuf {
    let test = thread::current().name().unwrap().replace("::", "-");
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c").join(test);
    if directory.exists() {
        fs::remove_dir_all(&directory).unwrap();
    }
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{out}{err}",
        output.status
    );
    out.into_owned()
}

/// Builds `c/NAME.c` as strict C11, with `options` after the source file.
#[track_caller]
pub fn build(name: &str, options: &[&str]) -> PathBuf {
    build_with(tool("oshcc").arg("-std=c11"), name, options)
}

#[track_caller]
pub fn build_with(compiler: &mut Command, name: &str, options: &[&str]) -> PathBuf {
    let program = scratch().join(name);
    let source = source(&format!("{name}.c"));
    run(compiler
        .args(STRICT)
        .arg(source)
        .args(options)
        .arg("-o")
        .arg(&program));
    program
}

/// Checks that each run got as far as its last line.
#[track_caller]
pub fn assert_passed(outcomes: Vec<Outcome>) {
    for outcome in outcomes {
        assert!(
            outcome.output.lines().any(|line| line == "passed"),
            "{outcome}"
        );
    }
}
