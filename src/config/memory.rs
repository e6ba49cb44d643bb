//! How much memory this process may use, in each of the ways in which it is limited.

use crate::sys::{self, memory_limits};
use std::fs;
use std::path::Path;

/// Valgrind has about 64 GiB of addresses for a program, and a PE maps all the heaps of its host.
const MEMORY_UNDER_VALGRIND: usize = 16 << 30;

/// Its leak check reads the whole pool of each PE of the host.
const POOL_UNDER_VALGRIND: usize = 32 << 20;

/// All are in bytes, and `usize::MAX` is no limit.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Physical memory, capped by the limits of the process's control groups.
    pub memory: usize,
    pub address_space: usize,
    /// The address space that is in use already.
    pub mapped: usize,
    pub file_size: usize,
    /// What may be pinned, once the soft limit is raised.
    pub locked: usize,
    /// The longest pool of private buffers that it can afford.
    pub pool: usize,
}

impl Limits {
    pub fn own() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let under_valgrind = sys::valgrind::is_running();
        let caps = [
            cgroup_limit(&groups, |path| fs::read_to_string(path).ok()),
            under_valgrind.then_some(MEMORY_UNDER_VALGRIND),
        ];
        let physical = sys::host::physical_memory();
        Self {
            memory: caps.into_iter().flatten().fold(physical, usize::min),
            address_space: memory_limits::address_space().unwrap_or(usize::MAX),
            mapped: memory_limits::mapped(),
            file_size: memory_limits::file_size().unwrap_or(usize::MAX),
            locked: memory_limits::locked().unwrap_or(usize::MAX),
            pool: if under_valgrind {
                POOL_UNDER_VALGRIND
            } else {
                usize::MAX
            },
        }
    }

    pub fn to_words(self) -> [u64; 6] {
        [
            self.memory,
            self.address_space,
            self.mapped,
            self.file_size,
            self.locked,
            self.pool,
        ]
        .map(|bytes| bytes as u64)
    }

    pub fn from_words(words: [u64; 6]) -> Self {
        let [memory, address_space, mapped, file_size, locked, pool] =
            words.map(|bytes| bytes as usize);
        Self {
            memory,
            address_space,
            mapped,
            file_size,
            locked,
            pool,
        }
    }
}

/// The tightest limit on the groups that `/proc/self/cgroup` lists, and on their ancestors.
///
/// A container sees its own group at the root of the mount, which is the last ancestor.
fn cgroup_limit(groups: &str, read: impl Fn(&Path) -> Option<String>) -> Option<usize> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = if controllers.is_empty() {
            ("/sys/fs/cgroup", "memory.max")
        } else if controllers.split(',').any(|name| name == "memory") {
            ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
        } else {
            return None;
        };
        Path::new(group)
            .ancestors()
            .filter_map(|group| {
                read(&Path::new(mount).join(group).join(file))?
                    .trim()
                    .parse()
                    .ok()
            })
            .min()
    };
    groups.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_a_group_and_its_ancestors_counts() {
        let read = |path: &Path| match path.to_str()? {
            "/sys/fs/cgroup/job/step/memory.max" => Some("max\n".into()),
            "/sys/fs/cgroup/job/memory.max" => Some("3000\n".into()),
            "/sys/fs/cgroup/memory/job/memory.limit_in_bytes" => Some("9000\n".into()),
            "/sys/fs/cgroup/memory/memory.limit_in_bytes" => Some("5000\n".into()),
            _ => None,
        };
        assert_eq!(cgroup_limit("0::/job/step\n", read), Some(3000));
        assert_eq!(cgroup_limit("4:memory:/job\n0::/\n", read), Some(5000));
        assert_eq!(cgroup_limit("1:cpu:/job\n0::/other\n", read), None);
    }
}
