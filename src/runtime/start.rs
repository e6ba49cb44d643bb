//! Start-up: find the other PEs, map the neighbours' memory, and open the network if it is needed.

use super::address_exchange::{Profile, Profiles};
use super::preferences::Preferences;
use crate::boot::{self, Launcher};
use crate::config::Settings;
use crate::error::{Bytes, Error, Result, error};
use crate::heap::{Layout, Mapping, MemoryFile};
use crate::job::{self, Pe};
use crate::team::{Call, CallKind, MAX_PES_PER_HOST, Origin, Team};
use crate::transport::{self, Peer, Provider, Segment, Topology};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// The default heap where all of it has to be real, locked memory.
pub(super) const PINNED_HEAP: usize = 512 << 20;

/// Moves a program's global variables to an offset of the PE's memory file.
type Share = Box<dyn FnOnce(BorrowedFd, usize) -> Result<()>>;

#[derive(Default)]
pub(crate) struct Options {
    /// Takes the place of the launcher that the environment names.
    pub launcher: Option<Box<dyn Launcher>>,
    /// The length of the global variables that are to be symmetric, and how to make them so.
    pub globals: Option<(usize, Share)>,
    pub preferences: Preferences,
}

pub(super) fn start(options: Options) -> Result<Team> {
    let mut settings = Settings::from_env()?;
    let me = job::join(options.launcher.map_or_else(boot::connect, Ok)?);
    let refused = |cause: io::Error| {
        error!(
            System,
            "{me}: cannot create the heap's memory file: {cause}"
        )
    };
    let file = MemoryFile::create().map_err(refused)?;
    let globals = options.globals.as_ref().map_or(0, |(len, _)| *len);
    let profile = Profile::own(&settings, file.identity().map_err(refused)?, globals);
    let profiles = Profiles::new(&job::allgather(&profile.encode())?)?;

    let globals = profiles
        .0
        .iter()
        .map(|profile| profile.globals)
        .max()
        .unwrap_or(0);
    let heap = settings
        .heap_size
        .unwrap_or_else(|| profiles.default_heap_size());
    let largest = Layout::new(heap, globals, false);
    file.set_len(largest.len()).map_err(refused)?;
    let (hosts, mut mappings) = map_neighbours(&profiles, me, &settings, &file, &largest)?;

    let networked = settings.native_atomics || hosts.iter().any(|&host| host != 0);
    let provider = networked
        .then(|| {
            Provider::prepare(hosts.len());
            options
                .preferences
                .choose(me, &settings, profiles.is_one_network())
        })
        .transpose()?;
    let pins = provider.as_ref().is_some_and(Provider::pins);
    let heap = if pins && settings.heap_size.is_none() {
        heap.min(PINNED_HEAP)
    } else {
        heap
    };
    let layout = Layout::new(heap, globals, pins);
    if let Some((_, share)) = options.globals {
        share(file.as_fd(), layout.globals.start)?;
    }
    let (sharers, cores) = profiles.load(me);
    let fits_memory = heap.saturating_mul(sharers) <= profile.memory;
    if pins {
        let own = mappings[me.index()]
            .as_mut()
            .expect("a PE maps its own memory");
        let pinned = if fits_memory {
            own.pin(layout.registered_len())
        } else {
            Err(io::ErrorKind::OutOfMemory.into())
        };
        pinned.map_err(|cause| {
            heap_error(
                me,
                "give real pages, as the provider needs, to",
                heap,
                cause,
            )
        })?;
    }
    // Huge pages commit memory early, which a heap that is larger than memory cannot afford.
    settings.huge_pages &= fits_memory;

    let segment = Segment::host(me, layout, mappings);
    let mut host_names = Vec::new();
    for (&host, profile) in hosts.iter().zip(&profiles.0) {
        if host == host_names.len() {
            host_names.push(profile.host_name.clone());
        }
    }
    let peer = |(pe, &host)| {
        Peer::new(
            Pe(pe),
            host,
            profiles.0[pe as usize].file[0] as u32,
            segment.of(Pe(pe)),
            &settings,
        )
    };
    let topology = Box::leak(Box::new(Topology {
        me,
        peers: (0..).zip(&hosts).map(peer).collect(),
        host_names: host_names.into(),
        oversubscribed: sharers > cores,
        cores: (cores / sharers).max(1),
        settings,
        segment,
    }));
    transport::start(topology, provider)?;
    let world = Team::world(topology);
    world.empty_round(Call::new(CallKind::Init, Origin::Routine("start-up")));
    Ok(world)
}

fn heap_error(me: Pe, what: &str, heap: usize, cause: io::Error) -> Error {
    error!(
        System,
        "{me}: cannot {what} a heap of {}: {cause}; lower SHMEM_SYMMETRIC_SIZE",
        Bytes(heap)
    )
}

/// Each PE's host, and the mappings of the PEs on this one's. A PE that cannot open all of its
/// neighbours' memory becomes a host of its own.
fn map_neighbours(
    profiles: &Profiles,
    me: Pe,
    settings: &Settings,
    own: &MemoryFile,
    layout: &Layout,
) -> Result<(Vec<usize>, Vec<Option<Mapping>>)> {
    let hosts = profiles.hosts(settings.pes_per_host, |_| false);
    let neighbours: Vec<_> = (0..hosts.len())
        .filter(|&pe| hosts[pe] == hosts[me.index()])
        .collect();
    if neighbours.len() > MAX_PES_PER_HOST {
        let count = neighbours.len();
        return Err(error!(
            Config,
            "{count} PEs share a host, and the limit is {MAX_PES_PER_HOST}; set SYMHEAP_PES_PER_HOST"
        ));
    }
    let map = |file: &MemoryFile| {
        file.map(layout.len()).map_err(|cause| {
            heap_error(
                me,
                "map, for each PE of the host,",
                layout.heap.len(),
                cause,
            )
        })
    };
    let mut mappings: Vec<_> = hosts.iter().map(|_| None).collect();
    for &pe in &neighbours {
        mappings[pe] = if pe == me.index() {
            Some(map(own)?)
        } else {
            MemoryFile::open(profiles.0[pe].file)
                .ok()
                .as_ref()
                .map(map)
                .transpose()?
        };
    }
    let alone = job::allgather(&[u8::from(
        neighbours.iter().any(|&pe| mappings[pe].is_none()),
    )])?;
    let hosts = profiles.hosts(settings.pes_per_host, |pe| alone[pe] != [0]);
    for pe in neighbours
        .into_iter()
        .filter(|&pe| hosts[pe] != hosts[me.index()])
    {
        mappings[pe] = None;
    }
    Ok((hosts, mappings))
}
