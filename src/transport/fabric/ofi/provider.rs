//! Chooses the provider and its domains, and works out what it demands.

use super::object::{Info, library};
use crate::config::{self, Settings};
use crate::error::{Result, error};
use crate::transport::fabric::endpoint::{OrderedAfterWrite, SMALLEST_MESSAGE_LIMIT};
use std::ffi::CString;
use symheap_libfabric_sys as fi;

/// RDMA first. `net` is 1.17's name for what later became `tcp` without rxm.
const PREFERRED: [&str; 9] = [
    "cxi",
    "efa",
    "verbs;ofi_rxm",
    "opx",
    "psm3",
    "net",
    "tcp",
    "tcp;ofi_rxm",
    "sockets",
];
/// The same for connected endpoints.
const PREFERRED_CONNECTED: [&str; 3] = ["verbs", "tcp", "net"];
/// These carry all that goes to a peer on one queue pair or socket, and place it in that order.
const IN_ORDER: [&str; 3] = ["verbs", "tcp", "net"];
/// These work over the kernel's sockets, and their domains are network interfaces.
const OVER_IP: [&str; 3] = ["net", "tcp", "sockets"];

bitflags::bitflags! {
    /// What a provider demands or lacks.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(super) struct Modes: u32 {
        /// Local buffers must be registered.
        const LOCAL = fi::FI_MR_LOCAL;
        /// Keys may be longer than 64 bits, and must be mapped.
        const RAW = fi::FI_MR_RAW;
        /// Remote addresses are virtual addresses, not offsets.
        const VIRT_ADDR = fi::FI_MR_VIRT_ADDR;
        /// Registered memory must have real pages.
        const ALLOCATED = fi::FI_MR_ALLOCATED;
        /// The provider chooses keys.
        const PROV_KEY = fi::FI_MR_PROV_KEY;
        /// A registration must be bound to the endpoint and enabled.
        const ENDPOINT = fi::FI_MR_ENDPOINT;
        /// A write's completion does not mean that it has landed.
        const NO_DELIVERY = 1 << 30;
        /// The provider may use the bytes behind each operation's context.
        const CONTEXT = 1 << 31;
    }
}

const MR_MODES: Modes = Modes::NO_DELIVERY.union(Modes::CONTEXT).complement();
/// `FI_MR_BASIC`: virtual addresses, allocated pages and provider keys.
const MR_BASIC: i32 = 1;

impl OrderedAfterWrite {
    fn of(info: &mut Info, max_message: usize) -> Self {
        let in_order = IN_ORDER.contains(&core(&info.provider()));
        let offered = info.attributes();
        let promised = |any: u32, rma: u64, size: usize| {
            offered.tx.msg_order & (u64::from(any) | rma) != 0 && size >= max_message
        };
        let (raw, waw) = (
            offered.endpoint.max_order_raw_size,
            offered.endpoint.max_order_waw_size,
        );
        Self {
            // rxm withdraws the promises when it emulates atomics, but still passes RMA straight on.
            read: in_order || promised(fi::FI_ORDER_RAW, fi::FI_ORDER_RMA_RAW, raw),
            write: in_order || promised(fi::FI_ORDER_WAW, fi::FI_ORDER_RMA_WAW, waw),
            // `FI_ORDER_SAW` orders the messages, and says nothing of their data.
            send: in_order,
        }
    }
}

/// The provider without the layers above it.
fn core(provider: &str) -> &str {
    provider.split_once(';').map_or(provider, |(core, _)| core)
}

/// Whether the NIC serves reads and writes alone. opx and psm3 serve them in the target's library.
fn has_hardware_rma(info: &Info) -> Result<bool> {
    /// The first EFA that writes as well as reads. libfabric uses both from 1.18.
    const EFA_WITH_RDMA: u32 = 0xefa2;
    Ok(match core(&info.provider()) {
        "verbs" | "cxi" => true,
        "efa" => {
            info.device_id() >= Some(EFA_WITH_RDMA)
                && (library()?.version)() >= (1 << 16 | 18)
                && config::switch("FI_EFA_USE_DEVICE_RDMA")? != Some(false)
        }
        _ => false,
    })
}

pub(crate) struct Provider {
    pub(super) name: String,
    /// One for each rail.
    pub(super) domains: Vec<Info>,
    pub(super) modes: Modes,
    /// The modes that the provider does not demand, and so may not implement the calls of.
    pub(super) forced: Modes,
    pub(super) max_message: usize,
    /// Whether the domains are for `FI_EP_MSG`, which has no tagged messages.
    pub(super) connected: bool,
    /// Whether reads and writes need nothing of the target's CPU.
    pub(super) hardware_rma: bool,
    pub(super) ordered_after_write: OrderedAfterWrite,
}

/// What `name` offers that symheap can use, or what all providers do.
fn offers(name: Option<&str>, delivery: bool, settings: &Settings) -> Result<Vec<Info>> {
    let atomics = settings.native_atomics;
    let mut hints = Info::empty()?;
    let wanted = hints.attributes();
    wanted.info.caps = (fi::FI_MSG | fi::FI_RMA).into();
    if settings.connected_endpoints {
        wanted.endpoint.type_ = fi::FI_EP_MSG;
    } else {
        wanted.endpoint.type_ = fi::FI_EP_RDM;
        wanted.info.caps |= u64::from(fi::FI_TAGGED);
    }
    if atomics {
        wanted.info.caps |= u64::from(fi::FI_ATOMIC);
    }
    wanted.info.mode = fi::FI_CONTEXT | fi::FI_CONTEXT2;
    wanted.domain.mr_mode = MR_MODES.bits() as i32;
    wanted.domain.threading = fi::FI_THREAD_DOMAIN;
    wanted.domain.data_progress = fi::FI_PROGRESS_MANUAL;
    wanted.domain.resource_mgmt = fi::FI_RM_ENABLED;
    if delivery {
        wanted.tx.op_flags = fi::FI_DELIVERY_COMPLETE.into();
    } else {
        wanted.tx.msg_order = fi::FI_ORDER_RMA_RAW;
    }
    if let Some(name) = name {
        let name =
            CString::new(name).map_err(|_| error!(Config, "SYMHEAP_PROVIDER holds a NUL byte"))?;
        // SAFETY: it is a C string. The hints free the copy.
        wanted.fabric.prov_name = unsafe { libc::strdup(name.as_ptr()) };
    }
    let mut found = hints.matches()?;
    // rxd returns duplicate values and hangs, and shm reaches no other host.
    found.retain(|info| {
        !info.provider().contains("ofi_rxd") && !["shm", "sm2"].contains(&&*info.provider())
    });
    // `net` claims atomics and has none.
    found.retain(|info| !atomics || info.provider() != "net");
    Ok(found)
}

/// The offers of exactly `name`, or else of `name` under rxm, and whether they complete on delivery.
fn offers_of(name: &str, forced: Modes, settings: &Settings) -> Result<(Vec<Info>, bool)> {
    // rxm over verbs accepts the flag, but is reported to complete on transmission.
    let distrusted =
        forced.contains(Modes::NO_DELIVERY) || name.to_lowercase().starts_with("verbs");
    for delivery in [true, false].into_iter().skip(distrusted.into()) {
        let found = offers(Some(name), delivery, settings)?;
        let exact = found
            .iter()
            .any(|info| info.provider().eq_ignore_ascii_case(name));
        let wanted = if exact {
            name.into()
        } else {
            format!("{name};ofi_rxm")
        };
        let found: Vec<_> = found
            .into_iter()
            .filter(|info| info.provider().eq_ignore_ascii_case(&wanted))
            .collect();
        if !found.is_empty() {
            return Ok((found, delivery));
        }
    }
    Ok((Vec::new(), false))
}

/// `provider (domain, domain)` for each provider that symheap could use.
fn inventory(settings: &Settings) -> Result<Vec<String>> {
    let mut providers = Vec::<(String, Vec<String>)>::new();
    for info in offers(None, true, settings)?
        .into_iter()
        .chain(offers(None, false, settings)?)
    {
        let (provider, domain) = (info.provider(), info.domain());
        match providers.iter_mut().find(|(name, _)| *name == provider) {
            Some((_, domains)) if domains.contains(&domain) => {}
            Some((_, domains)) => domains.push(domain),
            None => providers.push((provider, vec![domain])),
        }
    }
    Ok(providers
        .into_iter()
        .map(|(name, domains)| format!("{name} ({})", domains.join(", ")))
        .collect())
}

/// Takes the first of the preferences whose domains are all on offer.
fn pick_domains(mut found: Vec<Info>, preferences: &[String], loopback: bool) -> Option<Vec<Info>> {
    let over_ip = OVER_IP.contains(&found.first()?.provider().split(';').next()?);
    // An interface's IPv6 address is often link-local, which other hosts cannot use as it stands.
    found.sort_by_cached_key(|info| over_ip && info.is_ipv6());
    if preferences.is_empty() {
        return Some(vec![
            found
                .into_iter()
                .find(|info| !over_ip || (info.domain() == "lo") == loopback)?,
        ]);
    }
    let offered = |name: &str| found.iter().any(|info| info.domain() == name);
    let rails = preferences
        .iter()
        .find(|rails| rails.split('+').all(offered))?;
    let take = |name| Some(found.remove(found.iter().position(|info| info.domain() == name)?));
    rails.split('+').map(take).collect()
}

/// The modes and the largest message that `SYMHEAP_FABRIC_MODES` imposes.
fn forced_modes(settings: &Settings) -> Result<(Modes, usize)> {
    let (mut modes, mut max_message) = (Modes::empty(), usize::MAX);
    for mode in &settings.fabric_modes {
        let size = mode
            .strip_prefix("max_msg_size=")
            .and_then(|size| size.parse().ok());
        match (Modes::from_name(&mode.to_uppercase()), size) {
            (Some(mode), _) => modes |= mode,
            (_, Some(size)) => max_message = size,
            _ => {
                let names: Vec<_> = Modes::all()
                    .iter_names()
                    .map(|(name, _)| name.to_lowercase())
                    .collect();
                let names = names.join(", ");
                return Err(error!(
                    Config,
                    "SYMHEAP_FABRIC_MODES has `{mode}`; it takes {names} and max_msg_size=BYTES"
                ));
            }
        }
    }
    Ok((modes, max_message))
}

impl Provider {
    /// Sizes the providers' queues for a job of `pes` PEs. It comes before the first choice.
    pub fn prepare(pes: usize) {
        super::defaults::apply(pes);
    }

    /// `loopback` says that all PEs are on one machine, so that nothing need listen to the network.
    pub fn choose(settings: &Settings, loopback: bool) -> Result<Self> {
        let (forced, max_message) = forced_modes(settings)?;
        let named: Vec<&str> = settings.providers.iter().map(String::as_str).collect();
        for name in match (named.is_empty(), settings.connected_endpoints) {
            (true, false) => &PREFERRED[..],
            (true, true) => &PREFERRED_CONNECTED,
            (false, _) => &named,
        } {
            let (found, delivery) = offers_of(name, forced, settings)?;
            if let Some(domains) = pick_domains(found, &settings.domains, loopback) {
                return Self::with(domains, delivery, forced, max_message);
            }
        }
        let list = |names: &[String], or: &str| {
            if names.is_empty() {
                or.into()
            } else {
                format!("`{}`", names.join(","))
            }
        };
        let found = inventory(settings)?;
        Err(error!(
            Fabric,
            "no libfabric provider matches SYMHEAP_PROVIDER ({}) and SYMHEAP_DOMAIN ({}); found{}: {}. Set them to \
             one of those, or install a libfabric that has your network's provider",
            list(&settings.providers, "not set"),
            list(
                &settings.domains,
                if loopback {
                    "not set"
                } else {
                    "not set, so any but `lo`"
                }
            ),
            if settings.native_atomics {
                " with the atomics that SYMHEAP_ATOMICS=nic needs"
            } else {
                ""
            },
            if found.is_empty() {
                "none".into()
            } else {
                found.join(", ")
            },
        ))
    }

    fn with(
        mut domains: Vec<Info>,
        delivery: bool,
        forced: Modes,
        mut max_message: usize,
    ) -> Result<Self> {
        let mut demanded = if delivery {
            Modes::empty()
        } else {
            Modes::NO_DELIVERY
        };
        let name = domains[0].provider();
        for info in &mut domains {
            let offered = info.attributes();
            demanded |= Modes::from_bits_truncate(offered.domain.mr_mode as u32) & MR_MODES;
            if offered.info.mode & (fi::FI_CONTEXT | fi::FI_CONTEXT2) != 0 {
                demanded |= Modes::CONTEXT;
            }
            max_message = max_message.min(offered.endpoint.max_msg_size);
            offered.domain.mr_mode |= (forced & (Modes::VIRT_ADDR | Modes::PROV_KEY)).bits() as i32;
            if forced.contains(Modes::VIRT_ADDR) && ["tcp;ofi_rxm", "net;ofi_rxm"].contains(&&*name)
            {
                // It hands only the older name of these modes down to the provider below it.
                offered.domain.mr_mode = MR_BASIC;
            }
            // Each operation names its own completion; a default would make plain sends wait too.
            (offered.tx.op_flags, offered.rx.op_flags) = (0, 0);
        }
        if max_message < SMALLEST_MESSAGE_LIMIT {
            let least = SMALLEST_MESSAGE_LIMIT;
            return Err(error!(
                Fabric,
                "provider {name} has a max_msg_size of {max_message} bytes, and symheap needs {least}"
            ));
        }
        Ok(Self {
            connected: domains[0].attributes().endpoint.type_ == fi::FI_EP_MSG,
            hardware_rma: has_hardware_rma(&domains[0])?,
            ordered_after_write: OrderedAfterWrite::of(&mut domains[0], max_message),
            name,
            domains,
            modes: demanded | forced,
            forced: forced - demanded,
            max_message,
        })
    }

    /// What decides the way that a put or a get takes, for people.
    pub fn abilities(&self) -> String {
        let OrderedAfterWrite { read, write, send } = self.ordered_after_write;
        let ordered: Vec<_> = [(read, "reads"), (write, "writes"), (send, "sends")]
            .into_iter()
            .filter_map(|(is_ordered, name)| is_ordered.then_some(name))
            .collect();
        format!(
            "{} endpoints; RMA in {}; ordered after a write: {}",
            if self.connected { "msg" } else { "rdm" },
            if self.hardware_rma {
                "hardware"
            } else {
                "software"
            },
            if ordered.is_empty() {
                "nothing".into()
            } else {
                ordered.join(", ")
            },
        )
    }

    /// Whether registered memory must have real pages.
    pub fn pins(&self) -> bool {
        self.modes.contains(Modes::ALLOCATED)
    }
}

impl std::fmt::Display for Provider {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let domains: Vec<_> = self.domains.iter().map(Info::domain).collect();
        write!(f, "{} on {}", self.name, domains.join("+"))
    }
}

/// libfabric's version, and the providers that symheap could use.
pub(crate) fn describe(settings: &Settings) -> Result<(String, Vec<String>)> {
    let version = (library()?.version)();
    Ok((
        format!("{}.{}", version >> 16, version & 0xffff),
        inventory(settings)?,
    ))
}
