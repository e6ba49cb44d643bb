//! This process's threads.

use rustix::thread::CpuSet;

/// The kernel's number for the calling thread. It can be asked for in a thread's last destructor.
pub(crate) fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// A number that is not 0 and that no other live thread has. It takes one instruction, whereas a
/// thread-local variable of a shared library takes a call.
#[inline(always)]
pub(crate) fn pointer() -> usize {
    let pointer: usize;
    // SAFETY: each form only reads the address of the thread's control block.
    unsafe {
        std::cfg_select! {
            target_arch = "x86_64" => {
                std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
            }
            _ => { pointer = libc::pthread_self() as usize; }
        }
    }
    pointer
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

/// Asks for the shortest time slices for the calling thread. From Linux 6.12 on, it then takes the
/// core at once when it wakes, where it would otherwise wait for the end of another thread's slice.
/// Its share of the core stays the same, and older kernels ignore the request.
pub(crate) fn prefer_short_slices() {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: zeros are valid attributes, and both calls get room for all of them.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let is_ordinary = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0)
            == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32;
        if is_ordinary {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
