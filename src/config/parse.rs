//! The forms that a setting's value may take.

use std::time::Duration;

/// A value, or the end of the sentence "set it to ...".
pub(super) type Parsed<T> = Result<T, String>;

const MAX_HEAP_SIZE: u64 = 16 << 40;
/// About 30 years: a deadline this far away cannot overflow a clock.
const MAX_SECONDS: f64 = 1e9;

/// A number, then a multiplier. OpenSHMEM ignores whatever follows the multiplier.
pub(super) fn heap_size(text: &str) -> Parsed<usize> {
    let wanted = || "a size such as 512M or 1.5G (suffixes K, M, G and T)".to_owned();
    let suffix = text.trim_start_matches(|c| matches!(c, '0'..='9' | '.' | 'e' | 'E' | '+'));
    let number: f64 = text[..text.len() - suffix.len()]
        .parse()
        .map_err(|_| wanted())?;
    let power = match suffix.trim_start().to_ascii_lowercase().as_bytes() {
        b"" | b"b" | b"bytes" => 0,
        [b'k', ..] => 1,
        [b'm', ..] => 2,
        [b'g', ..] => 3,
        [b't', ..] => 4,
        _ => return Err(wanted()),
    };
    let bytes = (number * 1024f64.powi(power)).ceil();
    if bytes > MAX_HEAP_SIZE as f64 {
        return Err("at most 16T".into());
    }
    Ok(bytes as usize)
}

/// Eight such blocks come from the pool of the library's own memory.
pub(super) fn block_size(text: &str) -> Parsed<usize> {
    let size = heap_size(text)
        .ok()
        .filter(|size| (4 << 10..=4 << 20).contains(size));
    size.ok_or_else(|| "a size from 4K to 4M".into())
}

pub(super) fn numbers(text: &str) -> Parsed<Vec<usize>> {
    let numbers: Option<_> = text
        .split(',')
        .map(|each| each.trim().parse().ok())
        .collect();
    numbers.ok_or_else(|| "whole numbers separated by commas".into())
}

pub(super) fn count(text: &str) -> Parsed<usize> {
    let count = text.parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "a whole number of at least 1".into())
}

pub(super) fn list(text: &str) -> Parsed<Vec<String>> {
    let names: Vec<_> = text.split(',').map(|name| name.trim().to_owned()).collect();
    if names.iter().any(String::is_empty) {
        return Err("names separated by commas, none of them empty".into());
    }
    Ok(names)
}

pub(super) fn seconds(text: &str) -> Parsed<Duration> {
    match text.parse() {
        Ok(seconds @ 1e-3..=MAX_SECONDS) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("a number of seconds from 0.001 to 1e9".into()),
    }
}

pub(super) fn time_limit(text: &str) -> Parsed<Option<Duration>> {
    if text.parse() == Ok(0.0) || text.eq_ignore_ascii_case("off") {
        return Ok(None);
    }
    seconds(text)
        .map(Some)
        .map_err(|wanted| wanted + ", or to 0 for no limit")
}

pub(super) fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Ok(true),
        "0" | "off" | "no" | "false" => Ok(false),
        _ => Err("1 or 0".into()),
    }
}

/// The position of `text` among `words`.
pub(super) fn choice<const N: usize>(text: &str, words: [&str; N]) -> Parsed<usize> {
    let position = words
        .iter()
        .position(|word| word.eq_ignore_ascii_case(text));
    position.ok_or_else(|| words.join(" or "))
}
