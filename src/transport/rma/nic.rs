//! `SYMHEAP_ATOMICS=nic`: every atomic operation is an `fi_atomic`, within a host too, since a NIC's
//! atomics and a CPU's do not exclude each other.
//!
//! All of them use the first rail, as two NICs do not exclude each other either, and all use the
//! fetching calls, whose completion means on every provider that they have taken effect.

use crate::heap::Offset;
use crate::heap::atomic::{Datatype, Op, Scalar};
use crate::transport::net::command::words_for;
use crate::transport::net::transfer::{Kind, Transfer};
use crate::transport::{self, Batch, Completion, Ctx, Operands, Peer};
use std::sync::OnceLock;
use symheap_libfabric_sys as fi;

/// The most bytes in one operation. A slot's buffer holds operands, comparands and results.
pub(crate) const PART: usize = 1024;

/// An operation and a type, as libfabric names them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Code {
    pub op: fi::fi_op,
    pub datatype: fi::fi_datatype,
    /// The bytes of an element.
    pub size: u8,
}

impl Code {
    fn new(op: Op, datatype: Datatype) -> Self {
        let (datatype, size) = match datatype {
            Datatype::I8 => (fi::FI_INT8, 1),
            Datatype::U8 => (fi::FI_UINT8, 1),
            Datatype::I16 => (fi::FI_INT16, 2),
            Datatype::U16 => (fi::FI_UINT16, 2),
            Datatype::I32 => (fi::FI_INT32, 4),
            Datatype::U32 => (fi::FI_UINT32, 4),
            Datatype::I64 => (fi::FI_INT64, 8),
            Datatype::U64 => (fi::FI_UINT64, 8),
            Datatype::F32 => (fi::FI_FLOAT, 4),
            Datatype::F64 => (fi::FI_DOUBLE, 8),
            Datatype::C32 => (fi::FI_FLOAT_COMPLEX, 8),
            Datatype::C64 => (fi::FI_DOUBLE_COMPLEX, 16),
        };
        let datatype = match (op, size) {
            (Op::SwapIfSameBits, 1) => fi::FI_UINT8,
            (Op::SwapIfSameBits, 2) => fi::FI_UINT16,
            (Op::SwapIfSameBits, 4) => fi::FI_UINT32,
            (Op::SwapIfSameBits, 8) => fi::FI_UINT64,
            (Op::SwapIfSameBits, _) => fi::FI_UINT128,
            _ => datatype,
        };
        let op = match op {
            Op::Read => fi::FI_ATOMIC_READ,
            Op::Write => fi::FI_ATOMIC_WRITE,
            Op::Sum => fi::FI_SUM,
            Op::Product => fi::FI_PROD,
            Op::Min => fi::FI_MIN,
            Op::Max => fi::FI_MAX,
            Op::And => fi::FI_BAND,
            Op::Or => fi::FI_BOR,
            Op::Xor => fi::FI_BXOR,
            Op::LogicalAnd => fi::FI_LAND,
            Op::LogicalOr => fi::FI_LOR,
            Op::LogicalXor => fi::FI_LXOR,
            Op::SwapIfEq | Op::SwapIfSameBits => fi::FI_CSWAP,
            Op::SwapIfNe => fi::FI_CSWAP_NE,
            // libfabric tests `compare OP value`, the other way round.
            Op::SwapIfLt => fi::FI_CSWAP_GT,
            Op::SwapIfLe => fi::FI_CSWAP_GE,
            Op::SwapIfGt => fi::FI_CSWAP_LT,
            Op::SwapIfGe => fi::FI_CSWAP_LE,
            Op::SwapMasked => fi::FI_MSWAP,
        };
        Self { op, datatype, size }
    }

    pub fn compares(self) -> bool {
        self.op >= fi::FI_CSWAP
    }

    /// Whether the order of several of these on one element makes no difference to it.
    pub fn commutes(self) -> bool {
        self.op < fi::FI_ATOMIC_READ && self.datatype <= fi::FI_UINT64
    }

    /// The words that an operation on `len` bytes takes in a link's queue of arguments.
    pub fn argument_words(self, len: usize) -> usize {
        words_for(len) * (1 + usize::from(self.compares()))
    }
}

struct Abilities {
    provider: String,
    /// By operation and type, the most elements in one call; 0 if the provider lacks the pair.
    counts: Vec<Vec<usize>>,
}

static ABILITIES: OnceLock<Abilities> = OnceLock::new();

/// Records what `ask` says of each pair. It is called once.
pub(crate) fn learn(provider: &str, ask: impl Fn(Code) -> usize) {
    let count = |code: Code| ask(code).min(PART / usize::from(code.size));
    let by_type = |&op| {
        let codes = Datatype::ALL.iter().map(|&of| Code::new(op, of));
        codes.map(count).collect()
    };
    ABILITIES.get_or_init(|| Abilities {
        provider: provider.into(),
        counts: Op::ALL.iter().map(by_type).collect(),
    });
}

/// Whether the pair can be used in this job. Where CPUs apply atomics, every pair can.
pub(crate) fn supports(op: Op, datatype: Datatype) -> bool {
    ABILITIES
        .get()
        .is_none_or(|nic| nic.counts[op as usize][datatype as usize] > 0)
}

/// Starts a batch. It completes one on this host, whose later puts and gets no queue could hold back.
///
/// # Safety
/// As for [`Peer::batch`].
#[track_caller]
pub(crate) unsafe fn batch<T: Scalar>(
    peer: &Peer,
    ctx: Ctx,
    array: Offset,
    batch: &Batch<T>,
    results: *mut T,
    done: Option<&Completion>,
) {
    let nic = ABILITIES.get().expect("start-up has asked the provider");
    let most = nic.counts[batch.op as usize][T::TYPE as usize];
    assert!(
        most > 0,
        "{} has no atomic {} on {}; ask `World::supports_atomic` first, or unset SYMHEAP_ATOMICS",
        nic.provider,
        match batch.op {
            Op::SwapIfSameBits => "compare_exchange".into(),
            op => format!("{op:?}"),
        },
        std::any::type_name::<T>(),
    );
    let code = Code::new(batch.op, T::TYPE);
    let step = if batch.indices.is_some() { 1 } else { most };
    let start = |done: Option<&Completion>| {
        for first in (0..batch.count).step_by(step) {
            let count = step.min(batch.count - first);
            let (len, words) = (count * size_of::<T>(), words_for(count * size_of::<T>()));
            let mut arguments = [0u64; 2 * PART / 8];
            let (operands, compares) = arguments.split_at_mut(words);
            let places = |words| {
                bytemuck::cast_slice_mut::<u64, u8>(words)[..len].chunks_mut(size_of::<T>())
            };
            for (position, (operand, compare)) in
                (first..).zip(places(operands).zip(places(compares)))
            {
                operand.copy_from_slice(bytemuck::bytes_of(match &batch.operands {
                    Operands::Same(operand) => operand,
                    Operands::Each(operands) => &operands[position],
                }));
                compare.copy_from_slice(bytemuck::bytes_of(&batch.compare));
            }
            let at = array + batch.index(first) * size_of::<T>();
            let old = if results.is_null() {
                results
            } else {
                results.wrapping_add(first)
            };
            transport::get().with_protocol(|protocol| {
                let done = Completion::expect(done, len);
                let transfer =
                    Transfer::rma(Kind::Atomic(code), peer.pe(), old.cast(), at, len, done);
                let arguments = &arguments[..code.argument_words(len)];
                // SAFETY: the caller lends the results until `done`.
                unsafe { protocol.start(transfer, ctx, arguments) };
            });
        }
    };
    if peer.is_same_host() {
        peer.waiting("an atomic operation on", start);
    } else {
        start(done.filter(|_| !results.is_null()));
    }
}
