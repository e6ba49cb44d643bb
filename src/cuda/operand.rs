//! The two ends of a typed transfer, and how they are matched.

use super::gpu::{Gpu, Order};
use super::object::Object;
use super::queue::{Queue, Site};
use super::transfer::{Memory, Side, Transfer};
use crate::sym::{Spacing, check_len};
use crate::{Access, RemoteBlocks, RemoteSlice};
use bytemuck::Pod;
use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice,
};
use std::sync::Arc;

pub(super) mod sealed {
    /// Some elements, wherever they are.
    pub struct Operand<'a> {
        pub(in crate::cuda) first: super::Memory,
        pub(in crate::cuda) len: usize,
        pub(in crate::cuda) spacing: Option<super::Spacing>,
        /// The symmetric device object that has them, if one does.
        pub(in crate::cuda) object: Option<&'a super::Object>,
        /// The stream that orders the uses of a private buffer.
        pub(in crate::cuda) owner: Option<super::Arc<super::CudaStream>>,
    }

    pub trait Sealed<T> {
        /// The elements stay valid for as long as `self` is borrowed.
        fn operand(&mut self) -> Operand<'_>;
    }
}
pub(super) use sealed::{Operand, Sealed};

/// What a transfer can read:
///
/// | memory | as |
/// | --- | --- |
/// | private, on the host | `&[T]`, `&[T; N]`, `&Vec<T>` |
/// | symmetric, on the host | [`RemoteSlice`], [`RemoteBlocks`] |
/// | private, on the GPU | `&CudaSlice<T>`, `&CudaView<T>`, `&CudaViewMut<T>` |
/// | symmetric, on the GPU | [`DeviceRemoteSlice`](super::DeviceRemoteSlice), [`DeviceRemoteBlocks`](super::DeviceRemoteBlocks) |
///
/// On a stream, private device memory stays borrowed for `'env`. A transfer follows the work that
/// `cudarc` knows of on such a buffer. It is sealed.
pub trait Source<'env, T>: Sealed<T> {}

/// What a transfer can write: the mutable forms of a [`Source`]. It is sealed.
pub trait Target<'env, T>: Sealed<T> {}

impl Operand<'_> {
    pub(super) fn new(first: Memory, len: usize) -> Self {
        Self {
            first,
            len,
            spacing: None,
            object: None,
            owner: None,
        }
    }

    #[track_caller]
    pub(super) fn check(&self, gpu: &Gpu) {
        if let Some(owner) = &self.owner {
            gpu.check_context(owner, "buffer");
        }
    }

    /// Orders `queue` behind a buffer's other uses, or has an object wait for `stream`.
    pub(super) fn prepare(&self, queue: Queue, stream: Option<&Arc<CudaStream>>) -> Memory {
        if let Some((object, stream)) = self.object.zip(stream) {
            object.used_on(stream);
        }
        if let Some(owner) = &self.owner {
            // SAFETY: this holds the stream.
            queue.follow_stream(unsafe { Queue::new(owner.cu_stream(), queue.site) });
        }
        self.first
    }
}

/// Copies the elements of `source` to `target`, on `stream` or else at once.
///
/// # Safety
/// Private device memory stays borrowed until the stream has passed this.
#[track_caller]
pub(super) unsafe fn copy<T>(
    gpu: &Gpu,
    stream: Option<&Arc<CudaStream>>,
    site: Site,
    source: Operand,
    target: Operand,
) {
    let transfer = matched(&source, &target, size_of::<T>());
    source.check(gpu);
    target.check(gpu);
    // SAFETY: the stream is borrowed, symmetric objects wait for it, and transfers with host memory end
    // before they return.
    unsafe {
        gpu.run(Order::of(stream), site, |queue| {
            source.prepare(queue, stream);
            target.prepare(queue, stream);
            gpu.transfer(queue, transfer);
        });
    }
}

#[track_caller]
fn matched(source: &Operand, target: &Operand, size: usize) -> Transfer {
    let (spacing, strides) = match (source.spacing, target.spacing) {
        (None, None) => {
            check_len(target.len, source.len);
            return Transfer::contiguous(source.first, target.first, source.len * size);
        }
        (Some(from), None) => {
            from.check_buffer(target.len);
            (from, [from.stride, from.in_buffer()])
        }
        (None, Some(to)) => {
            to.check_buffer(source.len);
            (to, [to.in_buffer(), to.stride])
        }
        (Some(from), Some(to)) => {
            assert!(
                (from.count, from.block) == (to.count, to.block),
                "{} blocks of {} elements cannot be copied to {} of {}",
                from.count,
                from.block,
                to.count,
                to.block
            );
            (from, [from.stride, to.stride])
        }
    };
    // A stride that overflows belongs to a single block.
    let side = |first, stride: usize| Side {
        first,
        stride: stride.wrapping_mul(size) as isize,
    };
    Transfer {
        from: side(source.first, strides[0]),
        to: side(target.first, strides[1]),
        block: spacing.block.wrapping_mul(size),
        count: spacing.count,
    }
}

macro_rules! on_host {
    ($(<$($len:ident)?> $buffer:ty;)*) => {$(
        impl<T: Pod $(, const $len: usize)?> Source<'_, T> for &$buffer {}
        impl<T: Pod $(, const $len: usize)?> Target<'_, T> for &mut $buffer {}

        impl<T: Pod $(, const $len: usize)?> Sealed<T> for &$buffer {
            fn operand(&mut self) -> Operand<'_> {
                Operand::new(Memory::host(self.as_ptr()), self.len())
            }
        }

        impl<T: Pod $(, const $len: usize)?> Sealed<T> for &mut $buffer {
            fn operand(&mut self) -> Operand<'_> {
                Operand::new(Memory::host(self.as_mut_ptr()), self.len())
            }
        }
    )*};
}

on_host! {
    <> [T];
    <> Vec<T>;
    <N> [T; N];
}

macro_rules! on_gpu {
    ($($role:ident: &$($mutable:ident)? : $buffer:ty, $address:ident;)*) => {$(
        impl<'env, 'a: 'env, T: Pod> $role<'env, T> for &'a $($mutable)? $buffer {}

        impl<T: Pod> Sealed<T> for &$($mutable)? $buffer {
            fn operand(&mut self) -> Operand<'_> {
                let (owner, len) = (DeviceSlice::stream(&**self).clone(), DeviceSlice::len(&**self));
                // This has the buffer's own stream wait for its other uses.
                let address = (**self).$address(&owner).0;
                Operand { owner: Some(owner), ..Operand::new(Memory::gpu(address), len) }
            }
        }
    )*};
}

on_gpu! {
    Source: &: CudaSlice<T>, device_ptr;
    Source: &: CudaView<'_, T>, device_ptr;
    Source: &: CudaViewMut<'_, T>, device_ptr;
    Target: &mut: CudaSlice<T>, device_ptr_mut;
    Target: &mut: CudaViewMut<'_, T>, device_ptr_mut;
}

impl<T: Pod, A: Access> Source<'_, T> for RemoteSlice<'_, T, A> {}
impl<T: Pod> Target<'_, T> for RemoteSlice<'_, T> {}

impl<T: Pod, A: Access> Sealed<T> for RemoteSlice<'_, T, A> {
    fn operand(&mut self) -> Operand<'_> {
        let (peer, ctx, offset) = self.first();
        Operand::new(Memory::symmetric(peer, ctx, offset), self.len())
    }
}

impl<T: Pod, A: Access> Source<'_, T> for RemoteBlocks<'_, T, A> {}
impl<T: Pod> Target<'_, T> for RemoteBlocks<'_, T> {}

impl<T: Pod, A: Access> Sealed<T> for RemoteBlocks<'_, T, A> {
    fn operand(&mut self) -> Operand<'_> {
        Operand {
            spacing: Some(self.spacing),
            ..self.span.operand()
        }
    }
}
