//! The seeds of the project's randomised tests.

use std::ops::Range;

/// The seeds that `SYMHEAP_SEEDS=FIRST..END` names, or else the usual ones.
///
/// # Panics
/// If the variable has another form.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let parse = |text: &str| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    std::env::var("SYMHEAP_SEEDS").map_or(usual, |text| {
        parse(&text).unwrap_or_else(|| panic!("SYMHEAP_SEEDS is {text:?}, not FIRST..END"))
    })
}
