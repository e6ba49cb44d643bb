//! A reliable datagram endpoint (`FI_EP_RDM`), which reaches every PE.

use super::atomic::Code;
use super::object::{Info, Object, call, check};
use super::post::{Route, UNSPECIFIED};
use super::queues::Queues;
use crate::error::Result;
use crate::job::Pe;
use crate::transport::fabric::endpoint::{AtomicKind, Operation};
use std::ptr::null_mut;
use symheap_libfabric_sys as fi;

pub(super) struct Datagram {
    // It closes before the address vector.
    pub endpoint: Object<fi::fid_ep>,
    address_vector: Object<fi::fid_av>,
    /// By world rank.
    addresses: Vec<fi::fi_addr_t>,
}

impl Datagram {
    pub fn open(domain: &Object<fi::fid_domain>, info: &Info, queues: &Queues) -> Result<Self> {
        let mut attributes = fi::fi_av_attr::default();
        // SAFETY: each call gets an open domain and valid attributes, and stores the type that it
        // is declared to.
        let (address_vector, endpoint) = unsafe {
            (
                Object::open("fi_av_open", |out| {
                    call!(domain, ops.av_open(&mut attributes, out, null_mut()))
                })?,
                Object::open("fi_endpoint", |out| {
                    call!(domain, ops.endpoint(info.as_ptr(), out, null_mut()))
                })?,
            )
        };
        let opened = Self {
            endpoint,
            address_vector,
            addresses: Vec::new(),
        };
        let bound = opened.endpoint.bind(&opened.address_vector, 0);
        check("fi_ep_bind", bound)?;
        queues.enable(&opened.endpoint)?;
        Ok(opened)
    }

    /// Learns the next PE's name, which is padded to the longest that the provider may read.
    pub fn add_peer(&mut self, name: &[u8]) -> Result<()> {
        let mut address = UNSPECIFIED;
        // SAFETY: the table is open, and gets one address and room for one answer.
        let inserted = unsafe {
            call!(
                self.address_vector,
                ops.insert(name.as_ptr().cast(), 1, &mut address, 0, null_mut())
            )
        };
        let code = match inserted {
            0 => -libc::EADDRNOTAVAIL,
            _ => inserted,
        };
        check("fi_av_insert", code)?;
        self.addresses.push(address);
        Ok(())
    }

    #[inline]
    pub fn route(&self, pe: Pe, operation: Operation) -> Route<'_> {
        Route {
            endpoint: &self.endpoint,
            address: match operation {
                Operation::Receive(_) => UNSPECIFIED,
                _ => self.addresses[pe.index()],
            },
            has_tags: true,
        }
    }

    /// The most elements that one fetching atomic operation may have; 0 if the provider lacks it.
    pub fn atomic_count(&self, kind: AtomicKind) -> usize {
        let code = Code::new(kind);
        let (endpoint, mut count) = (self.endpoint.as_ptr(), 0);
        // SAFETY: the endpoint is open, and its table is null or valid.
        let refused = unsafe {
            let valid = (*endpoint)
                .atomic
                .as_ref()
                .and_then(|table| match kind.op.compares() {
                    true => table.compwritevalid,
                    false => table.readwritevalid,
                });
            valid.is_none_or(|valid| valid(endpoint, code.datatype, code.op, &mut count) != 0)
        };
        if refused { 0 } else { count }
    }
}
