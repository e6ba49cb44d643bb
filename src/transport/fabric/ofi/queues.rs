//! A rail's completion queue, its queue of connection events, and the means to sleep on them.

use super::object::{Object, call, check, strerror};
use crate::error::Result;
use crate::transport::fabric::endpoint::Failure;
use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;
use std::ptr::null_mut;
use symheap_libfabric_sys as fi;

/// The providers whose wait object works. The others lack one, or spin on it.
const CAN_WAIT: [&str; 6] = ["cxi", "verbs", "verbs;ofi_rxm", "net", "tcp", "tcp;ofi_rxm"];

pub(super) struct Queues {
    // Fields close in this order, each before what it is bound to.
    pub completions: Object<fi::fid_cq>,
    /// Only connected endpoints have one.
    pub events: Option<Object<fi::fid_eq>>,
    /// `fi_trywait` does nothing on `net`, where only a wait set can clear the descriptor.
    wait_set: Option<Object<fi::fid_wait>>,
    /// Each queue's wait object, if all have one.
    descriptors: Option<Vec<RawFd>>,
}

fn descriptor_of<T>(object: &Object<T>) -> Option<RawFd> {
    let mut descriptor: RawFd = -1;
    // SAFETY: for `FI_WAIT_FD` this command stores a descriptor.
    let code = unsafe { object.control(fi::FI_GETWAIT, (&raw mut descriptor).cast()) };
    (code == 0 && descriptor >= 0).then_some(descriptor)
}

impl Queues {
    /// A `size` of 0 leaves the number of completions to the provider.
    pub fn open(
        (fabric, domain): (&Object<fi::fid_fabric>, &Object<fi::fid_domain>),
        provider: &str,
        size: usize,
        with_events: bool,
    ) -> Result<Self> {
        let open = |wait_obj| {
            let mut attributes = fi::fi_wait_attr {
                wait_obj: fi::FI_WAIT_FD,
                flags: 0,
            };
            // SAFETY: each call gets an open object and valid attributes, and stores the type that
            // it is declared to.
            unsafe {
                let wait_set = (wait_obj == fi::FI_WAIT_SET).then(|| {
                    Object::open("fi_wait_open", |out| {
                        call!(fabric, ops.wait_open(&mut attributes, out))
                    })
                });
                let wait_set = wait_set.transpose()?;
                let set = wait_set.as_ref().map_or(null_mut(), Object::as_ptr);
                let mut attributes = fi::fi_cq_attr {
                    size,
                    format: fi::FI_CQ_FORMAT_MSG,
                    wait_obj,
                    wait_set: set,
                    ..Default::default()
                };
                let completions = Object::open("fi_cq_open", |out| {
                    call!(domain, ops.cq_open(&mut attributes, out, null_mut()))
                })?;
                let mut attributes = fi::fi_eq_attr {
                    wait_obj,
                    wait_set: set,
                    ..Default::default()
                };
                let events = with_events.then(|| {
                    Object::open("fi_eq_open", |out| {
                        call!(fabric, ops.eq_open(&mut attributes, out, null_mut()))
                    })
                });
                let events = events.transpose()?;
                let descriptors = match &wait_set {
                    _ if wait_obj == fi::FI_WAIT_NONE => None,
                    Some(set) => descriptor_of(set).map(|only| vec![only]),
                    None => std::iter::once(descriptor_of(&completions))
                        .chain(events.iter().map(descriptor_of))
                        .collect(),
                };
                Ok(Self {
                    completions,
                    events,
                    wait_set,
                    descriptors,
                })
            }
        };
        match provider {
            "net" => open(fi::FI_WAIT_SET),
            // Older releases of some refuse a wait object.
            _ if CAN_WAIT.contains(&provider) => {
                open(fi::FI_WAIT_FD).or_else(|_| open(fi::FI_WAIT_NONE))
            }
            _ => open(fi::FI_WAIT_NONE),
        }
    }

    /// Has an endpoint report to these queues, and enables it.
    pub fn enable(&self, endpoint: &Object<fi::fid_ep>) -> Result<()> {
        if let Some(events) = &self.events {
            check("fi_ep_bind", endpoint.bind(events, 0))?;
        }
        let both = (fi::FI_TRANSMIT | fi::FI_RECV).into();
        check("fi_ep_bind", endpoint.bind(&self.completions, both))?;
        // SAFETY: this command takes no argument.
        check("fi_enable", unsafe {
            endpoint.control(fi::FI_ENABLE, null_mut())
        })
    }

    /// Descriptors of which one becomes readable when there is work, if the provider has them and
    /// no work now.
    pub fn arm(&self, fabric: &Object<fi::fid_fabric>) -> Option<&[RawFd]> {
        let descriptors = self.descriptors.as_deref()?;
        let try_wait = |queue: std::ptr::NonNull<fi::fid>| {
            // SAFETY: the fabric and its queue are open.
            unsafe { call!(fabric, ops.trywait(&mut queue.as_ptr(), 1)) == 0 }
        };
        let is_idle = match &self.wait_set {
            // SAFETY: the set is open.
            Some(set) => unsafe { call!(set, ops.wait(0)) == -libc::ETIMEDOUT },
            // The event queue comes first, since trying it may finish operations.
            None => {
                self.events.iter().all(|events| try_wait(events.fid()))
                    && try_wait(self.completions.fid())
            }
        };
        is_idle.then_some(descriptors)
    }

    /// Drives the provider, and passes each finished operation's context and result to `finished`.
    #[inline]
    pub fn poll(
        &mut self,
        mut finished: impl FnMut(*mut c_void, Result<usize, Failure>),
    ) -> Result<(), Failure> {
        let (queue, mut entries) = (&self.completions, [fi::fi_cq_msg_entry::default(); 16]);
        // SAFETY: the queue is open, and has this format.
        let count = unsafe { call!(queue, ops.read(entries.as_mut_ptr().cast(), entries.len())) };
        if let Ok(count) = usize::try_from(count) {
            (entries[..count].iter()).for_each(|entry| finished(entry.op_context, Ok(entry.len)));
        } else if count == -(fi::FI_EAVAIL as isize) {
            let mut entry = fi::fi_cq_err_entry::default();
            // SAFETY: the queue is open, and the entry is of the version that was asked for.
            if unsafe { call!(queue, ops.readerr(&mut entry, 0)) } > 0 {
                finished(entry.op_context, Err(strerror(entry.err)));
            }
        } else if count != -(libc::EAGAIN as isize) && count != -(libc::EINTR as isize) {
            let cause = strerror(count as c_int);
            return Err(format!("libfabric's fi_cq_read failed: {cause}"));
        }
        Ok(())
    }
}
