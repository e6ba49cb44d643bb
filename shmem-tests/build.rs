//! Turns the manual's Rust blocks into the code of `tests/manual.rs`.
//!
//! A block with `fn main` or `#[test]` is a module. Any other is the body of a function that has what
//! `docs/README.md` promises. A fence may say `no_run`, or `mpi` for a block that needs that feature.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../docs\ncargo::rerun-if-changed=../README.md");
    let mut pages = vec![Path::new("../README.md").to_owned()];
    for entry in fs::read_dir("../docs")? {
        pages.extend(
            Some(entry?.path()).filter(|path| path.extension().is_some_and(|kind| kind == "md")),
        );
    }
    pages.sort();
    let (mut modules, mut runs, mut count) = (String::new(), String::new(), 0);
    for page in pages {
        for block in fs::read_to_string(&page)?.split("\n```rust").skip(1) {
            let (words, rest) = block.split_once('\n').expect("a fence ends its line");
            let (code, _) = rest.split_once("```").expect("a block is closed");
            let body = match code.contains("fn main") || code.contains("#[test]") {
                true => code.replace("fn main", "pub fn main"),
                false => format!(
                    "use symheap::prelude::*;\npub fn main() -> Result<(), Box<dyn std::error::Error>> {{\n\
                     let world = symheap::init()?;\nlet (me, n) = (world.my_pe(), world.n_pes());\n{{\n{code}}}\nOk(())\n}}"
                ),
            };
            count += 1;
            let feature = if words.contains("mpi") {
                "#[cfg(feature = \"mpi\")]"
            } else {
                ""
            };
            _ = writeln!(
                modules,
                "// {}\n{feature}\nmod block_{count} {{\n{body}\n}}",
                page.display()
            );
            if words.is_empty() && body.contains("fn main") {
                _ = writeln!(runs, "({page:?}, || block_{count}::main().unwrap()),");
            }
        }
    }
    let code = format!("{modules}pub const RUNS: &[(&str, fn())] = &[\n{runs}];\n");
    fs::write(
        Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("manual.rs"),
        code,
    )
}
