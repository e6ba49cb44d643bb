//! The `symheap` command: picks a subcommand.

mod bench;
mod command;
mod info;
mod run;
mod soak;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use command::{Outcome, show, show_version};

/// Name, summary, and the function that takes the arguments after the name.
type Subcommand = (&'static str, &'static str, fn(Vec<OsString>) -> Outcome);

const SUBCOMMANDS: &[Subcommand] = &[
    ("run", "start a program as N PEs on this host", run::main),
    (
        "info",
        "show the settings, the heap size and the providers",
        info::main,
    ),
    (
        "bench",
        "measure latency, bandwidth and message rate",
        bench::main,
    ),
    (
        "soak",
        "check random operations against a model",
        soak::main,
    ),
];

fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let invoked_as = args.next().unwrap_or_default();
    let outcome = if Path::new(&invoked_as).ends_with("oshrun") {
        run::oshrun(args.collect())
    } else {
        dispatch(args.next(), args.collect())
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "symheap: {error}");
        ExitCode::from(2)
    })
}

fn dispatch(name: Option<OsString>, args: Vec<OsString>) -> Outcome {
    let Some(name) = name else {
        return Err(format!("a command is needed\n\n{}", usage()).into());
    };
    match SUBCOMMANDS.iter().find(|subcommand| name == subcommand.0) {
        Some((_, _, main)) => main(args),
        None if name == "-h" || name == "--help" || name == "help" => show(&usage()),
        None if name == "-V" || name == "--version" => show_version(),
        None => Err(format!("there is no command {name:?}\n\n{}", usage()).into()),
    }
}

fn usage() -> String {
    let mut text = "Usage: symheap COMMAND [ARGS]\n\nCommands:\n".to_owned();
    for (name, summary, _) in SUBCOMMANDS {
        text += &format!("  {name:<7}{summary}\n");
    }
    text + "\n`symheap COMMAND --help` describes a command; `symheap --version` prints the version."
}
