//! What each PE tells the others about itself at start-up, and what follows from all the answers.

use super::sizing::Member;
use crate::config::{Limits, Settings};
use crate::error::{Bytes, Result, error};
use crate::job::Pe;
use crate::record::{Reader, Writer, hash};
use crate::sys;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Profile {
    /// The settings that every PE must share, in the order of [`Self::SHARED`]; 0 is unset.
    shared: [u64; 6],
    /// The same for PEs under one kernel.
    machine: u64,
    /// The same for PEs that also share a network namespace.
    pub namespace: u64,
    /// The same for PEs that also have the same host name, and so surely the same loopback.
    network: u64,
    /// The same for PEs that may also open each other's files.
    realm: u64,
    pub host_name: String,
    /// How to open its memory; the first number is its process id.
    pub file: [u64; 3],
    pub limits: Limits,
    pub globals: usize,
    /// The cores that it may use, as if they were consecutive.
    cores: Range<usize>,
    /// A bit for each core that it may run on.
    core_mask: Vec<u8>,
}

fn own_cores() -> Range<usize> {
    let first = sys::thread::affinity().first().copied().unwrap_or(0);
    first..first + std::thread::available_parallelism().map_or(1, usize::from)
}

fn own_core_mask() -> Vec<u8> {
    let cores = sys::thread::affinity();
    let mut mask = vec![0; cores.last().map_or(0, |last| last / 8 + 1)];
    cores
        .iter()
        .for_each(|core| mask[core / 8] |= 1 << (core % 8));
    mask
}

impl Profile {
    const SHARED: [&str; 6] = [
        "SHMEM_SYMMETRIC_SIZE",
        "SYMHEAP_PES_PER_HOST",
        "SYMHEAP_PROGRESS",
        "SYMHEAP_ATOMICS",
        "SYMHEAP_ENDPOINT",
        "SYMHEAP_TRACE",
    ];

    pub fn own(settings: &Settings, file: [u64; 3], globals: usize) -> Self {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let namespace = |path| std::fs::metadata(path).map_or(0, |file| file.ino());
        let host_name = read("/proc/sys/kernel/hostname").trim().to_owned();
        let machine = hash(read("/proc/sys/kernel/random/boot_id"));
        let own_namespace = hash((machine, namespace("/proc/self/ns/net")));
        let network = hash((own_namespace, &host_name));
        let realm = hash((
            network,
            namespace("/proc/self/ns/pid"),
            sys::process::effective_uid(),
        ));
        let shared = [
            settings.heap_size.map_or(0, |size| size as u64 + 1),
            settings.pes_per_host.unwrap_or(0) as u64,
            settings.manual_progress.into(),
            settings.native_atomics.into(),
            settings.connected_endpoints.into(),
            settings.trace.is_some().into(),
        ];
        Self {
            shared,
            machine,
            namespace: own_namespace,
            network,
            realm,
            host_name,
            file,
            limits: Limits::own(),
            globals,
            cores: own_cores(),
            core_mask: own_core_mask(),
        }
    }

    /// The cores that it may run on.
    pub fn affinity(&self) -> Vec<usize> {
        let is_set = |core: &usize| self.core_mask[core / 8] >> (core % 8) & 1 != 0;
        (0..8 * self.core_mask.len()).filter(is_set).collect()
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut record = Writer::default();
        record
            .bytes(VERSION.as_bytes())
            .bytes(self.host_name.as_bytes())
            .bytes(&self.core_mask);
        let sizes = [self.globals, self.cores.start, self.cores.end].map(|size| size as u64);
        for number in [
            &self.shared[..],
            &[self.machine, self.namespace, self.network, self.realm],
            &self.file,
            &self.limits.to_words(),
            &sizes,
        ]
        .concat()
        {
            record.number(number);
        }
        record.finish()
    }

    fn decode(record: &mut Reader) -> Result<Self> {
        let host_name = record.text()?;
        let core_mask = record.bytes()?.into();
        let mut next = || record.number();
        Ok(Self {
            host_name,
            core_mask,
            shared: [next()?, next()?, next()?, next()?, next()?, next()?],
            machine: next()?,
            namespace: next()?,
            network: next()?,
            realm: next()?,
            file: [next()?, next()?, next()?],
            limits: Limits::from_words([next()?, next()?, next()?, next()?, next()?, next()?]),
            globals: next()? as usize,
            cores: next()? as usize..next()? as usize,
        })
    }

    fn shown(&self, setting: usize) -> String {
        match (setting, self.shared[setting]) {
            (_, 0) => "the default".into(),
            (0, size) => format!("{} ({} bytes)", Bytes(size as usize - 1), size - 1),
            (1, count) => count.to_string(),
            (2, _) => "manual".into(),
            (3, _) => "nic".into(),
            (4, _) => "msg".into(),
            _ => "set".into(),
        }
    }
}

/// Every PE's profile, by rank.
pub(super) struct Profiles(pub Vec<Profile>);

impl Profiles {
    /// Fails, in the same words on every PE, if they cannot work together.
    pub fn new(records: &[Vec<u8>]) -> Result<Self> {
        let first_version = Reader::new(&records[0]).text()?;
        let mut profiles = Vec::<Profile>::new();
        for (pe, record) in (0..).map(Pe).zip(records) {
            let mut record = Reader::new(record);
            let version = record.text()?;
            if version != first_version {
                return Err(error!(
                    Config,
                    "PE 0 has symheap {first_version} but {pe} has {version}; build all PEs' programs with one version"
                ));
            }
            profiles.push(Profile::decode(&mut record)?);
            let (first, this) = (&profiles[0], &profiles[pe.index()]);
            if let Some(setting) =
                (0..Profile::SHARED.len()).find(|&i| first.shared[i] != this.shared[i])
            {
                let (name, theirs, ours) = (
                    Profile::SHARED[setting],
                    first.shown(setting),
                    this.shown(setting),
                );
                return Err(error!(
                    Config,
                    "{name} is {theirs} on PE 0 but {ours} on {pe}; give every PE the same value"
                ));
            }
        }
        Ok(Self(profiles))
    }

    /// Each PE's host, numbered in order of appearance. A PE that is `alone` shares with none.
    pub fn hosts(&self, pes_per_host: Option<usize>, alone: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut numbers = HashMap::new();
        let number = |(pe, profile): (usize, &Profile)| {
            let key = (
                profile.realm,
                pes_per_host.map(|count| pe / count),
                alone(pe).then_some(pe),
            );
            let next = numbers.len();
            *numbers.entry(key).or_insert(next)
        };
        self.0.iter().enumerate().map(number).collect()
    }

    /// The PEs that loopback reaches from this one, itself included.
    pub fn on_network_of(&self, me: Pe) -> Vec<usize> {
        let is_here = |&pe: &usize| self.0[pe].network == self.0[me.index()].network;
        (0..self.0.len()).filter(is_here).collect()
    }

    /// Each PE's limits, and the numbers of PEs that share its machine and its host.
    pub fn members(&self, pes_per_host: Option<usize>) -> Vec<Member> {
        let hosts = self.hosts(pes_per_host, |_| false);
        let (mut sharers, mut neighbours) = (HashMap::new(), vec![0; hosts.len()]);
        for (profile, &host) in self.0.iter().zip(&hosts) {
            *sharers.entry(profile.machine).or_insert(0) += 1;
            neighbours[host] += 1;
        }
        let member = |(profile, host): (&Profile, usize)| Member {
            limits: profile.limits,
            sharers: sharers[&profile.machine],
            neighbours: neighbours[host],
        };
        self.0.iter().zip(hosts).map(member).collect()
    }

    /// The number of PEs on this one's machine, and of the cores that they may use between them.
    pub fn load(&self, me: Pe) -> (usize, usize) {
        let here = self
            .0
            .iter()
            .filter(|profile| profile.machine == self.0[me.index()].machine);
        let mut spans: Vec<_> = here.map(|profile| profile.cores.clone()).collect();
        spans.sort_by_key(|span| span.start);
        let add = |(cores, end): (usize, usize), span: &Range<usize>| {
            (
                cores + span.end.saturating_sub(span.start.max(end)),
                end.max(span.end),
            )
        };
        (spans.len(), spans.iter().fold((0, 0), add).0)
    }

    /// How many hosts share each core of PE 0's machine. `host_of` has every PE's.
    pub fn hosts_per_core(&self, host_of: &[usize]) -> usize {
        let is_there = |(profile, _): &(&Profile, _)| profile.machine == self.0[0].machine;
        let there = self.0.iter().zip(host_of).filter(is_there);
        let hosts: HashSet<_> = there.map(|(_, host)| host).collect();
        (hosts.len() / self.load(Pe(0)).1.max(1)).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_carries_the_cores_and_the_endpoint_type_on_which_pes_must_agree() {
        let record = |connected_endpoints| {
            let settings = Settings {
                connected_endpoints,
                ..Settings::from_env().unwrap()
            };
            Profile::own(&settings, [0; 3], 0).encode()
        };
        let profiles = Profiles::new(&[record(true), record(true)]).unwrap();
        assert_eq!(profiles.0[1].affinity(), sys::thread::affinity());
        let refusal = Profiles::new(&[record(false), record(true)]).err().unwrap();
        let wanted = "SYMHEAP_ENDPOINT is the default on PE 0 but msg on PE 1";
        assert!(refusal.to_string().starts_with(wanted), "{refusal}");
    }

    #[test]
    fn pes_of_different_versions_are_refused_naming_both() {
        let ours = Profile::own(&Settings::from_env().unwrap(), [0; 3], 0).encode();
        let mut theirs = Writer::default();
        theirs.bytes(b"9.9.9");
        let message = Profiles::new(&[ours, theirs.finish()])
            .err()
            .unwrap()
            .to_string();
        assert!(
            message.contains(&format!("PE 0 has symheap {VERSION} but PE 1 has 9.9.9")),
            "{message}"
        );
    }
}
