//! libfabric's names for atomic operations.

use crate::heap::atomic::{Datatype, Op};
use crate::transport::fabric::endpoint::AtomicKind;
use symheap_libfabric_sys as fi;

/// An operation and a type, as libfabric names them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Code {
    pub op: fi::fi_op,
    pub datatype: fi::fi_datatype,
    /// The bytes of an element.
    pub size: u8,
}

impl Code {
    pub fn new(AtomicKind { op, datatype }: AtomicKind) -> Self {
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
}
