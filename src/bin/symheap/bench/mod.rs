//! `symheap bench`: measures what a job gets from this host or this fabric.

mod catalogue;
mod collectives;
mod data;
#[cfg(feature = "cuda")]
mod device;
mod options;
mod pairing;
mod pairs;
mod report;
mod timing;

use crate::command::{Failure, Outcome, show, was_read};
use catalogue::Test;
use options::Options;
use report::{Report, short};
use std::ffi::OsString;
use std::process::ExitCode;
use symheap::__private::{is_launched, parse_pes};

pub fn main(args: Vec<OsString>) -> Outcome {
    let Some(options) = options::parse(args)? else {
        return show(options::USAGE);
    };
    configure(&options)?;
    let world = symheap::init()?;
    let (me, pes) = (world.my_pe(), world.n_pes());
    check_pes(pes, options.pairs)?;
    let report = Report {
        options: &options,
        pes,
    };
    for (index, &(test, size)) in options.cases.iter().enumerate() {
        if me == 0 {
            report.progress(index);
        }
        let measured = match test {
            Test::Pairs(operation) => pairs::measure(&world, &options, operation, size),
            Test::Collective(collective) => {
                collectives::measure(&world, &options, collective, size)
            }
        };
        let row = measured
            .map_err(|error| format!("PE {me}: {} of {}: {error}", test.name(), short(size)))?;
        let is_unread = me == 0 && !was_read(report.row(index, &row))?;
        if world.broadcast(u8::from(is_unread), 0) != 0 {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn check_pes(pes: usize, pairs: Option<usize>) -> Result<(), String> {
    let needed = 2 * pairs.unwrap_or(1);
    if pes < needed {
        return Err(format!(
            "the benchmark needs {needed} PEs, and the job has {pes}; start more"
        ));
    }
    Ok(())
}

/// Turns options into the settings that start-up reads.
fn configure(options: &Options) -> Result<(), Failure> {
    let mut pes = options.pes;
    if pes.is_none() && !is_launched() {
        let twice = (2 * options.pairs.unwrap_or(1)).to_string();
        pes = Some(parse_pes("twice --pairs", twice.as_ref())?);
    }
    if let Some(pes) = pes {
        check_pes(pes, options.pairs)?;
    }
    // Its own PEs share a host, and would use no provider.
    let names_fabric =
        options.provider.is_some() || options.rails.is_some() || options.endpoint.is_some();
    let fabric = options.fabric || (names_fabric && !is_launched());
    let settings = [
        ("SYMHEAP_NPES", pes.map(|pes| pes.to_string().into())),
        ("SYMHEAP_PES_PER_HOST", fabric.then(|| "1".into())),
        ("SYMHEAP_PROVIDER", options.provider.clone()),
        ("SYMHEAP_DOMAIN", options.rails.clone()),
        ("SYMHEAP_DEVICE_PATH", options.path.map(Into::into)),
        ("SYMHEAP_ENDPOINT", options.endpoint.map(Into::into)),
    ];
    for (name, value) in settings {
        if let Some(value) = value {
            // SAFETY: the process has one thread so far.
            unsafe { std::env::set_var(name, value) };
        }
    }
    Ok(())
}
