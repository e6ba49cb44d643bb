//! Allocation, release, and addresses on other PEs.

use crate::error::{Refusal, not_null};
use crate::job::{Job, attempt, status};
use crate::regions::{self, Group};
use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::ptr;
use std::sync::Mutex;
use symheap::bridge;

const PAGE: usize = 4096;

unsafe fn allocate(
    routine: &'static str,
    group: &'static Group,
    size: usize,
    region: *mut *mut c_void,
) -> Result<(), Refusal> {
    not_null("the place for the address", region)?;
    // SAFETY: the crate's conditions.
    unsafe { region.write(ptr::null_mut()) };
    if size == 0 {
        return Err("the size is 0".into());
    }
    // ROFI aligns to a page. A smaller region does with less, as a type is no smaller than its alignment.
    let align = PAGE.min(1 << size.ilog2());
    let warn = |what: &str| {
        if group.team.my_pe() == 0 {
            bridge::report(format_args!(
                "{routine}: {what}; every PE gets the largest size"
            ));
        }
    };
    let object = group
        .team
        .allocate(routine, [size, 1], align, true, &warn)?;
    // SAFETY: the crate's conditions.
    unsafe { region.write(object.address().cast()) };
    let len = object.capacity();
    regions::hold(object, len, group);
    Ok(())
}

/// The group of these PEs, in any order. It is kept, so that only its first allocation pays for it.
unsafe fn group(job: &Job, pes: *const u64, count: u64) -> Result<&'static Group, Refusal> {
    static GROUPS: Mutex<BTreeMap<Vec<usize>, &Group>> = Mutex::new(BTreeMap::new());
    not_null("the list of PEs", pes)?;
    if count > job.heaps.len() as u64 {
        return Err(format!(
            "the list has {count} PEs, and the job only {}",
            job.heaps.len()
        )
        .into());
    }
    // SAFETY: the crate's conditions.
    let pes = unsafe { std::slice::from_raw_parts(pes, count as usize) };
    let mut pes = pes
        .iter()
        .map(|&pe| job.rank(pe))
        .collect::<Result<Vec<_>, _>>()?;
    pes.sort_unstable();
    if let Some(group) = GROUPS.lock().unwrap().get(&pes) {
        return Ok(group);
    }
    let team = job.core.world.subteam("rofi_sub_alloc", &pes)?;
    let group = Box::leak(Box::new(Group::new(team, Some(pes.clone()))));
    GROUPS.lock().unwrap().insert(pes, group);
    Ok(group)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_alloc(size: usize, _: c_ulong, region: *mut *mut c_void) -> c_int {
    // SAFETY: the crate's conditions.
    status("rofi_alloc", |job| unsafe {
        allocate("rofi_alloc", &job.everyone, size, region)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rofi_sub_alloc(
    size: usize,
    _: c_ulong,
    region: *mut *mut c_void,
    pes: *const u64,
    count: u64,
) -> c_int {
    // SAFETY: the crate's conditions.
    status("rofi_sub_alloc", |job| unsafe {
        allocate("rofi_sub_alloc", group(job, pes, count)?, size, region)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rofi_release(region: *mut c_void) -> c_int {
    status("rofi_release", |_| regions::release(region.addr()))
}

/// A region knows its PEs.
#[unsafe(no_mangle)]
extern "C" fn rofi_sub_release(region: *mut c_void, _: *const u64, _: u64) -> c_int {
    status("rofi_sub_release", |_| regions::release(region.addr()))
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_remote_addr(local: *mut c_void, pe: c_uint) -> *mut c_void {
    let remote = attempt("rofi_get_remote_addr", |job| {
        let pe = job.rank(pe.into())?;
        Ok(job.heaps[pe] + job.offset(local.addr(), 0, pe)?)
    });
    ptr::with_exposed_provenance_mut(remote.unwrap_or(0))
}

#[unsafe(no_mangle)]
extern "C" fn rofi_get_local_addr_from_remote_addr(remote: *mut c_void, pe: c_uint) -> *mut c_void {
    let local = attempt("rofi_get_local_addr_from_remote_addr", |job| {
        let pe = job.rank(pe.into())?;
        let offset = remote.addr().wrapping_sub(job.heaps[pe]);
        let local = job.core.heap.addresses.start.wrapping_add(offset);
        let unknown =
            |_| format!("{remote:p} on PE {pe} lies in no region that this PE shares with it");
        job.offset(local, 0, pe).map_err(unknown)?;
        Ok(local)
    });
    ptr::with_exposed_provenance_mut(local.unwrap_or(0))
}
