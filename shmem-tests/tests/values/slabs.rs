//! Slabs and global pointers.

use bytemuck::{Pod, Zeroable};
use shmem_tests::{assert_mentions, assert_panics};
use symheap::prelude::*;
use symheap::{ErrorKind, GlobalPtr};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    value: usize,
    next: GlobalPtr<Node>,
}

pub fn check(team: &Team) {
    a_stack_of_all_members_threads_loses_and_repeats_nothing(team);
    room_that_others_have_freed_is_reused_after_a_barrier(team);
    a_value_is_visible_to_whoever_learns_its_pointer(team);
    bad_pointers_are_refused(team);
    of_members_that_free_one_pointer_exactly_one_succeeds(team);
    a_capacity_that_cannot_be_had_is_an_error_on_all(team);
}

/// Slots are reused all the time, so a pointer without a generation would corrupt the list.
fn a_stack_of_all_members_threads_loses_and_repeats_nothing(team: &Team) {
    const EACH: usize = 40;
    let (me, n) = (team.my_pe(), team.n_pes());
    let nodes = team.alloc_slab::<Node>(4 * n).unwrap();
    let head = team.alloc_zeroed::<GlobalPtr<Node>>().unwrap();
    let head = head.on(0);
    let push = |value| {
        let mut next = head.load();
        let new = nodes.alloc(Node { value, next }).unwrap();
        while let Err(now) = head.compare_exchange(next, new) {
            next = now;
            nodes.at(new).field(|node| &node.next).put(next);
        }
    };
    let pop = || {
        loop {
            let top = head.load();
            let Some(node) = nodes.try_at(top).map(|view| view.get()) else {
                continue;
            };
            if head.compare_exchange(top, node.next).is_ok() {
                nodes.free(top);
                return node.value;
            }
        }
    };
    let work = |thread: usize| {
        let values = (0..EACH).map(|turn| (2 * me + thread) * EACH + turn);
        Vec::from_iter(values.map(|value| (push(value), pop()).1))
    };
    let popped = std::thread::scope(|scope| {
        let other = scope.spawn(|| work(1));
        [work(0), other.join().unwrap()].concat()
    });
    let mut all = vec![0; 2 * n * EACH];
    team.allgather_into(&popped, &mut all);
    all.sort_unstable();
    assert!(all.into_iter().eq(0..2 * n * EACH));
    assert!(head.load().is_null());
}

fn room_that_others_have_freed_is_reused_after_a_barrier(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let slab = team.alloc_slab::<usize>(5).unwrap();
    let mut seen = std::collections::HashSet::new();
    for turn in 0..4 {
        let mine = [0, 1, 2, 3, 4].map(|index| slab.alloc(100 * me + turn + index).unwrap());
        assert!(mine.iter().all(|&pointer| seen.insert(pointer)));
        let full = slab.alloc(0).unwrap_err();
        assert_eq!(full.kind(), ErrorKind::OutOfMemory);
        assert_mentions(&full, &["all 5 slots", "usize"]);
        let next = (me + 1) % n;
        for (index, pointer) in team.allgather(mine)[next].into_iter().enumerate() {
            assert_eq!(slab.owner(pointer), next);
            assert_eq!(slab.at(pointer).get(), 100 * next + turn + index);
            slab.free(pointer);
        }
        team.barrier();
    }
    assert!(team.alloc_slab::<u8>(0).unwrap().alloc(0).is_err());
}

fn a_value_is_visible_to_whoever_learns_its_pointer(team: &Team) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let slab = team.alloc_slab::<[usize; 600]>(1).unwrap();
    let post = team.alloc(GlobalPtr::NULL).unwrap();
    let mine = slab.alloc([me + 1; 600]).unwrap();
    assert!(post.on((me + 1) % n).swap(mine).is_null());
    while post.local().load().is_null() {
        team.progress();
        std::thread::yield_now();
    }
    let theirs = slab.at(post.local().load()).get();
    assert_eq!(theirs, [(me + n - 1) % n + 1; 600]);
    team.barrier();
}

fn bad_pointers_are_refused(team: &Team) {
    let [slab, other] = [(); 2].map(|_| team.alloc_slab::<u64>(1).unwrap());
    assert_panics!(slab.at(GlobalPtr::NULL), "follow a null pointer", "u64");
    assert_panics!(slab.free(GlobalPtr::zeroed()), "free a null pointer");
    let (foreign, stale) = (other.alloc(1).unwrap(), slab.alloc(2).unwrap());
    assert_panics!(slab.at(foreign), "another slab");
    assert_panics!(slab.free(foreign), "another slab");
    slab.free(stale);
    team.quiet();
    let live = slab.alloc(3).unwrap();
    assert_panics!(slab.at(stale), "freed already");
    assert_panics!(slab.free(stale), "slot 0", "freed already");
    for bit in 0..64 {
        let forged = bytemuck::cast(bytemuck::cast::<_, u64>(live) ^ 1 << bit);
        assert!(
            slab.try_at(forged)
                .is_none_or(|_| slab.owner(forged) != team.my_pe())
        );
    }
    assert_eq!((slab.at(live).get(), other.at(foreign).get()), (3, 1));

    // Slabs of teams with no member in common differ too.
    let alone = team.split(team.my_pe(), 0).unwrap();
    let own = alone.alloc_slab::<u64>(1).unwrap();
    let all = team.allgather(own.alloc(0).unwrap());
    let valid = all.iter().filter(|&&pointer| own.try_at(pointer).is_some());
    assert_eq!(valid.count(), 1);
}

fn of_members_that_free_one_pointer_exactly_one_succeeds(team: &Team) {
    let slab = team.alloc_slab::<u8>(1).unwrap();
    let pointer = team.broadcast(slab.alloc(0).unwrap(), 0);
    let free = std::panic::AssertUnwindSafe(|| slab.free(pointer));
    let has_freed = std::panic::catch_unwind(free).is_ok();
    assert_eq!(team.reduce(usize::from(has_freed), Sum), 1);
}

fn a_capacity_that_cannot_be_had_is_an_error_on_all(team: &Team) {
    let capacity = [usize::MAX, 1, 1][team.my_pe() % 3];
    let error = team.alloc_slab::<u8>(capacity).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert_mentions(&error, &["at most 2147483648 values"]);
    if team.n_pes() > 1 {
        let error = team.alloc_slab::<u8>(team.my_pe()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
    }
}
