//! One domain's endpoint, with its completion queue and every PE's address.

use super::atomic::Code;
use super::object::{Info, Object, call, check, library, strerror};
use super::provider::Modes;
use super::registration::{Registration, RemoteKey};
use crate::error::Result;
use crate::heap::Region;
use crate::job::Pe;
use crate::transport::fabric::endpoint::{AtomicKind, Failure, Operation};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use symheap_libfabric_sys as fi;

const UNSPECIFIED: fi::fi_addr_t = !0;
const ENOSYS: c_int = -libc::ENOSYS;

/// What another PE needs in order to reach this rail.
#[derive(Clone)]
pub(crate) struct EndpointAddress {
    pub name: Vec<u8>,
    pub key: RemoteKey,
}

pub(super) struct Rail {
    // Fields close in this order, each before what it is bound to.
    endpoint: Object<fi::fid_ep>,
    pub registration: Registration,
    queue: Object<fi::fid_cq>,
    address_vector: Object<fi::fid_av>,
    pub domain: Object<fi::fid_domain>,
    _fabric: Object<fi::fid_fabric>,
    _info: Info,
    modes: Modes,
    has_wait_object: bool,
    /// By world rank.
    addresses: Vec<fi::fi_addr_t>,
}

impl Rail {
    /// Registers `memory`, under `key` if the provider lets us choose.
    pub fn open(
        mut info: Info,
        modes: Modes,
        forced: Modes,
        memory: Region<'static>,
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
        // declared to.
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
            let mut registration = Registration::new(&domain, memory, modes, key)?;
            let region = &registration.region;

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
            registration.raw_keys &= !forced.contains(Modes::RAW) || registration.own_key().is_ok();
            Ok(Self {
                endpoint,
                registration,
                queue,
                address_vector: addresses,
                domain,
                _fabric: fabric,
                _info: info,
                modes,
                has_wait_object,
                addresses: Vec::new(),
            })
        }
    }

    pub fn own_address(&self) -> Result<EndpointAddress> {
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
        let key = self.registration.own_key()?;
        Ok(EndpointAddress { name: address, key })
    }

    /// Learns the next PE's address, in the order of ranks.
    pub fn add_peer(&mut self, EndpointAddress { mut name, key }: EndpointAddress) -> Result<()> {
        let mut address = UNSPECIFIED;
        // The provider reads as many bytes as its own addresses have.
        name.resize(name.len().max(256), 0);
        // SAFETY: the table is open, and gets one address and room for one answer.
        let inserted = unsafe {
            call!(
                self.address_vector,
                ops.insert(name.as_ptr().cast(), 1, &mut address, 0, null_mut())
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
        self.addresses.push(address);
        self.registration.add_key(&self.domain, key)
    }

    /// The most elements that one fetching atomic operation may have; 0 if the provider lacks it.
    pub fn atomic_count(&self, kind: AtomicKind) -> usize {
        let code = Code::new(kind);
        let (endpoint, mut count) = (self.endpoint.as_ptr(), 0);
        // SAFETY: the endpoint is open, and its table is null or valid.
        let refused = unsafe {
            let valid = (*endpoint)
                .atomic
                .as_ref()
                .and_then(|table| match kind.op.compares() {
                    true => table.compwritevalid,
                    false => table.readwritevalid,
                });
            valid.is_none_or(|valid| valid(endpoint, code.datatype, code.op, &mut count) != 0)
        };
        if refused { 0 } else { count }
    }

    /// Posts an operation, and says whether the provider had room for it.
    ///
    /// # Safety
    /// The local bytes and the context are the provider's until the operation has finished.
    #[inline]
    pub unsafe fn post(
        &mut self,
        pe: Pe,
        operation: Operation,
        context: *mut fi::fi_context2,
    ) -> Result<bool, Failure> {
        let (endpoint, local) = (&self.endpoint, operation.local());
        let (bytes, len) = (local.as_ptr().cast(), local.len());
        let mut descriptor = self.registration.descriptor(local);
        let to = || self.addresses[pe.index()];
        // SAFETY: the endpoint is open, and the caller vouches for the bytes and the context.
        let code = unsafe {
            if self.modes.contains(Modes::CONTEXT) {
                // Overwriting it, as the provider may, shows up a context that is shared or read.
                context.write_bytes(0xa5, 1);
            }
            let context = context.cast();
            match operation {
                Operation::Send(_) => {
                    call!(endpoint, msg.send(bytes, len, descriptor, to(), context))
                }
                Operation::Receive(_) => {
                    call!(
                        endpoint,
                        msg.recv(bytes, len, descriptor, UNSPECIFIED, context)
                    )
                }
                Operation::TaggedSend(_, tag) => {
                    call!(
                        endpoint,
                        tagged.send(bytes, len, descriptor, to(), tag, context)
                    )
                }
                Operation::TaggedReceive(_, tag) => {
                    call!(
                        endpoint,
                        tagged.recv(bytes, len, descriptor, UNSPECIFIED, tag, 0, context)
                    )
                }
                Operation::Read(_, at) => {
                    let (at, key) = self.registration.target(pe, at);
                    call!(
                        endpoint,
                        rma.read(bytes, len, descriptor, to(), at, key, context)
                    )
                }
                Operation::Write(_, at) => {
                    let (addr, key) = self.registration.target(pe, at);
                    let message = fi::fi_msg_rma {
                        msg_iov: &fi::iovec {
                            iov_base: bytes,
                            iov_len: len,
                        },
                        desc: &mut descriptor,
                        iov_count: 1,
                        addr: to(),
                        rma_iov: &fi::fi_rma_iov { addr, len, key },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    let level = match self.modes.contains(Modes::NO_DELIVERY) {
                        true => 0,
                        false => fi::FI_DELIVERY_COMPLETE,
                    };
                    call!(
                        endpoint,
                        rma.writemsg(&message, (fi::FI_COMPLETION | level).into())
                    )
                }
                Operation::Atomic {
                    kind,
                    at,
                    operands,
                    comparands,
                    ..
                } => {
                    let (Code { op, datatype, size }, same) = (Code::new(kind), descriptor);
                    let (count, (at, key)) =
                        (len / usize::from(size), self.registration.target(pe, at));
                    let [operands, comparands] =
                        [operands, comparands].map(|part| part.as_ptr().cast());
                    match kind.op.compares() {
                        true => call!(
                            endpoint,
                            atomic.compwrite(
                                operands,
                                count,
                                same,
                                comparands,
                                same,
                                bytes,
                                same,
                                to(),
                                at,
                                key,
                                datatype,
                                op,
                                context
                            )
                        ),
                        false => call!(
                            endpoint,
                            atomic.readwrite(
                                operands,
                                count,
                                same,
                                bytes,
                                same,
                                to(),
                                at,
                                key,
                                datatype,
                                op,
                                context
                            )
                        ),
                    }
                }
            }
        } as c_int;
        match -code {
            0 => Ok(true),
            libc::EAGAIN => Ok(false),
            failure => Err(strerror(failure)),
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

    /// Drives the provider, and passes each finished operation's context and result to `finished`.
    #[inline]
    pub fn poll(
        &mut self,
        mut finished: impl FnMut(*mut c_void, Result<usize, Failure>),
    ) -> Result<(), Failure> {
        let mut entries = [fi::fi_cq_msg_entry::default(); 16];
        // SAFETY: the queue is open, and has this format.
        let count = unsafe {
            call!(
                self.queue,
                ops.read(entries.as_mut_ptr().cast(), entries.len())
            )
        };
        if let Ok(count) = usize::try_from(count) {
            (entries[..count].iter()).for_each(|entry| finished(entry.op_context, Ok(entry.len)));
        } else if count == -(fi::FI_EAVAIL as isize) {
            let mut entry = fi::fi_cq_err_entry::default();
            // SAFETY: the queue is open, and the entry is of the version that was asked for.
            if unsafe { call!(self.queue, ops.readerr(&mut entry, 0)) } > 0 {
                finished(entry.op_context, Err(strerror(entry.err)));
            }
        } else if count != -(libc::EAGAIN as isize) && count != -(libc::EINTR as isize) {
            let cause = strerror(count as c_int);
            return Err(format!("libfabric's fi_cq_read failed: {cause}"));
        }
        Ok(())
    }
}

impl Drop for Rail {
    fn drop(&mut self) {
        self.registration.unmap_keys(&self.domain);
    }
}
