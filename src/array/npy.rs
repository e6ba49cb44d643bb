//! NumPy's `.npy` format: its element types, and what a file's header says.

use crate::error::{Result, error};
use bytemuck::Pod;
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use num_complex::Complex;
use std::fs::File;
use std::io::{ErrorKind, Seek};
use std::path::Path;

/// An element type that NumPy has too: the integers up to 64 bits, `f32`, `f64` and their complex
/// forms. It is sealed.
#[diagnostic::on_unimplemented(
    message = "an array of `{Self}` cannot be a `.npy` file, which holds integers, floats or complex numbers"
)]
pub trait NpyElement: sealed::Sealed {}

mod sealed {
    pub trait Sealed: super::Pod {
        /// NumPy's letter for the kind of number.
        const KIND: char;
    }
}

macro_rules! elements {
    ($($kind:literal: $($type:ty),*;)*) => {$($(
        impl NpyElement for $type {}

        impl sealed::Sealed for $type {
            const KIND: char = $kind;
        }
    )*)*};
}

elements! {
    'i': i8, i16, i32, i64, isize;
    'u': u8, u16, u32, u64, usize;
    'f': f32, f64;
    'c': Complex<f32>, Complex<f64>;
}

/// The marks of this machine's byte order, and of the other.
const ORDERS: [char; 2] = if cfg!(target_endian = "little") {
    ['<', '>']
} else {
    ['>', '<']
};

/// NumPy's name for the type without a byte order, such as `f8`.
fn code<T: NpyElement>() -> String {
    format!("{}{}", T::KIND, size_of::<T>())
}

/// What comes before the cells, which follow in row-major order.
pub(super) fn header<T: NpyElement>(shape: &[usize]) -> Vec<u8> {
    let order = if size_of::<T>() == 1 { '|' } else { ORDERS[0] };
    let header = Header {
        type_descriptor: format!("'{order}{}'", code::<T>())
            .parse()
            .expect("it is a Python string"),
        layout: Layout::Standard,
        shape: shape.into(),
    };
    header.to_bytes().expect("the header is short")
}

/// A file that has every cell of an array.
pub(super) struct Input {
    pub file: File,
    /// Where the cells start.
    pub start: u64,
    /// Whether the first axis runs fastest.
    pub is_fortran: bool,
    is_swapped: bool,
}

impl Input {
    pub fn open<T: NpyElement>(path: &Path, shape: &[usize]) -> Result<Self> {
        let name = path.display();
        let unreadable = |cause| error!(System, "cannot read {name}: {cause}");
        let metadata = path.metadata().map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(error!(
                InvalidArgument,
                "cannot read {name}: it is not a regular file"
            ));
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let header = Header::from_reader(&mut file).map_err(|cause| match cause {
            ReadHeaderError::Io(cause) if cause.kind() != ErrorKind::UnexpectedEof => {
                unreadable(cause)
            }
            ReadHeaderError::Io(_) => error!(
                InvalidArgument,
                "{name} is cut short: its {} bytes end inside the header",
                metadata.len()
            ),
            cause => error!(
                InvalidArgument,
                "{name} is not a .npy file, as `numpy.save` writes: {cause}"
            ),
        })?;
        let descriptor = header
            .type_descriptor
            .as_string()
            .map_or("", String::as_str);
        if descriptor.trim_start_matches(['<', '>', '|', '=']) != code::<T>() {
            let (found, needed) = (&header.type_descriptor, std::any::type_name::<T>());
            return Err(error!(
                InvalidArgument,
                "{name} has elements of type {found}, but the array has {needed} ('{}')",
                code::<T>()
            ));
        }
        if header.shape != shape {
            return Err(error!(
                InvalidArgument,
                "{name} has the shape {:?}, but the array has {shape:?}", header.shape
            ));
        }
        let start = file.stream_position().map_err(unreadable)?;
        let needed = start + (shape.iter().product::<usize>() * size_of::<T>()) as u64;
        if metadata.len() < needed {
            return Err(error!(
                InvalidArgument,
                "{name} is cut short: it has {} bytes, but its shape {shape:?} needs {needed}",
                metadata.len()
            ));
        }
        Ok(Self {
            file,
            start,
            is_fortran: header.layout.is_fortran(),
            is_swapped: descriptor.starts_with(ORDERS[1]),
        })
    }

    /// Brings values that were read from the file into this machine's byte order.
    pub fn reorder<T: NpyElement>(&self, values: &mut [T]) {
        if self.is_swapped {
            let number = size_of::<T>() / if T::KIND == 'c' { 2 } else { 1 };
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
            bytes.chunks_exact_mut(number).for_each(<[u8]>::reverse);
        }
    }
}
