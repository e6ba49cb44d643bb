//! A PE's side of PMIx, which Open MPI's `mpirun` and `srun --mpi=pmix` serve.

mod library;

use std::ffi::{CString, c_int, c_void};
use std::io::Write;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::mpsc::{self, SyncSender};

use self::library::{ByteObject, Data, Info, Library, Proc, Value};
use super::launcher::{Launcher, WATCH_PERIOD, Watch, let_output_drain};
use super::store::{self, Store};
use crate::error::{Result, error};

pub(super) struct Client {
    library: Library,
    me: Proc,
    size: usize,
    /// Allgathers so far.
    round: u32,
}

/// Whether the environment names a PMIx server.
pub(super) fn is_offered() -> bool {
    ["PMIX_NAMESPACE", "PMIX_RANK"]
        .iter()
        .all(|name| std::env::var_os(name).is_some())
}

impl Client {
    pub(super) fn connect() -> Result<Self> {
        let library = Library::open()?;
        let mut me = Proc {
            namespace: [0; 256],
            rank: 0,
        };
        // SAFETY: `me` is valid for writing, and the array of directives is empty.
        let status = unsafe { (library.init)(&mut me, ptr::null_mut(), 0) };
        library.check("PMIx_Init", status).map_err(|e| {
            error!(
                Launch,
                "PMIX_RANK is set, but the launcher cannot be reached ({e}); put the launcher's \
                 own libpmix.so.2 in LD_LIBRARY_PATH, or unset PMIX_RANK to run without it"
            )
        })?;
        let mut client = Self {
            library,
            me,
            size: 0,
            round: 0,
        };
        const SIZE: &str = "pmix.job.size";
        let Fetched::Number(size) = client.fetch(library::WILDCARD, SIZE)? else {
            return Err(wrong_type(SIZE));
        };
        client.size = size as usize;
        Ok(client)
    }

    fn fetch(&self, rank: u32, key: &str) -> Result<Fetched> {
        let (owner, name) = (Proc { rank, ..self.me }, c_string(key));
        let mut value = ptr::null_mut();
        // SAFETY: the pointers outlive the call, and the array of directives is empty.
        let status =
            unsafe { (self.library.get)(&owner, name.as_ptr(), ptr::null(), 0, &mut value) };
        self.library.check(&format!("PMIx_Get of {key}"), status)?;
        // SAFETY: the value is null or initialized, and `kind` names its union's member. It and a
        // byte object's bytes are from `malloc`, and are ours to free.
        unsafe {
            let fetched = match value.as_ref().map(|value| (value.kind, &value.data)) {
                Some((library::TYPE_UINT32, data)) => Fetched::Number(data.uint32),
                Some((library::TYPE_BYTES, data)) => {
                    let ByteObject { start, len } = data.bytes;
                    let bytes = ptr::slice_from_raw_parts(start, len).as_ref();
                    let bytes = bytes.unwrap_or_default().to_vec();
                    libc::free(start.cast_mut().cast());
                    Fetched::Bytes(bytes)
                }
                _ => Fetched::Other,
            };
            libc::free(value.cast());
            Ok(fetched)
        }
    }
}

impl Store for Client {
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<()> {
        let mut value = Value {
            kind: library::TYPE_BYTES,
            data: Data { room: [0; 3] },
        };
        value.data.bytes = ByteObject {
            start: bytes.as_ptr(),
            len: bytes.len(),
        };
        // SAFETY: PMIx copies the key and the value, and changes neither.
        let status = unsafe {
            (self.library.put)(library::SCOPE_GLOBAL, c_string(key).as_ptr(), &mut value)
        };
        self.library.check("PMIx_Put", status)?;
        // SAFETY: the client is initialized.
        self.library
            .check("PMIx_Commit", unsafe { (self.library.commit)() })
    }

    fn barrier(&mut self, watch: &mut dyn Watch) -> Result<()> {
        const COLLECT: &[u8] = b"pmix.collect";
        let value = Value {
            kind: library::TYPE_BOOL,
            data: Data { room: [0; 3] },
        };
        let mut collect = Info {
            key: [0; 512],
            flags: 0,
            value,
        };
        collect.key[..COLLECT.len()].copy_from_slice(COLLECT);
        collect.value.data.flag = true;
        let job = Proc {
            rank: library::WILDCARD,
            ..self.me
        };
        let (sender, result) = mpsc::sync_channel(1);
        // If the wait is given up, the fence is still under way and these are never freed.
        let arguments = ManuallyDrop::new(Box::new((job, collect)));
        let sender = Box::into_raw(Box::new(sender)).cast();
        // SAFETY: each array has one element, which outlives the fence, and `sender` is what
        // `fence_done` takes.
        let mut status = unsafe {
            (self.library.start_fence)(&arguments.0, 1, &arguments.1, 1, fence_done, sender)
        };
        if status == 0 {
            status = loop {
                match result.recv_timeout(WATCH_PERIOD) {
                    Ok(status) => break status,
                    Err(_) => watch.check(&mut Vec::new)?,
                }
            };
        }
        drop(ManuallyDrop::into_inner(arguments));
        match status {
            library::OPERATION_SUCCEEDED => Ok(()),
            _ => self.library.check("PMIx_Fence", status),
        }
    }

    fn get(&mut self, owner: usize, key: &str) -> Result<Vec<u8>> {
        match self.fetch(owner as u32, key)? {
            Fetched::Bytes(bytes) => Ok(bytes),
            _ => Err(wrong_type(key)),
        }
    }
}

/// # Safety
/// `sender` is a box of a `SyncSender<c_int>`, which this call consumes.
unsafe extern "C" fn fence_done(status: c_int, sender: *mut c_void) {
    // SAFETY: the caller vouches for `sender`.
    let _ = unsafe { Box::from_raw(sender.cast::<SyncSender<c_int>>()) }.send(status);
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn allgather(&mut self, mine: &[u8], watch: &mut dyn Watch) -> Result<Vec<Vec<u8>>> {
        self.round += 1;
        let (place, round) = ((self.rank(), self.size), self.round);
        store::allgather(self, place, round, mine, watch)
    }

    fn finish(&mut self) {
        // SAFETY: the array of directives is empty. Later calls fail with a status.
        unsafe { (self.library.finalize)(ptr::null(), 0) };
    }

    fn abort(&mut self, status: i32) {
        let_output_drain();
        // The message is on the stack, because the caller may have interrupted `malloc`.
        let mut message = [0; 32];
        let _ = write!(&mut message[..], "PE {} ended the job", self.me.rank);
        // SAFETY: the message ends in a NUL, and an empty array means every process.
        unsafe { (self.library.abort)(status, message.as_ptr().cast(), ptr::null_mut(), 0) };
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("our keys hold no NUL")
}

/// A copy of a value that `PMIx_Get` returned.
enum Fetched {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

fn wrong_type(key: &str) -> crate::Error {
    error!(Launch, "PMIx returned a value of the wrong type for {key}")
}
