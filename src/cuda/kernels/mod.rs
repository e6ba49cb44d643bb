//! Loads the library's kernels. `regenerate.sh` compiles `kernels.cu` to the PTX that is built in.

use super::driver::cuda_get;
use super::queue::Handle;
use crate::error::Result;
use crate::heap::atomic::{Datatype, Op};
use crate::op::{Kernel, half};
use cudarc::driver::sys as cu;
use std::ffi::CStr;

const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");

/// `kernels.cu` describes each one's parameters.
pub(super) struct Kernels {
    pub add: Handle<cu::CUfunc_st>,
    pub swap: Handle<cu::CUfunc_st>,
    pub reduce: Handle<cu::CUfunc_st>,
}

impl Kernels {
    /// Loading may wait for every stream, so it must come before any of them waits for a signal.
    pub fn load() -> Result<Self> {
        // SAFETY: the strings end in a NUL, and the module is never unloaded.
        unsafe {
            let module = cuda_get!(cuModuleLoadData(_, PTX.as_ptr().cast()))?;
            let get =
                |name: &CStr| cuda_get!(cuModuleGetFunction(_, module, name.as_ptr())).map(Handle);
            Ok(Self {
                add: get(c"symheap_add")?,
                swap: get(c"symheap_swap")?,
                reduce: get(c"symheap_reduce")?,
            })
        }
    }
}

/// The `type` and the `op` that `symheap_reduce` takes for a reduction, if it has that one.
pub(super) fn reduction(kernel: &dyn Kernel) -> Option<[u64; 2]> {
    let reals = (0..=Datatype::F64 as u32).chain([half::F16, half::BF16]);
    let index = reals
        .into_iter()
        .position(|number| number == kernel.code() >> 8)?;
    let op = [Op::Sum, Op::Min, Op::Max].map(|op| op as u8);
    let op = op.iter().position(|&op| op == kernel.code() as u8)?;
    // An array of numbers has its elements' code.
    let size = [1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 2, 2][index];
    (kernel.size() == size).then_some([index as u64, op as u64])
}
