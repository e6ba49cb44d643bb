//! What an endpoint that is not part of the job can do to a PE.

use crate::heap::{MemoryFile, Offset};
use crate::job::Pe;
use crate::testing::{Job, Layout};
use crate::transport::fabric::ofi::provider::Provider;
use crate::transport::fabric::ofi::rail::{EndpointAddress, Post, Rail};
use crate::transport::net::command::Command;
use crate::transport::net::frame::{Flags, Header};
use crate::transport::net::transfer::Kind;
use crate::{Cmp, transport};
use std::time::{Duration, Instant};

const LEN: usize = 2 << 20;

/// Opens an endpoint as another job would, and has it send or write each of `payloads` to `card`.
fn intrude(card: EndpointAddress, kind: Kind, offset: usize, payloads: &[Vec<u64>]) {
    let file = MemoryFile::create().unwrap();
    file.set_len(LEN).unwrap();
    let memory = Box::leak(Box::new(file.map(LEN).unwrap()));
    let mut provider = Provider::choose(&transport::get().topology.settings, true).unwrap();
    let domain = provider.domains.remove(0);
    let mut rail = Rail::open(domain, provider.modes, provider.forced, memory, LEN, 1).unwrap();
    rail.meet(card).unwrap();
    for payload in payloads {
        let post = Post {
            kind,
            pe: Pe(0),
            local: memory.base(),
            len: 8 * payload.len(),
            remote: offset as u64,
            context: memory.at(Offset(LEN / 2)).cast(),
        };
        // A provider may answer a wrong key with silence.
        let (end, mut finished) = (Instant::now() + Duration::from_secs(10), Vec::new());
        // SAFETY: the memory is this function's own, and is never unmapped.
        unsafe {
            post.local.copy_from(payload.as_ptr().cast(), post.len);
            while !rail.post(post).unwrap() {
                rail.poll(&mut finished);
            }
        }
        while finished.is_empty() && Instant::now() < end {
            rail.poll(&mut finished);
            std::thread::yield_now();
        }
    }
    // Closing the endpoint could discard what it has only buffered.
    std::mem::forget(rail);
}

#[test]
fn another_jobs_frames_and_writes_change_no_memory() {
    Job::new().pes([2]).layouts([Layout::Fabric]).run(|world| {
        let words = world.alloc_slice::<u64>(4).unwrap();
        let (transport, me) = (transport::get(), Pe(world.my_pe() as u32));
        let start =
            words.as_ptr().cast::<u64>().addr() - transport.topology.segment.mapping.base().addr();
        let card = || transport.in_engine(|engine| engine.protocol().rails[0].card().unwrap());
        let secret = transport.in_engine(|engine| engine.protocol().secret);

        // A PE sends itself no frames, so the first number under its own name is free.
        let frame = |secret, source, word: usize| {
            let header = Header {
                source,
                flags: Flags::empty(),
                number: 1,
                ack: 0,
            };
            let put = [Command::Put.at(Offset(start + 8 * word)), 8, 7];
            [&header.encode(secret)[..], &put].concat()
        };
        let frames = [
            vec![secret],
            frame(secret ^ 1, me, 0),
            frame(secret, Pe(2), 0),
            frame(secret, me, 1),
        ];
        intrude(card(), Kind::SendFrame, 0, &frames);
        // The last one shows that the others were refused for the reason meant.
        words.local().at(1).wait_until(Cmp::Eq, 7);

        let mut guessed = card();
        guessed.key[0] ^= 1;
        intrude(guessed, Kind::Write, start + 16, &[vec![7]]);
        intrude(card(), Kind::Write, start + 24, &[vec![7]]);
        words.local().at(3).wait_until(Cmp::Eq, 7);

        world.barrier();
        assert_eq!(words.on(1 - me.index()).to_vec(), [0, 7, 0, 7]);
    });
}
