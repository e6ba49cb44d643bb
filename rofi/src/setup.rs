//! Joining and leaving the job, queries, and completion.

use crate::job::{FINISHED, JOB, Job, job_or_end, status};
use crate::regions::Group;
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;
use symheap::bridge::{self, Stream};

unsafe fn names(list: *const c_char) -> Vec<String> {
    // SAFETY: the crate's conditions.
    let list = (!list.is_null()).then(|| unsafe { CStr::from_ptr(list) }.to_string_lossy());
    let names = list.iter().flat_map(|list| list.split(';')).map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_init(providers: *const c_char, domains: *const c_char) -> c_int {
    // SAFETY: the crate's conditions.
    match unsafe { bridge::start_preferring(names(providers), names(domains)) } {
        Ok((core, world)) => {
            JOB.get_or_init(|| Job {
                everyone: Group::new(core.world.clone(), None),
                heaps: world.allgather(core.heap.addresses.start),
                core,
                world,
            });
            0
        }
        Err(why) => {
            bridge::report(format_args!("rofi_init: {why}"));
            -1
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn rofi_finit() -> c_int {
    status("rofi_finit", |job| {
        FINISHED.store(true, Relaxed);
        job.world.clone().finalize();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_size() -> c_uint {
    job_or_end("rofi_get_size").world.n_pes() as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_id() -> c_uint {
    job_or_end("rofi_get_id").world.my_pe() as c_uint
}

#[unsafe(no_mangle)]
extern "C" fn rofi_barrier() {
    job_or_end("rofi_barrier")
        .core
        .world
        .barrier("rofi_barrier");
}

/// Programs wait for a put by looping on this or on `rofi_wait`, so both may give up the core.
#[unsafe(no_mangle)]
extern "C" fn rofi_flush() -> c_int {
    status("rofi_flush", |_| {
        bridge::test(|| None::<()>);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rofi_wait() -> c_int {
    status("rofi_wait", |_| {
        Stream::DEFAULT.quiet();
        bridge::test(|| None::<()>);
        Ok(())
    })
}
