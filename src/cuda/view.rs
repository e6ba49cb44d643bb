//! Views of one member's copy of a device object.

use super::gpu::Order;
use super::object::Object;
use super::operand::{self, Operand, Sealed, Source, Target};
use super::queue::{Queue, Site};
use super::stream::Stream;
use super::transfer::Memory;
use crate::sym::{Marker, Spacing, check_index, check_range};
use crate::{Access, Cmp, ReadWrite, Signal};
use bytemuck::Pod;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

/// Consecutive elements of a device object on one PE, which may be this one.
///
/// # Panics
/// A transfer panics if its two ends differ in length.
#[must_use = "a view does nothing by itself"]
pub struct DeviceRemoteSlice<'a, T, A: Access = ReadWrite> {
    pub(super) object: &'a Object,
    pub(super) pe: usize,
    /// In bytes, from the object's start.
    pub(super) at: usize,
    len: usize,
    marker: Marker<'a, T, A>,
}

/// Evenly spaced blocks of a device object on one PE, as [`RemoteBlocks`](crate::RemoteBlocks) are of a
/// host's.
#[must_use = "a view does nothing by itself"]
pub struct DeviceRemoteBlocks<'a, T, A: Access = ReadWrite> {
    span: DeviceRemoteSlice<'a, T, A>,
    spacing: Spacing,
}

/// One element of a device object on one PE. A `u64` can serve as a signal.
#[must_use = "a view does nothing by itself"]
pub struct DeviceRemote<'a, T, A: Access = ReadWrite>(DeviceRemoteSlice<'a, T, A>);

impl<'a, T: Pod, A: Access> DeviceRemoteSlice<'a, T, A> {
    #[track_caller]
    pub(super) fn new(object: &'a Object, pe: usize, len: usize) -> Self {
        object.team().peer(pe);
        Self {
            object,
            pe,
            at: 0,
            len,
            marker: PhantomData,
        }
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// One element.
    ///
    /// # Panics
    /// If it is out of range.
    #[track_caller]
    pub fn at(self, index: usize) -> DeviceRemote<'a, T, A> {
        check_index(index, self.len);
        DeviceRemote(self.slice(index..=index))
    }

    /// A range of the elements.
    ///
    /// # Panics
    /// If it is out of range.
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let range = check_range(range, self.len);
        Self {
            at: self.at + range.start * size_of::<T>(),
            len: range.len(),
            ..self
        }
    }

    /// Every `stride`th element, starting with the first.
    ///
    /// # Panics
    /// If `stride` is 0.
    #[track_caller]
    pub fn strided(self, stride: usize) -> DeviceRemoteBlocks<'a, T, A> {
        self.blocks(1, stride)
    }

    /// As many blocks of `block` elements as fit, starting `stride` apart.
    ///
    /// # Panics
    /// If `block` is 0 or more than `stride`.
    #[track_caller]
    pub fn blocks(self, block: usize, stride: usize) -> DeviceRemoteBlocks<'a, T, A> {
        DeviceRemoteBlocks {
            span: self,
            spacing: Spacing::new(self.len, block, stride),
        }
    }

    fn memory(self) -> Memory {
        self.object.on(self.pe, self.at)
    }

    fn span(self) -> Self {
        self
    }

    fn packed(self) -> Self {
        self
    }
}

impl<'a, T: Pod, A: Access> DeviceRemoteBlocks<'a, T, A> {
    /// The number of elements in all blocks.
    pub fn len(self) -> usize {
        self.spacing.len()
    }

    /// Whether no block fits.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Spaces the blocks at the other end of a transfer too, if that is a buffer.
    ///
    /// # Panics
    /// If `stride` is less than the length of a block.
    #[track_caller]
    pub fn local_stride(self, stride: usize) -> Self {
        Self {
            spacing: self.spacing.with_local_stride(stride),
            ..self
        }
    }

    fn span(self) -> DeviceRemoteSlice<'a, T, A> {
        self.span
    }

    fn packed(self) -> Self {
        self.local_stride(self.spacing.block)
    }
}

impl<T: Pod, A: Access> Sealed<T> for DeviceRemoteSlice<'_, T, A> {
    fn operand(&mut self) -> Operand<'_> {
        Operand {
            object: Some(self.object),
            ..Operand::new(self.memory(), self.len)
        }
    }
}

impl<T: Pod, A: Access> Sealed<T> for DeviceRemoteBlocks<'_, T, A> {
    fn operand(&mut self) -> Operand<'_> {
        Operand {
            spacing: Some(self.spacing),
            ..self.span.operand()
        }
    }
}

macro_rules! transfers {
    ($($view:ident),*) => {$(
        impl<T: Pod, A: Access> Source<'_, T> for $view<'_, T, A> {}
        impl<T: Pod> Target<'_, T> for $view<'_, T> {}

        impl<T: Pod, A: Access> $view<'_, T, A> {
            /// Reads the elements into `target`.
            #[track_caller]
            pub fn get<'env>(mut self, mut target: impl Target<'env, T>) {
                let (gpu, site) = (self.span().object.gpu, Site::caller("get"));
                // SAFETY: the copy ends before it returns.
                unsafe { operand::copy::<T>(gpu, None, site, self.operand(), target.operand()) };
            }

            /// Does a [`get`](Self::get) on a stream.
            #[track_caller]
            pub fn get_on<'env>(self, stream: &Stream<'env>, target: impl Target<'env, T>) {
                stream.copy(self, target);
            }

            /// Reads the elements into a new vector.
            #[track_caller]
            #[must_use]
            pub fn to_vec(self) -> Vec<T> {
                let mut values = bytemuck::zeroed_vec(self.len());
                self.packed().get(&mut values);
                values
            }
        }

        impl<T: Pod> $view<'_, T> {
            /// Writes the elements of `source`. They have arrived when it returns.
            #[track_caller]
            pub fn put<'env>(mut self, mut source: impl Source<'env, T>) {
                let (gpu, site) = (self.span().object.gpu, Site::caller("put"));
                // SAFETY: the copy ends before it returns.
                unsafe { operand::copy::<T>(gpu, None, site, source.operand(), self.operand()) };
            }

            /// Does a [`put`](Self::put) on a stream.
            #[track_caller]
            pub fn put_on<'env>(self, stream: &Stream<'env>, source: impl Source<'env, T>) {
                stream.copy(source, self);
            }

            /// Does a [`put`](Self::put), and then updates `word`. Whoever sees that sees the elements.
            #[track_caller]
            pub fn put_signal<'env>(self, source: impl Source<'env, T>, word: DeviceRemote<'_, u64>, signal: Signal) {
                self.put(source);
                word.signal(signal);
            }

            /// Does a [`put_signal`](Self::put_signal) on a stream.
            #[track_caller]
            pub fn put_signal_on<'env>(
                self,
                stream: &Stream<'env>,
                source: impl Source<'env, T>,
                word: DeviceRemote<'_, u64>,
                signal: Signal,
            ) {
                self.put_on(stream, source);
                word.signal_on(stream, signal);
            }
        }
    )*};
}
transfers!(DeviceRemoteSlice, DeviceRemoteBlocks);

impl<T: Pod, A: Access> DeviceRemote<'_, T, A> {
    /// Reads the element.
    #[track_caller]
    #[must_use]
    pub fn get(self) -> T {
        let mut value = [T::zeroed()];
        self.0.get(&mut value);
        value[0]
    }

    /// The element's address for a kernel on `stream`, if this PE maps it. The object's memory is not
    /// reused before that stream has done what it has when the object is dropped.
    pub fn address(self, stream: &Stream<'_>) -> Option<u64> {
        self.0.object.used_on(&stream.cuda);
        Some(self.0.memory())
            .filter(|memory| memory.is_local())
            .map(|memory| memory.address as u64)
    }
}

impl<T: Pod> DeviceRemote<'_, T> {
    /// Writes the element. It has arrived when this returns.
    #[track_caller]
    pub fn put(self, value: T) {
        self.0.put(&[value]);
    }
}

impl DeviceRemote<'_, u64> {
    /// Updates the word atomically.
    #[track_caller]
    pub fn signal(self, signal: Signal) {
        // SAFETY: `run` keeps the word.
        self.run(None, Site::caller("signal"), |queue, word| unsafe {
            self.0.object.gpu.signal(queue, word, signal)
        });
    }

    /// Does a [`signal`](Self::signal) after all that is on a stream.
    #[track_caller]
    pub fn signal_on(self, stream: &Stream<'_>, signal: Signal) {
        let site = Site::caller("a signal on a stream");
        // SAFETY: `run` keeps the word.
        self.run(Some(stream), site, |queue, word| unsafe {
            self.0.object.gpu.signal(queue, word, signal)
        });
    }

    /// Returns the word once it compares so with `value`.
    #[track_caller]
    pub fn wait_until(self, cmp: Cmp, value: u64) -> u64 {
        // SAFETY: `run` keeps the word.
        self.run(None, Site::caller("wait_until"), |queue, word| unsafe {
            self.0.object.gpu.poll_signal(queue, word, cmp, value)
        })
    }

    /// Holds later work on a stream back until the word compares so with `value`. No kernel spins for it.
    ///
    /// It returns at once for `Eq`, `Ne` 0, and `Ge` or `Gt` on numbers below 2⁶³, if the word is this
    /// PE's and none of its device teams spans hosts. Otherwise the calling thread waits.
    #[track_caller]
    pub fn wait_until_on(self, stream: &Stream<'_>, cmp: Cmp, value: u64) {
        // SAFETY: `run` keeps the word.
        self.run(
            Some(stream),
            Site::caller("a wait on a stream"),
            |queue, word| unsafe {
                self.0.object.gpu.await_signal(queue, word, cmp, value);
            },
        );
    }

    /// Runs `body`, whose word stays valid until its stream has passed it.
    fn run<R>(
        self,
        stream: Option<&Stream<'_>>,
        site: Site,
        body: impl FnOnce(Queue, Memory) -> R,
    ) -> R {
        let (object, stream) = (self.0.object, stream.map(|stream| &stream.cuda));
        stream.inspect(|stream| object.used_on(stream));
        // SAFETY: the stream is borrowed.
        unsafe {
            object.gpu.run(Order::of(stream), site, |queue| {
                body(queue, self.0.memory())
            })
        }
    }
}

macro_rules! plain {
    ($($view:ident [$($span:tt)?];)*) => {$(
        impl<T, A: Access> Clone for $view<'_, T, A> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T, A: Access> Copy for $view<'_, T, A> {}

        impl<T, A: Access> fmt::Debug for $view<'_, T, A> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let span = &self$(.$span)?;
                write!(f, "{}({} elements on member {})", stringify!($view), span.len, span.pe)
            }
        }
    )*};
}

plain! {
    DeviceRemoteSlice [];
    DeviceRemoteBlocks [span];
    DeviceRemote [0];
}
