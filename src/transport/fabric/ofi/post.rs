//! libfabric's call for each [`Operation`], on either type of endpoint.

use super::atomic::Code;
use super::object::{Object, call, strerror};
use crate::heap::Offset;
use crate::transport::fabric::endpoint::{Failure, Operation};
use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU8;
use symheap_libfabric_sys as fi;

pub(super) const UNSPECIFIED: fi::fi_addr_t = !0;

/// What goes before a long message on plain TCP. The kernel copies a message to the start of a page,
/// behind the provider's header of 24 bytes. On AMD's processors that is several times slower if it lands
/// just past its own place in a page, as one from an aligned or a `malloc` buffer would.
pub(super) static PADDING: [AtomicU8; 40] = [const { AtomicU8::new(0) }; 40];

/// Where an operation is posted.
pub(super) struct Route<'a> {
    pub endpoint: &'a Object<fi::fid_ep>,
    /// The other end, unless the endpoint is connected to it.
    pub address: fi::fi_addr_t,
    /// If not, the endpoint carries nothing but tagged operations, and matches them by their order.
    pub has_tags: bool,
}

/// What the provider needs beside the operation.
pub(super) struct Arguments<F> {
    /// That of the local bytes.
    pub descriptor: *mut c_void,
    pub context: *mut c_void,
    /// Whether the operation is a tagged one whose bytes follow [`PADDING`].
    pub is_padded: bool,
    /// The completion level of writes and atomic operations.
    pub level: u32,
    /// Gives the remote address of an offset, and the key to it.
    pub target: F,
}

impl Route<'_> {
    /// Posts an operation, and says whether the provider had room for it. RMA and atomics name
    /// their completion, since opx gives none otherwise and cxi's default precedes visibility.
    ///
    /// # Safety
    /// The local bytes and the context are the provider's until the operation has finished.
    #[inline]
    pub unsafe fn post(
        self,
        operation: Operation,
        arguments: Arguments<impl Fn(Offset) -> (u64, u64)>,
    ) -> Result<bool, Failure> {
        let (endpoint, to) = (self.endpoint, self.address);
        let Arguments {
            mut descriptor,
            context,
            is_padded,
            level,
            target,
        } = arguments;
        let (bytes, len) = (operation.local().as_ptr().cast(), operation.local().len());
        let flags = u64::from(fi::FI_COMPLETION | level);
        let part = |iov_base, iov_len| fi::iovec { iov_base, iov_len };
        let padded = [
            part(PADDING.as_ptr().cast_mut().cast(), PADDING.len()),
            part(bytes, len),
        ];
        let mut none = [std::ptr::null_mut(); 2];
        // SAFETY: the endpoint is open, and the caller vouches for the bytes and the context. Anybody
        // may write to the padding.
        let (name, code) = unsafe {
            match operation {
                Operation::TaggedSend(_, tag) if is_padded => (
                    "fi_tsendv",
                    call!(
                        endpoint,
                        tagged.sendv(padded.as_ptr(), none.as_mut_ptr(), 2, to, tag, context)
                    ),
                ),
                Operation::TaggedReceive(_, tag) if is_padded => (
                    "fi_trecvv",
                    call!(
                        endpoint,
                        tagged.recvv(
                            padded.as_ptr(),
                            none.as_mut_ptr(),
                            2,
                            UNSPECIFIED,
                            tag,
                            0,
                            context
                        )
                    ),
                ),
                Operation::TaggedSend(_, tag) if self.has_tags => (
                    "fi_tsend",
                    call!(
                        endpoint,
                        tagged.send(bytes, len, descriptor, to, tag, context)
                    ),
                ),
                Operation::TaggedReceive(_, tag) if self.has_tags => (
                    "fi_trecv",
                    call!(
                        endpoint,
                        tagged.recv(bytes, len, descriptor, UNSPECIFIED, tag, 0, context)
                    ),
                ),
                Operation::Send(_) | Operation::TaggedSend(..) => (
                    "fi_send",
                    call!(endpoint, msg.send(bytes, len, descriptor, to, context)),
                ),
                Operation::Receive(_) | Operation::TaggedReceive(..) => (
                    "fi_recv",
                    call!(
                        endpoint,
                        msg.recv(bytes, len, descriptor, UNSPECIFIED, context)
                    ),
                ),
                Operation::Read(_, at) | Operation::Write(_, at) => {
                    let (addr, key) = target(at);
                    let message = fi::fi_msg_rma {
                        msg_iov: &part(bytes, len),
                        desc: &mut descriptor,
                        iov_count: 1,
                        addr: to,
                        rma_iov: &fi::fi_rma_iov { addr, len, key },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    match operation {
                        Operation::Read(..) => (
                            "fi_readmsg",
                            call!(endpoint, rma.readmsg(&message, fi::FI_COMPLETION.into())),
                        ),
                        _ => (
                            "fi_writemsg",
                            call!(endpoint, rma.writemsg(&message, flags)),
                        ),
                    }
                }
                Operation::Atomic {
                    kind,
                    at,
                    operands,
                    comparands,
                    results,
                } => {
                    let Code { op, datatype, size } = Code::new(kind);
                    let (count, (addr, key)) = (len / usize::from(size), target(at));
                    let [operands, comparands, mut results] =
                        [operands, comparands, results.source()].map(|part| fi::fi_ioc {
                            addr: part.as_ptr().cast(),
                            count,
                        });
                    // One registration covers all three.
                    let desc = &raw mut descriptor;
                    let message = fi::fi_msg_atomic {
                        msg_iov: &operands,
                        desc,
                        iov_count: 1,
                        addr: to,
                        rma_iov: &fi::fi_rma_ioc { addr, count, key },
                        rma_iov_count: 1,
                        datatype,
                        op,
                        context,
                        data: 0,
                    };
                    let results = &raw mut results;
                    match kind.op.compares() {
                        true => (
                            "fi_compare_atomicmsg",
                            call!(
                                endpoint,
                                atomic.compwritemsg(
                                    &message,
                                    &comparands,
                                    desc,
                                    1,
                                    results,
                                    desc,
                                    1,
                                    flags
                                )
                            ),
                        ),
                        false => (
                            "fi_fetch_atomicmsg",
                            call!(
                                endpoint,
                                atomic.readwritemsg(&message, results, desc, 1, flags)
                            ),
                        ),
                    }
                }
            }
        };
        match -code as c_int {
            0 => Ok(true),
            libc::EAGAIN => Ok(false),
            failure => Err(format!("libfabric's {name} failed: {}", strerror(failure))),
        }
    }
}
