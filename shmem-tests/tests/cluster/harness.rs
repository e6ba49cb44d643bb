//! Runs the current test's closure as a job on hosts that are network namespaces, started by Hydra.

use shmem_tests::skip;
use std::process::Command;
use symheap::prelude::*;
use symheap::testing::{Job, Layout, Outcome};

const INSIDE: &str = "CLUSTER_STAGE";

pub struct Cluster {
    counts: &'static str,
    /// The kind of network that `sites.sh` makes, in place of that of `hosts.sh`.
    site: Option<&'static str>,
    links: &'static str,
    delay: &'static str,
    hydra_options: &'static [&'static str],
    job: Job,
}

/// This process's rank, if it is one of a cluster's PEs. Code before the job runs there too.
pub fn rank() -> Option<usize> {
    std::env::var_os(INSIDE)?;
    std::env::var("PMI_RANK").ok()?.parse().ok()
}

/// Whether this user may make namespaces. If not, the current test counts as [skipped](skip).
pub fn has_namespaces() -> bool {
    let mut unshare = Command::new("unshare");
    unshare.args("--net --mount --uts --ipc --pid --fork --mount-proc true".split(' '));
    let refusal = match unshare.output() {
        Ok(probe) if probe.status.success() => return true,
        Ok(probe) => String::from_utf8_lossy(&probe.stderr).trim().to_owned(),
        Err(error) => format!("unshare: {error}"),
    };
    skip(&format!("this user cannot make namespaces ({refusal})"));
    false
}

impl Cluster {
    /// `counts` has the number of PEs on each host.
    pub fn new(counts: &'static str) -> Self {
        Self {
            counts,
            site: None,
            links: "1",
            delay: "0",
            hydra_options: &[],
            job: Job::new().pes([1]).layouts([Layout::OneHost]),
        }
    }

    /// Five PEs on three hosts, with a kind of network that `sites.sh` knows.
    pub fn at_site(kind: &'static str) -> Self {
        let site = Some(kind);
        Self {
            site,
            ..Self::new("2 2 1")
        }
    }

    pub fn two_links(self) -> Self {
        Self { links: "2", ..self }
    }

    /// Delays both directions of the first host's link by `MILLISECONDS+JITTER`.
    pub fn delay(self, delay: &'static str) -> Self {
        Self { delay, ..self }
    }

    /// Has Hydra let the other PEs run on when one dies.
    pub fn without_cleanup(self) -> Self {
        let hydra_options = &["-disable-auto-cleanup"];
        Self {
            hydra_options,
            ..self
        }
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        let job = self.job.env(name, value);
        Self { job, ..self }
    }

    /// Expects the job to succeed, and every PE to reach the end of `body`.
    pub fn run(&self, body: impl FnOnce(&World)) {
        let Some(outcome) = self.outcome(body) else {
            return;
        };
        let pes = self.counts.split(' ').map(|n| n.parse::<usize>().unwrap());
        let finished = outcome.output.matches("the body has ended").count();
        assert!(
            outcome.status.success() && finished == pes.sum(),
            "{outcome}"
        );
    }

    /// `None` if the test had to be skipped. A test may run one job.
    pub fn outcome(&self, body: impl FnOnce(&World)) -> Option<Outcome> {
        if rank().is_some() {
            body(&symheap::init().unwrap());
            eprintln!("the body has ended");
            std::process::exit(0);
        }
        let test = std::thread::current().name().unwrap().to_owned();
        if !has_namespaces() {
            return None;
        }
        let (script, cluster) = match self.site {
            Some(kind) => ("sites.sh", vec![kind]),
            None => ("hosts.sh", vec![self.counts, self.links, self.delay]),
        };
        let script = format!("{}/tests/cluster/{script}", env!("CARGO_MANIFEST_DIR"));
        let binary = std::env::current_exe().unwrap();
        let program = [binary.to_str().unwrap(), "--exact", "--nocapture", &test];
        let args = [&cluster, self.hydra_options, &program].concat();
        self.job.program_outcomes(script, args).pop()
    }
}

/// Adds a rule to the firewall of this PE's host, for what arrives there.
pub fn filter_input(rule: &str) {
    assert!(rank().is_some(), "only a test's own hosts get rules");
    let chain = "add chain ip test input { type filter hook input priority 0; }";
    let rules = format!("add table ip test; {chain}; add rule ip test input {rule}");
    assert!(Command::new("nft").arg(rules).status().unwrap().success());
}

/// The packets that this host's counting rule has matched.
pub fn packets_counted() -> u64 {
    let rules = Command::new("nft").arg("list ruleset").output().unwrap();
    let rules = String::from_utf8(rules.stdout).unwrap();
    let mut words = rules.split_whitespace();
    words.find(|&word| word == "packets").unwrap();
    words.next().unwrap().parse().unwrap()
}

/// The bytes that an interface of this PE's host has received and sent.
pub fn traffic(interface: &str) -> [usize; 2] {
    ["rx", "tx"].map(|way| {
        let path = format!("/sys/class/net/{interface}/statistics/{way}_bytes");
        let count = std::fs::read_to_string(path).unwrap();
        count.trim().parse().unwrap()
    })
}
