//! Loads CUDA's driver, picks a GPU, and turns the driver's results into errors.

use crate::error::{Error, ErrorKind, Result, error};
use crate::sys::library::{CUDA, Library};
use crate::transport::{self, Peer};
use cudarc::driver::sys::{self as cu, CUcontext, CUresult};
use cudarc::driver::{CudaContext, DriverError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// Calls a function of the driver, and returns an error that names it if it fails.
macro_rules! cuda {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::cuda::driver::check(stringify!($function), cudarc::driver::sys::$function($($argument),*))
    };
}
pub(super) use cuda;

/// The result of a call that stores it through its first argument.
macro_rules! cuda_get {
    ($function:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut result = std::mem::MaybeUninit::zeroed();
        $crate::cuda::driver::cuda!($function(result.as_mut_ptr() $(, $argument)*))
            .map(|()| result.assume_init())
    }};
}
pub(super) use cuda_get;

#[inline]
pub(super) fn check(function: &str, result: CUresult) -> Result<()> {
    result.result().map_err(|cause| failure(function, cause))
}

#[cold]
pub(super) fn failure(function: &str, cause: DriverError) -> Error {
    let kind = match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    let [name, text] = [cause.error_name(), cause.error_string()]
        .map(|text| text.map_or("unknown".into(), |text| text.to_string_lossy()));
    Error::new(kind, format!("CUDA's {function} failed: {text} ({name})"))
}

/// Starts the driver, and returns the primary context of this PE's GPU.
pub(super) fn open() -> Result<Arc<CudaContext>> {
    // `cudarc` panics if the library or a function is missing.
    let library = Library::open(CUDA).map_err(|cause| {
        error!(
            Device,
            "cannot load CUDA's driver: {cause}; is it installed?"
        )
    })?;
    if library.symbol(c"cuStreamWaitValue64_v2").is_none() {
        return Err(error!(
            Device,
            "CUDA's driver is too old; install one for CUDA 12.0 or later"
        ));
    }
    // SAFETY: these only store numbers.
    let (count, current) = unsafe {
        cuda!(cuInit(0))?;
        (
            cuda_get!(cuDeviceGetCount(_))?,
            cuda_get!(cuCtxGetDevice(_)).ok(),
        )
    };
    let ordinal = choose(count as usize, current.map(|device| device as usize))?;
    CudaContext::new(ordinal).map_err(|cause| failure("cuDevicePrimaryCtxRetain", cause))
}

/// The setting decides, or else the GPU that the thread uses already, or else the local rank.
fn choose(count: usize, current: Option<usize>) -> Result<usize> {
    let topology = transport::get().topology;
    let machine = |peer: &Peer| &topology.host_names[peer.host()];
    let (earlier, own) = (
        &topology.peers[..topology.me.index()],
        machine(topology.peer(topology.me)),
    );
    let local_rank = earlier.iter().filter(|peer| machine(peer) == own).count();
    match &topology.settings.gpus[..] {
        _ if count == 0 => Err(error!(
            Device,
            "CUDA finds no GPU; check CUDA_VISIBLE_DEVICES"
        )),
        [] => Ok(current.unwrap_or(local_rank % count)),
        listed => match listed[local_rank % listed.len()] {
            ordinal if ordinal < count => Ok(ordinal),
            ordinal => Err(error!(
                Config,
                "SYMHEAP_GPUS names GPU {ordinal}, but CUDA finds only GPUs 0 to {}",
                count - 1
            )),
        },
    }
}

/// Numbers that name GPUs in every process: `own`'s first, then those whose memory it can map.
pub(super) fn reachable(own: cu::CUdevice) -> Result<Vec<u64>> {
    // SAFETY: these only store numbers.
    unsafe {
        let mut devices = vec![own];
        for other in (0..cuda_get!(cuDeviceGetCount(_))?).filter(|&other| other != own) {
            if cuda_get!(cuDeviceCanAccessPeer(_, own, other))? != 0 {
                devices.push(other);
            }
        }
        let name = |device| {
            let mut hasher = DefaultHasher::new();
            cuda_get!(cuDeviceGetUuid_v2(_, device))?
                .bytes
                .hash(&mut hasher);
            Ok(hasher.finish())
        };
        devices.into_iter().map(name).collect()
    }
}

/// Keeps a context current on this thread, and then brings back the program's own, if it had another.
pub(super) struct Entered(CUcontext);

impl Entered {
    #[inline]
    pub fn new(context: &CudaContext) -> Result<Self> {
        // SAFETY: the context is live.
        unsafe {
            let before = cuda_get!(cuCtxGetCurrent(_))?;
            if before == context.cu_ctx() {
                return Ok(Self(std::ptr::null_mut()));
            }
            cuda!(cuCtxSetCurrent(context.cu_ctx())).map(|()| Self(before))
        }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: it was current on this thread a moment ago.
            _ = unsafe { cuda!(cuCtxSetCurrent(self.0)) };
        }
    }
}
