//! A PE's rails, as one [`Endpoint`].

use super::object::{Info, Object};
use super::post::PADDING;
use super::provider::{Modes, Provider};
use super::rail::Rail;
use crate::error::{Result, error};
use crate::heap::{Region, Source};
use crate::sys;
use crate::transport::base::stats::FABRIC_MESSAGES;
use crate::transport::fabric::endpoint::{
    AtomicKind, Capabilities, Endpoint, Failure, Finished, Operation, Post, TOKENS,
};
use std::cell::UnsafeCell;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::Relaxed;
use symheap_libfabric_sys as fi;

/// rxm sends up to this size without a handshake.
const EAGER: usize = 16 << 10;
/// Plain TCP has no such limit, and takes a system call for each message. This much holds 64 KiB
/// with the words that go before it.
const TCP_EAGER: usize = (64 << 10) + 128;

pub(crate) struct Fabric {
    // Fields close in this order, since the rails may still point to the contexts.
    /// By token, the registration of an operation's private bytes.
    regions: Vec<Option<Object<fi::fid_mr>>>,
    pub(super) rails: Vec<Rail>,
    /// The provider's scratch space for each token. Its address comes back with a completion.
    contexts: Vec<UnsafeCell<fi::fi_context2>>,
    /// By token, whether the operation has [`PADDING`]; `None` if none ever has.
    padded: Option<Vec<bool>>,
    /// A post has been refused since the last attempt to arm. No event says when to try it again.
    has_refused: bool,
    capabilities: Capabilities,
    /// The provider and domains, for people.
    pub name: String,
    /// What must be the same on every PE, for people.
    pub(super) shape: String,
}

// SAFETY: libfabric lets any thread use a domain, if only one does so at a time.
unsafe impl Send for Fabric {}

pub(super) fn random_key() -> Result<u64> {
    sys::host::random_u64().map_err(|cause| error!(System, "cannot get a random key: {cause}"))
}

impl Fabric {
    /// Opens a rail on each of the provider's domains, and registers `memory` with each.
    pub(super) fn open(provider: Provider, n_pes: usize, memory: Region<'static>) -> Result<Self> {
        let name = provider.to_string();
        let Provider {
            name: provider,
            domains,
            modes,
            forced,
            max_message,
            hardware_rma,
            ordered_after_write,
            connected,
            ..
        } = provider;
        let is_plain_tcp = matches!(&*provider, "net" | "tcp");
        let eager = if is_plain_tcp { TCP_EAGER } else { EAGER };
        let capabilities = Capabilities {
            rails: domains.len(),
            max_message,
            eager_message: eager.min(max_message),
            needs_registration: modes.contains(Modes::LOCAL),
            writes_finish_on_delivery: !modes.contains(Modes::NO_DELIVERY),
            hardware_rma,
            ordered_after_write,
        };
        let shape = format!(
            "{provider} with {} rail(s), {}modes {:#x} and messages up to {max_message} bytes",
            domains.len(),
            if connected {
                "SYMHEAP_ENDPOINT=msg, "
            } else {
                ""
            },
            (modes - Modes::HMEM).bits()
        );
        let open = |info: Info| {
            let domain = info.domain();
            Rail::open(info, (modes, forced), n_pes, memory, random_key()?)
                .map_err(|cause| error!(Fabric, "cannot open {provider} on {domain}: {cause}"))
        };
        Ok(Self {
            regions: (0..TOKENS).map(|_| None).collect(),
            rails: domains.into_iter().map(open).collect::<Result<_>>()?,
            contexts: (0..TOKENS).map(|_| UnsafeCell::default()).collect(),
            padded: (is_plain_tcp && !connected).then(|| vec![false; TOKENS]),
            has_refused: false,
            capabilities,
            name,
            shape,
        })
    }

    /// The most elements that one atomic operation may have; 0 if the provider lacks it.
    pub fn atomic_count(&self, kind: AtomicKind) -> usize {
        self.rails[0].atomic_count(kind)
    }
}

impl Endpoint for Fabric {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    #[inline]
    fn can_use(&self, local: Source) -> bool {
        !self.capabilities.needs_registration || self.rails[0].covers(local)
    }

    fn register(&mut self, token: usize, rail: usize, local: Source, is_written: bool) -> bool {
        self.regions[token] = self.rails[rail].register(token, local, is_written).ok();
        self.regions[token].is_some()
    }

    unsafe fn post(&mut self, post: Post) -> Result<bool, Failure> {
        let Post {
            token,
            rail,
            pe,
            operation,
        } = post;
        let (region, context) = (self.regions[token].take(), self.contexts[token].get());
        assert!(
            region.is_some() || self.can_use(operation.local()),
            "the provider takes registered memory only"
        );
        let is_padded = self.padded.as_mut().is_some_and(|padded| {
            padded[token] = matches!(
                operation,
                Operation::TaggedSend(..) | Operation::TaggedReceive(..)
            );
            padded[token]
        });
        let rail = &mut self.rails[rail];
        // SAFETY: the caller vouches for the bytes, no other operation has this token, and the
        // region is kept until the operation has finished.
        let posted = unsafe { rail.post(pe, (operation, is_padded), region.as_ref(), context)? };
        self.regions[token] = region.filter(|_| posted);
        self.has_refused |= !posted;
        if posted
            && !matches!(
                operation,
                Operation::Receive(_) | Operation::TaggedReceive(..)
            )
        {
            FABRIC_MESSAGES.fetch_add(1, Relaxed);
        }
        Ok(posted)
    }

    fn poll(&mut self, finished: &mut Vec<Finished>) -> Result<(), Failure> {
        let first = self.contexts.as_ptr().addr();
        self.rails.iter_mut().try_for_each(|rail| {
            rail.poll(|context, result| {
                let token = context.addr().wrapping_sub(first) / size_of::<fi::fi_context2>();
                // An error about a connection as a whole has no context.
                if token < TOKENS {
                    self.regions[token] = None;
                    let is_padded = self.padded.as_ref().is_some_and(|padded| padded[token]);
                    let padding = if is_padded { PADDING.len() } else { 0 };
                    let result = result.map(|len| len.saturating_sub(padding));
                    finished.push(Finished { token, result });
                }
            })
        })
    }

    fn arm(&mut self) -> Option<Vec<RawFd>> {
        let all: Option<Vec<_>> = self.rails.iter_mut().map(Rail::arm).collect();
        all.filter(|_| !std::mem::take(&mut self.has_refused))
            .map(|all| all.concat())
    }
}
