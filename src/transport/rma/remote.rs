//! Operations on PEs of other hosts, through libfabric's reliable datagram endpoints.
//!
//! Small operations become [commands](command) in the calling thread's [log](log). The [protocol]
//! sorts rings into one frame per destination, and the target applies a frame with CPU instructions.
//! Bulk puts and gets are RMA on the one registration. A [link] keeps both in order for each PE.
//!
//! # Safety
//! The functions here have the conditions of [`Peer`](crate::transport::Peer)'s.

use crate::heap::Offset;
use crate::heap::atomic::{Datatype, Op, Scalar};
use crate::job::Pe;
use crate::transport::net::command::{self, Command, words_for};
use crate::transport::net::transfer::{Kind, Transfer};
use crate::transport::net::{Sink, ring as log};
use crate::transport::{Batch, Completion, Ctx, Operands};
use bytemuck::Pod;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Puts up to this length go through the log, and so take no lock.
pub(crate) const SMALL: usize = 256;
/// Puts and gets up to this length are commands. Beyond it, RMA's saved copies pay for its waits.
pub(crate) const MEDIUM: usize = 8 << 10;
/// The same for puts, which may be longer where frames are. It is set at start-up.
pub(crate) static LONGEST_PUT: AtomicUsize = AtomicUsize::new(MEDIUM);

/// Puts a value of 1, 2, 4 or 8 bytes in one piece.
#[inline]
pub(crate) fn store<T: Pod>(pe: Pe, ctx: Ctx, at: Offset, value: T) {
    let datatype = match size_of::<T>() {
        1 => Datatype::U8,
        2 => Datatype::U16,
        4 => Datatype::U32,
        _ => Datatype::U64,
    };
    log::push(
        pe,
        ctx,
        &[
            command::atomic(at, Op::Write, datatype, false),
            command::pack(value)[0],
        ],
        None,
    );
}

#[inline]
pub(crate) fn atomic<T: Scalar>(
    pe: Pe,
    ctx: Ctx,
    at: Offset,
    op: Op,
    operand: T,
    compare: T,
    sink: Option<Sink>,
) {
    let each = words_for(size_of::<T>());
    let mut words = [command::atomic(at, op, T::TYPE, sink.is_some()), 0, 0, 0, 0];
    words[1..3].copy_from_slice(&command::pack(operand));
    words[1 + each..3 + each].copy_from_slice(&command::pack(compare));
    log::push(
        pe,
        ctx,
        &words[..1 + each * (1 + usize::from(op.compares()))],
        sink,
    );
}

#[track_caller]
pub(crate) unsafe fn put(
    pe: Pe,
    ctx: Ctx,
    at: Offset,
    from: *const u8,
    len: usize,
    done: Option<&Completion>,
) {
    let head = [Command::Put.at(at), len as u64];
    match len {
        0 => {}
        1..=SMALL => {
            let mut words = [0; 2 + SMALL / 8];
            words[..2].copy_from_slice(&head);
            // SAFETY: the caller vouches for `from`, and the words have room.
            unsafe { crate::heap::raw::copy(from, words[2..].as_mut_ptr().cast(), len) };
            log::push(pe, ctx, &words[..2 + words_for(len)], None);
        }
        _ if len <= LONGEST_PUT.load(Relaxed) => {
            crate::transport::get().with_protocol(|protocol| {
                protocol.append(pe, ctx.alone(), 2 + words_for(len), None, |words| {
                    words.extend(head);
                    // SAFETY: the caller vouches for `from`.
                    unsafe { command::push_bytes(words, from, len) };
                });
            })
        }
        // SAFETY: the caller lends `from` until `done`.
        _ => unsafe { bulk(Kind::Write, pe, ctx, at, from.cast_mut(), len, done) },
    }
}

#[track_caller]
pub(crate) unsafe fn get(
    pe: Pe,
    ctx: Ctx,
    at: Offset,
    to: *mut u8,
    len: usize,
    done: Option<&Completion>,
) {
    match len {
        0 => {}
        1..=MEDIUM => log::push(
            pe,
            ctx,
            &[Command::Get.at(at), len as u64],
            Some(Sink::new(to, len, done)),
        ),
        // SAFETY: the caller lends `to` until `done`.
        _ => unsafe { bulk(Kind::Read, pe, ctx, at, to, len, done) },
    }
}

#[track_caller]
unsafe fn bulk(
    kind: Kind,
    pe: Pe,
    ctx: Ctx,
    at: Offset,
    local: *mut u8,
    len: usize,
    done: Option<&Completion>,
) {
    crate::transport::get().with_protocol(|protocol| {
        let transfer = Transfer::rma(kind, pe, local, at, len, Completion::expect(done, len));
        // SAFETY: the caller lends `local` until `done`.
        unsafe { protocol.start(transfer, ctx, &[]) };
    });
}

#[track_caller]
pub(crate) unsafe fn batch<T: Scalar>(
    pe: Pe,
    ctx: Ctx,
    array: Offset,
    batch: &Batch<T>,
    results: *mut T,
    done: Option<&Completion>,
) {
    let each = usize::from(matches!(batch.operands, Operands::Each(_)));
    let request = 4 * usize::from(batch.indices.is_some()) + each * size_of::<T>();
    let reply = usize::from(!results.is_null()) * size_of::<T>();
    let mut start = 0;
    while start < batch.count {
        crate::transport::get().with_protocol(|protocol| {
            let most = protocol.longest_payload() / request.max(reply).max(4);
            // Equal parts, since a short one would take a frame of its own.
            let left = batch.count - start;
            let part = start..start + left.div_ceil(left.div_ceil(most));
            start = part.end;
            let len = part.len() * size_of::<T>();
            let sink = (!results.is_null())
                .then(|| Sink::new(results.wrapping_add(part.start).cast(), len, done));
            protocol.append(
                pe,
                ctx.alone(),
                command::batch_len(batch, part.len()),
                sink,
                |words| {
                    command::push_batch(words, array, batch, part, !results.is_null());
                },
            );
        });
    }
}
