//! This PE's GPU, which is opened once, and the operations that it does by itself.

use super::driver::{self, Entered, cuda};
use super::kernels::Kernels;
use super::neighbours::Neighbours;
use super::queue::{self, Event, Handle, Queue, Site};
use super::segment::Segment;
use super::transfer::{Memory, Space};
use crate::error::Result;
use crate::lock::Lock;
use crate::team::Allocation;
use crate::transport::{self, Peer, wait};
use crate::{Signal, job, runtime, trace};
use cudarc::driver::sys::{self as cu, CUresult};
use cudarc::driver::{CudaContext, CudaStream};
use std::sync::{Arc, Mutex, OnceLock};

static GPU: OnceLock<Result<Gpu>> = OnceLock::new();

/// When an operation runs.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Now, and to its end.
    Blocking,
    /// After the work that a stream has.
    On(cu::CUstream),
}

impl Order {
    pub(super) fn of(stream: Option<&Arc<CudaStream>>) -> Self {
        stream.map_or(Self::Blocking, |stream| Self::On(stream.cu_stream()))
    }
}

pub(crate) struct Gpu {
    pub(super) context: Arc<CudaContext>,
    pub(super) segment: Segment,
    pub(super) neighbours: Neighbours,
    pub(super) kernels: Kernels,
    /// The streams of blocking operations that are not in use.
    spare_streams: Lock<Vec<Handle<cu::CUstream_st>>>,
    /// Dropped objects that streams were still using, each with the ends of that work.
    dropped: Mutex<Vec<(Allocation, Vec<Event>)>>,
    /// The last call that left work on a stream of the program's.
    last_site: Lock<Option<Site>>,
}

impl Gpu {
    /// Only the first call loads CUDA, and its result stands.
    pub(super) fn open() -> Result<&'static Self> {
        GPU.get_or_init(Self::new).as_ref().map_err(Clone::clone)
    }

    pub fn if_open() -> Option<&'static Self> {
        GPU.get()?.as_ref().ok()
    }

    fn new() -> Result<Self> {
        let context = driver::open()?;
        // Other PEs need this one's GPU until it has finalised.
        runtime::watch_exit_again();
        _ = wait::ALSO_CHECK.set(|| _ = Self::if_open().inspect(|gpu| gpu.check()));
        let segment = Segment::new(context.cu_device())?;
        Ok(Self {
            neighbours: Neighbours::new(context.cu_device(), &segment)?,
            kernels: Kernels::load()?,
            spare_streams: Lock::new(vec![queue::new_stream()?, queue::new_stream()?]),
            dropped: Mutex::default(),
            last_site: Lock::new(None),
            segment,
            context,
        })
    }

    pub(super) fn enter(&self, site: Site) -> Entered {
        site.expect(Entered::new(&self.context))
    }

    /// Runs `body` with a stream that nothing else uses, and waits for what it starts.
    pub fn blocking<R>(&self, site: Site, body: impl FnOnce(Queue) -> R) -> R {
        transport::get().assert_open();
        let _span = trace::begin(|| trace::Event::new(trace::Kind::Wait, site.name, site.origin));
        let (_entered, spare) = (self.enter(site), self.spare_streams.lock().pop());
        let stream = spare.unwrap_or_else(|| site.expect(queue::new_stream()));
        // SAFETY: the stream is never destroyed.
        let queue = unsafe { Queue::new(stream.0, site) };
        let result = body(queue);
        queue.wait();
        self.spare_streams.lock().push(stream);
        result
    }

    /// Runs `body` as [`blocking`](Self::blocking) does, or with a stream of the program's.
    ///
    /// # Safety
    /// That stream is live, and belongs to this GPU's context.
    pub unsafe fn run<R>(&self, order: Order, site: Site, body: impl FnOnce(Queue) -> R) -> R {
        let Order::On(stream) = order else {
            return self.blocking(site, body);
        };
        let _span = trace::begin(|| trace::Event::new(trace::Kind::Wait, site.name, site.origin));
        let _entered = self.enter(site);
        // SAFETY: the conditions are the caller's.
        let result = body(unsafe { Queue::new(stream, site) });
        *self.last_site.lock() = Some(site);
        result
    }

    /// Panics if the stream of some `thing` of the program's is not on this GPU.
    #[track_caller]
    pub(super) fn check_context(&self, stream: &CudaStream, thing: &str) {
        assert!(
            stream.context().cu_ctx() == self.context.cu_ctx(),
            "the {thing} belongs to a context on GPU {}, but this PE uses the primary one of GPU {}",
            stream.context().ordinal(),
            self.context.ordinal()
        );
    }

    /// The offset of an address of this PE's part.
    #[cfg(feature = "bridge")]
    pub fn offset_of(&self, address: usize) -> usize {
        address - self.segment.base as usize
    }

    /// Where some memory of this process lies.
    #[cfg(feature = "bridge")]
    pub fn locate(&self, address: usize, site: Site) -> Memory {
        use cu::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        let (_entered, mut kind) = (self.enter(site), 0u32);
        let is_on_gpu = self.segment.offset_of(address).is_some() || {
            // SAFETY: it only stores a number, and fails for memory that the driver does not know.
            unsafe {
                cu::cuPointerGetAttribute(
                    (&raw mut kind).cast(),
                    CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                    address as u64,
                )
            };
            kind == cu::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32
        };
        let space = if is_on_gpu { Space::Gpu } else { Space::Host };
        Memory { space, address }
    }

    /// Waits for every stream of this process on the GPU.
    pub fn synchronize(&self, site: Site) {
        let _entered = self.enter(site);
        // SAFETY: it takes nothing.
        site.expect(unsafe { cuda!(cuCtxSynchronize()) });
    }

    /// An offset of a PE's device segment.
    #[inline]
    pub fn on(&self, peer: &'static Peer, offset: usize) -> Memory {
        match self.neighbours.base(peer.pe()) {
            Some(base) => Memory::gpu(base).plus(offset),
            None => Memory {
                space: Space::RemoteDevice(peer),
                address: offset,
            },
        }
    }

    /// Updates a signal after all that is on the stream.
    ///
    /// # Safety
    /// It is an aligned word that stays valid until the stream has passed this.
    pub(super) unsafe fn signal_here(&self, queue: Queue, word: u64, signal: Signal) {
        // SAFETY: the conditions are the caller's.
        unsafe {
            match signal {
                Signal::Set(value) => queue.store(word, value),
                Signal::Add(value) => queue.launch(&self.kernels.add, 1, [word, value]),
            }
        }
    }

    /// Drops an object once these events have passed.
    pub(super) fn drop_after(&self, object: Allocation, events: Vec<Event>) {
        self.dropped.lock().unwrap().push((object, events));
    }

    /// Lets go of the dropped objects that no stream uses any more, and says whether that is all.
    pub(super) fn release_dropped(&self) -> bool {
        let is_over = |events: &[Event]| events.iter().all(|event| event.has_passed() == Ok(true));
        let mut dropped = self.dropped.lock().unwrap();
        let released: Vec<_> = dropped
            .extract_if(.., |(_, events)| is_over(events))
            .collect();
        let is_all = dropped.is_empty();
        drop((dropped, released));
        is_all
    }

    /// Runs during any long wait. The PE that is waited for may itself be waiting for a signal from a
    /// stream that has failed here, or for memory that this one has dropped.
    fn check(&self) {
        let (Ok(_entered), Some(site)) = (Entered::new(&self.context), *self.last_site.lock())
        else {
            return;
        };
        // SAFETY: the stream is never destroyed.
        let query = |stream: &Handle<_>| unsafe { cu::cuStreamQuery(stream.0) };
        let spare = self
            .spare_streams
            .lock()
            .last()
            .map(|stream| Handle(stream.0));
        let result = spare
            .as_ref()
            .map(query)
            .filter(|&result| result != CUresult::CUDA_ERROR_DEINITIALIZED);
        if let Some(Err(error)) = result.map(|result| queue::is_ready("cuStreamQuery", result)) {
            job::fatal(format_args!(
                "{error}; the last call on a stream was {site}"
            ));
        }
        self.release_dropped();
    }
}
