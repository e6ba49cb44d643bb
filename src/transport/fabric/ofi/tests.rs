//! An endpoint outside any job, and with it a test of raw keys. No provider over TCP has those, so
//! the test adds them to the provider's tables.

use super::choice::Placement;
use super::fabric::Fabric;
use super::provider::Provider;
use super::rail::EndpointAddress;
use crate::config::Settings;
use crate::heap::{MemoryFile, Offset, Region};
use crate::job::Pe;
use crate::transport::fabric::endpoint::{Endpoint, Operation, Post};
use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use symheap_libfabric_sys as fi;

/// An endpoint on loopback that knows nobody, and its memory.
pub(crate) fn lone_endpoint(settings: &Settings) -> (Fabric, Region<'static>) {
    const LEN: usize = 2 << 20;
    let file = MemoryFile::create().unwrap();
    file.set_len(LEN).unwrap();
    let memory = Box::leak(Box::new(file.map(LEN, LEN).unwrap())).region();
    let provider = Provider::choose(settings, &Placement::alone()).unwrap();
    (Fabric::open(provider, memory).unwrap(), memory)
}

impl Fabric {
    pub(crate) fn first_address(&self) -> EndpointAddress {
        self.rails[0].own_address().unwrap()
    }

    /// Makes `address` PE 0.
    pub(crate) fn aim_at(&mut self, address: EndpointAddress) {
        self.rails[0].add_peer(address).unwrap();
    }

    /// Runs an operation on PE 0 until it finishes. A provider may answer a wrong key with silence.
    pub(crate) fn run(&mut self, operation: Operation<'static>, patience: Duration) {
        let (token, rail, pe) = (0, 0, Pe(0));
        let (mut posted, mut finished, start) = (false, Vec::new(), Instant::now());
        while !posted || (finished.is_empty() && start.elapsed() < patience) {
            // SAFETY: the bytes last for good.
            posted = posted
                || unsafe {
                    self.post(Post {
                        token,
                        rail,
                        pe,
                        operation,
                    })
                }
                .unwrap();
            self.poll(&mut finished).unwrap();
            std::thread::yield_now();
        }
    }
}

static UNMAPPED: AtomicBool = AtomicBool::new(false);

/// A raw key is the real one's complement, three times over.
unsafe extern "C" fn control(object: *mut fi::fid, command: c_int, argument: *mut c_void) -> c_int {
    // SAFETY: each command comes to its own kind of object, with its own kind of argument.
    unsafe {
        match command as u32 {
            fi::FI_GET_RAW_MR => {
                let raw = &*argument.cast::<fi::fi_mr_raw_attr>();
                let key = !(*object.cast::<fi::fid_mr>()).key;
                assert!(*raw.key_size >= 24);
                raw.raw_key.cast::<[u64; 3]>().write_unaligned([key; 3]);
                (*raw.key_size, *raw.base_addr) = (24, 0);
            }
            fi::FI_MAP_RAW_MR => {
                let map = &*argument.cast::<fi::fi_mr_map_raw>();
                assert_eq!(map.key_size, 24);
                *map.key = !map.raw_key.cast::<[u64; 3]>().read_unaligned()[2];
            }
            fi::FI_UNMAP_KEY => UNMAPPED.store(true, Relaxed),
            _ => return -libc::ENOSYS,
        }
    }
    0
}

fn add_raw_keys(mut object: NonNull<fi::fid>) {
    // SAFETY: the object is open, and its new table lasts for good.
    unsafe {
        let mut table = *object.as_ref().ops;
        table.control = Some(control);
        object.as_mut().ops = Box::leak(Box::new(table));
    }
}

#[test]
fn a_key_longer_than_64_bits_is_exchanged_mapped_and_unmapped() {
    let settings = Settings {
        providers: vec!["tcp;ofi_rxm".into()],
        domains: Vec::new(),
        fabric_modes: vec!["raw".into()],
        ..Settings::from_env().unwrap()
    };
    let (mut fabric, memory) = lone_endpoint(&settings);
    let rail = &mut fabric.rails[0];
    add_raw_keys(rail.registration.region.fid());
    add_raw_keys(rail.domain.fid());
    rail.registration.raw_keys = true;

    let address = fabric.first_address();
    assert_eq!(address.key.key.len(), 24);
    fabric.aim_at(address);
    memory.store(0, 9u8);
    let write = Operation::Write(memory.slice(0..1).source(), Offset(4096));
    fabric.run(write, Duration::from_secs(60));
    assert_eq!(memory.load::<u8>(4096), 9);
    drop(fabric);
    assert!(UNMAPPED.load(Relaxed));
}
