//! How much memory this process may use, and a PE's share of it.

use std::fs;
use std::path::Path;

const HUGE_PAGE: usize = 2 << 20;

/// Physical memory, capped by the limits of this process's control groups.
pub(crate) fn usable_memory() -> usize {
    let physical = crate::sys::host::physical_memory();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit(&groups, |path| fs::read_to_string(path).ok());
    physical.min(limit.unwrap_or(usize::MAX))
}

/// The heap of one of `pes_on_host` PEs that share `memory`. Only touched pages cost anything.
pub(crate) fn default_heap_size(memory: usize, pes_on_host: usize) -> usize {
    (memory / pes_on_host.max(1) / HUGE_PAGE).max(1) * HUGE_PAGE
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

    #[test]
    fn a_share_is_a_whole_number_of_huge_pages() {
        assert_eq!(default_heap_size(100 << 20, 3), 32 << 20);
        assert_eq!(default_heap_size(1 << 20, 8), 2 << 20);
        assert!(usable_memory() >= HUGE_PAGE);
    }
}
