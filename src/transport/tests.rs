//! What an endpoint that is not part of the job can do to a PE.

use super::fabric::endpoint::Operation;
use super::fabric::ofi::tests::lone_endpoint;
use super::net::command;
use super::net::frame::{Flags, FrameHeader};
use crate::heap::{Offset, Source};
use crate::job::Pe;
use crate::testing::{Job, Layout};
use crate::{Cmp, transport};
use std::time::Duration;

/// Opens an endpoint as another job would, and has it post each of `payloads` to this PE, with a
/// key that is wrong in the `spoilt` bits.
fn intrude(
    spoilt: u8,
    payloads: &[Vec<u64>],
    operation: impl Fn(Source<'static>) -> Operation<'static>,
) {
    let mut address =
        transport::get().with_engine(|engine| engine.network().endpoint().first_address());
    address.key.key[0] ^= spoilt;
    let (mut fabric, memory) = lone_endpoint(&transport::get().topology.settings);
    fabric.aim_at(0, address);
    for payload in payloads {
        let bytes = memory.slice(0..8 * payload.len());
        bytes.copy_from(&payload[..]);
        fabric.run(operation(bytes.source()), Duration::from_secs(10));
    }
    // Closing the endpoint could discard what it has only buffered.
    std::mem::forget(fabric);
}

#[test]
fn another_jobs_frames_and_writes_change_no_memory() {
    Job::new().pes([2]).layouts([Layout::Fabric]).run(|world| {
        let words = world.alloc_slice::<u64>(4).unwrap();
        let (transport, me) = (transport::get(), Pe(world.my_pe() as u32));
        let start = words.as_ptr().cast::<u64>().addr()
            - transport.topology.segment.mapping.region().as_ptr().addr();
        let secret = transport.with_engine(|engine| engine.network().config().secret);

        // A PE sends itself no frames, so the first number under its own name is free.
        let frame = |secret, source, word: usize| {
            let header = FrameHeader {
                source,
                flags: Flags::empty(),
                number: 1,
                ack: 0,
            };
            let put = command::put(Offset(start + 8 * word), 8);
            [&header.encode(secret)[..], &put, &[7]].concat()
        };
        let frames = [
            vec![secret],
            frame(secret ^ 1, me, 0),
            frame(secret, Pe(2), 0),
            frame(secret, me, 1),
        ];
        intrude(0, &frames, Operation::Send);
        // The last one shows that the others were refused for the reason meant.
        words.local().at(1).wait_until(Cmp::Eq, 7);

        intrude(1, &[vec![7]], |from| {
            Operation::Write(from, Offset(start + 16))
        });
        intrude(0, &[vec![7]], |from| {
            Operation::Write(from, Offset(start + 24))
        });
        words.local().at(3).wait_until(Cmp::Eq, 7);

        world.barrier();
        assert_eq!(words.on(1 - me.index()).to_vec(), [0, 7, 0, 7]);
    });
}
