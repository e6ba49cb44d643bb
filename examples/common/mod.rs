//! The examples' command lines: `--name VALUE` or `--name=VALUE`, and `--help`.

#![allow(dead_code, reason = "each example uses a part")]

pub mod picture;
pub mod random;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::exit;
use std::str::FromStr;

/// Declare each option by asking for it, then call [`finish`](Self::finish), all before `init`.
pub struct Options {
    usage: String,
    /// The options that nobody has asked for yet.
    given: Vec<(String, Option<OsString>)>,
}

/// Ends the program over a bad command line or input.
pub fn refuse(why: impl Display) -> ! {
    eprintln!("error: {why}");
    exit(2)
}

impl Options {
    pub fn new(about: &str) -> Self {
        let (mut parser, mut given) = (lexopt::Parser::from_env(), Vec::new());
        while let Some(arg) = parser.next().unwrap_or_else(|error| refuse(error)) {
            let name = match arg {
                lexopt::Arg::Long(name) => name.to_owned(),
                lexopt::Arg::Short('h') => "help".into(),
                _ => refuse(format_args!("{}; try --help", arg.unexpected())),
            };
            given.push((
                name,
                parser.values().ok().and_then(|mut values| values.next()),
            ));
        }
        Self {
            usage: format!("{about}\n\nOptions:\n"),
            given,
        }
    }

    /// `Some(None)` for an option that was given without a value.
    fn take(&mut self, name: &str, shape: &str, help: impl Display) -> Option<Option<OsString>> {
        self.usage += &format!("  {:<22}{help}\n", format!("--{name} {shape}"));
        self.given
            .extract_if(.., |(given, _)| given == name)
            .last()
            .map(|(_, value)| value)
    }

    fn required(name: &str, value: Option<OsString>) -> OsString {
        value.unwrap_or_else(|| refuse(format_args!("--{name} needs a value")))
    }

    pub fn value<T: FromStr<Err: Display> + Display>(
        &mut self,
        name: &str,
        help: &str,
        default: T,
    ) -> T {
        let Some(value) = self.take(name, "N", format_args!("{help} (default {default})")) else {
            return default;
        };
        let text = Self::required(name, value).to_string_lossy().into_owned();
        text.parse()
            .unwrap_or_else(|error| refuse(format_args!("--{name} is `{text}`: {error}")))
    }

    /// A whole number from `least` to `most`.
    pub fn count(
        &mut self,
        name: &str,
        help: &str,
        default: usize,
        [least, most]: [usize; 2],
    ) -> usize {
        let value = self.value(name, help, default);
        if !(least..=most).contains(&value) {
            refuse(format_args!(
                "--{name} is {value}, but must be from {least} to {most}"
            ));
        }
        value
    }

    /// A value that has no default.
    pub fn optional<T: FromStr<Err: Display>>(&mut self, name: &str, help: &str) -> Option<T> {
        self.shaped(name, "N", help)
    }

    /// A value that has no default, and that the help shows as `shape`.
    pub fn shaped<T: FromStr<Err: Display>>(
        &mut self,
        name: &str,
        shape: &str,
        help: &str,
    ) -> Option<T> {
        let value = self.take(name, shape, help)?;
        let text = Self::required(name, value).to_string_lossy().into_owned();
        let bad = |error| refuse(format_args!("--{name} is `{text}`: {error}"));
        Some(text.parse().unwrap_or_else(bad))
    }

    pub fn path(&mut self, name: &str, help: &str) -> Option<PathBuf> {
        self.take(name, "FILE", help)
            .map(|value| Self::required(name, value).into())
    }

    pub fn flag(&mut self, name: &str, help: &str) -> bool {
        match self.take(name, "", help) {
            Some(Some(_)) => refuse(format_args!("--{name} takes no value")),
            given => given.is_some(),
        }
    }

    pub fn finish(mut self) {
        if self.flag("help", "show this text") {
            print!("{}", self.usage);
            exit(0);
        }
        if let Some((name, _)) = self.given.first() {
            refuse(format_args!(
                "there is no option --{name}\n\n{}",
                self.usage
            ));
        }
    }
}

/// The most memory that this process has had, in KiB.
pub fn peak_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has the file");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let number = line.and_then(|line| line.trim_end_matches("kB").trim().parse().ok());
    number.expect("the file has the line")
}
