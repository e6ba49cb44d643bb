//! `symheap info`: what a job would find on this host.

use crate::command::{Outcome, show};
use lexopt::prelude::*;
use std::ffi::OsString;
use symheap::__private::{info, parse_pes};

const USAGE: &str = "Usage: symheap info [-n N]

Shows the settings, the heap that each of N PEs on this host would get (default: one PE),
and libfabric's providers.";

pub fn main(args: Vec<OsString>) -> Outcome {
    let (mut parser, mut pes) = (lexopt::Parser::from_args(args), 1);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('n') => pes = parse_pes("-n", &parser.value()?)?,
            Short('h') | Long("help") => return show(USAGE),
            _ => return Err(format!("{}\n\n{USAGE}", arg.unexpected()).into()),
        }
    }
    show(info(pes)?.trim_end())
}
