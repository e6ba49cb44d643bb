//! One domain's endpoint, with the one registration and every PE's address and key.

#[cfg(test)]
mod tests;

use super::object::{Info, Object, call, check, library, strerror};
use super::provider::Modes;
use crate::error::{Bytes, Result, error};
use crate::heap::Mapping;
use crate::job::Pe;
use crate::transport::base::stats::{FABRIC_MESSAGES, KEYS_LEARNT, REGISTRATIONS};
use crate::transport::net::transfer::Kind;
use crate::transport::rma::nic::{Code, PART};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use symheap_libfabric_sys as fi;

const UNSPECIFIED: fi::fi_addr_t = !0;
const ENOSYS: c_int = -libc::ENOSYS;

/// What another PE needs in order to reach this rail.
pub(crate) struct EndpointAddress {
    pub address: Vec<u8>,
    /// The remote address of offset 0.
    pub base: u64,
    pub key: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Destination {
    address: fi::fi_addr_t,
    base: u64,
    key: u64,
}

/// An operation to post.
#[derive(Clone, Copy)]
pub(crate) struct Post {
    pub kind: Kind,
    pub pe: Pe,
    /// For an atomic operation: the results, with operands and comparands each a [`PART`] further on.
    pub local: *mut u8,
    pub len: usize,
    /// An offset for RMA, a tag for a piece of a large message.
    pub remote: u64,
    /// Comes back with the completion. It leads to an `fi_context2`.
    pub context: *mut c_void,
}

/// The end of an operation: its context, and the bytes received or the failure.
pub(crate) type Finished = (*mut c_void, std::result::Result<usize, c_int>);

pub(crate) struct Rail {
    // Fields close in this order, each before what it is bound to.
    endpoint: Object<fi::fid_ep>,
    region: Object<fi::fid_mr>,
    queue: Object<fi::fid_cq>,
    addresses: Object<fi::fid_av>,
    domain: Object<fi::fid_domain>,
    _fabric: Object<fi::fid_fabric>,
    _info: Info,
    memory: &'static Mapping,
    registered: usize,
    modes: Modes,
    /// Keys are mapped from their raw form.
    raw_keys: bool,
    has_wait_object: bool,
    destinations: Vec<Destination>,
}

impl Rail {
    /// Registers the first `registered` bytes of `memory`, under `key` if the provider lets us choose.
    pub fn open(
        mut info: Info,
        modes: Modes,
        forced: Modes,
        memory: &'static Mapping,
        registered: usize,
        key: u64,
    ) -> Result<Self> {
        let key_bits = 8 * info.attributes().domain.mr_key_size.clamp(1, 8);
        let key = (key >> (64 - key_bits)).min(u64::MAX - 1);
        let unless_forced = |mode, code| {
            if code == ENOSYS && forced.contains(mode) {
                0
            } else {
                code
            }
        };
        let mut queue = fi::fi_cq_attr {
            size: 1024,
            format: fi::FI_CQ_FORMAT_MSG,
            // Of the others, several spin on their wait object.
            wait_obj: match info.provider().as_str() {
                "net" | "tcp" => fi::FI_WAIT_FD,
                _ => fi::FI_WAIT_NONE,
            },
            ..Default::default()
        };
        let has_wait_object = queue.wait_obj == fi::FI_WAIT_FD;
        let mut addresses = fi::fi_av_attr::default();
        let (entry, library) = (info.as_ptr(), library()?);
        // SAFETY: each call gets open objects and valid attributes, and stores the type it is
        // declared to. The memory stays mapped for good.
        unsafe {
            let fabric = Object::open("fi_fabric", |out| {
                (library.fabric)((*entry).fabric_attr, out, null_mut())
            })?;
            let domain = Object::open("fi_domain", |out| {
                call!(fabric, ops.domain(entry, out, null_mut()))
            })?;
            let addresses = Object::open("fi_av_open", |out| {
                call!(domain, ops.av_open(&mut addresses, out, null_mut()))
            })?;
            let queue = Object::open("fi_cq_open", |out| {
                call!(domain, ops.cq_open(&mut queue, out, null_mut()))
            })?;

            let access = fi::FI_SEND
                | fi::FI_RECV
                | fi::FI_READ
                | fi::FI_WRITE
                | fi::FI_REMOTE_READ
                | fi::FI_REMOTE_WRITE;
            let start = memory.base().cast();
            let register = |out| {
                call!(
                    domain,
                    mr.reg(start, registered, access.into(), 0, key, 0, out, null_mut())
                )
            };
            REGISTRATIONS.fetch_add(1, Relaxed);
            let region = Object::open("fi_mr_reg", register).map_err(|cause| {
                let size = Bytes(registered);
                error!(Fabric, "cannot register {size}: {cause}; raise `ulimit -l` or lower SHMEM_SYMMETRIC_SIZE")
            })?;

            let endpoint = Object::open("fi_endpoint", |out| {
                call!(domain, ops.endpoint(entry, out, null_mut()))
            })?;
            check("fi_ep_bind", endpoint.bind(&addresses, 0))?;
            check(
                "fi_ep_bind",
                endpoint.bind(&queue, (fi::FI_TRANSMIT | fi::FI_RECV).into()),
            )?;
            check("fi_enable", endpoint.control(fi::FI_ENABLE, null_mut()))?;
            if modes.contains(Modes::ENDPOINT) {
                // A provider that does not demand this may refuse it in several ways.
                let tolerant = |code: c_int| {
                    if forced.contains(Modes::ENDPOINT) {
                        0
                    } else {
                        code
                    }
                };
                check("fi_mr_bind", tolerant(region.bind(&endpoint, 0)))?;
                check(
                    "fi_mr_enable",
                    unless_forced(Modes::ENDPOINT, region.control(fi::FI_ENABLE, null_mut())),
                )?;
            }
            let mut rail = Self {
                endpoint,
                region,
                queue,
                addresses,
                domain,
                _fabric: fabric,
                has_wait_object,
                _info: info,
                memory,
                registered,
                modes,
                raw_keys: modes.contains(Modes::RAW),
                destinations: Vec::new(),
            };
            rail.raw_keys &= !forced.contains(Modes::RAW) || rail.raw_key().is_ok();
            Ok(rail)
        }
    }

    fn raw_key(&self) -> Result<(u64, Vec<u8>)> {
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
            self.region
                .control(fi::FI_GET_RAW_MR, (&raw mut raw).cast())
        })?;
        key.truncate(len);
        Ok((base, key))
    }

    pub fn card(&self) -> Result<EndpointAddress> {
        let mut address = vec![0u8; 256];
        let mut len = address.len();
        // SAFETY: the endpoint is open, and the buffer has the room that `len` says.
        check("fi_getname", unsafe {
            call!(
                self.endpoint,
                cm.getname(address.as_mut_ptr().cast(), &mut len)
            )
        })?;
        address.truncate(len);
        let (base, key) = if self.raw_keys {
            self.raw_key()?
        } else {
            // SAFETY: the region is open.
            (
                self.memory.base().addr() as u64,
                unsafe { (*self.region.as_ptr()).key }.to_le_bytes().into(),
            )
        };
        Ok(EndpointAddress { address, base, key })
    }

    /// Learns the next PE's card, in the order of ranks.
    pub fn meet(&mut self, mut card: EndpointAddress) -> Result<()> {
        let (mut address, mut key) = (UNSPECIFIED, 0);
        // The provider reads as many bytes as its own addresses have.
        card.address.resize(card.address.len().max(256), 0);
        // SAFETY: the table is open, and gets one address and room for one answer.
        let inserted = unsafe {
            call!(
                self.addresses,
                ops.insert(card.address.as_ptr().cast(), 1, &mut address, 0, null_mut())
            )
        };
        check(
            "fi_av_insert",
            if inserted == 0 {
                -libc::EADDRNOTAVAIL
            } else {
                inserted
            },
        )?;
        if self.raw_keys {
            let (raw_key, key_size) = (card.key.as_mut_ptr(), card.key.len());
            let mut map = fi::fi_mr_map_raw {
                flags: 0,
                base_addr: card.base,
                raw_key,
                key_size,
                key: &mut key,
            };
            // SAFETY: this command takes that struct.
            check("fi_mr_map_raw", unsafe {
                self.domain
                    .control(fi::FI_MAP_RAW_MR, (&raw mut map).cast())
            })?;
        } else {
            key = u64::from_le_bytes(
                card.key
                    .try_into()
                    .map_err(|_| error!(Fabric, "its key is not 64 bits"))?,
            );
        }
        KEYS_LEARNT.fetch_add(1, Relaxed);
        let base = if self.modes.contains(Modes::VIRT_ADDR) {
            card.base
        } else {
            0
        };
        self.destinations.push(Destination { address, base, key });
        Ok(())
    }

    /// The most elements that one fetching atomic operation may have; 0 if the provider lacks it.
    pub fn atomic_count(&self, code: Code) -> usize {
        let (endpoint, mut count) = (self.endpoint.as_ptr(), 0);
        // SAFETY: the endpoint is open, and its table is null or valid.
        let refused = unsafe {
            let valid = (*endpoint)
                .atomic
                .as_ref()
                .and_then(|table| match code.compares() {
                    true => table.compwritevalid,
                    false => table.readwritevalid,
                });
            valid.is_none_or(|valid| valid(endpoint, code.datatype, code.op, &mut count) != 0)
        };
        if refused { 0 } else { count }
    }

    /// Whether the provider can be given these bytes as they are.
    pub fn can_use(&self, local: *const u8, len: usize) -> bool {
        !self.modes.contains(Modes::LOCAL)
            || self.memory.offset_of(local, len, self.registered).is_some()
    }

    /// Posts an operation, and says whether the provider had room for it.
    ///
    /// # Safety
    /// The local bytes and the context are the provider's until the operation has finished.
    pub unsafe fn post(&mut self, post: Post) -> std::result::Result<bool, c_int> {
        let Post {
            kind,
            local,
            len,
            remote,
            context,
            ..
        } = post;
        assert!(
            self.can_use(local, len),
            "the provider takes registered memory only"
        );
        let mut descriptor = match self.memory.offset_of(local, len, self.registered) {
            // SAFETY: the region is open.
            Some(_) => unsafe { (*self.region.as_ptr()).mem_desc },
            None => null_mut(),
        };
        let unknown = Destination {
            address: UNSPECIFIED,
            base: 0,
            key: 0,
        };
        let Destination { address, base, key } =
            *self.destinations.get(post.pe.index()).unwrap_or(&unknown);
        let (bytes, endpoint) = (local.cast(), &self.endpoint);
        // SAFETY: the endpoint is open, and the caller vouches for the bytes and the context.
        let code = unsafe {
            if self.modes.contains(Modes::CONTEXT) {
                // Overwriting it, as the provider may, shows up a context that is shared or read.
                context.cast::<fi::fi_context2>().write_bytes(0xa5, 1);
            }
            match kind {
                Kind::SendFrame => {
                    call!(endpoint, msg.send(bytes, len, descriptor, address, context))
                }
                Kind::ReceiveFrame => call!(
                    endpoint,
                    msg.recv(bytes, len, descriptor, UNSPECIFIED, context)
                ),
                Kind::Send => call!(
                    endpoint,
                    tagged.send(bytes, len, descriptor, address, remote, context)
                ),
                Kind::Receive => call!(
                    endpoint,
                    tagged.recv(bytes, len, descriptor, UNSPECIFIED, remote, 0, context)
                ),
                Kind::Read | Kind::Confirm => call!(
                    endpoint,
                    rma.read(bytes, len, descriptor, address, base + remote, key, context)
                ),
                Kind::Atomic(code @ Code { op, datatype, size }) => {
                    let (count, at) = (len / usize::from(size), base + remote);
                    let [operands, compares] = [1, 2].map(|part| local.add(part * PART).cast());
                    let same = descriptor;
                    if code.compares() {
                        call!(
                            endpoint,
                            atomic.compwrite(
                                operands, count, same, compares, same, bytes, same, address, at,
                                key, datatype, op, context
                            )
                        )
                    } else {
                        call!(
                            endpoint,
                            atomic.readwrite(
                                operands, count, same, bytes, same, address, at, key, datatype, op,
                                context
                            )
                        )
                    }
                }
                Kind::Write => {
                    let message = fi::fi_msg_rma {
                        msg_iov: &fi::iovec {
                            iov_base: bytes,
                            iov_len: len,
                        },
                        desc: &mut descriptor,
                        iov_count: 1,
                        addr: address,
                        rma_iov: &fi::fi_rma_iov {
                            addr: base + remote,
                            len,
                            key,
                        },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    let level = if self.modes.contains(Modes::NO_DELIVERY) {
                        0
                    } else {
                        fi::FI_DELIVERY_COMPLETE
                    };
                    call!(
                        endpoint,
                        rma.writemsg(&message, (fi::FI_COMPLETION | level).into())
                    )
                }
            }
        } as c_int;
        match -code {
            0 => {
                FABRIC_MESSAGES.fetch_add(
                    usize::from(!matches!(kind, Kind::ReceiveFrame | Kind::Receive)),
                    Relaxed,
                );
                Ok(true)
            }
            libc::EAGAIN => Ok(false),
            failure => Err(failure),
        }
    }

    /// A descriptor that becomes readable when there is work, if the provider has one and no work
    /// now. It takes up to a millisecond.
    pub fn arm(&mut self) -> Option<c_int> {
        let (mut descriptor, mut entry): (c_int, _) = (-1, fi::fi_cq_msg_entry::default());
        // SAFETY: the queue is open, that command stores a descriptor, and no entry is asked for.
        let idle = unsafe {
            // Unlike `fi_trywait` on 1.17's `net`, a blocking read clears the descriptor.
            self.has_wait_object
                && self
                    .queue
                    .control(fi::FI_GETWAIT, (&raw mut descriptor).cast())
                    == 0
                && call!(
                    self.queue,
                    ops.sread((&raw mut entry).cast(), 0, std::ptr::null(), 1)
                ) == -(libc::EAGAIN as isize)
        };
        idle.then_some(descriptor)
    }

    /// Drives the provider, and adds what has finished to `finished`.
    pub fn poll(&mut self, finished: &mut Vec<Finished>) {
        let mut entries = [fi::fi_cq_msg_entry::default(); 16];
        // SAFETY: the queue is open, and has this format.
        let count = unsafe {
            call!(
                self.queue,
                ops.read(entries.as_mut_ptr().cast(), entries.len())
            )
        };
        if let Ok(count) = usize::try_from(count) {
            finished.extend(
                entries[..count]
                    .iter()
                    .map(|entry| (entry.op_context, Ok(entry.len))),
            );
        } else if count == -(fi::FI_EAVAIL as isize) {
            let mut entry = fi::fi_cq_err_entry::default();
            // SAFETY: the queue is open, and the entry is of the version that was asked for.
            if unsafe { call!(self.queue, ops.readerr(&mut entry, 0)) } > 0 {
                finished.push((entry.op_context, Err(entry.err)));
            }
        } else if count != -(libc::EAGAIN as isize) && count != -(libc::EINTR as isize) {
            crate::job::fatal(format_args!(
                "libfabric's fi_cq_read failed: {}",
                strerror(count as c_int)
            ));
        }
    }
}

impl Drop for Rail {
    fn drop(&mut self) {
        // A domain does not close while keys are mapped.
        for Destination { key, .. } in self.destinations.iter_mut().filter(|_| self.raw_keys) {
            // SAFETY: this command takes a key that was mapped.
            unsafe {
                self.domain
                    .control(fi::FI_UNMAP_KEY, std::ptr::from_mut(key).cast())
            };
        }
    }
}
