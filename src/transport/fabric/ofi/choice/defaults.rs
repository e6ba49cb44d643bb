//! What providers need to be told, and read only from the environment.

use crate::sys;

/// Up to here, rxm's 2 MiB of receive buffers for each connection cost at most twice its shared pool.
const MOST_PES_WITH_OWN_BUFFERS: usize = 64;

/// The variables that suit a job of `pes` PEs.
fn defaults(pes: usize, is_set: impl Fn(&str) -> bool) -> Vec<(&'static str, String)> {
    let mut defaults = vec![
        // rxm makes room in one queue for this many connections, and its default of 1024 is too
        // many for some devices. A PE's connection to itself has two ends.
        ("FI_UNIVERSE_SIZE", (pes + 1).max(16).to_string()),
        // Running out of the NIC's match entries is fatal otherwise.
        ("FI_CXI_RX_MATCH_MODE", "hybrid".into()),
    ];
    if pes > MOST_PES_WITH_OWN_BUFFERS {
        defaults.push(("FI_OFI_RXM_USE_SRX", "1".into()));
    }
    // Where the kernel cannot fork a process with pinned pages, efa aborts at a fork without this.
    // It refuses to have it together with huge pages of its own.
    if !["FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"]
        .into_iter()
        .any(is_set)
    {
        defaults.push(("FI_EFA_FORK_SAFE", "1".into()));
    }
    defaults
}

/// Sets those that the user has not. libfabric reads most of them once, at its first `fi_getinfo`.
pub(super) fn apply(pes: usize) {
    for (name, value) in defaults(pes, |name| std::env::var_os(name).is_some()) {
        sys::environment::set_default(name, &value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_follow_the_size_of_the_job_and_what_the_user_has_set() {
        let value = |name, pes, set: &str| {
            let mut defaults = defaults(pes, |name| name == set).into_iter();
            defaults.find_map(|default| (default.0 == name).then_some(default.1))
        };
        assert_eq!(value("FI_UNIVERSE_SIZE", 2, "").unwrap(), "16");
        assert_eq!(value("FI_UNIVERSE_SIZE", 4096, "").unwrap(), "4097");
        assert_eq!(value("FI_OFI_RXM_USE_SRX", 64, ""), None);
        assert_eq!(value("FI_OFI_RXM_USE_SRX", 65, "").unwrap(), "1");
        assert_eq!(value("FI_EFA_FORK_SAFE", 2, "").unwrap(), "1");
        assert_eq!(value("FI_EFA_FORK_SAFE", 2, "FI_EFA_USE_HUGE_PAGE"), None);
    }
}
