//! The library's work on one CUDA stream. A failure of it ends the job, naming the user's call.

use super::driver::{cuda, cuda_get};
use super::transfer::{Memory, Side, Space, Transfer};
use crate::error::Result;
use crate::job;
use crate::team::Origin;
use crate::transport::wait::{self, On, Wait};
use cudarc::driver::sys::{self as cu, CUresult};
use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;

/// A call of the user's, for messages.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub name: &'static str,
    pub origin: Origin,
}

impl Site {
    #[track_caller]
    pub fn caller(name: &'static str) -> Self {
        Self {
            name,
            origin: Origin::caller(),
        }
    }

    pub const fn routine(name: &'static str) -> Self {
        Self {
            name,
            origin: Origin::Routine(name),
        }
    }

    /// CUDA reports a failure on any stream to whichever call comes next.
    #[inline]
    pub(super) fn expect<T>(self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            job::fatal(format_args!(
                "{self}: {error}; earlier work on this PE's GPU may be the cause"
            ))
        })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            Origin::Source(location) => write!(f, "{} at {location}", self.name),
            Origin::Routine(name) => f.write_str(name),
        }
    }
}

/// A handle of the driver, which any thread may use.
#[derive(PartialEq)]
pub(super) struct Handle<T>(pub *mut T);

// SAFETY: the driver's calls are thread-safe, and nothing here reads through the pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// Creates a stream that lasts for good, and does not wait for the default one. It has the highest
/// priority, since PEs wait for what runs on it.
pub(super) fn new_stream() -> Result<Handle<cu::CUstream_st>> {
    let flags = cu::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: it only stores a handle. The driver clamps the priority.
    unsafe { cuda_get!(cuStreamCreateWithPriority(_, flags, -100)) }.map(Handle)
}

/// A point in a stream's work.
pub(super) struct Event(Handle<cu::CUevent_st>);

impl Event {
    pub fn new() -> Result<Self> {
        let flags = cu::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: it only stores a handle.
        unsafe { cuda_get!(cuEventCreate(_, flags)) }.map(|event| Self(Handle(event)))
    }

    pub fn has_passed(&self) -> Result<bool> {
        // SAFETY: the event is live.
        is_ready("cuEventQuery", unsafe { cu::cuEventQuery(self.0.0) })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is live. The driver keeps it for as long as a stream needs it.
        _ = unsafe { cuda!(cuEventDestroy_v2(self.0.0)) };
    }
}

#[inline]
pub(super) fn is_ready(function: &str, result: CUresult) -> Result<bool> {
    match result {
        CUresult::CUDA_ERROR_NOT_READY => Ok(false),
        result => super::driver::check(function, result).map(|()| true),
    }
}

/// A live stream, while the GPU's context is current and the library works for one call.
///
/// The `unsafe` methods need their memory to stay valid until the stream has passed them.
#[derive(Clone, Copy)]
pub(crate) struct Queue {
    stream: cu::CUstream,
    pub site: Site,
}

impl Queue {
    /// # Safety
    /// The stream outlives the queue.
    pub(super) unsafe fn new(stream: cu::CUstream, site: Site) -> Self {
        Self { stream, site }
    }

    pub(super) fn is_idle(self) -> bool {
        // SAFETY: the stream is live.
        let result = unsafe { cu::cuStreamQuery(self.stream) };
        self.site.expect(is_ready("cuStreamQuery", result))
    }

    /// Waits for all that is on the stream, and serves other PEs meanwhile.
    pub fn wait(self) {
        let describe = || format!("a CUDA stream, in {}", self.site);
        wait::until(Wait::new(On::Network, &describe), || self.is_idle());
    }

    pub(super) fn record(self, event: &Event) {
        // SAFETY: both are live.
        self.site
            .expect(unsafe { cuda!(cuEventRecord(event.0.0, self.stream)) });
    }

    /// Holds later work back until the event has passed.
    pub(super) fn follow(self, event: &Event) {
        // SAFETY: both are live.
        self.site
            .expect(unsafe { cuda!(cuStreamWaitEvent(self.stream, event.0.0, 0)) });
    }

    /// Holds later work back until `other` has done what it has now.
    pub(super) fn follow_stream(self, other: Self) {
        if other.stream != self.stream && !other.is_idle() {
            let event = self.site.expect(Event::new());
            other.record(&event);
            self.follow(&event);
        }
    }

    /// Starts a transfer between local spaces. The driver may read pageable memory at once.
    pub(super) unsafe fn copy(self, transfer: Transfer) {
        let Transfer {
            from,
            to,
            block,
            count,
        } = transfer;
        let is_pitch = |side: Side| (block as isize..=i32::MAX as isize).contains(&side.stride);
        let kind = |memory: Memory| match memory.space {
            Space::Host => cu::CUmemorytype::CU_MEMORYTYPE_HOST,
            _ => cu::CUmemorytype::CU_MEMORYTYPE_UNIFIED,
        };
        let [source, target] = [from, to].map(|side| side.first.address as u64);
        // SAFETY: the conditions are the caller's.
        self.site.expect(unsafe {
            if let (Space::Host, Space::Host) = (from.first.space, to.first.space) {
                let copy = |part: Transfer| {
                    part.to
                        .first
                        .region(block)
                        .copy_from(part.from.first.source(block))
                };
                return transfer.blocks().for_each(copy);
            } else if count == 1 {
                cuda!(cuMemcpyAsync(target, source, block, self.stream))
            } else if is_pitch(from) && is_pitch(to) {
                let copy = cu::CUDA_MEMCPY2D {
                    srcXInBytes: 0,
                    srcY: 0,
                    srcMemoryType: kind(from.first),
                    srcHost: from.first.as_ptr().cast(),
                    srcDevice: source,
                    srcArray: null_mut(),
                    srcPitch: from.stride as usize,
                    dstXInBytes: 0,
                    dstY: 0,
                    dstMemoryType: kind(to.first),
                    dstHost: to.first.as_ptr().cast(),
                    dstDevice: target,
                    dstArray: null_mut(),
                    dstPitch: to.stride as usize,
                    WidthInBytes: block,
                    Height: count,
                };
                cuda!(cuMemcpy2DAsync_v2(&copy, self.stream))
            } else {
                return transfer.blocks().for_each(|block| self.copy(block));
            }
        });
    }

    pub(super) unsafe fn zero(self, at: u64, len: usize) {
        // SAFETY: the conditions are the caller's.
        self.site
            .expect(unsafe { cuda!(cuMemsetD8Async(at, 0, len, self.stream)) });
    }

    /// Stores a word, after all that the stream has written before.
    pub(super) unsafe fn store(self, at: u64, value: u64) {
        // SAFETY: the conditions are the caller's.
        self.site
            .expect(unsafe { cuda!(cuStreamWriteValue64_v2(self.stream, at, value, 0)) });
    }

    /// Holds later work back until a word meets a condition. No kernel spins for it.
    pub(super) unsafe fn await_word(self, at: u64, how: cu::CUstreamWaitValue_flags, value: u64) {
        // SAFETY: the conditions are the caller's.
        let result = unsafe { cuda!(cuStreamWaitValue64_v2(self.stream, at, value, how as u32)) };
        self.site.expect(result);
    }

    /// Runs a kernel whose parameters are all of 64 bits, with a thread for each of `items` or fewer.
    pub(super) unsafe fn launch<const N: usize>(
        self,
        kernel: &Handle<cu::CUfunc_st>,
        items: usize,
        arguments: [u64; N],
    ) {
        let threads = items.clamp(1, 256) as u32;
        let blocks = items.div_ceil(256).clamp(1, 4096) as u32;
        let mut pointers = arguments
            .each_ref()
            .map(|each| (&raw const *each).cast::<c_void>());
        let (pointers, extra) = (pointers.as_mut_ptr().cast(), null_mut());
        // SAFETY: the conditions are the caller's. The driver copies the arguments.
        self.site.expect(unsafe {
            cuda!(cuLaunchKernel(
                kernel.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                0,
                self.stream,
                pointers,
                extra
            ))
        });
    }
}
