//! Registers memory on one rail, and keeps the segment's registration with every PE's key for it.

use super::object::{Object, call, check};
use super::provider::Modes;
use crate::error::{Bytes, Result, error};
use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use crate::transport::base::stats::{KEYS_LEARNT, REGISTRATIONS};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use symheap_libfabric_sys as fi;

/// What another PE needs in order to reach a registration.
#[derive(Clone)]
pub(crate) struct RemoteKey {
    /// The remote address of offset 0.
    pub base: u64,
    pub key: Vec<u8>,
}

/// What it takes to register memory on a rail.
#[derive(Clone, Copy)]
pub(super) struct Registrar<'a> {
    pub domain: &'a Object<fi::fid_domain>,
    pub endpoint: Option<&'a Object<fi::fid_ep>>,
    pub modes: Modes,
    pub forced: Modes,
    /// The GPU whose memory is to be registered, if not the host's.
    pub gpu: Option<i32>,
}

/// libfabric 2 reads fields beyond those of 1.17.
#[repr(C)]
struct Padded(fi::fi_mr_attr, [u64; 8]);

impl Registrar<'_> {
    /// Registers `bytes`, under `key` if the provider lets us choose.
    pub fn register(self, bytes: Source, access: u32, key: u64) -> Result<Object<fi::fid_mr>> {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        REGISTRATIONS.fetch_add(1, Relaxed);
        // SAFETY: the domain is open, and the call stores a region.
        let region = unsafe {
            match self.gpu {
                None => Object::open("fi_mr_reg", |out| {
                    call!(
                        self.domain,
                        mr.reg(start, len, access.into(), 0, key, 0, out, null_mut())
                    )
                })?,
                Some(cuda) => Object::open("fi_mr_regattr", |out| {
                    let attributes = fi::fi_mr_attr {
                        mr_iov: &fi::iovec {
                            iov_base: start,
                            iov_len: len,
                        },
                        iov_count: 1,
                        access: access.into(),
                        requested_key: key,
                        iface: match self.forced.contains(Modes::HMEM) {
                            true => fi::FI_HMEM_SYSTEM,
                            false => fi::FI_HMEM_CUDA,
                        },
                        device: fi::fi_mr_attr__bindgen_ty_1 { cuda },
                        ..Default::default()
                    };
                    let padded = Padded(attributes, [0; 8]);
                    call!(self.domain, mr.regattr((&raw const padded).cast(), 0, out))
                })?,
            }
        };
        if self.modes.contains(Modes::ENDPOINT) {
            let bound = (self.endpoint).map_or(-libc::ENOSYS, |to| region.bind(to, 0));
            // SAFETY: this command takes no argument.
            let enabled = unsafe { region.control(fi::FI_ENABLE, null_mut()) };
            // A provider that does not demand these may refuse them in several ways.
            if !self.forced.contains(Modes::ENDPOINT) {
                check("fi_mr_bind", bound)?;
                check("fi_mr_enable", enabled)?;
            }
        }
        Ok(region)
    }
}

impl Object<fi::fid_mr> {
    #[inline]
    fn fields(&self) -> &fi::fid_mr {
        // SAFETY: the region is open.
        unsafe { &*self.as_ptr() }
    }

    /// What to pass to the provider with bytes of this region.
    #[inline]
    pub fn descriptor(&self) -> *mut c_void {
        self.fields().mem_desc
    }
}

pub(super) struct Registration {
    /// It is `None` only while the rail closes.
    pub region: Option<Object<fi::fid_mr>>,
    pub memory: Region<'static>,
    requested_key: u64,
    /// Remote addresses are virtual addresses, not offsets.
    is_virtual: bool,
    /// Keys are mapped from their raw form.
    pub raw_keys: bool,
    /// Each PE's base address and key, by world rank, once they are learnt.
    keys: Vec<Option<(u64, u64)>>,
}

impl Registration {
    /// Registers `memory`, under `key` if the provider lets us choose.
    pub fn new(registrar: Registrar, memory: Region<'static>, key: u64) -> Result<Self> {
        let access = fi::FI_SEND
            | fi::FI_RECV
            | fi::FI_READ
            | fi::FI_WRITE
            | fi::FI_REMOTE_READ
            | fi::FI_REMOTE_WRITE;
        let region = registrar.register(memory.source(), access, key);
        let region = region.map_err(|cause| {
            let advice = match registrar.gpu {
                None => "raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE",
                Some(_) => "check that GPUDirect RDMA works, or set SYMHEAP_DEVICE_PATH=staged",
            };
            error!(
                Fabric,
                "cannot register {}: {cause}; {advice}",
                Bytes(memory.len())
            )
        })?;
        let mut registration = Self {
            region: Some(region),
            memory,
            requested_key: key,
            is_virtual: registrar.modes.contains(Modes::VIRT_ADDR),
            raw_keys: registrar.modes.contains(Modes::RAW),
            keys: Vec::new(),
        };
        if registrar.forced.contains(Modes::RAW) {
            registration.raw_keys = registration.own_key().is_ok();
        }
        Ok(registration)
    }

    #[inline]
    pub fn region(&self) -> &Object<fi::fid_mr> {
        self.region.as_ref().expect("the rail is open")
    }

    /// A key to ask for that differs from the segment's, and from that of any other token.
    pub fn other_key(&self, token: usize) -> u64 {
        self.requested_key ^ (1 + token as u64)
    }

    #[inline]
    pub fn covers(&self, local: Source) -> bool {
        self.memory.position_of(local).is_some()
    }

    /// What to pass to the provider with these local bytes.
    #[inline]
    pub fn descriptor(&self, local: Source) -> *mut c_void {
        match self.covers(local) {
            true => self.region().descriptor(),
            false => null_mut(),
        }
    }

    /// The remote address of an offset on a PE, and the key to it.
    #[inline]
    pub fn target(&self, pe: Pe, at: Offset) -> (u64, u64) {
        let (base, key) = self.keys[pe.index()].expect("the key has been learnt");
        (base + at.0 as u64, key)
    }

    pub fn own_key(&self) -> Result<RemoteKey> {
        if !self.raw_keys {
            return Ok(RemoteKey {
                base: self.memory.as_ptr().addr() as u64,
                key: self.region().fields().key.to_le_bytes().into(),
            });
        }
        let (mut base, mut key) = (0, vec![0; 256]);
        let mut len = key.len();
        let mut raw = fi::fi_mr_raw_attr {
            flags: 0,
            base_addr: &mut base,
            raw_key: key.as_mut_ptr(),
            key_size: &mut len,
        };
        // SAFETY: this command takes that struct, and the key has the room that it says.
        check("fi_mr_raw_attr", unsafe {
            self.region()
                .control(fi::FI_GET_RAW_MR, (&raw mut raw).cast())
        })?;
        key.truncate(len);
        Ok(RemoteKey { base, key })
    }

    /// Learns a PE's key.
    pub fn add_key(
        &mut self,
        pe: Pe,
        domain: &Object<fi::fid_domain>,
        mut theirs: RemoteKey,
    ) -> Result<()> {
        let mut key = 0;
        if self.raw_keys {
            let mut map = fi::fi_mr_map_raw {
                flags: 0,
                base_addr: theirs.base,
                raw_key: theirs.key.as_mut_ptr(),
                key_size: theirs.key.len(),
                key: &mut key,
            };
            // SAFETY: this command takes that struct.
            check("fi_mr_map_raw", unsafe {
                domain.control(fi::FI_MAP_RAW_MR, (&raw mut map).cast())
            })?;
        } else {
            let bytes = theirs.key.try_into();
            key = u64::from_le_bytes(bytes.map_err(|_| error!(Fabric, "its key is not 64 bits"))?);
        }
        KEYS_LEARNT.fetch_add(1, Relaxed);
        let base = if self.is_virtual { theirs.base } else { 0 };
        self.keys.resize(self.keys.len().max(pe.index() + 1), None);
        self.keys[pe.index()] = Some((base, key));
        Ok(())
    }

    /// Forgets the other PEs' keys. A domain does not close while any are mapped.
    pub fn unmap_keys(&mut self, domain: &Object<fi::fid_domain>) {
        for (_, mut key) in self.keys.drain(..).flatten().filter(|_| self.raw_keys) {
            // SAFETY: this command takes a key that was mapped.
            unsafe { domain.control(fi::FI_UNMAP_KEY, (&raw mut key).cast()) };
        }
    }
}
