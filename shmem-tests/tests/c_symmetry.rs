//! Which of a C program's addresses are symmetric, however it is compiled, linked and mixed with others.

mod c_support;

use std::fs;

use c_support::*;
use symheap::testing::{Job, Layout};

/// Runs `code_models.c` under each code model, as PIE and not, with the shared and the static library.
fn every_variable_is_reached_with(linker: &str) {
    let archive = prefix().join("lib/libsymheap.a");
    let linker = format!("-fuse-ld={linker}");
    let [pie, fixed] = [["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]];
    let models: &[(&str, [&str; 2], &[&str])] = &[
        ("small", pie, &["-Wl,-z,max-page-size=0x200000"]),
        ("small", fixed, &["-Wl,-Tbss=0x40000000"]),
        ("large", fixed, &[]),
        #[cfg(target_arch = "x86_64")]
        ("large", pie, &[]),
        #[cfg(target_arch = "x86_64")]
        ("medium", pie, &[]),
        #[cfg(target_arch = "x86_64")]
        ("medium", fixed, &["-Wl,-z,norelro"]),
        #[cfg(target_arch = "x86_64")]
        (
            "medium",
            pie,
            &[archive.to_str().unwrap(), "-Wl,-S", "-ldl"],
        ),
    ];
    for &(model, position, more) in models {
        let option = format!("-mcmodel={model}");
        let options = [&[&linker, &option, position[0], position[1]], more].concat();
        let program = build("code_models", &options);
        // Addresses are looked up before the transport is chosen, so one build stands for all there.
        let one_host = Job::new().layouts([Layout::OneHost]);
        let job = match (model, more) {
            ("medium", []) => Job::new(),
            _ => one_host.clone(),
        };
        assert_passed(job.run_program(&program, [""; 0]));
        let refused = one_host.run_program_failing(&program, ["put-to-constant"]);
        shmem_tests::assert_all_mention(&refused, &["shmem_long_p", "read-only"]);
    }
}

#[test]
fn every_variable_is_reached_under_every_code_model_with_bfd() {
    every_variable_is_reached_with("bfd");
}

#[test]
fn every_variable_is_reached_under_every_code_model_with_gold() {
    every_variable_is_reached_with("gold");
}

#[test]
fn every_variable_is_reached_under_every_code_model_with_lld() {
    every_variable_is_reached_with("lld");
}

#[test]
fn only_the_heap_is_symmetric_between_two_executables() {
    let one_host = Job::new().layouts([Layout::OneHost]);
    for id in ["-Wl,--build-id=none", "-Wl,--build-id"] {
        let program = build("executables", &[id]);
        let other = program.with_file_name("other");
        run(tool("oshcc")
            .args(["-DOTHER", id, "-o"])
            .arg(&other)
            .arg(source("executables.c")));
        let other = other.to_str().unwrap();
        assert_passed(Job::new().pes([5]).run_program(&program, [other, "none"]));
        for mistake in ["p", "get", "constant", "iput", "context", "signal"] {
            let job = if mistake == "p" {
                &Job::new()
            } else {
                &one_host
            };
            let refused = job.run_program_failing(&program, [other, mistake]);
            shmem_tests::assert_all_mention(&refused, &["PE 0: ", "PE 1 runs another executable"]);
        }
    }
}

#[test]
fn a_stripped_copy_is_the_same_executable() {
    for id in ["-Wl,--build-id=none", "-Wl,--build-id"] {
        let program = build("code_models", &[id, "-g"]);
        fs::copy(&program, program.with_file_name("code_models1")).unwrap();
        fs::copy(&program, program.with_file_name("code_models0")).unwrap();
        run(std::process::Command::new("strip").arg(program.with_file_name("code_models1")));
        let script = r#"exec "$0$((PMI_RANK % 2))""#;
        let arguments = ["-n", "3", "sh", "-c", script, program.to_str().unwrap()];
        assert_passed(Job::new().run_program(prefix().join("bin/oshrun"), arguments));
    }
}
