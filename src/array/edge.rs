//! What lies beyond the ends of an axis.

use bytemuck::Pod;
use std::any::{TypeId, type_name};
use std::fmt;

const LARGEST_CONSTANT: usize = 64;

/// What the ghost cells beyond one end of an axis hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Edge {
    /// Zeros.
    #[default]
    Open,
    /// The cells at the other end, which must be periodic too.
    Periodic,
    /// The cells at this end in reverse, starting with the outermost: `b a | a b c`.
    Mirror,
    /// One value, from [`Edge::constant`]. In a corner between two, the later axis decides.
    Constant(Constant),
}

/// The value that an [`Edge`] holds.
#[derive(Clone, Copy, PartialEq)]
pub struct Constant {
    bytes: [u8; LARGEST_CONSTANT],
    len: usize,
    id: TypeId,
    pub(super) type_name: &'static str,
}

impl Edge {
    /// An edge that holds `value`, which has the array's element type and at most 64 bytes.
    pub fn constant<T: Pod>(value: T) -> Self {
        const {
            assert!(
                size_of::<T>() <= LARGEST_CONSTANT,
                "an edge holds at most 64 bytes"
            )
        };
        let (mut bytes, len) = ([0; LARGEST_CONSTANT], size_of::<T>());
        bytes[..len].copy_from_slice(bytemuck::bytes_of(&value));
        Self::Constant(Constant {
            bytes,
            len,
            id: TypeId::of::<T>(),
            type_name: type_name::<T>(),
        })
    }

    /// The cell of an axis of `len` that the `index` beyond this edge shows, if it shows one.
    pub(super) fn source(self, index: i128, len: usize) -> Option<usize> {
        let len = len as i128;
        let cell = match self {
            Self::Periodic => index.checked_rem_euclid(len)?,
            Self::Mirror => {
                let folded = index.checked_rem_euclid(2 * len)?;
                folded.min(2 * len - 1 - folded)
            }
            Self::Open | Self::Constant(_) => return None,
        };
        Some(cell as usize)
    }
}

impl Constant {
    /// The value, if it is a `T`.
    pub(super) fn get<T: Pod>(&self) -> Option<T> {
        (self.id == TypeId::of::<T>())
            .then(|| bytemuck::pod_read_unaligned(&self.bytes[..self.len]))
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.get::<f64>(), self.get::<f32>()) {
            (Some(value), _) => value.fmt(f),
            (_, Some(value)) => value.fmt(f),
            _ => write!(f, "the bytes {:?}", &self.bytes[..self.len]),
        }
    }
}
