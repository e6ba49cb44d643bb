//! `symheap run`, also known as `oshrun`: reads the command line and starts the job.

use std::ffi::OsString;

use lexopt::prelude::*;
use symheap::__private::{Launch, MAX_PES, parse_pes};

use crate::{Outcome, show, show_version};

fn help() -> String {
    format!(
        "\
Usage: symheap run -n N [OPTIONS] PROGRAM [ARGS]
       oshrun -np N [OPTIONS] PROGRAM [ARGS]

Starts N copies of PROGRAM on this host, as the PEs of one job. PE 0 reads standard input.
The exit status is that of the first PE to fail. For several hosts use srun or mpiexec.

Options:
  -n, -np N      the number of PEs, from 1 to {MAX_PES}
  --tag-output   start each line of output with its PE
  --no-bind      do not bind PEs to cores
  -h, --help     print this text
  -V, --version  print the version"
    )
}

pub fn main(args: Vec<OsString>) -> Outcome {
    let (mut pes, mut tag_output, mut bind) = (None, false, true);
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
            Short('h') | Long("help") => return show(&help()),
            Short('V') | Long("version") => return show_version(),
            Value(program) => break program,
            other => return Err(format!("{}; see `symheap run --help`", other.unexpected()).into()),
        }
    };
    let pes = pes.ok_or("the number of PEs is needed: put -n N before the program")?;
    let argv = [program.clone()]
        .into_iter()
        .chain(parser.raw_args()?)
        .collect();
    let mut launch = Launch::new(pes, program, argv)?;
    launch.tag_output |= tag_output;
    launch.bind &= bind;
    Ok(launch.run()?.into())
}
