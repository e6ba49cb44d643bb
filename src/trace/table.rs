//! The job's table of where the time went, from all PEs' totals.

use super::site::Totals;
use crate::error::{Bytes, Result};
use crate::job::Pe;
use crate::record::{Reader, Writer};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

const MOST_ROWS: usize = 30;

/// One PE's totals, as a record.
pub(crate) fn encode(sites: &BTreeMap<(String, String), Totals>) -> Vec<u8> {
    let mut record = Writer::default();
    record.number(sites.len() as u64);
    for ((name, place), totals) in sites {
        record.bytes(name.as_bytes()).bytes(place.as_bytes());
        record
            .number(totals.calls)
            .number(totals.bytes)
            .number(totals.waited);
        record.number(totals.waited_for.len() as u64);
        for (pe, &time) in &totals.waited_for {
            record.number(pe.0.into()).number(time);
        }
    }
    record.finish()
}

/// One call site.
#[derive(Default)]
struct Row {
    all: Totals,
    /// Of each PE that has made the call.
    waits: BTreeMap<Pe, u64>,
}

impl Row {
    fn most(&self) -> u64 {
        self.waits.values().copied().max().unwrap_or(0)
    }

    fn least(&self) -> u64 {
        self.waits.values().copied().min().unwrap_or(0)
    }

    /// The PE that was waited for more than it waited itself. Where waits do not know whom they need, it is
    /// the one that waited least, if that stands out.
    fn cause(&self) -> Option<Pe> {
        let of =
            |times: &BTreeMap<Pe, u64>, pe: &Pe| times.get(pe).map_or(0, |&time| i128::from(time));
        let (blamed, waits) = (&self.all.waited_for, &self.waits);
        let suspects = if blamed.is_empty() { waits } else { blamed };
        let worst = suspects
            .keys()
            .max_by_key(|pe| of(blamed, pe) - of(waits, pe))?;
        let stands_out = match blamed.is_empty() {
            true => self.most() > 2 * self.least(),
            false => of(blamed, worst) > 2 * of(waits, worst),
        };
        stands_out.then_some(*worst)
    }
}

/// The table, given each PE's record by rank.
pub(crate) fn table<'a>(records: impl Iterator<Item = &'a [u8]>) -> Result<String> {
    let mut rows = BTreeMap::<_, Row>::new();
    for (pe, record) in (0..).map(Pe).zip(records) {
        let mut record = Reader::new(record);
        for _ in 0..record.number()? {
            let row = rows.entry((record.text()?, record.text()?)).or_default();
            let mut next = || record.number();
            let mut totals = Totals {
                calls: next()?,
                bytes: next()?,
                waited: next()?,
                ..Totals::default()
            };
            for _ in 0..next()? {
                totals.waited_for.insert(Pe(next()? as u32), next()?);
            }
            row.all.add(&totals);
            row.waits.insert(pe, totals.waited);
        }
    }
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, row)| std::cmp::Reverse((row.most(), row.all.bytes)));
    let mut text =
        String::from("where the time went, by call site; waiting is each PE's total there");
    let mut line = |[least, mean, most, cause, calls, bytes]: [&str; 6], site: &str| {
        _ = write!(
            text,
            "\n{least:>10}{mean:>10}{most:>10}{cause:>12}{calls:>12}{bytes:>12}  {site}"
        );
    };
    line(
        ["least", "mean", "most", "waited for", "calls", "bytes"],
        "call",
    );
    for ((name, place), row) in rows.iter().take(MOST_ROWS) {
        let mean = row.all.waited / row.waits.len() as u64;
        let [least, mean, most] = [row.least(), mean, row.most()]
            .map(|time| format!("{:.1?}", Duration::from_nanos(time)));
        let cause = row.cause().map_or("-".into(), |pe| pe.to_string());
        let (calls, bytes) = (
            row.all.calls.to_string(),
            Bytes(row.all.bytes as usize).to_string(),
        );
        line(
            [&least, &mean, &most, &cause, &calls, &bytes],
            &format!("{name} at {place}"),
        );
    }
    if rows.len() > MOST_ROWS {
        _ = write!(
            text,
            "\n  and {} sites with less waiting",
            rows.len() - MOST_ROWS
        );
    }
    Ok(text)
}
