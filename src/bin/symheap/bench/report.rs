//! Prints results as they come: a table, CSV, or a JSON array of objects with the CSV's columns.

use super::options::{Direction, Format, Memory, Options};
use std::io::{self, Write};
use symheap::__private::json_string;

pub struct Row {
    pub test: &'static str,
    pub size: usize,
    /// Of the run that gave the rate.
    pub iterations: usize,
    pub window: usize,
    pub batch: usize,
    /// Seconds for one operation alone.
    pub latency: f64,
    /// Operations a second, over all pairs.
    pub rate: f64,
    pub transport: String,
}

pub struct Report<'a> {
    pub options: &'a Options,
    pub pes: usize,
}

enum Value {
    Text(String),
    Bare(String),
}

/// `4K` for 4096.
pub fn short(size: usize) -> String {
    let power = if size == 0 {
        0
    } else {
        (size.trailing_zeros() / 10).min(3)
    };
    format!(
        "{}{}",
        size >> (10 * power),
        ["", "K", "M", "G"][power as usize]
    )
}

impl Value {
    fn json(&self) -> String {
        match self {
            Self::Text(text) => json_string(text),
            Self::Bare(text) => text.clone(),
        }
    }

    fn csv(&self) -> String {
        let (Self::Text(text) | Self::Bare(text)) = self;
        if text.contains([',', '"', '\n']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text.clone()
        }
    }
}

impl Report<'_> {
    fn pairs(&self) -> usize {
        self.options.pairs.unwrap_or(self.pes / 2)
    }

    fn direction(&self) -> &'static str {
        match self.options.direction {
            Direction::Forward => "forward",
            Direction::Reverse => "reverse",
            Direction::Both => "both",
        }
    }

    fn buffers(&self) -> &'static str {
        match self.options.memory {
            [Memory::Device, Memory::Device] => "device",
            [Memory::Host, Memory::Device] => "host,device",
            [Memory::Device, Memory::Host] => "device,host",
            _ if self.options.in_heap => "heap",
            _ => "ordinary",
        }
    }

    fn fields(&self, row: &Row) -> [(&'static str, Value); 14] {
        let text = |text: &str| Value::Text(text.into());
        let bare = |value: &dyn ToString| Value::Bare(value.to_string());
        [
            ("test", text(row.test)),
            ("bytes", bare(&row.size)),
            ("latency_us", bare(&format!("{:.4}", row.latency * 1e6))),
            (
                "mb_per_s",
                bare(&format!("{:.6}", row.rate * row.size as f64 / 1e6)),
            ),
            ("ops_per_s", bare(&format!("{:.3}", row.rate))),
            ("iterations", bare(&row.iterations)),
            ("window", bare(&row.window)),
            ("batch", bare(&row.batch)),
            ("pes", bare(&self.pes)),
            ("pairs", bare(&self.pairs())),
            ("direction", text(self.direction())),
            ("buffers", text(self.buffers())),
            ("verified", bare(&self.options.verify)),
            ("transport", text(&row.transport)),
        ]
    }

    /// Says which case starts. A table's rows show that by themselves.
    pub fn progress(&self, index: usize) {
        let Options {
            cases,
            format,
            quiet,
            ..
        } = self.options;
        if *format != Format::Table && !quiet {
            let (test, size) = cases[index];
            let line = format!(
                "[{}/{}] {} {}\n",
                index + 1,
                cases.len(),
                test.name(),
                short(size)
            );
            let _ = io::stderr().write_all(line.as_bytes());
        }
    }

    /// Prints the result of case `index`, with what goes before the first and after the last.
    pub fn row(&self, index: usize, row: &Row) -> io::Result<()> {
        let (out, fields) = (&mut io::stdout().lock(), self.fields(row));
        let (is_first, total) = (index == 0, self.options.cases.len());
        match self.options.format {
            Format::Table => {
                if is_first {
                    let checked = if self.options.verify {
                        "verified"
                    } else {
                        "not verified"
                    };
                    let (pes, pairs, direction, buffers) =
                        (self.pes, self.pairs(), self.direction(), self.buffers());
                    writeln!(
                        out,
                        "{pes} PEs, {pairs} pair(s), direction {direction}, {buffers} buffers, {checked}\n"
                    )?;
                    writeln!(
                        out,
                        "   case  test           bytes  latency µs        MB/s        ops/s  window  transport"
                    )?;
                }
                writeln!(
                    out,
                    "{:>7}  {:<12} {:>7} {:>11.3} {:>11.1} {:>12.0} {:>7}  {}",
                    format!("{}/{total}", index + 1),
                    row.test,
                    short(row.size),
                    row.latency * 1e6,
                    row.rate * row.size as f64 / 1e6,
                    row.rate,
                    row.window,
                    row.transport
                )
            }
            Format::Csv => {
                if is_first {
                    writeln!(out, "{}", fields.each_ref().map(|field| field.0).join(","))?;
                }
                writeln!(out, "{}", fields.map(|field| field.1.csv()).join(","))
            }
            Format::Json => {
                let members = fields.map(|(name, value)| format!("\"{name}\": {}", value.json()));
                let before = if is_first { "[\n" } else { "" };
                let after = if index + 1 == total { "\n]" } else { "," };
                writeln!(out, "{before}  {{{}}}{after}", members.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_escaped_for_json_and_csv() {
        let value = Value::Text("a,\"b\\\n".into());
        assert_eq!(value.json(), "\"a,\\u0022b\\u005c\\u000a\"");
        assert_eq!(value.csv(), "\"a,\"\"b\\\n\"");
    }
}
