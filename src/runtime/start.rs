//! Start-up: find the other PEs, map the neighbours' memory, and open the network if it is needed.

use super::address_exchange::{Profile, Profiles};
use super::preferences::Preferences;
use super::sizing::Sizing;
use super::{neighbours, observation};
use crate::boot::{self, Launcher};
use crate::config::Settings;
use crate::error::{Bytes, Result, error};
use crate::heap::MemoryFile;
use crate::job::{self, Pe};
use crate::sys;
use crate::team::{Call, CallKind, Origin, Team};
use crate::transport::{self, Peer, Provider, Segment, Topology};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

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
    let profile = Profile::own(&settings, file.identity(), globals);
    let profiles = Profiles::new(&job::allgather(&profile.encode())?)?;

    let globals = profiles
        .0
        .iter()
        .map(|profile| profile.globals)
        .max()
        .unwrap_or(0);
    let sizing = Sizing::new(profiles.members(settings.pes_per_host), &settings, globals);
    let sparse = sizing.sparse()?;
    file.set_len(sparse.len()).map_err(refused)?;
    let (hosts, mut mappings) = neighbours::map(&profiles, me, &settings, &file, &sparse)?;

    let networked = settings.native_atomics || hosts.iter().any(|&host| host != 0);
    let provider = networked
        .then(|| options.preferences.choose(me, &settings, &profiles, &hosts))
        .transpose()?;
    if networked && sys::valgrind::is_running() {
        // Without it the program still runs, and the leak check says more.
        _ = sys::valgrind::suppress_leaks_of_libfabric();
    }
    let pins = provider.as_ref().is_some_and(Provider::pins);
    let layout = if pins {
        sizing.pinned(&sparse)?
    } else {
        sparse
    };
    if let Some((_, share)) = options.globals {
        share(file.as_fd(), layout.globals.start)?;
    }
    let (sharers, cores) = profiles.load(me);
    // Huge pages commit memory early, which a heap that is larger than memory cannot afford.
    settings.huge_pages &= layout.heap.len().saturating_mul(sharers) <= profile.limits.memory;
    if pins {
        let own = (mappings[me.index()].as_mut()).expect("a PE maps its own memory");
        let pinned = sys::memory_limits::raise_locked()
            .and_then(|()| own.pin(layout.registered_len(), settings.huge_pages));
        pinned.map_err(|cause| {
            error!(
                System,
                "{me}: cannot give real pages, as the provider needs, to a heap of {}: {cause}; lower SHMEM_SYMMETRIC_SIZE",
                Bytes(layout.heap.len())
            )
        })?;
    }

    let segment = Segment::host(me, layout, file, mappings);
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
        pes_per_core: sharers.div_ceil(cores.max(1)),
        hosts_per_core: profiles.hosts_per_core(&hosts).into(),
        cores: (cores / sharers).max(1),
        settings,
        segment,
    }));
    transport::start(topology, provider)?;
    let world = Team::world(topology);
    let (call, mut wants_table) = (
        Call::new(CallKind::Init, Origin::Routine("start-up")),
        [u8::from(topology.settings.stats)],
    );
    world.collective(call, |collective| {
        collective.round(&mut wants_table, |ours, theirs| ours[0] |= theirs[0])
    });
    observation::start(&world, wants_table != [0])?;
    Ok(world)
}
