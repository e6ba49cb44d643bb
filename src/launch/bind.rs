//! Divides the processors that the launcher may use among its PEs.

use std::collections::BTreeMap;
use std::fs;

/// The processors of each PE, or nothing if there are fewer processors than PEs.
pub(super) fn shares(pes: usize) -> Vec<Vec<usize>> {
    let cpus = crate::sys::thread::affinity();
    if pes == 1 || pes > cpus.len() {
        return Vec::new();
    }
    let mut cores = BTreeMap::<_, Vec<usize>>::new();
    for cpu in cpus {
        let package = topology(cpu, "physical_package_id");
        let first_thread = topology(cpu, "thread_siblings_list").unwrap_or(cpu);
        cores.entry((package, first_thread)).or_default().push(cpu);
    }
    divide(cores.into_values().collect(), pes)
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
