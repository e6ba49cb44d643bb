//! The installed tree: compiler wrappers, launcher, headers, and pkg-config and CMake files.

mod c_support;

use std::fs;
use std::path::Path;
use std::process::Command;

use c_support::*;

/// Runs a program on three PEs with the launcher of the tree at `prefix`.
#[track_caller]
fn passes_under_oshrun(prefix: &Path, option: &str, program: &Path) {
    let mut command = Command::new("timeout");
    command
        .arg("120")
        .arg(prefix.join("bin/oshrun"))
        .args([option, "3"])
        .arg(program);
    assert_eq!(run(command.env_remove("LD_LIBRARY_PATH")), "passed\n");
}

#[test]
fn a_moved_tree_compiles_links_and_runs_in_separate_steps() {
    let directory = scratch();
    let moved = directory.join("it's a tree, moved");
    install_into(&directory.join("first place"));
    fs::rename(directory.join("first place"), &moved).unwrap();
    let (object, program) = (directory.join("a b.o"), directory.join("a b"));
    // clang objects to options that a step has no use for.
    let oshcc = || {
        let mut command = Command::new(moved.join("bin/oshcc"));
        command.env("SYMHEAP_CC", "clang -Werror");
        command
    };
    run(oshcc()
        .arg("-c")
        .arg(source("profiler.c"))
        .arg("-o")
        .arg(&object));
    run(oshcc().arg(&object).arg("-o").arg(&program));
    passes_under_oshrun(&moved, "-np", &program);

    let libraries = run(Command::new("ldd")
        .arg(&program)
        .env_remove("LD_LIBRARY_PATH"));
    assert!(
        libraries.contains("moved/lib/libsymheap.so.0"),
        "{libraries}"
    );
    let mut search = Command::new("grep");
    search.args(["-rIlF", "--"]).arg(checkout()).arg(&moved);
    assert_eq!(
        String::from_utf8_lossy(&search.output().unwrap().stdout),
        ""
    );
    fs::remove_dir_all(moved).unwrap();
}

#[test]
fn the_wrappers_show_their_command_and_honour_the_compiler_variables() {
    let shown = run(tool("oshcc")
        .env("SYMHEAP_CC", "my-cc")
        .args(["--showme", "-DA=$b c", "x.c"]));
    assert!(
        shown.starts_with("my-cc ") && shown.contains(" -pthread '-DA=$b c' x.c "),
        "{shown}"
    );
    assert!(
        shown.contains("-rpath") && shown.ends_with(" -lsymheap\n"),
        "{shown}"
    );
    let shown = run(tool("oshc++")
        .env("SYMHEAP_CXX", "my-c++")
        .args(["-c", "x.cc", "--showme"]));
    assert!(
        shown.starts_with("my-c++ ") && !shown.contains("-lsymheap"),
        "{shown}"
    );

    let [compile, link] =
        ["--showme:compile", "--showme:link"].map(|what| run(tool("oshcc").arg(what)));
    assert!(
        compile.contains("/include") && !compile.contains("-lsymheap"),
        "{compile}"
    );
    assert!(
        link.contains("-lsymheap") && !link.contains("/include"),
        "{link}"
    );
    run(tool("oshcc").arg("-v"));
    run(tool("oshcc").arg("--version"));
    assert!(run(tool("oshrun").arg("--help")).contains("-np"));
}

#[test]
fn the_headers_are_clean_in_every_dialect_with_gcc_and_clang() {
    let file = scratch().join("headers.c");
    let headers = [
        "shmem.h",
        "shmemx.h",
        "pshmem.h",
        "pshmemx.h",
        "mpp/shmem.h",
        "mpp/shmemx.h",
        "mpp/pshmem.h",
    ];
    let mut text: String = headers
        .map(|header| format!("#include <{header}>\n"))
        .concat();
    text += "shmem_team_t team = SHMEM_TEAM_WORLD;\nshmem_ctx_t ctx = SHMEM_CTX_DEFAULT;\n";
    fs::write(&file, text).unwrap();
    for compiler in ["gcc", "clang"] {
        for dialect in [
            "-xc -std=c99",
            "-xc -std=c11",
            "-xc++ -std=c++11",
            "-xc++ -std=c++20",
        ] {
            let mut oshcc = tool("oshcc");
            oshcc.env(
                "SYMHEAP_CC",
                format!("{compiler} {dialect} -fsyntax-only -DSYMHEAP_WARN_DEPRECATED"),
            );
            run(oshcc.args(STRICT).arg("-c").arg(&file));
        }
    }
    for name in ["rma.c", "atomics.c", "waits.c", "collectives.c"] {
        for dialect in ["clang -std=c11", "clang -xc++ -std=c++11"] {
            run(tool("oshcc")
                .env("SYMHEAP_CC", dialect)
                .args(STRICT)
                .arg("-fsyntax-only")
                .arg(source(name)));
        }
    }
}

#[test]
fn deprecation_warnings_come_only_on_request() {
    let warnings = |options: &[&str]| {
        let output = tool("oshcc")
            .args(options)
            .arg("-fsyntax-only")
            .arg(source("deprecated.c"))
            .output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    assert_eq!(warnings(&["-Wall"]), "");
    assert!(warnings(&["-DSYMHEAP_WARN_DEPRECATED"]).contains("start_pes"));
}

#[test]
fn pkg_config_gives_the_options_for_a_plain_compiler() {
    let mut pkg_config = Command::new("pkg-config");
    pkg_config
        .env("PKG_CONFIG_PATH", "lib/pkgconfig")
        .current_dir(prefix());
    let options = run(pkg_config.args(["--cflags", "--libs", "symheap"]));
    let options: Vec<_> = options.split_whitespace().collect();
    // The paths are relative to the prefix, so that a space in it does not split them.
    let program = build_with(
        Command::new("cc").current_dir(prefix()),
        "profiler",
        &options,
    );
    let mut command = Command::new("timeout");
    command
        .args(["120", "bin/oshrun", "-n", "3"])
        .arg(program)
        .current_dir(prefix());
    assert_eq!(run(&mut command), "passed\n");
}

#[test]
fn cmake_links_a_profiler_with_the_shared_and_with_the_static_library() {
    let directory = scratch();
    run(Command::new("cmake")
        .env("CMAKE_PREFIX_PATH", prefix())
        .arg("-S")
        .arg(source("cmake"))
        .arg("-B")
        .arg(&directory));
    run(Command::new("cmake").arg("--build").arg(&directory));
    passes_under_oshrun(prefix(), "-n", &directory.join("shared"));
    passes_under_oshrun(prefix(), "-n", &directory.join("static"));
    assert!(!run(Command::new("ldd").arg(directory.join("static"))).contains("libsymheap"));
}
