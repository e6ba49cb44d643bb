//! Raw keys, which no provider over TCP has: the test adds them to the provider's tables.

use super::*;
use crate::config::Settings;
use crate::heap::{MemoryFile, Offset};
use crate::transport::fabric::ofi::provider::Provider;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;

const LEN: usize = 2 << 20;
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
            _ => return ENOSYS,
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
    let file = MemoryFile::create().unwrap();
    file.set_len(LEN).unwrap();
    let memory = Box::leak(Box::new(file.map(LEN).unwrap()));
    let settings = Settings {
        providers: vec!["tcp;ofi_rxm".into()],
        domains: Vec::new(),
        fabric_modes: vec!["raw".into()],
        ..Settings::from_env().unwrap()
    };
    let mut provider = Provider::choose(&settings, true).unwrap();
    let domain = provider.domains.remove(0);
    let mut rail = Rail::open(domain, provider.modes, provider.forced, memory, LEN, 77).unwrap();
    add_raw_keys(rail.region.fid());
    add_raw_keys(rail.domain.fid());
    rail.raw_keys = true;

    let card = rail.card().unwrap();
    assert_eq!(card.key.len(), 24);
    rail.meet(card).unwrap();
    let post = Post {
        kind: Kind::Write,
        pe: Pe(0),
        local: memory.base(),
        len: 1,
        remote: 4096,
        context: memory.at(Offset(LEN / 2)).cast(),
    };
    let (mut posted, mut finished, start) = (false, Vec::new(), std::time::Instant::now());
    // SAFETY: the memory is this test's own, and is never unmapped.
    let landed = unsafe {
        post.local.write(9);
        while finished.is_empty() && start.elapsed().as_secs() < 60 {
            posted = posted || rail.post(post).unwrap();
            rail.poll(&mut finished);
        }
        memory.at(Offset(4096)).read()
    };
    assert_eq!(landed, 9, "{finished:?}");
    drop(rail);
    assert!(UNMAPPED.load(Relaxed));
}
