//! What a copy is, without types: equal blocks, from one space of memory to another.

use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use crate::transport::{Ctx, Peer};
use std::ops::Range;

/// Who can reach some memory, and how.
#[derive(Clone, Copy)]
pub(crate) enum Space {
    /// This process's pageable memory, or a neighbour's heap. The driver copies it with the CPU.
    Host,
    /// What this PE's GPU reaches by itself: device memory, a neighbour's too, and pinned host memory.
    Gpu,
    /// The host segment of a PE on another host.
    RemoteHost(&'static Peer, Ctx),
    /// The device segment of a PE that this one does not map.
    RemoteDevice(&'static Peer),
}

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub space: Space,
    /// In a remote space it is an offset.
    pub address: usize,
}

impl Memory {
    pub fn host<T: ?Sized>(start: *const T) -> Self {
        let address = start.cast::<u8>().expose_provenance();
        Self {
            space: Space::Host,
            address,
        }
    }

    /// An offset of a PE's host segment.
    pub fn symmetric(peer: &'static Peer, ctx: Ctx, at: Offset) -> Self {
        let remote = Self {
            space: Space::RemoteHost(peer, ctx),
            address: at.0,
        };
        peer.address(at)
            .map_or(remote, |address| Self::host(address.as_ptr()))
    }

    pub fn gpu(address: u64) -> Self {
        Self {
            space: Space::Gpu,
            address: address as usize,
        }
    }

    pub fn plus(self, bytes: usize) -> Self {
        let address = self.address.wrapping_add(bytes);
        Self { address, ..self }
    }

    pub fn is_local(self) -> bool {
        matches!(self.space, Space::Host | Space::Gpu)
    }

    pub fn remote_pe(self) -> Option<Pe> {
        match self.space {
            Space::RemoteHost(peer, _) | Space::RemoteDevice(peer) => Some(peer.pe()),
            Space::Host | Space::Gpu => None,
        }
    }

    pub fn as_ptr(self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// # Safety
    /// That of [`Region::from_raw`]. Device memory goes only to the NIC.
    pub unsafe fn region<'a>(self, len: usize) -> Region<'a> {
        // SAFETY: the conditions are the caller's.
        unsafe { Region::from_raw(self.as_ptr(), len) }
    }

    /// # Safety
    /// As for [`region`](Self::region).
    pub unsafe fn source<'a>(self, len: usize) -> Source<'a> {
        // SAFETY: the conditions are the caller's.
        unsafe { Source::from_raw(self.as_ptr(), len) }
    }
}

/// Where the blocks of a transfer start, and the distance between them.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub first: Memory,
    pub stride: isize,
}

impl Side {
    fn block(self, index: usize) -> Memory {
        self.first.plus(index.wrapping_mul(self.stride as usize))
    }
}

/// `count` blocks of `block` bytes. Laid end to end they are its *packed* bytes.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub from: Side,
    pub to: Side,
    pub block: usize,
    pub count: usize,
}

impl Transfer {
    pub fn contiguous(from: Memory, to: Memory, len: usize) -> Self {
        let [from, to] = [from, to].map(|first| Side {
            first,
            stride: len as isize,
        });
        Self {
            from,
            to,
            block: len,
            count: 1,
        }
    }

    pub fn len(self) -> usize {
        self.block * self.count
    }

    pub fn is_packed(self, side: Side) -> bool {
        self.count == 1 || side.stride == self.block as isize
    }

    /// The addresses from the lowest block of a side to the end of its highest. There is a block.
    pub fn span(self, side: Side) -> Range<usize> {
        let [first, last] = [0, self.count - 1].map(|index| side.block(index).address);
        first.min(last)..first.max(last) + self.block
    }

    /// Whether the two sides may have a byte in common. Blocks that interleave evenly have none.
    pub fn overlaps(self) -> bool {
        let (from, to) = (self.from, self.to);
        if self.len() == 0 || !from.first.is_local() || !to.first.is_local() {
            return false;
        }
        let (source, target, pitch) = (self.span(from), self.span(to), from.stride.unsigned_abs());
        let shift = source
            .start
            .abs_diff(target.start)
            .checked_rem(pitch)
            .filter(|_| from.stride == to.stride);
        let interleaves =
            shift.is_some_and(|shift| self.block <= shift && shift + self.block <= pitch);
        source.start < target.end && target.start < source.end && !interleaves
    }

    /// One block, if there are no gaps on either side.
    pub fn joined(self) -> Self {
        match self.is_packed(self.from) && self.is_packed(self.to) {
            true => Self::contiguous(self.from.first, self.to.first, self.len()),
            false => self,
        }
    }

    /// Each block as a transfer of its own.
    pub fn blocks(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| {
            Self::contiguous(self.from.block(index), self.to.block(index), self.block)
        })
    }

    /// The transfers that bring a range of the packed bytes from the source into `buffer`.
    pub fn pack(self, range: Range<usize>, buffer: Memory) -> impl Iterator<Item = Self> {
        let (mut position, block) = (range.start, self.block);
        std::iter::from_fn(move || {
            let (skipped, left) = (position % block, range.end - position);
            let (len, count) = match skipped == 0 && left >= block {
                true => (block, left / block),
                false => (left.min(block - skipped), 1),
            };
            let from = Side {
                first: self.from.block(position / block).plus(skipped),
                ..self.from
            };
            let to = Side {
                first: buffer.plus(position - range.start),
                stride: block as isize,
            };
            position += len * count;
            (len > 0).then(|| {
                Self {
                    from,
                    to,
                    block: len,
                    count,
                }
                .joined()
            })
        })
    }

    /// The transfers that bring that range from `buffer` to the target.
    pub fn unpack(self, range: Range<usize>, buffer: Memory) -> impl Iterator<Item = Self> {
        self.reversed().pack(range, buffer).map(Self::reversed)
    }

    fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            ..self
        }
    }
}

/// `0..len` in ranges of at most `step`.
pub(super) fn steps(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..len)
        .step_by(step)
        .map(move |start| start..len.min(start + step))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(transfers: impl Iterator<Item = Transfer>, memory: &mut [usize]) {
        for Transfer {
            from, to, block, ..
        } in transfers.flat_map(Transfer::blocks)
        {
            memory.copy_within(
                from.first.address..from.first.address + block,
                to.first.address,
            );
        }
    }

    #[test]
    fn packing_and_unpacking_in_any_steps_is_the_transfer() {
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..500 {
            let (block, count) = (random.usize(1..9), random.usize(1..9));
            let [from, to] = [200, 600].map(|address| Side {
                first: Memory::gpu(address),
                stride: random.isize(block as isize..12) * [1, -1][random.usize(..2)],
            });
            let transfer = Transfer {
                from,
                to,
                block,
                count,
            };
            let mut expected: Vec<_> = (0..900).collect();
            let mut memory = expected.clone();
            run([transfer].into_iter(), &mut expected);
            for range in steps(transfer.len(), random.usize(1..30)) {
                run(transfer.pack(range.clone(), Memory::gpu(800)), &mut memory);
                run(transfer.unpack(range, Memory::gpu(800)), &mut memory);
            }
            assert_eq!(memory[..800], expected[..800]);
        }
    }
}
