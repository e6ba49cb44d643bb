//! Divides the processors that the launcher may use among its PEs.

use std::collections::BTreeMap;
use std::{fs, mem};

/// A set of processors for `sched_setaffinity`.
#[derive(Clone, Copy)]
pub(super) struct Share(libc::cpu_set_t);

impl Share {
    fn of(cpus: &[usize]) -> Self {
        // SAFETY: all zeros is the empty set.
        let mut set: libc::cpu_set_t = unsafe { mem::zeroed() };
        for &cpu in cpus {
            // SAFETY: `CPU_SET` indexes an array, with a bounds check.
            unsafe { libc::CPU_SET(cpu, &mut set) };
        }
        Self(set)
    }

    /// Binds this process, if allowed. Safe to call between `fork` and `exec`.
    pub(super) fn take(&self) {
        // SAFETY: the size and the pointer describe the set.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

/// One share for each PE, or none if there are fewer processors than PEs.
pub(super) fn shares(pes: usize) -> Vec<Share> {
    let Share(mut allowed) = Share::of(&[]);
    // SAFETY: the size and the pointer describe the set, which stays empty on failure.
    unsafe { libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) };
    let cpus: Vec<_> = (0..libc::CPU_SETSIZE as usize)
        // SAFETY: `CPU_ISSET` indexes an array, with a bounds check.
        .filter(|&cpu| unsafe { libc::CPU_ISSET(cpu, &allowed) })
        .collect();
    if pes == 1 || pes > cpus.len() {
        return Vec::new();
    }
    let mut cores = BTreeMap::<_, Vec<usize>>::new();
    for cpu in cpus {
        let package = topology(cpu, "physical_package_id");
        let first_thread = topology(cpu, "thread_siblings_list").unwrap_or(cpu);
        cores.entry((package, first_thread)).or_default().push(cpu);
    }
    let shares = divide(cores.into_values().collect(), pes);
    shares.iter().map(|cpus| Share::of(cpus)).collect()
}

/// The first number in one of the kernel's files about a processor.
fn topology(cpu: usize, file: &str) -> Option<usize> {
    let text =
        fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}")).ok()?;
    text.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// Contiguous runs of whole cores while they suffice, and of their hardware threads beyond that.
fn divide(mut cores: Vec<Vec<usize>>, pes: usize) -> Vec<Vec<usize>> {
    if pes > cores.len() {
        cores = cores.into_iter().flatten().map(|cpu| vec![cpu]).collect();
    }
    let start = |pe| pe * cores.len() / pes;
    (0..pes)
        .map(|pe| cores[start(pe)..start(pe + 1)].concat())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_is_split_only_when_pes_outnumber_cores() {
        let cores = || vec![vec![0, 3], vec![1, 4], vec![2, 5]];
        assert_eq!(divide(cores(), 2), [&[0, 3][..], &[1, 4, 2, 5]]);
        assert_eq!(divide(cores(), 3), cores());
        assert_eq!(divide(cores(), 6), [[0], [3], [1], [4], [2], [5]]);
    }
}
