//! Connected endpoints (`FI_EP_MSG`), made when they are first used.
//!
//! Two PEs have up to two connections on a rail. The *main* one carries frames, RMA and atomics,
//! and all main connections receive into one shared context. The *bulk* one stands in for tags,
//! which these endpoints lack: it carries the parts of long messages, first in, first out.
//!
//! A request carries the job's secret, and is rejected without it. If two requests cross, the lower
//! rank's wins: that PE rejects the other's, and the other accepts. Posts are refused meanwhile.

use super::atomic::Code;
use super::object::{Info, Object, call, check, strerror};
use super::post::{Route, UNSPECIFIED};
use super::queues::Queues;
use crate::error::{Result, error};
use crate::job::Pe;
use crate::transport::fabric::endpoint::{AtomicKind, Failure, Operation, TOKENS};
use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};
use symheap_libfabric_sys as fi;

/// The receives that can be posted on a bulk connection.
const BULK_RECEIVES: usize = 16;
/// Reading the event queue is a system call, so polls do it only this often unless a post waits.
const READ_EVENTS_EVERY: Duration = Duration::from_micros(200);

/// What a connection request carries.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Greeting {
    secret: u64,
    source: u32,
    is_bulk: u32,
}

/// `fi_eq_cm_entry`, with room for the most data that a provider passes on.
#[repr(C)]
struct Event {
    object: *mut fi::fid,
    info: *mut fi::fi_info,
    greeting: Greeting,
    padding: [u8; 256],
}

/// Names a connection: the other end, and whether it is the bulk one.
type Id = (Pe, bool);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unused,
    Requesting,
    /// The other PE has rejected this one's request, and its own is on the way.
    Yielded,
    Accepting,
    Up,
    /// It has this error number.
    Broken(c_int),
}

#[derive(Default)]
struct Connection {
    state: State,
    endpoint: Option<Object<fi::fid_ep>>,
}

struct Peer {
    name: Vec<u8>,
    /// The main one and the bulk one.
    connections: [Connection; 2],
}

/// What a connection is opened on.
#[derive(Clone, Copy)]
pub(super) struct Parents<'a> {
    pub domain: &'a Object<fi::fid_domain>,
    pub queues: &'a Queues,
}

pub(super) struct Connections {
    // Fields close in this order, each before what it is bound to.
    /// By world rank.
    peers: Vec<Peer>,
    /// The endpoints on which nothing is posted: the far end of this PE's connection to itself,
    /// and requests that have lost to a crossing one but have not been rejected yet.
    spares: Vec<Object<fi::fid_ep>>,
    pub listener: Object<fi::fid_pep>,
    frames: Object<fi::fid_ep>,
    /// Describes the endpoints that this PE connects.
    info: Info,
    /// By the address of its endpoint, which is how events name a connection.
    ids: HashMap<usize, Id>,
    me: Pe,
    secret: u64,
    /// When the event queue was last found empty; `None` if the next poll must read it.
    events_read: Option<Instant>,
}

/// The completions that a rail's queue needs room for. verbs reserves some for each receive queue,
/// and a request that loses has one too.
pub(super) fn queue_size(n_pes: usize) -> usize {
    TOKENS + 2 * BULK_RECEIVES * n_pes
}

impl Connections {
    /// Starts to listen. Requests wait until the first poll, which follows [`join`](Self::join).
    pub fn open(fabric: &Object<fi::fid_fabric>, on: Parents, mut info: Info) -> Result<Self> {
        let events = on.queues.events.as_ref().expect("it was asked for");
        let mut shared = *info.attributes().rx;
        shared.size = shared.size.min(TOKENS);
        // SAFETY: each call gets open objects and valid attributes, and stores the type that it is
        // declared to.
        let (frames, listener) = unsafe {
            let frames = Object::open("fi_srx_context", |out| {
                call!(on.domain, ops.srx_ctx(&mut shared, out, null_mut()))
            })?;
            let listener = Object::open("fi_passive_ep", |out| {
                call!(fabric, ops.passive_ep(info.as_ptr(), out, null_mut()))
            })?;
            check("fi_pep_bind", listener.bind(events, 0))?;
            check("fi_listen", call!(listener, cm.listen()))?;
            (frames, listener)
        };
        Ok(Self {
            peers: Vec::new(),
            spares: Vec::new(),
            listener,
            frames,
            info,
            ids: HashMap::new(),
            me: Pe(0),
            secret: 0,
            events_read: None,
        })
    }

    pub fn join(&mut self, me: Pe, secret: u64) {
        (self.me, self.secret) = (me, secret);
    }

    /// Learns the next PE's name, which is padded to the longest that the provider may read.
    pub fn add_peer(&mut self, name: Vec<u8>) {
        let connections = Default::default();
        self.peers.push(Peer { name, connections });
    }

    #[inline]
    fn connection(&mut self, (pe, is_bulk): Id) -> &mut Connection {
        &mut self.peers[pe.index()].connections[usize::from(is_bulk)]
    }

    /// Where to post an operation; `None` while its connection is being made.
    #[inline]
    pub fn route(
        &mut self,
        on: Parents,
        pe: Pe,
        operation: Operation,
    ) -> Result<Option<Route<'_>>, Failure> {
        let endpoint = if let Operation::Receive(_) = operation {
            Some(&self.frames)
        } else {
            let is_bulk = matches!(
                operation,
                Operation::TaggedSend(..) | Operation::TaggedReceive(..)
            );
            if self.connection((pe, is_bulk)).state != State::Up {
                return self.hasten(on, (pe, is_bulk)).map(|()| None);
            }
            self.connection((pe, is_bulk)).endpoint.as_ref()
        };
        Ok(endpoint.map(|endpoint| Route {
            endpoint,
            address: UNSPECIFIED,
            has_tags: false,
        }))
    }

    /// Does what can be done for a connection that is needed and not up.
    #[cold]
    fn hasten(&mut self, on: Parents, id: Id) -> Result<(), Failure> {
        self.events_read = None;
        match self.connection(id).state {
            State::Unused => self.request(on, id).map_err(|cause| cause.to_string()),
            State::Broken(code) => Err(format!("the connection failed: {}", strerror(code))),
            _ => Ok(()),
        }
    }

    fn request(&mut self, on: Parents, id @ (pe, is_bulk): Id) -> Result<()> {
        let name = &self.peers[pe.index()].name;
        // verbs resolves the other end's address when it opens an endpoint.
        let endpoint = self.open_endpoint(on, self.info.aimed_at(name)?, is_bulk)?;
        let greeting = Greeting {
            secret: self.secret,
            source: self.me.0,
            is_bulk: is_bulk.into(),
        };
        let (data, len) = ((&raw const greeting).cast(), size_of::<Greeting>());
        // SAFETY: the endpoint is open, the name is a listener's, and the data is that long.
        check("fi_connect", unsafe {
            call!(endpoint, cm.connect(name.as_ptr().cast(), data, len))
        })?;
        self.install(id, State::Requesting, endpoint);
        Ok(())
    }

    fn open_endpoint(
        &self,
        on: Parents,
        mut info: Info,
        is_bulk: bool,
    ) -> Result<Object<fi::fid_ep>> {
        let wanted = info.attributes();
        match is_bulk {
            true => (wanted.endpoint.rx_ctx_cnt, wanted.rx.size) = (1, BULK_RECEIVES),
            false => wanted.endpoint.rx_ctx_cnt = fi::FI_SHARED_CONTEXT as usize,
        }
        (wanted.tx.op_flags, wanted.rx.op_flags) = (0, 0);
        // SAFETY: the domain is open, the attributes are valid, and the call stores an endpoint.
        let endpoint = unsafe {
            Object::open("fi_endpoint", |out| {
                call!(on.domain, ops.endpoint(info.as_ptr(), out, null_mut()))
            })?
        };
        if !is_bulk {
            check("fi_ep_bind", endpoint.bind(&self.frames, 0))?;
        }
        on.queues.enable(&endpoint)?;
        Ok(endpoint)
    }

    fn install(&mut self, id: Id, state: State, endpoint: Object<fi::fid_ep>) {
        self.ids.insert(endpoint.as_ptr().addr(), id);
        let connection = self.connection(id);
        connection.state = state;
        if let Some(loser) = connection.endpoint.replace(endpoint) {
            self.ids.remove(&loser.as_ptr().addr());
            self.spares.push(loser);
        }
    }

    /// Makes the next poll read the event queue.
    pub fn expect_events(&mut self) {
        self.events_read = None;
    }

    /// Answers requests, and notes which connections have come up or broken.
    #[inline]
    pub fn poll(&mut self, on: Parents) -> Result<(), Failure> {
        if (self.events_read).is_none_or(|then| then.elapsed() > READ_EVENTS_EVERY) {
            while self.read_event(on).map_err(|cause| cause.to_string())? {}
            self.events_read = Some(Instant::now());
        }
        Ok(())
    }

    /// Handles an event, and says whether there was one.
    fn read_event(&mut self, on: Parents) -> Result<bool> {
        let events = on.queues.events.as_ref().expect("it was asked for");
        let mut kind = 0;
        let mut event = Event {
            object: null_mut(),
            info: null_mut(),
            greeting: Greeting::default(),
            padding: [0; _],
        };
        let (room, len) = ((&raw mut event).cast(), size_of::<Event>());
        // SAFETY: the queue is open, and the event has that much room.
        let read = unsafe { call!(events, ops.read(&mut kind, room, len, 0)) } as c_int;
        if read == -(fi::FI_EAVAIL as c_int) {
            let mut entry = fi::fi_eq_err_entry::default();
            // SAFETY: the queue is open, and the entry is of the version that was asked for.
            let read = unsafe { call!(events, ops.readerr(&mut entry, 0)) };
            check("fi_eq_readerr", read as c_int)?;
            self.fail(entry.fid.addr(), entry.err.abs());
            return Ok(true);
        }
        if [0, -libc::EAGAIN, -libc::EINTR].contains(&read) {
            return Ok(false);
        }
        check("fi_eq_read", read)?;
        match (kind, self.ids.get(&event.object.addr())) {
            (fi::FI_CONNREQ, _) => {
                // SAFETY: such an event hands over an entry.
                let info = unsafe { Info::adopt(event.info) };
                let info = info.ok_or_else(|| error!(Fabric, "a request lacks its fi_info"))?;
                self.answer(on, info, event.greeting)?;
            }
            (fi::FI_CONNECTED, Some(&id)) => self.connection(id).state = State::Up,
            (fi::FI_SHUTDOWN, _) => self.fail(event.object.addr(), libc::ECONNRESET),
            _ => {}
        }
        Ok(true)
    }

    fn answer(&mut self, on: Parents, mut info: Info, greeting: Greeting) -> Result<()> {
        let id @ (pe, is_bulk) = (Pe(greeting.source), greeting.is_bulk != 0);
        let is_member = greeting.secret == self.secret && pe.index() < self.peers.len();
        let is_wanted = is_member
            && match self.connection(id).state {
                State::Unused | State::Yielded => true,
                // A PE's request to itself finds it in this state too.
                State::Requesting => pe <= self.me,
                State::Accepting | State::Up | State::Broken(_) => false,
            };
        if !is_wanted {
            let handle = info.attributes().info.handle;
            // SAFETY: the request came to this listener, and has had no answer. If the call fails,
            // the other end has gone already.
            unsafe { call!(self.listener, cm.reject(handle, null(), 0)) };
            return Ok(());
        }
        let endpoint = self.open_endpoint(on, info, is_bulk)?;
        // SAFETY: the endpoint was opened for a request.
        check("fi_accept", unsafe {
            call!(endpoint, cm.accept(null(), 0))
        })?;
        match pe == self.me {
            true => self.spares.push(endpoint),
            false => self.install(id, State::Accepting, endpoint),
        }
        Ok(())
    }

    /// Notes the end of the endpoint at this address. One that was up stays open, since the
    /// provider may still hold operations on it. The next post on it reports the failure.
    fn fail(&mut self, address: usize, code: c_int) {
        let Some(&id @ (pe, _)) = self.ids.get(&address) else {
            return self.spares.retain(|spare| spare.as_ptr().addr() != address);
        };
        let may_have_lost = pe < self.me && code == libc::ECONNREFUSED;
        let connection = self.connection(id);
        if connection.state == State::Requesting && may_have_lost {
            // A PE that has died refuses in the same way, and is then found to be silent.
            (connection.state, connection.endpoint) = (State::Yielded, None);
            self.ids.remove(&address);
        } else {
            connection.state = State::Broken(code);
        }
    }

    /// How many endpoints are open.
    #[cfg(test)]
    pub fn count(&self) -> usize {
        self.ids.len() + self.spares.len()
    }
}

/// The most elements that one fetching atomic operation may have; 0 if the provider lacks it.
pub(super) fn atomic_count(domain: &Object<fi::fid_domain>, kind: AtomicKind) -> usize {
    let (code, mut attributes) = (Code::new(kind), fi::fi_atomic_attr::default());
    // verbs claims floating-point types too, and would treat them as 64-bit integers.
    if ![fi::FI_INT64, fi::FI_UINT64].contains(&code.datatype) {
        return 0;
    }
    let flags = match kind.op.compares() {
        true => fi::FI_COMPARE_ATOMIC,
        false => fi::FI_FETCH_ATOMIC,
    };
    // SAFETY: the domain is open, and its table is valid.
    let refused = unsafe {
        let (domain, answer) = (domain.as_ptr(), &mut attributes);
        let query = (*(*domain).ops).query_atomic;
        query.is_none_or(|query| query(domain, code.datatype, code.op, answer, flags) != 0)
    };
    if refused { 0 } else { attributes.count }
}
