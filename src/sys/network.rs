//! The IP addresses and routes of this process's network namespace.

use ipnet::IpNet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::Path;

/// An entry of the main routing table.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Route {
    pub interface: String,
    pub destination: IpNet,
    pub has_gateway: bool,
}

impl Route {
    pub fn is_default(&self) -> bool {
        self.destination.prefix_len() == 0
    }
}

/// The interface and subnet of each address whose link is up, but for loopback's and IPv6's
/// link-local ones. It is empty if the kernel does not tell.
pub(crate) fn addresses() -> Vec<(String, IpNet)> {
    let usable = |entry: if_addrs::Interface| {
        let prefix = match &entry.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        // A second address may have a label, such as `eth0:1`.
        let interface = entry.name.split(':').next()?.to_owned();
        let address = IpNet::new(entry.ip(), prefix).ok()?;
        let is_usable = entry.is_oper_up() && interface != "lo" && !is_scoped(entry.ip());
        is_usable.then_some((interface, address))
    };
    let all = if_addrs::get_if_addrs().unwrap_or_default();
    all.into_iter().filter_map(usable).collect()
}

/// Whether an address means something only together with an interface.
pub(crate) fn is_scoped(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

pub(crate) fn routes() -> Vec<Route> {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (v4, v6) = (read("/proc/net/route"), read("/proc/net/ipv6_route"));
    v4.lines().chain(v6.lines()).filter_map(route).collect()
}

/// Reads a line of either table.
fn route(line: &str) -> Option<Route> {
    let hex = |text| u32::from_str_radix(text, 16).ok();
    let fields: Vec<_> = line.split_whitespace().collect();
    let (interface, address, prefix, flags) = match fields[..] {
        [interface, address, _, flags, _, _, _, mask, _, _, _] => {
            let address = Ipv4Addr::from(hex(address)?.to_ne_bytes());
            (interface, address.into(), hex(mask)?.count_ones(), flags)
        }
        [address, prefix, _, _, _, _, _, _, flags, interface] => {
            let address = Ipv6Addr::from(u128::from_str_radix(address, 16).ok()?);
            (interface, address.into(), hex(prefix)?, flags)
        }
        _ => return None,
    };
    Some(Route {
        interface: interface.into(),
        destination: IpNet::new(address, prefix as u8).ok()?,
        has_gateway: hex(flags)? & u32::from(libc::RTF_GATEWAY) != 0,
    })
}

/// The Mb/s of the fastest device under an interface: 1 if it does not tell, and 0 if there is none.
/// A container's bridge claims 10 Gb/s, whatever it leads to.
pub(crate) fn speed(interface: &str) -> u32 {
    speed_at(&Path::new("/sys/class/net").join(interface))
}

fn speed_at(folder: &Path) -> u32 {
    if folder.join("device").exists() {
        let text = fs::read_to_string(folder.join("speed")).unwrap_or_default();
        return text.trim().parse().unwrap_or(1);
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lower_"))
        .map(|lower| speed_at(&lower.path()))
        .max()
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_of_both_families_are_read_and_the_heading_is_not() {
        let word = |bytes| format!("{:08X}", u32::from_ne_bytes(bytes));
        let (subnet, mask) = (word([192, 0, 2, 0]), word([255, 255, 255, 128]));
        let zeros = "0".repeat(32);
        let lines = [
            "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT".into(),
            format!("eth0\t{subnet}\t00000000\t0001\t0\t0\t0\t{mask}\t0\t0\t0"),
            format!(
                "20010db8{} 30 {zeros} 00 {zeros} 00000400 00000001 00000000 00000003 ib0",
                &zeros[8..]
            ),
        ];
        let read: Vec<_> = (lines.iter().filter_map(|line| route(line)))
            .map(|route| {
                format!(
                    "{} {} {}",
                    route.interface, route.destination, route.has_gateway
                )
            })
            .collect();
        assert_eq!(read, ["eth0 192.0.2.0/25 false", "ib0 2001:db8::/48 true"]);
    }
}
