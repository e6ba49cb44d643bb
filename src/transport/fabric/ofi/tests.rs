//! Endpoints outside any job, and with them tests of connections, wait objects and raw keys. No
//! provider over TCP has raw keys, so that test adds them to the provider's tables.

use super::choice::Placement;
use super::fabric::Fabric;
use super::provider::Provider;
use super::rail::{EndpointAddress, Endpoints};
use crate::config::Settings;
use crate::heap::{MemoryFile, Offset, Region};
use crate::job::Pe;
use crate::sys::fd::poll_readable;
use crate::transport::fabric::endpoint::{Endpoint, Failure, Operation, Post};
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
    (Fabric::open(provider, 2, memory).unwrap(), memory)
}

impl Fabric {
    pub(crate) fn first_address(&self) -> EndpointAddress {
        self.rails[0].own_address().unwrap()
    }

    /// Makes `address` that of `pe`, which is the next PE from 0.
    pub(crate) fn aim_at(&mut self, pe: u32, address: EndpointAddress) {
        self.rails[0].add_peer(Pe(pe), address).unwrap();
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
        connected_endpoints: false,
        ..Settings::from_env().unwrap()
    };
    let (mut fabric, memory) = lone_endpoint(&settings);
    let rail = &mut fabric.rails[0];
    add_raw_keys(rail.registration.region().fid());
    add_raw_keys(rail.domain.fid());
    rail.registration.raw_keys = true;

    let address = fabric.first_address();
    assert_eq!(address.key.key.len(), 24);
    fabric.aim_at(0, address);
    memory.store(0, 9u8);
    let write = Operation::Write(memory.slice(0..1).source(), Offset(4096));
    fabric.run(write, Duration::from_secs(60));
    assert_eq!(memory.load::<u8>(4096), 9);
    drop(fabric);
    assert!(UNMAPPED.load(Relaxed));
}

/// Connected endpoints that know each other, as PEs 0 and 1, with these secrets.
fn connected_pair(secrets: [u64; 2]) -> [(Fabric, Region<'static>); 2] {
    pair(&["verbs", "tcp"], true, secrets)
}

/// The same of either type, on the first of the providers that this machine has.
fn pair(providers: &[&str], connected: bool, secrets: [u64; 2]) -> [(Fabric, Region<'static>); 2] {
    let settings = Settings {
        providers: providers.iter().map(|&name| name.into()).collect(),
        domains: Vec::new(),
        connected_endpoints: connected,
        native_atomics: false,
        ..Settings::from_env().unwrap()
    };
    let mut pair = [(); 2].map(|()| lone_endpoint(&settings));
    let addresses = pair.each_ref().map(|(fabric, _)| fabric.first_address());
    for (pe, (fabric, _)) in pair.iter_mut().enumerate() {
        ((0..).zip(&addresses)).for_each(|(pe, address)| fabric.aim_at(pe, address.clone()));
        fabric.rails[0].join(Pe(pe as u32), secrets[pe]);
    }
    pair
}

/// Tries to write the first byte of `memory` to byte `8 + me` of PE `to`.
fn try_write(
    (fabric, memory): &mut (Fabric, Region<'static>),
    me: usize,
    to: usize,
) -> Result<bool, Failure> {
    memory.store(0, 7u8);
    let post = Post {
        token: to,
        rail: 0,
        pe: Pe(to as u32),
        operation: Operation::Write(memory.slice(0..1).source(), Offset(8 + me)),
    };
    // SAFETY: the bytes last for good.
    unsafe { fabric.post(post) }
}

fn connection_count(fabric: &Fabric) -> usize {
    match &fabric.rails[0].endpoints {
        Endpoints::Connected(connections) => connections.count(),
        Endpoints::Datagram(_) => unreachable!("the test asked for connected endpoints"),
    }
}

/// Calls `step` until it says that it is done.
#[track_caller]
fn repeat(mut step: impl FnMut() -> bool) {
    let start = Instant::now();
    while !step() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never ended");
        std::thread::yield_now();
    }
}

#[test]
fn requests_that_cross_leave_one_connection_whoever_polls_first() {
    for seed in 0..8 {
        let (mut pair, mut rng) = (connected_pair([5, 5]), fastrand::Rng::with_seed(seed));
        assert!(pair.iter().all(|(end, _)| connection_count(end) == 0));
        let mut posted = [0, 1].map(|me| try_write(&mut pair[me], me, 1 - me).unwrap());
        assert_eq!(posted, [false; 2]);
        let mut finished = Vec::new();
        repeat(|| {
            let me = rng.usize(..2);
            for _ in 0..rng.usize(1..5) {
                pair[me].0.poll(&mut finished).unwrap();
                posted[me] = posted[me] || try_write(&mut pair[me], me, 1 - me).unwrap();
            }
            finished.len() == 2 && pair.iter().all(|(end, _)| connection_count(end) == 1)
        });
        assert!(finished.iter().all(|write| write.result.is_ok()));
        assert_eq!([pair[1].1.load::<u8>(8), pair[0].1.load(9)], [7; 2]);
    }
}

#[test]
fn a_pe_connects_to_itself() {
    let [mut own, _other] = connected_pair([5, 5]);
    let (mut posted, mut finished) = (false, Vec::new());
    repeat(|| {
        posted = posted || try_write(&mut own, 0, 0).unwrap();
        own.0.poll(&mut finished).unwrap();
        !finished.is_empty()
    });
    assert_eq!(own.1.load::<u8>(8), 7);
}

#[test]
fn a_request_without_the_jobs_secret_is_rejected() {
    let [mut stranger, (mut member, memory)] = connected_pair([4, 5]);
    let mut outcome = Ok(false);
    repeat(|| {
        outcome = try_write(&mut stranger, 0, 1);
        stranger.0.poll(&mut Vec::new()).unwrap();
        member.poll(&mut Vec::new()).unwrap();
        outcome != Ok(false)
    });
    assert!(outcome.unwrap_err().contains("refused"));
    assert_eq!((connection_count(&member), memory.load::<u8>(8)), (0, 0));
}

#[test]
fn an_armed_endpoint_is_woken_by_a_new_connection_and_by_each_message() {
    let cases: [(&[&str], bool); 3] = [
        (&["verbs;ofi_rxm", "net", "tcp"], false),
        (&["tcp;ofi_rxm"], false),
        (&["verbs", "tcp"], true),
    ];
    for (providers, connected) in cases {
        let [(mut sender, bytes), (mut sleeper, room)] = pair(providers, connected, [5, 5]);
        let post = |fabric: &mut Fabric, operation: Operation<'static>| {
            let post = Post {
                token: 0,
                rail: 0,
                pe: Pe(1),
                operation,
            };
            // SAFETY: the bytes last for good.
            unsafe { fabric.post(post) }.unwrap()
        };
        let is_asleep = |armed: &Option<Vec<_>>| {
            (armed.as_ref()).is_some_and(|all| !poll_readable(all, Duration::ZERO))
        };
        for _ in 0..3 {
            assert!(post(&mut sleeper, Operation::Receive(room.slice(0..8))));
            let (mut armed, mut sent, mut received) = (None, Vec::new(), Vec::new());
            repeat(|| {
                sleeper.poll(&mut received).unwrap();
                armed = sleeper.arm();
                is_asleep(&armed)
            });
            let mut posted = false;
            repeat(|| {
                posted = posted || post(&mut sender, Operation::Send(bytes.slice(0..8).source()));
                sender.poll(&mut sent).unwrap();
                if !is_asleep(&armed) {
                    sleeper.poll(&mut received).unwrap();
                    armed = sleeper.arm();
                }
                !sent.is_empty() && !received.is_empty()
            });
            assert_eq!(received[0].result, Ok(8), "{}", sleeper.name);
        }
    }
}
