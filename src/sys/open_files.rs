//! The limit on a process's open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the limit towards `wanted`. The error is the hard limit, if that is lower.
pub(crate) fn allow(wanted: u64) -> Result<(), u64> {
    let limit = getrlimit(Resource::Nofile);
    let hard = limit.maximum.unwrap_or(u64::MAX);
    let current = limit.current.map(|soft| soft.max(wanted).min(hard));
    match setrlimit(Resource::Nofile, Rlimit { current, ..limit }) {
        Ok(()) if wanted <= hard => Ok(()),
        _ => Err(hard),
    }
}

/// How many files a process has open, if `/proc` tells.
pub(crate) fn count(process: u32) -> Option<u64> {
    Some(
        std::fs::read_dir(format!("/proc/{process}/fd"))
            .ok()?
            .count() as u64,
    )
}

/// This process's limit, if it cannot open another file. It neither locks nor allocates.
pub(crate) fn own_exhausted_limit() -> Option<u64> {
    let is_full = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stderr(), 0)
        .is_err_and(|e| e == rustix::io::Errno::MFILE);
    getrlimit(Resource::Nofile).current.filter(|_| is_full)
}

/// Another process's limit, if it has that many files open.
pub(crate) fn exhausted_limit(process: u32) -> Option<u64> {
    let limits = std::fs::read_to_string(format!("/proc/{process}/limits")).ok()?;
    let (_, values) = limits.split_once("Max open files")?;
    let limit = values.split_whitespace().next()?.parse().ok()?;
    (count(process)? >= limit).then_some(limit)
}
