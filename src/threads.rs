//! This PE's share of the cores, and with the `rayon` feature a pool of that size.

use crate::{World, transport};

impl World {
    /// How many threads this PE can keep busy: its share of the cores that the PEs on its machine
    /// may use, and at least 1.
    pub fn cores(&self) -> usize {
        cores()
    }
}

fn cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    transport::get().topology.cores.min(allowed)
}

#[cfg(feature = "rayon")]
mod pool {
    use crate::{SymSlice, World, job};
    use bytemuck::Pod;
    use rayon::{ThreadPool, ThreadPoolBuilder};
    use std::sync::LazyLock;

    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let asked = std::env::var("RAYON_NUM_THREADS").ok();
        let asked = asked.and_then(|text| text.parse().ok()).filter(|&n| n > 0);
        let threads = asked.unwrap_or_else(super::cores);
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("symheap-pool-{index}"))
            .build()
            .unwrap_or_else(|error| {
                job::fatal(format_args!(
                    "cannot start a pool of {threads} threads: {error}; set RAYON_NUM_THREADS lower"
                ))
            })
    });

    impl World {
        /// A rayon pool with a thread for each of this PE's [cores](Self::cores), or as many as
        /// `RAYON_NUM_THREADS` says. It starts on first use. Needs the `rayon` feature.
        ///
        /// Rayon's global pool would give every PE a thread for each core that it may run on.
        ///
        /// ```
        /// use symheap::rayon::prelude::*;
        /// # let world = symheap::init()?;
        /// let hits = world.alloc_slice::<u64>(10)?;
        /// world.thread_pool().install(|| {
        ///     (0..1000usize).into_par_iter().for_each(|i| hits.on(0).at(i % 10).add(1));
        /// });
        /// world.barrier(); // completes the workers' operations too
        /// assert_eq!(hits.on(0).at(3).get(), 100 * world.n_pes() as u64);
        /// # Ok::<(), symheap::Error>(())
        /// ```
        pub fn thread_pool(&self) -> &'static ThreadPool {
            &POOL
        }
    }

    impl<T: Pod + Send> SymSlice<T> {
        /// An [exclusive phase](Self::exclusive_phase) whose body runs in this PE's
        /// [pool](World::thread_pool), and so do its parallel iterators. Collective. Needs the
        /// `rayon` feature.
        ///
        /// ```
        /// use symheap::rayon::prelude::*;
        /// # let world = symheap::init()?;
        /// let mut xs = world.alloc_slice_from(&[1.0, 2.0])?;
        /// xs.par_exclusive_phase(|xs| xs.par_iter_mut().for_each(|x| *x *= 2.0));
        /// # assert_eq!(xs.local().to_vec(), [2.0, 4.0]);
        /// # Ok::<(), symheap::Error>(())
        /// ```
        #[track_caller]
        pub fn par_exclusive_phase<R: Send>(
            &mut self,
            body: impl FnOnce(&mut [T]) -> R + Send,
        ) -> R {
            self.exclusive_phase(|slice| POOL.install(|| body(slice)))
        }
    }
}
