//! Processes: this one's end, its children, and the life and memory of others.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use rustix::thread::CpuSet;

fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

pub(crate) fn effective_uid() -> u32 {
    process::geteuid().as_raw()
}

/// Whether a process is running or stopped. A zombie, which only waits to be reaped, is neither.
pub(crate) fn exists(id: u32) -> bool {
    if pid(id).is_none_or(|pid| process::test_kill_process(pid) == Err(Errno::SRCH)) {
        return false;
    }
    // A process whose first thread has ended shows as a zombie too, but has further threads.
    let status = proc_file(id, "status");
    !(status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n"))
}

/// A file of a process in `/proc`, or nothing if it cannot be read.
fn proc_file(id: u32, name: &str) -> String {
    let bytes = std::fs::read(format!("/proc/{id}/{name}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The status of a process that has failed and cannot be reaped yet. The kernel closes a process's
/// connections first, and may then take seconds to free its memory.
pub(crate) fn pending_failure(id: u32) -> Option<ExitStatus> {
    const PF_EXITING: i64 = 4;
    let stat = proc_file(id, "stat");
    // proc_pid_stat(5) numbers the fields. The second is a name in brackets, which may hold anything.
    let (_, fields) = stat.rsplit_once(") ")?;
    let field = |number: usize| {
        fields
            .split_whitespace()
            .nth(number - 3)?
            .parse::<i64>()
            .ok()
    };
    let (flags, status) = (field(9)?, field(52)?);
    (flags & PF_EXITING != 0 && status != 0).then(|| ExitStatus::from_raw(status as i32))
}

/// Whether a process has a handler for `signal`.
pub(crate) fn handles(id: u32, signal: c_int) -> bool {
    let status = proc_file(id, "status");
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigCgt:\t"));
    mask.and_then(|mask| u64::from_str_radix(mask, 16).ok())
        .is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

/// The processes that a process's first thread has started and not yet reaped.
pub(crate) fn children(id: u32) -> Vec<u32> {
    let list = proc_file(id, &format!("task/{id}/children"));
    list.split_whitespace().flat_map(str::parse).collect()
}

/// Has `exit` call `handler` with the status, before the handlers that were registered earlier.
pub fn on_exit(handler: extern "C" fn(c_int, *mut c_void)) {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the handler is a safe function, which lives as long as the process.
    unsafe { on_exit(handler, std::ptr::null_mut()) };
}

/// Ends this process without running exit handlers or flushing anything.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

/// Flushes all of C's output streams.
pub fn flush_c_streams() {
    // SAFETY: a null stream stands for all open streams.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Has the child of `command` killed when the thread that spawns it ends.
///
/// The child also inherits `keep`, under the same numbers, and is bound to `cpus` if that is allowed.
pub(crate) fn prepare_child(command: &mut Command, keep: Vec<OwnedFd>, cpus: Option<&[usize]>) {
    let parent = std::process::id();
    let cpus = cpus.map(|cpus| {
        let mut set = CpuSet::new();
        cpus.iter().for_each(|&cpu| set.set(cpu));
        set
    });
    let prepare = move || {
        if let Some(cpus) = &cpus {
            let _ = rustix::thread::sched_setaffinity(None, cpus);
        }
        keep.iter().try_for_each(super::fd::keep_on_exec)?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if std::os::unix::process::parent_id() == parent {
            Ok(())
        } else {
            Err(Errno::SRCH.into())
        }
    };
    // SAFETY: `prepare` makes system calls only: it neither allocates nor locks.
    unsafe { command.pre_exec(prepare) };
}

/// Signals a process that has not been reaped.
pub(crate) fn kill(id: u32, signal: c_int) {
    if let (Some(pid), Some(signal)) = (pid(id), Signal::from_named_raw(signal)) {
        let _ = process::kill_process(pid, signal);
    }
}

/// Kills the process group of a child that leads one and has not been reaped.
pub(crate) fn kill_group(leader: u32) {
    if let Some(pid) = pid(leader) {
        let _ = process::kill_process_group(pid, Signal::KILL);
    }
}

/// Reaps a child that has ended, if there is one.
pub(crate) fn reap_any() -> Option<(u32, ExitStatus)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    Some((
        pid.as_raw_pid() as u32,
        ExitStatus::from_raw(status.as_raw()),
    ))
}

/// Waits for a child to end. It keeps its number, so its group can still be signalled safely.
pub(crate) fn wait_without_reaping(child: u32) {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    if let Some(pid) = pid(child) {
        let _ = retry_on_intr(|| process::waitid(WaitId::Pid(pid), options));
    }
}

/// Which way [`copy_memory`] copies.
#[derive(Clone, Copy)]
pub(crate) enum Direction {
    /// From the other process to this one: `process_vm_readv`.
    Read,
    /// From this process to the other: `process_vm_writev`.
    Write,
}

/// Copies all `len` bytes between `here` and the address `there` in another process.
///
/// # Safety
/// `here` is valid for the access. The kernel checks that the other range is mapped, but a write
/// must be one that its process expects.
pub(crate) unsafe fn copy_memory(
    direction: Direction,
    process: u32,
    there: usize,
    here: *mut u8,
    len: usize,
) -> io::Result<()> {
    let call = match direction {
        Direction::Read => libc::process_vm_readv,
        Direction::Write => libc::process_vm_writev,
    };
    let mut done = 0;
    // One call moves 2 GiB at most.
    while done < len {
        let rest = |start: *mut u8| libc::iovec {
            iov_base: start.wrapping_add(done).cast(),
            iov_len: len - done,
        };
        let (local, remote) = (rest(here), rest(std::ptr::without_provenance_mut(there)));
        // SAFETY: the caller vouches for both ranges.
        match unsafe { call(process as libc::pid_t, &local, 1, &remote, 1, 0) } {
            moved @ 1.. => done += moved as usize,
            0 => return Err(Errno::FAULT.into()),
            _ => return Err(io::Error::last_os_error()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zombie_does_not_exist() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        assert!(exists(child.id()));
        child.kill().unwrap();
        wait_without_reaping(child.id());
        assert!(!exists(child.id()));
        child.wait().unwrap();
        assert!(!exists(child.id()));
    }
}
