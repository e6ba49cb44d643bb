//! One domain, with its queues, its registrations, and endpoints of either type.

use super::connections::{self, Connections, Parents};
use super::datagram::Datagram;
use super::object::{Info, Object, call, check, library};
use super::post::Arguments;
use super::provider::Modes;
use super::queues::Queues;
use super::registration::{Registrar, Registration, RemoteKey};
use super::windows::Windows;
use crate::error::Result;
use crate::heap::{Region, Source};
use crate::job::Pe;
use crate::transport::fabric::endpoint::{AtomicKind, Failure, Operation};
use std::ffi::c_void;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use symheap_libfabric_sys as fi;

/// No provider's endpoints have longer names.
const LONGEST_NAME: usize = 256;

/// What another PE needs in order to reach this rail.
#[derive(Clone)]
pub(crate) struct EndpointAddress {
    pub name: Vec<u8>,
    pub key: RemoteKey,
}

pub(super) enum Endpoints {
    Datagram(Datagram),
    Connected(Box<Connections>),
}

pub(super) struct Rail {
    // Fields close in this order, each before what it is bound to.
    pub endpoints: Endpoints,
    pub registration: Registration,
    pub windows: Windows,
    queues: Queues,
    pub domain: Object<fi::fid_domain>,
    fabric: Object<fi::fid_fabric>,
    _info: Info,
    modes: Modes,
    forced: Modes,
}

impl Endpoints {
    /// The endpoint to which a provider may want registrations bound.
    fn sole(&self) -> Option<&Object<fi::fid_ep>> {
        match self {
            Self::Datagram(datagram) => Some(&datagram.endpoint),
            Self::Connected(_) => None,
        }
    }
}

impl Rail {
    /// Registers `memory`, under `key` if the provider lets us choose.
    pub fn open(
        mut info: Info,
        (modes, forced): (Modes, Modes),
        n_pes: usize,
        memory: Region<'static>,
        key: u64,
    ) -> Result<Self> {
        let key_bits = 8 * info.attributes().domain.mr_key_size.clamp(1, 8);
        let key = (key >> (64 - key_bits)).min(u64::MAX - 1);
        let is_connected = info.attributes().endpoint.type_ == fi::FI_EP_MSG;
        let (entry, library) = (info.as_ptr(), library()?);
        // SAFETY: each call gets valid attributes, and stores the type that it is declared to.
        let (fabric, domain) = unsafe {
            let fabric = Object::open("fi_fabric", |out| {
                (library.fabric)((*entry).fabric_attr, out, null_mut())
            })?;
            let domain = Object::open("fi_domain", |out| {
                call!(fabric, ops.domain(entry, out, null_mut()))
            })?;
            (fabric, domain)
        };
        // cxi sizes a queue of the NIC's by this one, and has a setting for its default.
        let size = usize::from(is_connected) * connections::queue_size(n_pes);
        let queues = Queues::open((&fabric, &domain), &info.provider(), size, is_connected)?;
        let endpoints = if is_connected {
            let (domain, queues) = (&domain, &queues);
            let opened = Connections::open(&fabric, Parents { domain, queues }, info.duplicate()?);
            Endpoints::Connected(Box::new(opened?))
        } else {
            Endpoints::Datagram(Datagram::open(&domain, &info, &queues)?)
        };
        let registrar = Registrar {
            domain: &domain,
            endpoint: endpoints.sole(),
            modes,
            forced,
            gpu: None,
        };
        Ok(Self {
            windows: Windows::default(),
            registration: Registration::new(registrar, memory, key)?,
            endpoints,
            queues,
            domain,
            fabric,
            _info: info,
            modes,
            forced,
        })
    }

    pub fn own_address(&self) -> Result<EndpointAddress> {
        let (mut name, mut len) = (vec![0u8; LONGEST_NAME], LONGEST_NAME);
        let room = name.as_mut_ptr().cast();
        // SAFETY: the endpoint is open, and the buffer has the room that `len` says.
        check("fi_getname", unsafe {
            match &self.endpoints {
                Endpoints::Datagram(own) => call!(own.endpoint, cm.getname(room, &mut len)),
                Endpoints::Connected(own) => call!(own.listener, cm.getname(room, &mut len)),
            }
        })?;
        name.truncate(len);
        let key = self.registration.own_key()?;
        Ok(EndpointAddress { name, key })
    }

    /// Learns the next PE's address, in the order of ranks.
    pub fn add_peer(
        &mut self,
        pe: Pe,
        EndpointAddress { mut name, key }: EndpointAddress,
    ) -> Result<()> {
        // The provider reads as many bytes as its own addresses have.
        name.resize(name.len().max(LONGEST_NAME), 0);
        match &mut self.endpoints {
            Endpoints::Datagram(datagram) => datagram.add_peer(&name)?,
            Endpoints::Connected(connections) => connections.add_peer(name),
        }
        self.registration.add_key(pe, &self.domain, key)
    }

    /// Says which PE this is, and of which job. It comes before any post or poll.
    pub fn join(&mut self, me: Pe, secret: u64) {
        if let Endpoints::Connected(connections) = &mut self.endpoints {
            connections.join(me, secret);
        }
    }

    /// The most elements that one fetching atomic operation may have; 0 if the provider lacks it.
    pub fn atomic_count(&self, kind: AtomicKind) -> usize {
        match &self.endpoints {
            Endpoints::Datagram(datagram) => datagram.atomic_count(kind),
            Endpoints::Connected(_) => connections::atomic_count(&self.domain, kind),
        }
    }

    pub fn registrar(&self) -> Registrar<'_> {
        Registrar {
            domain: &self.domain,
            endpoint: self.endpoints.sole(),
            modes: self.modes,
            forced: self.forced,
            gpu: None,
        }
    }

    /// Whether these local bytes are registered for good.
    #[inline]
    pub fn covers(&self, local: Source) -> bool {
        self.registration.covers(local) || self.windows.over(local).is_some()
    }

    /// Registers private bytes for the operation with this token. No other PE gets access.
    pub fn register(
        &self,
        token: usize,
        local: Source,
        is_written: bool,
    ) -> Result<Object<fi::fid_mr>> {
        let access = match is_written {
            true => fi::FI_RECV | fi::FI_READ,
            false => fi::FI_SEND | fi::FI_WRITE,
        };
        self.registrar()
            .register(local, access, self.registration.other_key(token))
    }

    /// Posts an operation, and says whether the provider had room for it. `region` covers the local
    /// bytes if the segment's registration does not. Only a datagram endpoint's are padded.
    ///
    /// # Safety
    /// The local bytes, the region and the context are the provider's until the operation has
    /// finished.
    #[inline]
    pub unsafe fn post(
        &mut self,
        pe: Pe,
        (operation, is_padded): (Operation, bool),
        region: Option<&Object<fi::fid_mr>>,
        context: *mut fi::fi_context2,
    ) -> Result<bool, Failure> {
        let (domain, queues, registration) = (&self.domain, &self.queues, &self.registration);
        let route = match &mut self.endpoints {
            Endpoints::Datagram(datagram) => Some(datagram.route(pe, operation)),
            Endpoints::Connected(connections) => {
                connections.route(Parents { domain, queues }, pe, operation)?
            }
        };
        let Some(route) = route else {
            return Ok(false);
        };
        let arguments = Arguments {
            descriptor: match region {
                Some(region) => region.descriptor(),
                None => (self.windows.over(operation.local()).unwrap_or(registration))
                    .descriptor(operation.local()),
            },
            context: context.cast(),
            is_padded,
            level: match self.modes.contains(Modes::NO_DELIVERY) {
                true => 0,
                false => fi::FI_DELIVERY_COMPLETE,
            },
            target: |at| {
                let (registration, at) = self.windows.at(at).unwrap_or((registration, at));
                registration.target(pe, at)
            },
        };
        // SAFETY: the caller vouches for the bytes and the context.
        unsafe {
            if self.modes.contains(Modes::CONTEXT) {
                // Overwriting it, as the provider may, shows up a context that is shared or read.
                context.write_bytes(0xa5, 1);
            }
            route.post(operation, arguments)
        }
    }

    /// Descriptors of which one becomes readable when there is work, if the provider has them and
    /// no work now.
    pub fn arm(&mut self) -> Option<&[RawFd]> {
        if let Endpoints::Connected(connections) = &mut self.endpoints {
            connections.expect_events();
        }
        self.queues.arm(&self.fabric)
    }

    /// Drives the provider, and passes each finished operation's context and result to `finished`.
    #[inline]
    pub fn poll(
        &mut self,
        finished: impl FnMut(*mut c_void, Result<usize, Failure>),
    ) -> Result<(), Failure> {
        if let Endpoints::Connected(connections) = &mut self.endpoints {
            let (domain, queues) = (&self.domain, &self.queues);
            connections.poll(Parents { domain, queues })?;
        }
        self.queues.poll(finished)
    }
}

impl Drop for Rail {
    fn drop(&mut self) {
        for registration in self.windows.0.values_mut().chain([&mut self.registration]) {
            registration.unmap_keys(&self.domain);
            if self.modes.contains(Modes::ENDPOINT) {
                // cxi does not close an endpoint while a region is bound to it.
                registration.region = None;
            }
        }
    }
}
