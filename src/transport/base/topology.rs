//! What start-up has learnt about the job: its PEs, their hosts and their memory.

use super::doorbell::Doorbell;
use super::peer::Peer;
use super::segment::Segment;
use crate::config::Settings;
use crate::job::Pe;
use std::sync::atomic::AtomicUsize;

pub(crate) struct Topology {
    pub me: Pe,
    pub settings: Settings,
    pub segment: Segment,
    /// Every PE, by world rank.
    pub peers: Box<[Peer]>,
    /// The machine's name for each host, by [`Peer::host`].
    pub host_names: Box<[String]>,
    /// How many PEs there are for each of this machine's cores, rounded up.
    pub pes_per_core: usize,
    /// How many hosts there are for each core of PE 0's machine, rounded down but at least 1. It is the
    /// same on every PE, and only tests change it.
    pub hosts_per_core: AtomicUsize,
    /// This PE's share of the machine's cores.
    pub cores: usize,
}

impl Topology {
    #[inline]
    pub fn peer(&self, pe: Pe) -> &Peer {
        &self.peers[pe.index()]
    }

    /// Whether PEs outnumber this machine's cores, so that spinning would only keep the awaited one
    /// from running.
    #[inline]
    pub fn is_oversubscribed(&self) -> bool {
        self.pes_per_core > 1
    }

    /// `PE 3 on host NAME`.
    pub fn name(&self, pe: Pe) -> String {
        format!("{pe} on host {}", self.host_names[self.peer(pe).host()])
    }

    /// The doorbell that a same-host PE rings when it has sent a control message.
    pub fn doorbell(&self, pe: Pe) -> Option<Doorbell> {
        let word = self.peer(pe).region(self.segment.layout.doorbell(), 4)?;
        Some(Doorbell::at(word))
    }

    /// The doorbell on which a same-host PE's server sleeps.
    pub fn server_doorbell(&self, pe: Pe) -> Option<Doorbell> {
        // It lies two cache lines after the other one, which every message reads.
        let word = (self.peer(pe)).region(self.segment.layout.doorbell() + 128, 4)?;
        Some(Doorbell::at(word))
    }

    pub fn own_doorbell(&self) -> Doorbell {
        self.doorbell(self.me).expect("a PE maps its own memory")
    }

    /// The PEs of the next host that this one checks for signs of life. Between them, the PEs of a
    /// host watch all of the next one's.
    pub fn watched(&self) -> Vec<Pe> {
        let on = |host| self.peers.iter().filter(move |peer| peer.host() == host);
        let here = self.peer(self.me).host();
        let next = (here + 1) % self.host_names.len();
        let position = on(here).take_while(|peer| peer.pe() != self.me).count();
        let share = on(next).skip(position).step_by(on(here).count());
        share.filter(|_| next != here).map(Peer::pe).collect()
    }
}
