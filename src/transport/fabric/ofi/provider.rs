//! The chosen provider and domains: what they demand, and what they promise.

use super::object::{Info, VERSION_1_18, library};
use crate::config::{self, Settings};
use crate::error::{Result, error};
use crate::transport::fabric::endpoint::{OrderedAfterWrite, SMALLEST_MESSAGE_LIMIT};
use symheap_libfabric_sys as fi;

/// These carry all that goes to a peer on one queue pair or socket, and place it in that order.
const IN_ORDER: [&str; 3] = ["verbs", "tcp", "net"];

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
        /// The endpoint takes device memory. If this is forced, such memory passes for the host's.
        const HMEM = fi::FI_MR_HMEM;
        /// A write's completion does not mean that it has landed.
        const NO_DELIVERY = 1 << 30;
        /// The provider may use the bytes behind each operation's context.
        const CONTEXT = 1 << 31;
    }
}

pub(super) const MR_MODES: Modes =
    (Modes::NO_DELIVERY.union(Modes::CONTEXT).union(Modes::HMEM)).complement();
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
pub(super) fn core(provider: &str) -> &str {
    provider.split_once(';').map_or(provider, |(core, _)| core)
}

/// Whether a provider works over the kernel's sockets, so that its domains are network interfaces.
pub(super) fn is_over_tcp(provider: &str) -> bool {
    ["net", "tcp", "sockets"].contains(&&*core(provider).to_lowercase())
}

/// Whether the NIC serves reads and writes alone. opx and psm3 serve them in the target's library.
fn has_hardware_rma(info: &Info) -> Result<bool> {
    /// The first EFA that writes as well as reads. libfabric uses both from 1.18.
    const EFA_WITH_RDMA: u32 = 0xefa2;
    Ok(match core(&info.provider()) {
        "verbs" | "cxi" => true,
        "efa" => {
            info.nic().device_id >= Some(EFA_WITH_RDMA)
                && (library()?.version)() >= VERSION_1_18
                && config::switch("FI_EFA_USE_DEVICE_RDMA")? != Some(false)
        }
        _ => false,
    })
}

/// The flags of the calls that take none. Writes name their own level of completion, since as a
/// default it would make sends wait too.
fn default_flags(provider: &str, settings: &Settings) -> u64 {
    match provider {
        // Without it, the NIC may answer an atomic before the target's CPU can see the result.
        "cxi" if settings.native_atomics => fi::FI_COMPLETION | fi::FI_DELIVERY_COMPLETE,
        // Without it, opx never reports the end of a read or an atomic.
        _ => fi::FI_COMPLETION,
    }
    .into()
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
    /// Each NIC that was considered and the PEs that take it, for people.
    pub nics: Vec<String>,
    /// Whether it works over TCP because no RDMA provider was on offer.
    pub is_fallback: bool,
}

/// The modes and the largest message that `SYMHEAP_FABRIC_MODES` imposes.
pub(super) fn forced_modes(settings: &Settings) -> Result<(Modes, usize)> {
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
    /// `delivery` says that the domains were offered with `FI_DELIVERY_COMPLETE`.
    pub(super) fn new(mut domains: Vec<Info>, delivery: bool, settings: &Settings) -> Result<Self> {
        let (forced, mut max_message) = forced_modes(settings)?;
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
            if offered.info.caps & fi::FI_HMEM != 0 {
                demanded |= Modes::HMEM;
            }
            max_message = max_message.min(offered.endpoint.max_msg_size);
            offered.domain.mr_mode |= (forced & (Modes::VIRT_ADDR | Modes::PROV_KEY)).bits() as i32;
            if forced.contains(Modes::VIRT_ADDR) && ["tcp;ofi_rxm", "net;ofi_rxm"].contains(&&*name)
            {
                // It hands only the older name of these modes down to the provider below it.
                offered.domain.mr_mode = MR_BASIC;
            }
            (offered.tx.op_flags, offered.rx.op_flags) = (default_flags(&name, settings), 0);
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
            nics: Vec::new(),
            is_fallback: false,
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
