//! What sysfs tells of this machine's RDMA devices.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Device {
    pub name: String,
    /// Whether it has ports, and none of them is active.
    pub is_down: bool,
    /// The Mb/s of its fastest active port, or 0.
    pub speed: u32,
    /// Its network interfaces, which `verbs` connects through.
    pub interfaces: Vec<String>,
    pub numa_node: Option<usize>,
    /// The NUMA distance from each core, or nothing.
    pub distances: Vec<u8>,
}

/// The devices, by name.
pub(crate) fn devices() -> Vec<Device> {
    devices_in(Path::new("/sys"))
}

/// Whether the device files that libibverbs opens are there. A container often lacks them.
pub(crate) fn has_device_files() -> bool {
    let files = entries(Path::new("/dev/infiniband"));
    files.iter().any(|file| name(file).starts_with("uverbs")) || Path::new("/dev/cxi0").exists()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}

fn devices_in(sys: &Path) -> Vec<Device> {
    let device = |folder: PathBuf| {
        let ports = entries(&folder.join("ports"));
        let is_active = |port: &&PathBuf| read(port.join("state")).ends_with(" ACTIVE");
        let active: Vec<_> = ports.iter().filter(is_active).collect();
        let gigabits = |port: &&PathBuf| read(port.join("rate")).split(' ').next()?.parse().ok();
        let over_ethernet = ports
            .iter()
            .map(|port| read(port.join("gid_attrs/ndevs/0")));
        let own = entries(&folder.join("device/net"));
        let interfaces = own.iter().map(|path| name(path)).chain(over_ethernet);
        let numa_node = read(folder.join("device/numa_node")).parse().ok();
        Device {
            name: name(&folder),
            is_down: !ports.is_empty() && active.is_empty(),
            speed: (active.iter().filter_map(gigabits).fold(0.0, f64::max) * 1e3) as u32,
            interfaces: interfaces.filter(|name| !name.is_empty()).collect(),
            numa_node,
            distances: numa_node.map_or_else(Vec::new, |node| distances(sys, node)),
        }
    };
    let folders = ["class/cxi", "class/infiniband"].map(|class| entries(&sys.join(class)));
    folders.into_iter().flatten().map(device).collect()
}

/// The distance of each core from a NUMA node.
fn distances(sys: &Path, from: usize) -> Vec<u8> {
    let nodes = sys.join("devices/system/node");
    let row = read(nodes.join(format!("node{from}/distance")));
    let mut distances = Vec::new();
    for (node, distance) in numbers(&read(nodes.join("online"))).zip(row.split(' ')) {
        for core in numbers(&read(nodes.join(format!("node{node}/cpulist")))) {
            distances.resize(distances.len().max(core + 1), u8::MAX);
            distances[core] = distance.parse().unwrap_or(u8::MAX);
        }
    }
    distances
}

/// The members of a list such as `0-3,8`.
fn numbers(list: &str) -> impl Iterator<Item = usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_has_the_speed_of_its_active_port_and_the_distances_of_its_numa_node() {
        let sys = std::env::temp_dir().join(format!("symheap-sysfs-{}", std::process::id()));
        for (path, text) in [
            ("class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE"),
            (
                "class/infiniband/mlx5_0/ports/1/rate",
                "200 Gb/sec (4X HDR)",
            ),
            ("class/infiniband/mlx5_0/device/numa_node", "2"),
            ("class/infiniband/mlx5_0/device/net/ib0", ""),
            ("class/infiniband/rxe0/ports/1/state", "1: DOWN"),
            ("class/infiniband/rxe0/ports/1/rate", "2.5 Gb/sec (1X SDR)"),
            ("class/infiniband/rxe0/ports/1/gid_attrs/ndevs/0", "eth1"),
            ("class/infiniband/rxe0/device/numa_node", "-1"),
            ("devices/system/node/online", "0,2"),
            ("devices/system/node/node0/cpulist", "0-1,4"),
            ("devices/system/node/node2/cpulist", "2-3,5"),
            ("devices/system/node/node2/distance", "32 10"),
        ] {
            fs::create_dir_all(sys.join(path).parent().unwrap()).unwrap();
            fs::write(sys.join(path), format!("{text}\n")).unwrap();
        }
        let found = devices_in(&sys);
        fs::remove_dir_all(&sys).unwrap();
        let up = Device {
            name: "mlx5_0".into(),
            is_down: false,
            speed: 200_000,
            interfaces: vec!["ib0".into()],
            numa_node: Some(2),
            distances: vec![32, 32, 10, 10, 32, 10],
        };
        let down = Device {
            name: "rxe0".into(),
            is_down: true,
            interfaces: vec!["eth1".into()],
            ..Device::default()
        };
        assert_eq!(found, [up, down]);
    }
}
