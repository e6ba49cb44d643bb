//! Ranks a host's IP addresses by how surely they reach the job's other hosts. It sends nothing:
//! it compares this host's routes with the addresses that the others have listed.

use crate::Result;
use crate::error::error;
use crate::record::{Reader, Writer};
use crate::sys::network::{self, Route};
use ipnet::IpNet;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

/// What a host tells the others of one of its addresses.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Address {
    /// The address, with the length of its subnet's prefix.
    pub net: IpNet,
    /// The Mb/s of the device under its interface, or 0 if there is none.
    pub speed: u32,
    /// Whether its interface has a route through a gateway.
    pub is_routed: bool,
}

impl Address {
    pub fn write(&self, record: &mut Writer) {
        record.bytes(self.net.to_string().as_bytes());
        record
            .number(self.speed.into())
            .number(self.is_routed.into());
    }

    pub fn read(record: &mut Reader) -> Result<Self> {
        let text = record.text()?;
        let refused = |_| error!(Launch, "a PE's start-up record has {text:?} for an address");
        Ok(Self {
            net: text.parse().map_err(refused)?,
            speed: record.number()? as u32,
            is_routed: record.number()? != 0,
        })
    }

    fn is_ipv6(&self) -> bool {
        self.net.addr().is_ipv6()
    }
}

/// This host's addresses, each with its interface, and its routes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interfaces {
    pub addresses: Vec<(String, Address)>,
    pub routes: Vec<Route>,
}

impl Interfaces {
    pub fn own() -> Self {
        Self::new(network::addresses(), network::routes(), network::speed)
    }

    fn new(nets: Vec<(String, IpNet)>, routes: Vec<Route>, speed: impl Fn(&str) -> u32) -> Self {
        let describe = |(interface, net): (String, IpNet)| {
            let address = Address {
                net,
                speed: speed(&interface),
                is_routed: routes_of(&routes, &interface, net).any(|route| route.has_gateway),
            };
            (interface, address)
        };
        let addresses = nets.into_iter().map(describe).collect();
        Self { addresses, routes }
    }

    pub fn has_address(&self, interface: &str) -> bool {
        self.addresses.iter().any(|(name, _)| name == interface)
    }

    /// What the other hosts learn.
    pub fn listed(&self) -> Vec<Address> {
        self.addresses.iter().map(|(_, address)| *address).collect()
    }
}

/// The routes that leave by an interface, in the family of `net`.
fn routes_of<'a>(
    routes: &'a [Route],
    interface: &str,
    net: IpNet,
) -> impl Iterator<Item = &'a Route> {
    routes.iter().filter(move |route| {
        route.interface == interface && route.destination.addr().is_ipv6() == net.addr().is_ipv6()
    })
}

/// The evidence that an address reaches the other hosts, strongest first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Reach {
    /// Its subnet, or a route that is not the default, holds an address of every other host.
    Explicit,
    DefaultRoute,
    /// Nothing speaks for or against it. Routes may be in a table of their own.
    Unknown,
    /// It is link-local.
    OneLink,
    /// Another host has it too, or its family is not the one that the hosts use.
    Never,
}

/// The least rank is the best. NICs of one rank reach each other as well as they reach themselves.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Rank {
    pub reach: Reach,
    /// The speed of the slowest host on the way.
    speed: Reverse<u32>,
    needs_gateway: bool,
    is_ipv6: bool,
    /// A subnet with no way out may be a private one, that each host has for itself.
    is_closed: bool,
    /// The subnet, if all hosts are on it. It breaks ties in the same way on every host.
    subnet: Option<IpNet>,
}

impl Rank {
    pub const fn of(reach: Reach) -> Self {
        Self {
            reach,
            speed: Reverse(0),
            needs_gateway: true,
            is_ipv6: false,
            is_closed: true,
            subnet: None,
        }
    }
}

/// The rank of each of this host's addresses.
pub(super) struct Ranks(HashMap<IpAddr, Rank>);

impl Ranks {
    /// `others` has what each other host has listed.
    pub fn new(own: &Interfaces, others: &[Vec<Address>]) -> Self {
        let listed = own.listed();
        let mut owners = HashMap::new();
        for host in others.iter().chain([&listed]) {
            let distinct: HashSet<_> = host.iter().map(|address| address.net.addr()).collect();
            distinct
                .into_iter()
                .for_each(|ip| *owners.entry(ip).or_insert(0) += 1);
        }
        let is_unique = |address: &Address| owners[&address.net.addr()] == 1;
        let unique = |host: &Vec<Address>| host.iter().copied().filter(is_unique).collect();
        let others: Vec<Vec<_>> = others.iter().map(unique).collect();

        let rank = |(interface, address): &(String, Address)| match is_unique(address) {
            true => rank(
                address,
                &routes_of(&own.routes, interface, address.net).collect::<Vec<_>>(),
                &others,
            ),
            false => Rank::of(Reach::Never),
        };
        let mut ranks: HashMap<_, _> = (own.addresses.iter())
            .map(|entry| (entry.1.net.addr(), rank(entry)))
            .collect();

        // Endpoints of different families cannot connect. All hosts see the same shared subnets,
        // but not each other's routes, so those may not decide the family.
        let shared = ranks.values().filter(|rank| rank.subnet.is_some()).min();
        let use_ipv6 = shared.map(|rank| rank.is_ipv6).unwrap_or_else(|| {
            let own = unique(&listed);
            let merit = |is_ipv6| {
                let best = |host: &Vec<Address>| {
                    let family = host.iter().filter(|address| address.is_ipv6() == is_ipv6);
                    family.map(|address| address.is_routed).max()
                };
                others.iter().chain([&own]).map(best).min()
            };
            merit(true) > merit(false)
        });
        for (ip, rank) in &mut ranks {
            if ip.is_ipv6() != use_ipv6 && rank.subnet.is_none() {
                rank.reach = Reach::Never;
            }
        }
        Self(ranks)
    }

    pub fn get(&self, ip: IpAddr) -> Rank {
        self.0.get(&ip).copied().unwrap_or(Rank::of(match ip {
            _ if ip.is_loopback() => Reach::Never,
            _ if network::is_scoped(ip) => Reach::OneLink,
            _ => Reach::Unknown,
        }))
    }
}

/// The rank of an address that is this host's alone. `others` have only such addresses too.
fn rank(address: &Address, routes: &[&Route], others: &[Vec<Address>]) -> Rank {
    // The speed at which every host has an address that passes a test.
    let everywhere = |test: &dyn Fn(&Address) -> bool| {
        others.iter().try_fold(address.speed, |speed, host| {
            let theirs = host
                .iter()
                .filter(|other| test(other))
                .map(|other| other.speed);
            Some(speed.min(theirs.max()?))
        })
    };
    let subnet = address.net.trunc();
    let on_subnet = |other: &Address| other.net.trunc() == subnet;
    let on_route = |other: &Address| {
        let mut explicit = routes.iter().filter(|route| !route.is_default());
        explicit.any(|route| route.destination.contains(&other.net.addr()))
    };
    let base = |reach, speed| Rank {
        speed: Reverse(speed),
        is_ipv6: address.is_ipv6(),
        ..Rank::of(reach)
    };
    if matches!(subnet.addr(), IpAddr::V4(ip) if ip.is_link_local()) {
        // This is mostly the link to the host's own management controller.
        base(Reach::OneLink, address.speed)
    } else if let Some(speed) = everywhere(&on_subnet) {
        let is_open =
            address.is_routed && everywhere(&|other| on_subnet(other) && other.is_routed).is_some();
        Rank {
            needs_gateway: false,
            is_closed: !is_open,
            subnet: Some(subnet),
            ..base(Reach::Explicit, speed)
        }
    } else if let Some(speed) = everywhere(&on_route) {
        base(Reach::Explicit, speed)
    } else if routes.iter().any(|route| route.is_default()) {
        base(Reach::DefaultRoute, address.speed)
    } else {
        base(Reach::Unknown, address.speed)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Host `number` of a kind that is written as `INTERFACE ADDRESS GBPS [ROUTE...]; ...`, in
    /// which `#` stands for the number. The routes go through a gateway.
    pub fn host(kind: &str, number: usize) -> Interfaces {
        let kind = kind.replace('#', &number.to_string());
        let (mut nets, mut routes, mut speeds) = (Vec::new(), Vec::new(), HashMap::new());
        for line in kind.split(';') {
            let words: Vec<_> = line.split_whitespace().collect();
            let net: IpNet = words[1].parse().unwrap();
            nets.push((words[0].to_owned(), net));
            speeds.insert(words[0], 1000 * words[2].parse::<u32>().unwrap());
            let beyond = words[3..].iter().map(|net| (net.parse().unwrap(), true));
            routes.extend(beyond.chain([(net.trunc(), false)]).map(
                |(destination, has_gateway)| Route {
                    interface: words[0].into(),
                    destination,
                    has_gateway,
                },
            ));
        }
        Interfaces::new(nets, routes, |interface| speeds[interface])
    }

    /// The best address of each host, if it has one that may work.
    fn choices(hosts: &[Interfaces]) -> Vec<Option<String>> {
        let listed: Vec<_> = hosts.iter().map(Interfaces::listed).collect();
        let best = |(index, host): (usize, &Interfaces)| {
            let ranks = Ranks::new(host, &[&listed[..index], &listed[index + 1..]].concat());
            let ips = host.listed().into_iter().map(|address| address.net.addr());
            let usable = ips.filter(|&ip| ranks.get(ip).reach != Reach::Never);
            Some(usable.min_by_key(|&ip| ranks.get(ip))?.to_string())
        };
        hosts.iter().enumerate().map(best).collect()
    }

    #[test]
    fn hosts_of_one_kind_take_the_address_that_reaches_the_others_in_whatever_order_they_list_them()
    {
        for (kind, wanted) in [
            // Bridges: the same address everywhere, a subnet for each host, and one subnet for all.
            ("docker0 172.17.0.1/16 0; eth0 192.0.2.#/24 0", "192.0.2.#"),
            ("cni0 10.244.#.1/24 0; eth0 192.0.2.#/24 0", "192.0.2.#"),
            ("virbr0 10.0.0.#/24 0; eth0 192.0.2.#/24 1", "192.0.2.#"),
            (
                "virbr0 10.0.0.#/24 0; eth0 192.0.2.#/24 0 0.0.0.0/0",
                "192.0.2.#",
            ),
            // Guests behind their own NAT, and a link to a management controller.
            (
                "nat 10.0.2.15/24 10 0.0.0.0/0; eth1 192.0.2.#/24 1",
                "192.0.2.#",
            ),
            (
                "usb0 169.254.0.#/16 1; eth0 10.#.0.2/24 1 0.0.0.0/0",
                "10.#.0.2",
            ),
            // A fast network that all share, and one that they do not.
            (
                "eno1 192.0.2.#/24 1 0.0.0.0/0; ib0 198.51.100.#/24 100",
                "198.51.100.#",
            ),
            ("eno1 192.0.2.#/24 1; disks 10.#.0.1/24 100", "192.0.2.#"),
            ("a 198.51.100.#/24 10; b 192.0.2.#/24 10", "192.0.2.#"),
            // IPv6 alone, beside IPv4 that is as good, and beside IPv4 that is of no use.
            (
                "docker0 172.17.0.1/16 0; eth0 2001:db8::#/64 1",
                "2001:db8::#",
            ),
            ("eth0 2001:db8::#/64 1; eth0 192.0.2.#/24 1", "192.0.2.#"),
            ("eth0 2001:db8::#/64 1; eth0 10.#.0.1/24 1", "2001:db8::#"),
            (
                "cni0 10.244.#.1/24 0; eth0 2001:db8:#::2/64 1 ::/0",
                "2001:db8:#::2",
            ),
            // Routed hosts.
            (
                "cni0 10.244.#.1/24 0; ens4 10.128.0.#/32 0 0.0.0.0/0",
                "10.128.0.#",
            ),
            (
                "wan 10.9.#.2/24 10 0.0.0.0/0; lan 10.1.#.2/24 1 10.1.0.0/16",
                "10.1.#.2",
            ),
            (
                "eno1 192.0.2.#/24 1; fast 10.1.#.2/24 100 10.1.0.0/16",
                "10.1.#.2",
            ),
            (
                "vpn 10.8.#.2/24 100 172.16.0.0/12; eth0 10.1.#.2/24 1 0.0.0.0/0",
                "10.1.#.2",
            ),
        ] {
            let mut hosts = [1, 2, 3].map(|number| host(kind, number));
            hosts[1].addresses.reverse();
            let wanted = ["1", "2", "3"].map(|number| Some(wanted.replace('#', number)));
            assert_eq!(choices(&hosts), wanted, "{kind}");
        }
    }

    #[test]
    fn hosts_that_differ_settle_on_one_network() {
        let both = "eth0 192.0.2.#/24 10; ib0 198.51.100.#/24 100";
        let dual = "eth0 10.#.0.2/24 1 0.0.0.0/0; eth0 2001:db8:#::2/64 1 ::/0";
        for (most, last, wanted) in [
            (both, "em1 192.0.2.#/24 10", "192.0.2.#"),
            (
                both,
                "eth0 192.0.2.#/24 10; ib0 198.51.100.#/24 1",
                "192.0.2.#",
            ),
            (both, "eth0 192.0.2.#/16 10", "192.0.2.#"),
            (dual, "eth0 2001:db8:#::2/64 1 ::/0", "2001:db8:#::2"),
        ] {
            let hosts = [host(most, 1), host(most, 2), host(last, 3)];
            let wanted = ["1", "2", "3"].map(|number| Some(wanted.replace('#', number)));
            assert_eq!(choices(&hosts), wanted, "{last}");
        }
    }

    #[test]
    fn a_host_whose_only_address_another_has_too_has_none() {
        let bridge = "docker0 172.17.0.1/16 0";
        let hosts = [
            host(bridge, 1),
            host(&format!("{bridge}; eth0 192.0.2.#/24 1"), 2),
        ];
        assert_eq!(choices(&hosts)[0], None);
    }
}
