//! RMA on device memory, through windows that the NIC reads and writes.
//!
//! The offsets here are those of the device segment. The conditions of the `unsafe` functions are
//! those of the [module](super), but the local bytes may also lie in an open window. The remote
//! ones lie in one window whose keys have been learnt.

use super::submit::with_network;
use crate::error::Result;
use crate::heap::{DEVICE_SPACE, Region, Source};
use crate::transport::base::completion::Completion;
use crate::transport::base::context::Ctx;
use crate::transport::base::loan::Loan;
use crate::transport::base::peer::Peer;
use crate::transport::progress::transport::{self, Transport};

impl Transport {
    /// Registers memory of a GPU as the window at `at`, and returns the keys that other PEs need.
    /// The job spans hosts.
    pub fn open_window(&self, at: usize, memory: Region<'static>, gpu: i32) -> Result<Vec<u8>> {
        self.with_open_engine(|engine| {
            (engine.network().endpoint()).open_window(DEVICE_SPACE + at, memory, gpu)
        })
    }
}

impl Peer {
    /// Learns the keys to this PE's window at `at`. The caller's own must be open.
    pub fn learn_window(&self, at: usize, keys: &[u8]) -> Result<()> {
        transport::get().with_open_engine(|engine| {
            (engine.network().endpoint()).learn_window(self.pe(), DEVICE_SPACE + at, keys)
        })
    }

    pub unsafe fn write_window(&self, at: usize, from: Source, done: &Completion) {
        with_network(|network| {
            // SAFETY: the module's conditions.
            let (bytes, now) = (
                unsafe { Loan::new(from, Some(done)) },
                transport::get().now(),
            );
            network.write(self.pe(), Ctx::DEFAULT, DEVICE_SPACE + at, bytes, now);
        });
    }

    pub unsafe fn read_window(&self, at: usize, to: Region, done: &Completion) {
        with_network(|network| {
            // SAFETY: the module's conditions.
            let (room, now) = (unsafe { Loan::new(to, Some(done)) }, transport::get().now());
            network.read(self.pe(), Ctx::DEFAULT, DEVICE_SPACE + at, room, now);
        });
    }
}
