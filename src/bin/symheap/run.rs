//! `symheap run`, also known as `oshrun`: reads the command line and starts the job.

use std::ffi::OsString;

use lexopt::prelude::*;
use symheap::__private::{Launch, MAX_PES, parse_pes};

use crate::command::{Failure, Outcome, show, show_version};

fn help() -> String {
    format!(
        "\
Usage: symheap run -n N [OPTIONS] PROGRAM [ARGS]
       oshrun -np N [OPTIONS] PROGRAM [ARGS] [: -np N PROGRAM [ARGS]]...

Starts N copies of PROGRAM on this host, as the PEs of one job.
Under the name oshrun, each `: -np N` starts another program as the next N PEs.
The exit status is that of the first PE to fail. For several hosts use srun or mpiexec.

Options:
  -n, -np N      the number of PEs, from 1 to {MAX_PES}
  --tag-output   start each line of output with its PE
  --no-bind      do not bind PEs to cores
  --stdin PE     the PE that reads standard input (default: 0)
  --gdb PE       run that PE under gdb, which gets the terminal; the others wait for it
  -h, --help     print this text
  -V, --version  print the version"
    )
}

pub fn main(args: Vec<OsString>) -> Outcome {
    run(&[&args])
}

/// As [`main`], but `: -np` or `: -n` begins another program, as it does for `mpiexec`.
pub fn oshrun(args: Vec<OsString>) -> Outcome {
    let (mut parts, mut rest) = (Vec::new(), &args[..]);
    let separates = |pair: &[OsString]| pair[0] == ":" && (pair[1] == "-np" || pair[1] == "-n");
    while let Some(at) = rest.windows(2).position(separates) {
        parts.push(&rest[..at]);
        rest = &rest[at + 1..];
    }
    parts.push(rest);
    run(&parts)
}

/// Each part is a program with its options and arguments.
fn run(parts: &[&[OsString]]) -> Outcome {
    let mut job = None;
    for part in parts {
        match read(part, &mut job)? {
            Request::Run => {}
            Request::Help => return show(&help()),
            Request::Version => return show_version(),
        }
    }
    Ok(job.expect("each part has added a program").run()?.into())
}

enum Request {
    Run,
    Help,
    Version,
}

/// Adds one part's program to `job`. Its options other than `-n` apply to the whole job.
fn read(args: &[OsString], job: &mut Option<Launch>) -> Result<Request, Failure> {
    let (mut pes, mut tag_output, mut bind) = (None, false, true);
    let (mut gdb, mut stdin) = (None, None);
    let mut parser = lexopt::Parser::from_args(args);
    let program = loop {
        // `-np` would otherwise be read as `-n p`.
        if parser
            .try_raw_args()
            .is_some_and(|mut raw| raw.next_if(|arg| arg == "-np").is_some())
        {
            let value = parser.value().map_err(|_| "-np needs a number of PEs")?;
            pes = Some(parse_pes("-np", &value)?);
            continue;
        }
        match parser
            .next()?
            .ok_or("a program is needed: symheap run -n N PROGRAM [ARGS]")?
        {
            Short('n') | Long("np") => pes = Some(parse_pes("-n", &parser.value()?)?),
            Long("tag-output") => tag_output = true,
            Long("no-bind") => bind = false,
            Long("gdb") => gdb = Some(rank("--gdb", parser.value()?)?),
            Long("stdin") => stdin = Some(rank("--stdin", parser.value()?)?),
            Short('h') | Long("help") => return Ok(Request::Help),
            Short('V') | Long("version") => return Ok(Request::Version),
            Value(program) => break program,
            other => return Err(format!("{}; see `symheap run --help`", other.unexpected()).into()),
        }
    };
    let pes = pes.ok_or("the number of PEs is needed: put -n N before the program")?;
    let argv = [program.clone()]
        .into_iter()
        .chain(parser.raw_args()?)
        .collect();
    let launch = match job {
        Some(launch) => launch.add(pes, program, argv).map(|()| launch)?,
        None => job.insert(Launch::new(pes, program, argv)?),
    };
    launch.tag_output |= tag_output;
    launch.bind &= bind;
    (launch.gdb, launch.stdin) = (gdb.or(launch.gdb), stdin.or(launch.stdin));
    Ok(Request::Run)
}

fn rank(option: &str, text: OsString) -> Result<usize, String> {
    let pe = text.to_str().and_then(|text| text.parse().ok());
    pe.ok_or_else(|| format!("{option} is {text:?}; give the number of a PE"))
}
