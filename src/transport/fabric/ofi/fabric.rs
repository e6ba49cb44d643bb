//! A PE's rails, as one [`Endpoint`].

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
/// Plain TCP has no such limit, and takes a system call for each message.
const TCP_EAGER: usize = 64 << 10;

pub(crate) struct Fabric {
    // The rails close before the contexts that they may still point to are freed.
    pub(super) rails: Vec<Rail>,
    /// The provider's scratch space for each token. Its address comes back with a completion.
    contexts: Vec<UnsafeCell<fi::fi_context2>>,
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
    pub(super) fn open(provider: Provider, memory: Region<'static>) -> Result<Self> {
        let name = provider.to_string();
        let Provider {
            name: provider,
            domains,
            modes,
            forced,
            max_message,
            hardware_rma,
            ordered_after_write,
            ..
        } = provider;
        let eager = match &*provider {
            "net" | "tcp" => TCP_EAGER,
            _ => EAGER,
        };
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
            "{provider} with {} rail(s), modes {:#x} and messages up to {max_message} bytes",
            domains.len(),
            modes.bits()
        );
        let open = |info| Rail::open(info, modes, forced, memory, random_key()?);
        Ok(Self {
            rails: domains.into_iter().map(open).collect::<Result<_>>()?,
            contexts: (0..TOKENS).map(|_| UnsafeCell::default()).collect(),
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
        !self.capabilities.needs_registration || self.rails[0].registration.covers(local)
    }

    unsafe fn post(&mut self, post: Post) -> Result<bool, Failure> {
        let Post {
            token,
            rail,
            pe,
            operation,
        } = post;
        assert!(
            self.can_use(operation.local()),
            "the provider takes registered memory only"
        );
        // SAFETY: the caller vouches for the bytes, and no other operation has this token.
        let posted = unsafe { self.rails[rail].post(pe, operation, self.contexts[token].get())? };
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
                    finished.push(Finished { token, result });
                }
            })
        })
    }

    fn arm(&mut self) -> Option<Vec<RawFd>> {
        self.rails.iter_mut().map(Rail::arm).collect()
    }
}
