//! The resource limits that bear on a heap. `None` is no limit.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use std::os::unix::fs::MetadataExt;

fn soft(resource: Resource) -> Option<usize> {
    getrlimit(resource).current.map(|bytes| bytes as usize)
}

/// `ulimit -v`, in bytes.
pub(crate) fn address_space() -> Option<usize> {
    soft(Resource::As)
}

/// The bytes of address space that are in use, or 0 if `/proc` does not tell.
pub(crate) fn mapped() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("VmSize:"));
    let kib = size.and_then(|size| size.split_whitespace().next()?.parse().ok());
    1024 * kib.unwrap_or(0)
}

/// `ulimit -f`, in bytes. It holds for a memory file too.
pub(crate) fn file_size() -> Option<usize> {
    soft(Resource::Fsize)
}

/// The bytes that may be pinned after [`raise_locked`].
pub(crate) fn locked() -> Option<usize> {
    /// The kernel honours the capability only in the first user namespace, which has this inode.
    const FIRST_NAMESPACE: u64 = 0xefff_fffd;
    let is_exempt = capabilities(None)
        .is_ok_and(|own| own.effective.contains(CapabilitySet::IPC_LOCK))
        && !std::fs::metadata("/proc/self/ns/user").is_ok_and(|ns| ns.ino() != FIRST_NAMESPACE);
    let hard = getrlimit(Resource::Memlock).maximum;
    hard.filter(|_| !is_exempt).map(|bytes| bytes as usize)
}

/// Raises the soft limit on locked memory to the hard one.
pub(crate) fn raise_locked() -> std::io::Result<()> {
    let maximum = getrlimit(Resource::Memlock).maximum;
    let current = maximum;
    Ok(setrlimit(Resource::Memlock, Rlimit { current, maximum })?)
}
