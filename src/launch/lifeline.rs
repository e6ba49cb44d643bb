//! Kills a PE when the launcher dies, even if wrappers such as `sh -c` stand between them.
//!
//! The launcher holds the writing end of a pipe and never writes. The PE has the kernel send it
//! SIGKILL when anything happens to the reading end, and only the launcher's death can.

use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use crate::sys;

/// Ties this process to the pipe `fd`, unless a wrapper has closed or replaced it.
pub(crate) fn hold(fd: RawFd, inode: u64) {
    let found = std::fs::metadata(format!("/proc/self/fd/{fd}"));
    if found.is_ok_and(|file| file.file_type().is_fifo() && file.ino() == inode) {
        let _ = sys::fd::close_inherited_on_exec(fd);
        sys::fd::kill_on_activity(fd);
    }
}
