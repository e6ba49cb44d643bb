//! This process's threads.

use rustix::thread::CpuSet;

/// The kernel's number for the calling thread. It can be asked for in a thread's last destructor.
pub(crate) fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// Whether this process still has the thread with that [`id`]. In doubt it has.
pub(crate) fn exists(id: u32) -> bool {
    // SAFETY: signal 0 only asks whether the thread exists.
    let code = unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), id, 0) };
    code == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The number of this process's threads, if `/proc` tells.
pub(crate) fn count() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/task").ok()?.count())
}

/// The processors on which this thread may run, in order, or none if the kernel does not tell.
pub(crate) fn affinity() -> Vec<usize> {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap_or_default();
    let cpus = 0..CpuSet::MAX_CPU;
    cpus.filter(|&cpu| allowed.is_set(cpu)).collect()
}
