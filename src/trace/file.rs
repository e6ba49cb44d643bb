//! The job's one file, in Chrome's trace format.
//!
//! Every PE appends to it under a lock on the file. An append overwrites the closing brackets and writes
//! them again, so the file is whole JSON whenever the job ends.

use crate::error::{Result, error};
use crate::job::{self, Pe};
use crate::lock::Lock;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

const TAIL: &[u8] = b"\n]}\n";

pub(super) static TIMELINE: OnceLock<Timeline> = OnceLock::new();

pub(super) struct Timeline {
    /// The file's lock keeps other processes out, and this one other threads.
    pub file: Lock<File>,
    pub me: Pe,
    /// What this PE's [`clock`] read when the job's time was 0.
    pub zero: u64,
    pub limit: usize,
    /// The events that threads have wanted to list.
    pub wanted: AtomicUsize,
    has_failed: AtomicBool,
}

/// Nanoseconds of the monotonic clock, which the PEs of a machine share.
#[inline]
pub(crate) fn clock() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// What a job's file starts with. Each later event follows a comma.
fn head(job: u64) -> String {
    format!(
        r#"{{"displayTimeUnit":"ns","traceEvents":[{}{{"ph":"M","name":"job","pid":0,"args":{{"id":"{job:016x}"}}}}"#,
        '\n'
    )
}

fn refusal(path: &Path, cause: io::Error) -> crate::Error {
    error!(
        Config,
        "SYMHEAP_TRACE is {path:?}, which cannot be written: {cause}"
    )
}

/// Makes a file with no events, for the job with this number.
pub(crate) fn create(path: &Path, job: u64) -> Result<()> {
    let written = match path.metadata() {
        Ok(old) if !old.is_file() => Err(io::Error::other("it is not a regular file")),
        _ => std::fs::write(path, [head(job).as_bytes(), TAIL].concat()),
    };
    written.map_err(|cause| refusal(path, cause))
}

/// Joins the file that a PE has created. This one may list `limit` events.
pub(crate) fn open(
    path: &Path,
    job: u64,
    (me, host): (Pe, &str),
    zero: u64,
    limit: usize,
) -> Result<()> {
    let join = || {
        let (mut found, apart) = (
            head(job).into_bytes(),
            "PE 0 has another file there; use a shared file system",
        );
        let mut file = File::options()
            .read(true)
            .write(true)
            .open(path)
            .map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => io::Error::other(apart),
                _ => cause,
            })?;
        if file.read_exact(&mut found).is_err() || found != head(job).as_bytes() {
            return Err(io::Error::other(apart));
        }
        let (pid, name) = (me.0, super::site::json_string(&format!("{me} on {host}")));
        let text = format!(
            ",\n{{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{pid},\"args\":{{\"name\":{name}}}}}\
             ,\n{{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":{pid},\"args\":{{\"sort_index\":{pid}}}}}"
        );
        append(&file, &mut text.into_bytes()).map(|()| file)
    };
    let file = Lock::new(join().map_err(|cause| refusal(path, cause))?);
    let (wanted, has_failed) = Default::default();
    _ = TIMELINE.set(Timeline {
        file,
        me,
        zero,
        limit,
        wanted,
        has_failed,
    });
    Ok(())
}

/// It allocates nothing if `text` has room for the brackets.
fn append(file: &File, text: &mut Vec<u8>) -> io::Result<()> {
    text.extend_from_slice(TAIL);
    file.lock()?;
    let written = file.metadata().and_then(|now| {
        let end = now.len().saturating_sub(TAIL.len() as u64);
        // A full disk must leave the brackets in place.
        (file.write_all_at(text, end))
            .inspect_err(|_| _ = file.set_len(now.len()).and(file.write_all_at(TAIL, end)))
    });
    written.and(file.unlock())
}

impl Timeline {
    /// Moves `text` to the file, unless a signal has interrupted this thread while it did so.
    pub fn write(&self, text: &mut Vec<u8>) {
        if !text.is_empty()
            && !self.file.is_held_by_this_thread()
            && !self.has_failed.load(Relaxed)
            && let Err(cause) = append(&self.file.lock(), text)
        {
            self.has_failed.store(true, Relaxed);
            job::report(format_args!(
                "the timeline ends here, since SYMHEAP_TRACE cannot be written: {}",
                cause.kind()
            ));
        }
        text.clear();
    }
}
