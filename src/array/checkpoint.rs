//! Saving an array as one file, and loading it.
//!
//! The file is cut into pieces of consecutive bytes. Each is read or written by a member that owns
//! cells of it, in a global phase. So the file system sees only long requests, however short the
//! rows of a part are.

use super::handle::SymArray;
use super::npy::{self, Input, NpyElement};
use super::patch::{self, Patch};
use super::strided::{Cells, Pairing, Window};
use crate::error::{Error, Result, error};
use crate::team::{CallKind, Origin};
use bytemuck::{cast_slice, cast_slice_mut};
use std::array::from_fn;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The most bytes in a piece.
const PIECE: usize = 1 << 20;

impl<T: NpyElement, const N: usize> SymArray<T, N> {
    /// Writes the whole array as one NumPy file, on a file system that all members share. Collective.
    ///
    /// The new file is complete and synced under a temporary name before it replaces an old one.
    ///
    /// # Errors
    /// If any member cannot write. All get the same error, and an old file is left as it was.
    #[track_caller]
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (team, path, origin) = (self.team(), path.as_ref(), Origin::caller());
        team.check_same(self.call(CallKind::Save), &[name_fact(path)])?;
        let failed = |cause: io::Error| error!(System, "cannot write {}: {cause}", path.display());
        let header = npy::header::<T>(&self.shape());
        let mut draft = Draft::new(path, team.broadcast(fastrand::u32(..), 0));
        let is_first = team.my_pe() == 0;
        let created = if is_first {
            draft.create(&header)
        } else {
            Ok(())
        };
        team.agree_as(created.map_err(failed), origin)?;
        let written = self.open(|all| {
            let (file, mut values) = (draft.join()?, Vec::new());
            for (piece, first) in self.pieces(from_fn(|axis| axis)) {
                values.resize(patch::count(patch::shape_of(&piece)), T::zeroed());
                all.read(&piece, &mut values);
                let (bytes, at) = (cast_slice(&values), header.len() as u64 + first);
                file.write_all_at(bytes, at)?;
                start_writeback(&file, at, bytes.len());
            }
            file.sync_all()
        });
        team.agree_as(written.map_err(failed), origin)?;
        let published = if is_first { draft.publish() } else { Ok(()) };
        team.agree_as(published.map_err(failed), origin)
    }

    /// Reads the whole array from a NumPy file, in C or Fortran order and of either byte order.
    /// Collective. It does not matter how the array was cut when it was saved.
    ///
    /// # Errors
    /// If the file is missing, cut short, or of another shape or element type. All members get the same
    /// error, and the array is unchanged. Only a file that fails in mid-read leaves it partly loaded.
    #[track_caller]
    pub fn load_npy(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (team, path, origin) = (self.team(), path.as_ref(), Origin::caller());
        team.check_same(self.call(CallKind::Load), &[name_fact(path)])?;
        let input = team.agree_as(Input::open::<T>(path, &self.shape()), origin)?;
        let order = from_fn(|axis| if input.is_fortran { N - 1 - axis } else { axis });
        let read = self.open(|all| {
            let (mut values, mut rows) = (Vec::new(), Vec::new());
            for (piece, first) in self.pieces(order) {
                let shape = patch::shape_of(&piece);
                values.resize(patch::count(shape), T::zeroed());
                input
                    .file
                    .read_exact_at(cast_slice_mut(&mut values), input.start + first)?;
                input.reorder(&mut values);
                if input.is_fortran {
                    rows.resize(values.len(), T::zeroed());
                    let stored = Window::whole(patch::permuted(&shape, order)).permuted(order);
                    Pairing::new(stored, Window::whole(shape))
                        .copy(Cells::Apart(&values, &mut rows));
                }
                all.write(&piece, if input.is_fortran { &rows } else { &values });
            }
            Ok(())
        });
        let failed = |cause: io::Error| -> Error {
            error!(System, "cannot read {}: {cause}", path.display())
        };
        team.agree_as(read.map_err(failed), origin)
    }

    /// This member's pieces of a file whose axes are in this `order`, which is its own inverse. Each
    /// comes with the bytes that precede it. The owners of a piece's cells take turns.
    fn pieces(&self, order: [usize; N]) -> impl Iterator<Item = (Patch<N>, u64)> {
        let stored = patch::permuted(&self.shape(), order);
        let all = patch::pieces(patch::whole(stored), PIECE / size_of::<T>());
        all.enumerate().filter_map(move |(number, piece)| {
            let first = patch::position_of(stored, patch::corner(&piece)) * size_of::<T>();
            let piece = patch::permuted(&piece, order);
            let owners = || self.layout.owners(&piece).map(|(pe, _)| pe);
            let is_mine = owners().nth(number % owners().count()) == Some(self.team().my_pe());
            is_mine.then_some((piece, first as u64))
        })
    }
}

/// Has the disk work while later pieces are copied. It is a hint; `sync_all` reports any failure.
fn start_writeback(file: &File, at: u64, len: usize) {
    let (fd, flags) = (file.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
    // SAFETY: the call takes no memory.
    unsafe { libc::sync_file_range(fd, at as i64, len as i64, flags) };
}

/// The folders may differ, since hosts may mount one file system in different places.
fn name_fact(path: &Path) -> String {
    format!("the file name {:?}", path.file_name().unwrap_or_default())
}

/// A new file beside the one that it is to replace. Its creator removes it unless it does.
struct Draft {
    target: PathBuf,
    path: PathBuf,
    is_owned: bool,
}

impl Draft {
    fn new(target: &Path, number: u32) -> Self {
        // A link stays a link to the new file.
        let target = fs::canonicalize(target).unwrap_or_else(|_| target.into());
        let path = target.with_file_name(format!("symheap-{number:08x}.tmp"));
        Self {
            target,
            path,
            is_owned: false,
        }
    }

    fn create(&mut self, header: &[u8]) -> io::Result<()> {
        let old = fs::metadata(&self.target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        let file = File::create_new(&self.path)?;
        self.is_owned = true;
        old.map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        file.write_all_at(header, 0)
    }

    /// Opens the file that a member has created.
    fn join(&self) -> io::Result<File> {
        let opened = File::options().write(true).open(&self.path);
        opened.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder is not shared by all members"),
            _ => cause,
        })
    }

    fn publish(&mut self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)?;
        self.is_owned = false;
        File::open(self.path.with_file_name("."))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.is_owned {
            let _ = fs::remove_file(&self.path);
        }
    }
}
