//! The sparse anonymous file behind a PE's memory.
//!
//! The file has no name, so nothing outlives the job. PEs of one host open each other's through
//! `/proc`, which the kernel allows to the same user only.

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::fs::MetadataExt;

pub(crate) struct MemoryFile {
    file: File,
    /// Its device and inode, which show whether the program has closed our descriptor.
    inode: (u64, u64),
}

fn inode_of(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|about| (about.dev(), about.ino()))
}

impl MemoryFile {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let inode = inode_of(&file)?;
        Ok(Self { file, inode })
    }

    pub fn create() -> io::Result<Self> {
        // SAFETY: the name is a C string.
        let fd = unsafe { libc::memfd_create(c"symheap".as_ptr(), libc::MFD_CLOEXEC) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Self::new(file)
    }

    /// What another process of this host passes to [`open`](Self::open).
    pub fn identity(&self) -> [u64; 3] {
        let (pid, fd) = (std::process::id(), self.file.as_raw_fd());
        [pid.into(), fd as u64, self.inode.1]
    }

    pub fn open([pid, fd, inode]: [u64; 3]) -> io::Result<Self> {
        let path = format!("/proc/{pid}/fd/{fd}");
        // In another process namespace that path is a stranger's file, which must not be opened.
        if std::fs::metadata(&path)?.ino() != inode {
            return Err(io::ErrorKind::NotFound.into());
        }
        OpenOptions::new()
            .read(true)
            .write(true)
            .open(path)
            .and_then(Self::new)
    }

    pub fn set_len(&self, len: usize) -> io::Result<()> {
        self.file.set_len(len as u64)
    }

    /// The stretches of `within` that may hold anything but zeros. Reading the holes between them
    /// through a mapping would fill them.
    pub fn data(&self, mut within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let is_open = inode_of(&self.file).ok() == Some(self.inode);
        let find = move |from| match is_open {
            true => seek(&self.file, from).map(|at| at as usize),
            false => Err(Errno::BADF),
        };
        std::iter::from_fn(move || {
            let start = match find(SeekFrom::Data(within.start as u64)) {
                Err(Errno::NXIO) => within.end,
                found => found.unwrap_or(within.start),
            };
            (start < within.end).then(|| {
                let hole = find(SeekFrom::Hole(start as u64));
                within.start = hole.map_or(within.end, |hole| hole.min(within.end));
                start..within.start
            })
        })
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
