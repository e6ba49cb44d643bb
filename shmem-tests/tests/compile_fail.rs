//! The safety rules that the compiler enforces, as listed in `compile-fail/rules.rs`.

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn each_unsafe_program_is_refused_for_its_own_reason() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = fs::read_to_string(here.join("compile-fail/rules.rs")).unwrap();
    let (library, package) = (
        here.parent().unwrap(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("compile-fail"),
    );
    let manifest = format!(
        "[package]\nname = 'rules'\nedition = '2024'\n[workspace]\n[dependencies]\nsymheap = {{ path = {library:?}, features = ['ndarray', 'serde', 'cuda'] }}\n"
    );
    fs::create_dir_all(package.join("src")).unwrap();
    fs::write(package.join("Cargo.toml"), manifest).unwrap();
    fs::write(package.join("src/lib.rs"), &source).unwrap();
    fs::copy(library.join("Cargo.lock"), package.join("Cargo.lock")).unwrap();

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "check",
        "--offline",
        "--message-format",
        "short",
        "--color",
        "never",
        "--target-dir",
        "target",
    ]);
    let report = String::from_utf8(cargo.current_dir(&package).output().unwrap().stderr).unwrap();
    for (number, line) in (1..).zip(source.lines()) {
        let place = format!("src/lib.rs:{number}:");
        let errors: Vec<_> = report
            .lines()
            .filter(|error| error.starts_with(&place) && error.contains(": error"))
            .collect();
        match line.split_once(" //~ ") {
            Some((_, reason)) => assert!(
                errors.iter().any(|error| error.contains(reason)),
                "{line}\n{report}"
            ),
            None => assert!(errors.is_empty(), "{errors:?}"),
        }
    }
}
