//! Copies between every two kinds of memory, beside a serial model.

use shmem_tests::{assert_panics, seeds};
use symheap::cuda::DeviceTeam;

const LEN: usize = 40_000;

pub fn check(gpus: &DeviceTeam) {
    seeds(0..2).for_each(|seed| any_two_kinds_of_memory(gpus, seed));
    a_copy_crosses_chunks_and_may_overlap_itself(gpus);
}

fn pattern(pe: usize, kind: usize) -> Vec<u32> {
    Vec::from_iter((0..LEN).map(|at| (at * 64 + pe * 8 + kind) as u32))
}

/// Runs `$body` for each of several values, which differ in type.
macro_rules! each_source {
    ($source:ident = [$($form:expr),*] => $body:block) => {$({
        let $source = $form;
        $body
    })*};
}

/// Each PE reads from its own memory and from the next PE's, and writes to its own and the previous one's.
fn any_two_kinds_of_memory(gpus: &DeviceTeam, seed: u64) {
    let (team, mut rng) = (gpus.team(), fastrand::Rng::with_seed(seed));
    let (me, n, cuda) = (
        team.my_pe(),
        team.n_pes(),
        gpus.context().new_stream().unwrap(),
    );
    let (next, previous) = ((me + 1) % n, (me + n - 1) % n);
    let (plain, private) = (pattern(me, 0), cuda.clone_htod(&pattern(me, 1)).unwrap());
    let host = team.alloc_slice_from(&pattern(me, 2)).unwrap();
    let device = gpus.alloc_slice_from(&pattern(me, 3)).unwrap();
    let (host_out, device_out) = (
        team.alloc_slice::<u32>(2 * LEN).unwrap(),
        gpus.alloc_slice::<u32>(2 * LEN).unwrap(),
    );
    let len = [LEN, rng.usize(..300)][seed as usize % 2];
    let (block, gap) = (rng.usize(1..9), rng.usize(1..4));
    let (stride, count) = (block + gap, len / 40 / block);
    let reach = (count * stride).saturating_sub(gap);
    let spaced = |all: Vec<u32>| {
        Vec::from_iter(
            all.chunks(stride)
                .take(count)
                .flat_map(|part| part[..block].to_vec()),
        )
    };
    let view = private.slice(..len);

    each_source!(source = [
        (plain[..len].to_vec(), &plain[..len]),
        (pattern(me, 1)[..len].to_vec(), &view),
        (pattern(next, 2)[..len].to_vec(), host.on(next).slice(..len)),
        (pattern(me, 3)[..len].to_vec(), device.local().slice(..len)),
        (pattern(next, 3)[..len].to_vec(), device.on(next).slice(..len)),
        (spaced(pattern(next, 2)), host.on(next).slice(..reach).blocks(block, stride)),
        (spaced(pattern(next, 3)), device.on(next).slice(..reach).blocks(block, stride))
    ] => {
        let ((expected, source), at) = (source, rng.usize(..100));
        let len = expected.len();
        let mut plain = vec![0; len];
        gpus.copy(source, &mut plain);
        assert!(plain == expected);

        let mut private = cuda.alloc_zeros::<u32>(len + 1).unwrap();
        let mut part = private.slice_mut(1..);
        gpus.scope(&cuda, |stream| stream.copy(source, &mut part));
        assert!(cuda.clone_dtoh(&private).unwrap()[1..] == expected);

        let target = host_out.on(previous).slice(at..at + len);
        gpus.copy(source, target);
        team.quiet();
        assert!(target.to_vec() == expected);

        let target = device_out.on(previous).slice(at..at + len);
        target.put(source);
        assert!(target.to_vec() == expected);

        let blocks = len / block;
        if len == blocks * block && blocks < 2000 {
            let target = device_out.on(previous).slice(at..at + blocks * 2 * block).blocks(block, 2 * block);
            gpus.scope(&cuda, |stream| target.put_on(stream, source));
            assert!(target.to_vec() == expected);
        }
    });
    let mut wide = [0; 5];
    device
        .on(next)
        .slice(..4)
        .strided(3)
        .local_stride(4)
        .get(&mut wide);
    assert_eq!(wide, [pattern(next, 3)[0], 0, 0, 0, pattern(next, 3)[3]]);
    assert_panics!(device.on(next).slice(..3).put(&[1, 2]), "3", "2");
    assert_panics!(device.on(n), &n.to_string());
    assert_panics!(device.local().at(LEN), "40000");
    team.barrier();
}

fn a_copy_crosses_chunks_and_may_overlap_itself(gpus: &DeviceTeam) {
    let (team, values) = (gpus.team(), pattern(1, 1));
    let long = gpus.alloc_slice::<u32>(17 << 20).unwrap();
    let theirs = long.on((team.my_pe() + 1) % team.n_pes());
    for edge in (1..=16).map(|part| part << 20) {
        theirs.slice(edge - 9..edge + 9).put(&values[..18]);
        assert!(theirs.slice(edge - 9..edge + 9).to_vec() == values[..18]);
    }
    theirs.slice(..LEN).put(&values);
    theirs.slice(5..LEN + 5).put(theirs.slice(..LEN));
    assert!(theirs.slice(5..LEN + 5).to_vec() == values);
}
