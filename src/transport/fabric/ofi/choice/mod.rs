//! Chooses a PE's provider and domains.
//!
//! | file | job |
//! | --- | --- |
//! | [`defaults`] | the variables that providers read when libfabric starts |
//! | [`offers`] | the hints, and what libfabric answers |
//! | [`addresses`] | which IP address reaches the other hosts |
//! | [`nics`] | which NIC each PE of a host takes |
//! | [`fallback`] | why an RDMA device is not on offer |

mod addresses;
mod defaults;
mod fallback;
mod nics;
mod offers;

pub(crate) use addresses::{Address, Interfaces};

use super::object::{Info, library};
use super::provider::{Provider, core, forced_modes, is_over_tcp};
use crate::config::Settings;
use crate::error::{Error, Result, error};
use crate::sys::network::is_scoped;
use crate::sys::rdma::{self, Device};
use addresses::{Rank, Ranks, Reach};
use nics::Candidate;
use offers::{inventory, offers_of};

/// RDMA first. Omni-Path has verbs too, but slowly. `net` is 1.17's name for what later became
/// `tcp` without rxm.
const PREFERRED: [&str; 9] = [
    "cxi",
    "efa",
    "opx",
    "verbs;ofi_rxm",
    "psm3",
    "net",
    "tcp",
    "tcp;ofi_rxm",
    "sockets",
];
/// The same for connected endpoints.
const PREFERRED_CONNECTED: [&str; 3] = ["verbs", "tcp", "net"];

/// Where a PE stands among the others.
pub(crate) struct Placement {
    /// The size of the job.
    pub pes: usize,
    /// The cores of each PE that sees the same NICs as this one.
    pub cores: Vec<Vec<usize>>,
    /// This PE's position among those.
    pub local_rank: usize,
    /// Whether PEs that see the same NICs address each other through them.
    pub has_local_traffic: bool,
    pub interfaces: Interfaces,
    pub devices: Vec<Device>,
    /// The addresses of each other host. `None` says that loopback reaches every PE, so that nothing need
    /// listen to the network.
    pub hosts: Option<Vec<Vec<Address>>>,
}

impl Placement {
    /// The only PE of a job.
    #[cfg(test)]
    pub fn alone() -> Self {
        Self {
            pes: 1,
            cores: vec![Vec::new()],
            local_rank: 0,
            has_local_traffic: false,
            interfaces: Interfaces::default(),
            devices: Vec::new(),
            hosts: None,
        }
    }

    /// What to tell the user who gets `provider` here, if that leaves an RDMA device unused.
    pub fn warning(&self, provider: &Provider, settings: &Settings) -> Option<String> {
        let evidence = provider.is_fallback.then(|| fallback::Evidence {
            devices: &self.devices,
            interfaces: &self.interfaces,
            settings,
            has_device_files: rdma::has_device_files(),
            filter: std::env::var("FI_PROVIDER").ok(),
        })?;
        let (device, cause) = evidence.cause()?;
        Some(format!(
            "using TCP ({provider}) although this host has the RDMA device {device}; the likely \
             cause is that {cause}. To use TCP without this warning, set SYMHEAP_PROVIDER={}",
            core(&provider.name)
        ))
    }

    fn candidate(&self, info: &Info, ranks: &Ranks) -> Candidate {
        let over_tcp = is_over_tcp(&info.provider());
        let rank = match info.ip() {
            Some(ip) if over_tcp && self.hosts.is_none() => Rank::of(match ip {
                _ if !ip.is_loopback() => Reach::Never,
                _ if ip.is_ipv4() => Reach::Explicit,
                _ => Reach::Unknown,
            }),
            // Its interface is judged by the other addresses that it has.
            Some(ip) if is_scoped(ip) && self.interfaces.has_address(&info.domain()) => {
                Rank::of(Reach::Never)
            }
            Some(ip) => ranks.get(ip),
            None => Rank::of(Reach::Unknown),
        };
        let nic = info.nic();
        let listed = self.devices.iter().find(|device| device.name == nic.name);
        let mut device = listed.cloned().unwrap_or_default();
        // libfabric 1.17 gives 0 for InfiniBand's HDR and NDR, so the kernel's figure comes first.
        if device.speed == 0 {
            device.speed = nic.speed;
        }
        device.is_down |= nic.is_down;
        device.name = nic.name;
        Candidate { device, rank }
    }
}

/// Takes the first of the preferences whose domains are all on offer, each at its best address.
fn named_domains(
    found: Vec<Info>,
    candidates: &[Candidate],
    preferences: &[String],
) -> Option<Vec<Info>> {
    let mut found: Vec<_> = found.into_iter().zip(candidates).collect();
    // Where no address is known to work, those that other hosts can use as they stand come first.
    found.sort_by_cached_key(|(info, candidate)| {
        let ip = info.ip();
        (candidate.rank, ip.map(|ip| (ip.is_ipv6(), is_scoped(ip))))
    });
    let offered = |name: &str| found.iter().any(|(info, _)| info.domain() == name);
    let rails = preferences
        .iter()
        .find(|rails| rails.split('+').all(offered))?;
    let take = |name| {
        let position = found.iter().position(|(info, _)| info.domain() == name)?;
        Some(found.remove(position).0)
    };
    rails.split('+').map(take).collect()
}

/// A line for each device: what is known of it, and the local ranks of the PEs that take it.
fn describe_nics(candidates: &[Candidate], assigned: &[usize]) -> Vec<String> {
    let mut lines = Vec::new();
    for Candidate { device, .. } in candidates {
        let mut line = format!("{}: {} Gb/s", device.name, f64::from(device.speed) / 1e3);
        if let Some(node) = device.numa_node {
            line += &format!(", NUMA node {node}");
        }
        let users: Vec<_> = (0..assigned.len())
            .filter(|&pe| candidates[assigned[pe]].device.name == device.name)
            .map(|pe| pe.to_string())
            .collect();
        line += &match users.is_empty() {
            true if device.is_down => ", down".into(),
            true => ", not used".into(),
            false => format!(", for PE {}", users.join(", ")),
        };
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

impl Provider {
    /// The first of the wanted providers that has a domain for this PE.
    pub fn choose(settings: &Settings, placement: &Placement) -> Result<Self> {
        defaults::apply(placement.pes);
        let (forced, _) = forced_modes(settings)?;
        let named: Vec<&str> = settings.providers.iter().map(String::as_str).collect();
        let names = match (named.is_empty(), settings.connected_endpoints) {
            (true, false) => &PREFERRED[..],
            (true, true) => &PREFERRED_CONNECTED,
            (false, _) => &named,
        };
        let ranks = Ranks::new(
            &placement.interfaces,
            placement.hosts.as_deref().unwrap_or(&[]),
        );
        for name in names {
            let (mut found, delivery) = offers_of(name, forced, settings)?;
            if *name == "psm3" && named.is_empty() {
                // It also offers itself over sockets, where the TCP providers are tested and it is not.
                let is_rdma = |name| placement.devices.iter().any(|device| device.name == name);
                found.retain(|info| is_rdma(info.nic().name));
            }
            let is_verbs = core(name).eq_ignore_ascii_case("verbs");
            if is_verbs && named.is_empty() && settings.domains.is_empty() {
                // A NIC that nobody has set up is still offered, with a link-local address or with
                // one of InfiniBand's own.
                found.retain(|info| info.ip().is_some_and(|ip| !is_scoped(ip)));
            }
            let candidates: Vec<_> = (found.iter())
                .map(|info| placement.candidate(info, &ranks))
                .collect();
            if !settings.domains.is_empty() {
                match named_domains(found, &candidates, &settings.domains) {
                    Some(domains) => return Self::new(domains, delivery, settings),
                    None => continue,
                }
            }
            // The kernel sends all TCP traffic for a subnet through one interface. It also routes
            // between two local addresses by loopback, so verbs cannot connect two local NICs.
            let shares_one = is_over_tcp(name) || (is_verbs && placement.has_local_traffic);
            let (cores, local_rank) = match shares_one {
                true => (&[Vec::new()][..], 0),
                false => (&placement.cores[..], placement.local_rank),
            };
            let assigned = nics::assign(&candidates, cores);
            if let Some(&index) = assigned.get(local_rank) {
                let mut provider = Self::new(vec![found.swap_remove(index)], delivery, settings)?;
                if is_over_tcp(name) {
                    provider.is_fallback = !is_over_tcp(names[0]);
                } else {
                    provider.nics = describe_nics(&candidates, &assigned);
                }
                return Ok(provider);
            }
        }
        Err(refusal(settings, placement)?)
    }
}

/// Says what was asked for and what there is.
fn refusal(settings: &Settings, placement: &Placement) -> Result<Error> {
    let list = |names: &[String], unset: &str| match names {
        [] => unset.into(),
        _ => format!("`{}`", names.join(",")),
    };
    let found = |settings: &Settings| -> Result<String> {
        let providers = inventory(settings)?;
        Ok(if providers.is_empty() {
            "none".into()
        } else {
            providers.join(", ")
        })
    };
    let providers = list(&settings.providers, "not set");
    let domains = list(
        &settings.domains,
        match placement.hosts {
            None => "not set",
            Some(_) => {
                "not set, so any but `lo` whose address no other host has, in a family that all have"
            }
        },
    );
    let needs = match (settings.connected_endpoints, settings.native_atomics) {
        (false, false) => "",
        (false, true) => " with the atomics that SYMHEAP_ATOMICS=nic needs",
        (true, false) => " with the endpoints that SYMHEAP_ENDPOINT=msg needs",
        (true, true) => {
            " with the endpoints and atomics that SYMHEAP_ENDPOINT=msg and SYMHEAP_ATOMICS=nic need"
        }
    };
    let mut offered = found(settings)?;
    if !needs.is_empty() {
        let plain = Settings {
            connected_endpoints: false,
            native_atomics: false,
            ..settings.clone()
        };
        offered += &format!("; and without: {}", found(&plain)?);
    }
    Ok(error!(
        Fabric,
        "no libfabric provider matches SYMHEAP_PROVIDER ({providers}) and SYMHEAP_DOMAIN ({domains}); \
         found{needs}: {offered}. Set them to one of those, or install a libfabric that has your \
         network's provider"
    ))
}

/// libfabric's version, and the providers that symheap could use.
pub(crate) fn describe(settings: &Settings) -> Result<(String, Vec<String>)> {
    let version = (library()?.version)();
    let version = format!("{}.{}", version >> 16, version & 0xffff);
    Ok((version, inventory(settings)?))
}
