//! Splits a line of a graph's file into columns, and reads a vertex number.

/// Whether `text` starts with a spreadsheet's error, which would pass for a comment.
pub fn starts_with_error(text: &str) -> bool {
    const ERRORS: [&str; 7] = [
        "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!",
    ];
    ERRORS.iter().any(|error| text.starts_with(error))
}

/// The columns of a line, without its comment or empty columns at its end.
pub fn columns(line: &str) -> Vec<&str> {
    let mut marks = line.match_indices(['#', '%', '`']).map(|(at, _)| at);
    let comment = marks.find(|&at| !starts_with_error(&line[at..]));
    let line = &line[..comment.unwrap_or(line.len())];
    let line = line.split("//").next().unwrap_or_default();
    // The first of these that occurs parts the columns, so a decimal comma in a weight does not.
    let mut columns: Vec<_> = match line.find([';', '|', ',']) {
        Some(at) if line[..at].split_whitespace().count() <= 1 => {
            let (separator, mut quoted) = (line.as_bytes()[at] as char, false);
            line.split(|next| {
                quoted ^= next == '"';
                next == separator && !quoted
            })
            .collect()
        }
        _ if line.trim().contains('\t') && !line.contains(' ') => line.split('\t').collect(),
        _ => line.split_whitespace().collect(),
    };
    for column in &mut columns {
        *column = column.trim().trim_matches(['"', '\'']).trim();
    }
    while columns.pop_if(|last| last.is_empty()).is_some() {}
    columns
}

/// A whole number, also as `3.0` or `3.000e+00`, which is how NumPy and MATLAB save one.
pub fn whole(text: &str) -> Result<u64, String> {
    let is_group = |part: &str| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    if text
        .rsplit_once(['.', ',', ' ', '\u{a0}'])
        .is_some_and(|(_, last)| is_group(last))
    {
        return Err(format!(
            "expected a whole number without a thousands separator, but found {text:.30?}"
        ));
    }
    let is_exact = |value: &f64| value.fract() == 0.0 && (0.0..2f64.powi(53)).contains(value);
    let as_float = || text.parse().ok().filter(is_exact).map(|value| value as u64);
    let value = text.parse().ok().or_else(as_float);
    value.ok_or_else(|| format!("expected a whole number from 0 up, but found {text:.30?}"))
}
