//! Settings from the environment, and the heap size that a PE gets without one.

mod memory;
mod parse;
pub(crate) mod seeds;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use memory::Limits;

use crate::error::{Bytes, Result, error};

/// The way that small puts and gets cross the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RmaPath {
    /// As the provider's writes and reads.
    Nic,
    /// As commands that the target's CPU applies.
    Cpu,
}

/// The way that device memory crosses the network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DevicePath {
    /// Direct where that is possible.
    Auto,
    /// Through buffers in host memory.
    Staged,
    /// The NIC reads and writes it.
    Direct,
}

impl DevicePath {
    const NAMES: [&str; 3] = ["auto", "staged", "direct"];
}

/// What the user asked for. An unset or empty variable means the default.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    /// Bytes of symmetric heap per PE, not yet rounded to pages.
    pub heap_size: Option<usize>,
    /// How many consecutive PEs count as one host.
    pub pes_per_host: Option<usize>,
    /// libfabric providers, most wanted first.
    pub providers: Vec<String>,
    /// libfabric domains, most wanted first. An entry may join rails with `+`.
    pub domains: Vec<String>,
    /// How long a wait may last before the job is ended.
    pub timeout: Option<Duration>,
    /// How long a silent remote PE is tolerated.
    pub peer_timeout: Duration,
    /// Whether to print statistics at exit.
    pub stats: bool,
    /// The file for the job's timeline.
    pub trace: Option<PathBuf>,
    /// The most events that a PE lists there.
    pub trace_events: usize,
    /// Whether to ask for huge pages.
    pub huge_pages: bool,
    /// Whether to do without the progress thread.
    pub manual_progress: bool,
    /// Whether the provider, not the target's CPU, applies atomics.
    pub native_atomics: bool,
    /// Whether to use connected endpoints, not reliable datagram ones.
    pub connected_endpoints: bool,
    /// The way that small puts and gets must take, whatever suits the provider.
    pub rma_path: Option<RmaPath>,
    /// Provider restrictions to assume even where the provider has none.
    pub fabric_modes: Vec<String>,
    /// The GPUs that the PEs of a machine take in turn.
    pub gpus: Vec<usize>,
    pub device_path: DevicePath,
    /// The bytes that a staged transfer moves at a time.
    pub device_block: usize,
}

impl Settings {
    pub(crate) fn from_env() -> Result<Self> {
        Self::read(&Variables(&|name| std::env::var_os(name)))
    }

    fn read(vars: &Variables<'_>) -> Result<Self> {
        let list = |name| Ok(vars.get(name, parse::list)?.unwrap_or_default());
        let second = |name, words: [&str; 2]| {
            Ok(vars.get(name, |text| parse::choice(text, words))? == Some(1))
        };
        Ok(Self {
            heap_size: match vars.get("SHMEM_SYMMETRIC_SIZE", parse::heap_size)? {
                None => vars.get("SMA_SYMMETRIC_SIZE", parse::heap_size)?,
                size => size,
            },
            pes_per_host: vars.get("SYMHEAP_PES_PER_HOST", parse::count)?,
            providers: list("SYMHEAP_PROVIDER")?,
            domains: list("SYMHEAP_DOMAIN")?,
            timeout: vars.get("SYMHEAP_TIMEOUT", parse::time_limit)?.flatten(),
            peer_timeout: vars
                .get("SYMHEAP_PEER_TIMEOUT", parse::seconds)?
                .unwrap_or(Duration::from_secs(60)),
            stats: vars.get("SYMHEAP_STATS", parse::switch)?.unwrap_or(false),
            trace: vars.0("SYMHEAP_TRACE")
                .filter(|path| !path.is_empty())
                .map(PathBuf::from),
            trace_events: vars
                .get("SYMHEAP_TRACE_EVENTS", parse::count)?
                .unwrap_or(250_000),
            huge_pages: vars
                .get("SYMHEAP_HUGE_PAGES", parse::switch)?
                .unwrap_or(true),
            manual_progress: second("SYMHEAP_PROGRESS", ["thread", "manual"])?,
            native_atomics: second("SYMHEAP_ATOMICS", ["cpu", "nic"])?,
            connected_endpoints: second("SYMHEAP_ENDPOINT", ["rdm", "msg"])?,
            rma_path: vars
                .get("SYMHEAP_RMA", |text| {
                    parse::choice(text, ["auto", "nic", "cpu"])
                })?
                .and_then(|word| [None, Some(RmaPath::Nic), Some(RmaPath::Cpu)][word]),
            fabric_modes: list("SYMHEAP_FABRIC_MODES")?,
            gpus: vars
                .get("SYMHEAP_GPUS", parse::numbers)?
                .unwrap_or_default(),
            device_path: [DevicePath::Auto, DevicePath::Staged, DevicePath::Direct][vars
                .get("SYMHEAP_DEVICE_PATH", |text| {
                    parse::choice(text, DevicePath::NAMES)
                })?
                .unwrap_or(0)],
            device_block: vars
                .get("SYMHEAP_DEVICE_BLOCK", parse::block_size)?
                .unwrap_or(1 << 20),
        })
    }

    /// Whether operations are counted or listed.
    pub(crate) fn is_observed(&self) -> bool {
        self.stats || self.trace.is_some()
    }

    /// Each variable with the value in force, for people to read.
    pub(crate) fn describe(&self) -> Vec<(&'static str, String)> {
        let or = |value: Option<String>, unset: &str| value.unwrap_or_else(|| unset.into());
        let list =
            |names: &[String], unset| or((!names.is_empty()).then(|| names.join(",")), unset);
        let word = |second: bool, words: [&str; 2]| words[usize::from(second)].to_owned();
        let seconds = |time: Duration| format!("{} s", time.as_secs_f64());
        let heap_size = self.heap_size.map(|size| Bytes(size).to_string());
        let pes_per_host = self.pes_per_host.map(|pes| pes.to_string());
        let gpus: Vec<_> = self.gpus.iter().map(usize::to_string).collect();
        let rma_path = match self.rma_path {
            None => "auto",
            Some(RmaPath::Nic) => "nic",
            Some(RmaPath::Cpu) => "cpu",
        };
        vec![
            ("SHMEM_SYMMETRIC_SIZE", or(heap_size, "automatic")),
            ("SYMHEAP_PES_PER_HOST", or(pes_per_host, "automatic")),
            ("SYMHEAP_PROVIDER", list(&self.providers, "automatic")),
            ("SYMHEAP_DOMAIN", list(&self.domains, "automatic")),
            ("SYMHEAP_TIMEOUT", or(self.timeout.map(seconds), "off")),
            ("SYMHEAP_PEER_TIMEOUT", seconds(self.peer_timeout)),
            ("SYMHEAP_STATS", word(self.stats, ["off", "on"])),
            (
                "SYMHEAP_TRACE",
                or(
                    self.trace.as_ref().map(|path| path.display().to_string()),
                    "off",
                ),
            ),
            ("SYMHEAP_TRACE_EVENTS", self.trace_events.to_string()),
            ("SYMHEAP_HUGE_PAGES", word(self.huge_pages, ["off", "on"])),
            (
                "SYMHEAP_PROGRESS",
                word(self.manual_progress, ["thread", "manual"]),
            ),
            ("SYMHEAP_ATOMICS", word(self.native_atomics, ["cpu", "nic"])),
            (
                "SYMHEAP_ENDPOINT",
                word(self.connected_endpoints, ["rdm", "msg"]),
            ),
            ("SYMHEAP_RMA", rma_path.into()),
            ("SYMHEAP_FABRIC_MODES", list(&self.fabric_modes, "none")),
            ("SYMHEAP_GPUS", list(&gpus, "automatic")),
            (
                "SYMHEAP_DEVICE_PATH",
                DevicePath::NAMES[self.device_path as usize].into(),
            ),
            ("SYMHEAP_DEVICE_BLOCK", Bytes(self.device_block).to_string()),
        ]
    }
}

/// The value of an on-or-off variable that is not among the [`Settings`].
pub(crate) fn switch(name: &str) -> Result<Option<bool>> {
    Variables(&|name| std::env::var_os(name)).get(name, parse::switch)
}

/// The value of a variable that names a PE, and is not among the [`Settings`].
pub(crate) fn rank(name: &str) -> Result<Option<usize>> {
    let parse = |text: &str| text.parse().map_err(|_| "the number of a PE".into());
    Variables(&|name| std::env::var_os(name)).get(name, parse)
}

/// An environment; tests supply their own.
struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn get<T>(&self, name: &str, parse: impl Fn(&str) -> parse::Parsed<T>) -> Result<Option<T>> {
        let Some(value) = self.0(name) else {
            return Ok(None);
        };
        let parsed = match value.to_str().map(str::trim) {
            Some("") => return Ok(None),
            Some(text) => parse(text),
            None => Err("UTF-8 text".into()),
        };
        parsed
            .map(Some)
            .map_err(|wanted| error!(Config, "{name} is {value:?}; set it to {wanted}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(pairs: &[(&str, &str)]) -> Result<Settings> {
        let find = |name: &str| Some(pairs.iter().find(|pair| pair.0 == name)?.1.into());
        Settings::read(&Variables(&find))
    }

    #[test]
    fn heap_sizes_are_read_as_openshmem_defines() {
        for (text, bytes) in [
            ("20m", 20 << 20),
            ("3.1M", 3_250_586),
            (".5g", 1 << 29),
            ("20kk", 20 << 10),
            (" 256 MiB", 256 << 20),
            ("4096", 4096),
            ("1e6", 1_000_000),
            ("0", 0),
            ("16T", 16 << 40),
        ] {
            for name in ["SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"] {
                assert_eq!(settings(&[(name, text)]).unwrap().heap_size, Some(bytes));
            }
        }
        let both = [("SMA_SYMMETRIC_SIZE", "1k"), ("SHMEM_SYMMETRIC_SIZE", "2k")];
        assert_eq!(settings(&both).unwrap().heap_size, Some(2048));
    }

    #[test]
    fn a_bad_value_is_an_error_that_names_the_variable_and_the_value() {
        let cases: [(&str, &[&str]); 16] = [
            (
                "SHMEM_SYMMETRIC_SIZE",
                &["lots", "-1", "900T", "1P", "1,5g", "inf", "1e999"],
            ),
            ("SMA_SYMMETRIC_SIZE", &["lots"]),
            ("SYMHEAP_PES_PER_HOST", &["0", "-1", "two", "1.5"]),
            ("SYMHEAP_PROVIDER", &[",", "tcp,,verbs"]),
            ("SYMHEAP_DOMAIN", &["lo,"]),
            ("SYMHEAP_TIMEOUT", &["-1", "nan", "1e30", "soon"]),
            ("SYMHEAP_PEER_TIMEOUT", &["0", "1e-20", "inf"]),
            ("SYMHEAP_STATS", &["2"]),
            ("SYMHEAP_HUGE_PAGES", &["maybe"]),
            ("SYMHEAP_PROGRESS", &["auto"]),
            ("SYMHEAP_ATOMICS", &["gpu"]),
            ("SYMHEAP_ENDPOINT", &["dgram"]),
            ("SYMHEAP_RMA", &["both"]),
            ("SYMHEAP_GPUS", &["0,", "-1", "first"]),
            ("SYMHEAP_DEVICE_PATH", &["fast"]),
            ("SYMHEAP_DEVICE_BLOCK", &["0", "4095", "5M", "big"]),
        ];
        for (name, values) in cases {
            for value in values {
                let message = settings(&[(name, value)]).unwrap_err().to_string();
                assert!(
                    message.starts_with(&format!("{name} is {value:?}")),
                    "{message}"
                );
            }
        }
    }

    #[test]
    fn every_setting_is_read_and_described() {
        let cases = [
            ("SHMEM_SYMMETRIC_SIZE", "1g", "1.0 GiB"),
            ("SYMHEAP_PES_PER_HOST", "2", "2"),
            ("SYMHEAP_PROVIDER", "tcp;ofi_rxm, net", "tcp;ofi_rxm,net"),
            ("SYMHEAP_DOMAIN", "a+b,lo", "a+b,lo"),
            ("SYMHEAP_TIMEOUT", "0.25", "0.25 s"),
            ("SYMHEAP_PEER_TIMEOUT", "5", "5 s"),
            ("SYMHEAP_STATS", "1", "on"),
            ("SYMHEAP_TRACE", "a b.json", "a b.json"),
            ("SYMHEAP_TRACE_EVENTS", "9", "9"),
            ("SYMHEAP_HUGE_PAGES", "No", "off"),
            ("SYMHEAP_PROGRESS", "manual", "manual"),
            ("SYMHEAP_ATOMICS", "nic", "nic"),
            ("SYMHEAP_ENDPOINT", "msg", "msg"),
            ("SYMHEAP_RMA", "cpu", "cpu"),
            ("SYMHEAP_FABRIC_MODES", "x,y", "x,y"),
            ("SYMHEAP_GPUS", "1, 0", "1,0"),
            ("SYMHEAP_DEVICE_PATH", "staged", "staged"),
            ("SYMHEAP_DEVICE_BLOCK", "64k", "64.0 KiB"),
        ];
        let read = settings(&cases.map(|(name, text, _)| (name, text))).unwrap();
        assert_eq!(
            read.describe(),
            cases.map(|(name, _, shown)| (name, shown.to_owned()))
        );
        assert_eq!(read.providers, ["tcp;ofi_rxm", "net"]);
        assert_eq!(read.domains, ["a+b", "lo"]);
        assert_eq!(settings(&cases.map(|(name, ..)| (name, ""))), settings(&[]));
        assert_eq!(settings(&[("SYMHEAP_TIMEOUT", "0")]), settings(&[]));
        assert_eq!(settings(&[("SYMHEAP_RMA", "auto")]), settings(&[]));
    }
}
