//! Chooses the layout of the PEs' memory so that it fits every PE's limits.
//!
//! It depends only on what the PEs have told each other, so all choose alike or fail alike.

use crate::config::{Limits, Settings};
use crate::error::{Bytes, Result, error};
use crate::heap::{HUGE_PAGE, Layout, MAX_ALIGN};

/// The largest default heap where all of it has to be real, locked memory.
const PINNED_HEAP: usize = 512 << 20;
/// The pool where no limit is near: sparse, and pinned.
const POOL: usize = 1 << 30;
const PINNED_POOL: usize = 64 << 20;
/// The smallest pool holds the network's buffers, and windows for each neighbour's messages.
const LEAST_POOL: usize = 16 << 20;
const POOL_PER_NEIGHBOUR: usize = 256 << 10;
/// Even an explicit size leaves this much address space for libraries, stacks and `malloc`.
const SPARE_ADDRESSES: usize = 128 << 20;
/// It leaves this much locked memory for the provider's buffers and the program's private ones.
const SPARE_LOCKED: usize = 16 << 20;
/// Under a lower `ulimit -f`, the heap gets the room of the table for device memory.
const LEAST_FILE_FOR_DEVICES: usize = 256 << 20;

/// One PE's circumstances.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub limits: Limits,
    /// The PEs on its machine, itself included.
    pub sharers: usize,
    /// The PEs whose memory it maps, itself included.
    pub neighbours: usize,
}

#[derive(Clone, Copy)]
enum Limit {
    AddressSpace,
    FileSize,
    Locked,
    Memory,
}

impl Member {
    fn bytes_of(&self, limit: Limit) -> usize {
        match limit {
            Limit::AddressSpace => self.limits.address_space,
            Limit::FileSize => self.limits.file_size,
            Limit::Locked => self.limits.locked,
            Limit::Memory => self.limits.memory,
        }
    }

    /// How much of a limit a layout needs.
    fn need(&self, limit: Limit, layout: &Layout) -> usize {
        match limit {
            // Aligning a mapping takes more only for a moment.
            Limit::AddressSpace => (layout.len().saturating_mul(self.neighbours))
                .saturating_add(self.limits.mapped + layout.align.max(SPARE_ADDRESSES)),
            Limit::FileSize => layout.len(),
            Limit::Locked => layout.registered_len() + SPARE_LOCKED,
            Limit::Memory => layout.registered_len().saturating_mul(self.sharers),
        }
    }

    /// The length that a default may take under a limit. Half is left for the rest of the program.
    fn allowance(&self, limit: Limit, rails: usize) -> usize {
        let bytes = self.bytes_of(limit);
        match limit {
            Limit::AddressSpace => bytes.saturating_sub(self.limits.mapped) / 2 / self.neighbours,
            Limit::FileSize => bytes,
            // Each rail's registration is counted anew.
            Limit::Locked => bytes / 2 / rails,
            Limit::Memory => bytes / 2 / self.sharers,
        }
    }

    fn describe(&self, limit: Limit) -> String {
        let bytes = Bytes(self.bytes_of(limit));
        match limit {
            Limit::AddressSpace => format!(
                "address space for the {} PE(s) of the host, but `ulimit -v` allows {bytes}",
                self.neighbours
            ),
            Limit::FileSize => format!("a memory file, but `ulimit -f` allows {bytes}"),
            Limit::Locked => {
                format!("memory that the provider pins, but `ulimit -l` allows {bytes}")
            }
            Limit::Memory => format!(
                "memory that the provider pins for the {} PE(s) of the machine, but it or its control group has {bytes}",
                self.sharers
            ),
        }
    }
}

pub(super) struct Sizing {
    /// By rank.
    members: Vec<Member>,
    /// The heap that the user asked for.
    explicit: Option<usize>,
    globals: usize,
    /// The most rails that the settings allow.
    rails: usize,
}

impl Sizing {
    pub fn new(members: Vec<Member>, settings: &Settings, globals: usize) -> Self {
        let rails = settings.domains.iter().map(|one| one.split('+').count());
        Self {
            members,
            explicit: settings.heap_size,
            globals,
            rails: rails.max().unwrap_or(1),
        }
    }

    /// The layout if only touched pages cost memory.
    pub fn sparse(&self) -> Result<Layout> {
        let share = |member: &Member| member.limits.memory / member.sharers;
        let heap = self
            .members
            .iter()
            .map(share)
            .min()
            .expect("a job has a PE");
        let limits = [Limit::AddressSpace, Limit::FileSize];
        let layout = self.fit(limits, Layout::len, heap, POOL)?;
        let aligned = Layout {
            align: MAX_ALIGN,
            ..layout.clone()
        };
        Ok(self.check(limits, &aligned).map_or(layout, |()| aligned))
    }

    /// The layout if the provider pins what is registered. It fits in a mapping made for `sparse`.
    pub fn pinned(&self, sparse: &Layout) -> Result<Layout> {
        let layout = self.fit(
            [Limit::Locked, Limit::Memory],
            Layout::registered_len,
            sparse.heap.len().min(PINNED_HEAP),
            sparse.pool.len().min(PINNED_POOL),
        )?;
        Ok(Layout {
            align: sparse.align,
            ..layout
        })
    }

    /// A layout with at most `pool` bytes of pool and, unless the user has chosen, `heap` of heap.
    /// `measure` gives the part of a layout that counts against the limits.
    fn fit(
        &self,
        limits: [Limit; 2],
        measure: fn(&Layout) -> usize,
        heap: usize,
        mut pool: usize,
    ) -> Result<Layout> {
        let (mut allowance, mut neighbours) = (usize::MAX, 0);
        for member in &self.members {
            pool = pool.min(member.limits.pool);
            neighbours = neighbours.max(member.neighbours - 1);
            for limit in limits {
                allowance = allowance.min(member.allowance(limit, self.rails));
            }
        }
        let windows = (neighbours * POOL_PER_NEIGHBOUR).next_multiple_of(HUGE_PAGE);
        let least_pool = pool.min(LEAST_POOL + windows);
        let pool = (allowance / 8 / HUGE_PAGE * HUGE_PAGE).clamp(least_pool, pool);
        let is_roomy = |member: &Member| member.limits.file_size >= LEAST_FILE_FOR_DEVICES;
        let has_device_table = self.members.iter().all(is_roomy);
        let heap = self.explicit.unwrap_or_else(|| {
            most_huge_pages(heap, |heap| {
                let layout = Layout::new(heap, self.globals, pool, has_device_table);
                measure(&layout) <= allowance && self.check(limits, &layout).is_ok()
            })
        });
        let with_pool = |pool| {
            let layout = Layout::new(heap, self.globals, pool, has_device_table);
            self.check(limits, &layout).map(|()| layout)
        };
        with_pool(pool).or_else(|_| with_pool(least_pool))
    }

    fn check(&self, limits: [Limit; 2], layout: &Layout) -> Result<()> {
        for (pe, member) in self.members.iter().enumerate() {
            for limit in limits {
                let need = member.need(limit, layout);
                if need > member.bytes_of(limit) {
                    let advice = match layout.heap.len() > HUGE_PAGE {
                        true => ", or lower SHMEM_SYMMETRIC_SIZE",
                        false => "",
                    };
                    return Err(error!(
                        System,
                        "with a heap of {}, PE {pe} needs {} of {}; raise that limit{advice}",
                        Bytes(layout.heap.len()),
                        Bytes(need),
                        member.describe(limit)
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The longest run of huge pages up to `most` bytes that `fits`, but at least one page.
fn most_huge_pages(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most / HUGE_PAGE);
    while low < high {
        let middle = (low + high).div_ceil(2);
        match fits(middle * HUGE_PAGE) {
            true => low = middle,
            false => high = middle - 1,
        }
    }
    low * HUGE_PAGE
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn host(pes: usize, limits: Limits, explicit: Option<usize>) -> Sizing {
        let member = Member {
            limits,
            sharers: pes,
            neighbours: pes,
        };
        Sizing {
            members: vec![member; pes],
            explicit,
            globals: 0,
            rails: 1,
        }
    }

    fn unlimited(memory: usize) -> Limits {
        Limits {
            memory,
            address_space: usize::MAX,
            mapped: 0,
            file_size: usize::MAX,
            locked: usize::MAX,
            pool: usize::MAX,
        }
    }

    #[test]
    fn a_share_is_a_whole_number_of_huge_pages() {
        let share = |memory, pes| {
            host(pes, unlimited(memory), None)
                .sparse()
                .unwrap()
                .heap
                .len()
        };
        assert_eq!(share(100 * MIB, 3), 32 * MIB);
        assert_eq!(share(MIB, 8), 2 * MIB);
        assert!(Limits::own().memory >= HUGE_PAGE);
    }

    #[test]
    fn a_pinned_default_takes_at_most_half_of_the_memory_and_an_explicit_size_all() {
        let pinned = |memory, explicit| {
            let sizing = host(64, unlimited(memory), explicit);
            sizing.pinned(&sizing.sparse().unwrap())
        };
        assert_eq!(pinned(1 << 40, None).unwrap().heap.len(), PINNED_HEAP);
        assert_eq!(pinned(16 << 30, None).unwrap().registered_len(), 128 * MIB);
        assert!(pinned(16 << 30, Some(200 * MIB)).is_ok());
        let refusal = pinned(16 << 30, Some(250 * MIB)).unwrap_err().to_string();
        assert!(refusal.contains("control group has 16.0 GiB"), "{refusal}");
    }

    #[test]
    fn any_layout_fits_its_limits_and_a_pinned_one_fits_the_mapping() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut fitted = 0;
        for _ in 0..2000 {
            let pes = random.usize(1..20);
            let mut size = |from: u32, to: u32| {
                let least = 1 << random.u32(from..to);
                random.usize(least..2 * least)
            };
            let limits = Limits {
                memory: size(28, 40),
                address_space: size(28, 42),
                mapped: size(20, 28),
                file_size: size(23, 40),
                locked: size(23, 36),
                pool: usize::MAX,
            };
            let explicit = Some(size(10, 32)).filter(|size| size % 2 == 0);
            let sizing = host(pes, limits, explicit);
            let Ok(sparse) = sizing.sparse() else {
                continue;
            };
            assert!(sparse.len() <= limits.file_size);
            assert!(limits.mapped + pes * sparse.len() + sparse.align <= limits.address_space);
            assert!(sparse.align >= sparse.heap.len().min(MAX_ALIGN));
            let Ok(pinned) = sizing.pinned(&sparse) else {
                continue;
            };
            assert!(pinned.len() <= sparse.len());
            assert!(pinned.registered_len() < limits.locked);
            assert!(pes * pinned.registered_len() <= limits.memory);
            fitted += 1;
        }
        assert!(fitted > 500, "{fitted}");
    }
}
