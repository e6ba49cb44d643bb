//! A PE's side of PMIx, which Open MPI's `mpirun` and `srun --mpi=pmix` serve.

mod library;

use std::ffi::CString;
use std::ptr::{self, NonNull};

use self::library::{ByteObject, Data, Info, Library, Proc, Value};
use super::store::{self, Store};
use super::{Launcher, let_output_drain};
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
        let size = client.fetch(library::WILDCARD, "pmix.job.size", library::TYPE_UINT32)?;
        // SAFETY: `fetch` has checked the value's type.
        client.size = unsafe { size.value().data.uint32 } as usize;
        Ok(client)
    }

    fn fetch(&self, rank: u32, key: &str, kind: u16) -> Result<Fetched> {
        let (owner, name) = (Proc { rank, ..self.me }, c_string(key));
        let mut value = ptr::null_mut();
        // SAFETY: the pointers outlive the call, and the array of directives is empty.
        let status =
            unsafe { (self.library.get)(&owner, name.as_ptr(), ptr::null(), 0, &mut value) };
        self.library.check(&format!("PMIx_Get of {key}"), status)?;
        let fetched = NonNull::new(value)
            .map(Fetched)
            .filter(|found| found.value().kind == kind);
        fetched.ok_or_else(|| error!(Launch, "PMIx returned a value of the wrong type for {key}"))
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

    fn barrier(&mut self) -> Result<()> {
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
        // SAFETY: each pointer is to one element that outlives the call.
        self.library.check("PMIx_Fence", unsafe {
            (self.library.fence)(&job, 1, &collect, 1)
        })
    }

    fn get(&mut self, owner: usize, key: &str) -> Result<Vec<u8>> {
        let fetched = self.fetch(owner as u32, key, library::TYPE_BYTES)?;
        // SAFETY: `fetch` has checked the value's type.
        let ByteObject { start, len } = unsafe { fetched.value().data.bytes };
        if start.is_null() {
            return Ok(Vec::new());
        }
        // SAFETY: the object's `len` bytes live as long as `fetched`.
        Ok(unsafe { std::slice::from_raw_parts(start, len) }.to_vec())
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.me.rank as usize
    }

    fn size(&self) -> usize {
        self.size
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.round += 1;
        let (place, round) = ((self.rank(), self.size), self.round);
        store::allgather(self, place, round, mine)
    }

    fn finish(&mut self) {
        // SAFETY: the array of directives is empty. Later calls fail with a status.
        unsafe { (self.library.finalize)(ptr::null(), 0) };
    }

    fn abort(&mut self, status: i32) {
        let_output_drain();
        let message = c_string(&format!("PE {} ended the job", self.me.rank));
        // SAFETY: the message outlives the call, and an empty array means every process.
        unsafe { (self.library.abort)(status, message.as_ptr(), ptr::null_mut(), 0) };
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("our keys and messages hold no NUL")
}

/// A value that `PMIx_Get` allocated with `malloc`.
struct Fetched(NonNull<Value>);

impl Fetched {
    fn value(&self) -> &Value {
        // SAFETY: the value is initialized, and ours until it is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Fetched {
    fn drop(&mut self) {
        // SAFETY: the value and a byte object's bytes are from `malloc`, and are not used again.
        unsafe {
            if self.value().kind == library::TYPE_BYTES {
                libc::free(self.value().data.bytes.start.cast_mut().cast());
            }
            libc::free(self.0.as_ptr().cast());
        }
    }
}
