//! The command line of `symheap bench`.

use super::catalogue::{Operation, Test};
use lexopt::prelude::*;
use std::error::Error;
use std::ffi::OsString;
use symheap::__private::{MAX_PES, parse_pes};

pub const USAGE: &str = "\
Usage: symheap bench [TEST...] [OPTIONS]

Measures latency, bandwidth and message rate. It starts its own PEs on this host, unless a launcher
(srun, mpiexec, symheap run) started it. Of N PEs, PE i is paired with PE i + N/2.

Tests:
  put get send add fetch-add compare-swap          between pairs; the default
  barrier broadcast reduce scan gather scatter allgather all-to-all
  collectives                                      all of the line above
  all

Options:
  -n N              PEs to start (default: 2, or twice --pairs)
  --sizes LIST      bytes, such as 8,4K,1M; 8..1G doubles (default: 8,64,512,4K,32K,256K,2M)
  --iterations N    operations to time (default: as many as take about 50 ms)
  --window N        most operations in flight (default: 64, or what fits in 16M)
  --batch N         operations that are completed together (default: the window)
  --reverse         the second PE of each pair starts the operations
  --both            both PEs of each pair do
  --pairs N         pairs that work at once (default: all)
  --fabric          use libfabric even between PEs of one host
  --provider LIST   libfabric providers, most wanted first, as in SYMHEAP_PROVIDER
  --rails LIST      domains, as in SYMHEAP_DOMAIN: a+b uses both
  --endpoint TYPE   rdm (default) or msg, which is connected, as in SYMHEAP_ENDPOINT
  --buffers KIND    local buffers in the `heap` (default) or in `ordinary` memory
  --memory KINDS    host (default) or device; or the starting side's and the other's, as in host,device
  --path PATH       staged or direct: how device memory crosses the network
  --verify          check the data after every run, and fail if it is wrong
  --format FORMAT   table (default), csv or json
  --quiet           show no progress on standard error
  -h, --help        print this text";

const LARGEST_SIZE: usize = 64 << 30;
/// A scope holds twice as many sends.
const LARGEST_WINDOW: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Reverse,
    Both,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    Host,
    Device,
}

pub struct Options {
    /// Each test with each of its sizes.
    pub cases: Vec<(Test, usize)>,
    pub pes: Option<usize>,
    pub iterations: Option<usize>,
    pub window: Option<usize>,
    pub batch: Option<usize>,
    pub direction: Direction,
    pub pairs: Option<usize>,
    pub fabric: bool,
    pub provider: Option<OsString>,
    pub rails: Option<OsString>,
    pub endpoint: Option<&'static str>,
    pub in_heap: bool,
    /// That of the side that starts the operations, and that of the other.
    pub memory: [Memory; 2],
    pub path: Option<&'static str>,
    pub verify: bool,
    pub format: Format,
    pub quiet: bool,
}

fn size(text: &str) -> Option<usize> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = text[digits.len()..].to_ascii_uppercase();
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|known| *known == suffix)?;
    let size = digits
        .parse::<usize>()
        .ok()?
        .checked_mul(1 << (10 * power))?;
    (1..=LARGEST_SIZE).contains(&size).then_some(size)
}

fn sizes(list: &str) -> Result<Vec<usize>, String> {
    let mut sizes = Vec::new();
    for item in list.split(',').map(str::trim) {
        let (first, last) = item.split_once("..").unwrap_or((item, item));
        let Some((first, last)) = size(first)
            .zip(size(last))
            .filter(|(first, last)| first <= last)
        else {
            return Err(format!(
                "--sizes has {item:?}; give sizes from 1 to 64G, such as 8,4K or the rising range 8..1M"
            ));
        };
        sizes.extend(
            (0..)
                .map(|step| first << step)
                .take_while(|&size| size <= last),
        );
    }
    Ok(sizes)
}

fn count(option: &str, text: OsString, most: usize) -> Result<Option<usize>, String> {
    match text.to_str().and_then(|text| text.parse().ok()) {
        Some(count) if (1..=most).contains(&count) => Ok(Some(count)),
        _ => Err(format!(
            "{option} is {text:?}; give a whole number from 1 to {most}"
        )),
    }
}

fn choice<T: Copy>(option: &str, text: OsString, words: &[(&str, T)]) -> Result<T, String> {
    let names: Vec<_> = words.iter().map(|word| word.0).collect();
    let found = words.iter().find(|word| text == word.0).map(|word| word.1);
    found.ok_or_else(|| format!("{option} is {text:?}; give {}", names.join(" or ")))
}

/// The tests to run with device memory.
fn on_device(tests: Vec<Test>, options: &Options) -> Result<Vec<Test>, String> {
    let possible = [Operation::Put, Operation::Get].map(Test::Pairs);
    let is_possible = |test: &&Test| possible.iter().any(|known| known.name() == test.name());
    match tests.iter().find(|test| !is_possible(test)) {
        _ if !cfg!(feature = "cuda") => {
            Err("this symheap has no device memory; install it with `--features cuda`".into())
        }
        _ if !options.in_heap => {
            Err("--memory takes symmetric buffers only; leave --buffers out".into())
        }
        Some(test) => Err(format!(
            "device memory has the tests put and get, but not {}",
            test.name()
        )),
        None if tests.is_empty() => Ok(possible.into()),
        None => Ok(tests),
    }
}

/// `None` if help was asked for.
pub fn parse(args: Vec<OsString>) -> Result<Option<Options>, Box<dyn Error>> {
    let mut options = Options {
        cases: Vec::new(),
        pes: None,
        iterations: None,
        window: None,
        batch: None,
        direction: Direction::Forward,
        pairs: None,
        fabric: false,
        provider: None,
        rails: None,
        endpoint: None,
        in_heap: true,
        memory: [Memory::Host; 2],
        path: None,
        verify: false,
        format: Format::Table,
        quiet: false,
    };
    let (mut tests, mut sweep) = (Vec::new(), sizes("8,64,512,4K,32K,256K,2M")?);
    let mut parser = lexopt::Parser::from_args(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('n') => options.pes = Some(parse_pes("-n", &parser.value()?)?),
            Long("sizes") => sweep = sizes(&parser.value()?.string()?)?,
            Long("iterations") => {
                options.iterations = count("--iterations", parser.value()?, 1_000_000_000)?
            }
            Long("window") => options.window = count("--window", parser.value()?, LARGEST_WINDOW)?,
            Long("batch") => options.batch = count("--batch", parser.value()?, LARGEST_WINDOW)?,
            Long("pairs") => options.pairs = count("--pairs", parser.value()?, MAX_PES << 10)?,
            Long(name @ ("reverse" | "both")) => {
                let asked = if name == "both" {
                    Direction::Both
                } else {
                    Direction::Reverse
                };
                if ![Direction::Forward, asked].contains(&options.direction) {
                    return Err("--reverse and --both exclude each other; give one".into());
                }
                options.direction = asked;
            }
            Long("fabric") => options.fabric = true,
            Long("provider") => options.provider = Some(parser.value()?),
            Long("rails") => options.rails = Some(parser.value()?),
            Long("endpoint") => {
                let types = ["rdm", "msg"].map(|word| (word, word));
                options.endpoint = Some(choice("--endpoint", parser.value()?, &types)?);
            }
            Long("buffers") => {
                let kinds = [("heap", true), ("ordinary", false)];
                options.in_heap = choice("--buffers", parser.value()?, &kinds)?;
            }
            Long("memory") => {
                use Memory::{Device, Host};
                let kinds = [
                    ("host", [Host, Host]),
                    ("device", [Device, Device]),
                    ("host,host", [Host, Host]),
                    ("host,device", [Host, Device]),
                    ("device,host", [Device, Host]),
                    ("device,device", [Device, Device]),
                ];
                options.memory = choice("--memory", parser.value()?, &kinds)?;
            }
            Long("path") => {
                let paths = ["staged", "direct"].map(|word| (word, word));
                options.path = Some(choice("--path", parser.value()?, &paths)?);
            }
            Long("verify") => options.verify = true,
            Long("format") => {
                let formats = [
                    ("table", Format::Table),
                    ("csv", Format::Csv),
                    ("json", Format::Json),
                ];
                options.format = choice("--format", parser.value()?, &formats)?;
            }
            Long("quiet") => options.quiet = true,
            Short('h') | Long("help") => return Ok(None),
            Value(name) => tests.extend(Test::named(&name.string()?)?),
            _ => return Err(format!("{}; see `symheap bench --help`", arg.unexpected()).into()),
        }
    }
    if let Some((window, batch)) = options.window.zip(options.batch)
        && window % batch != 0
    {
        return Err(format!(
            "--window is {window} and --batch is {batch}; make the window a multiple of the batch"
        )
        .into());
    }
    if options.memory.contains(&Memory::Device) {
        tests = on_device(tests, &options)?;
    }
    if tests.is_empty() {
        tests = Operation::ALL.map(Test::Pairs).into();
    }
    for test in tests {
        options
            .cases
            .extend(test.sizes(&sweep)?.into_iter().map(|size| (test, size)));
    }
    Ok(Some(options))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_suffixes_lists_and_doubling_ranges() {
        assert_eq!(sizes("3, 4k,1M,2G"), Ok(vec![3, 4 << 10, 1 << 20, 2 << 30]));
        assert_eq!(sizes("300..2K,1..2"), Ok(vec![300, 600, 1200, 1, 2]));
        for bad in [
            "",
            "0",
            "-1",
            "1.5M",
            "8..",
            "2..1",
            "65G",
            "1T",
            "K",
            "8é",
            "99999999999999999G",
        ] {
            assert!(sizes(bad).unwrap_err().contains(&format!("{bad:?}")));
        }
    }
}
