//! A seeded fabric in one process, which does all that libfabric allows a provider to do.
//!
//! It refuses posts, delays and reorders operations and their completions, reports sends and writes
//! before they arrive, lands a write in parts, holds messages while no receive is posted, fails
//! to register memory, and can lose a PE. It panics if its user breaks the rules of [`Endpoint`].

use super::endpoint::{Capabilities, Endpoint, Failure, Finished, Operation, Post, TOKENS};
use crate::heap::atomic::Datatype;
use crate::heap::{Offset, Region, Source};
use crate::job::Pe;
use fastrand::Rng;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::fd::RawFd;
use std::rc::Rc;

/// What becomes of operations on a PE that is lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Loss {
    Fail,
    Hang,
    Refuse,
}

struct InFlight {
    source: Pe,
    post: Post<'static>,
    /// It is passed over most of the time.
    is_slow: bool,
    /// The bytes of a send or write that has been reported as finished.
    buffered: Option<Vec<u8>>,
}

struct Node {
    registered: Region<'static>,
    receives: Vec<Post<'static>>,
    finished: Vec<Finished>,
    tokens: BTreeSet<usize>,
    /// The token, rail, address, length and access of the registration for the next post.
    registration: Option<(usize, usize, usize, usize, bool)>,
    /// By sender and rail, the tags of the receives that wait for their send to be posted.
    awaited: BTreeMap<(Pe, usize), VecDeque<u64>>,
}

pub(crate) struct Simulator {
    rng: Rng,
    capabilities: Capabilities,
    nodes: Vec<Node>,
    /// In the order of their posts.
    in_flight: Vec<InFlight>,
    lost: Option<(Pe, Loss)>,
    /// Of 100 posts and polls, how many come to nothing.
    reluctance: u8,
    /// While it is set, nothing is refused or delayed.
    pub is_calm: bool,
    /// Counts everything that happens, so that a deadlock can be told from a delay.
    pub activity: u64,
}

pub(crate) struct SimulatedEndpoint {
    pub me: Pe,
    pub simulator: Rc<RefCell<Simulator>>,
}

impl Simulator {
    /// `registered` is each PE's segment.
    pub fn new(mut rng: Rng, capabilities: Capabilities, registered: Vec<Region<'static>>) -> Self {
        let node = |registered| Node {
            registered,
            receives: Vec::new(),
            finished: Vec::new(),
            tokens: BTreeSet::new(),
            registration: None,
            awaited: BTreeMap::new(),
        };
        Self {
            reluctance: [0, 10, 60][rng.usize(..3)],
            rng,
            capabilities,
            nodes: registered.into_iter().map(node).collect(),
            in_flight: Vec::new(),
            lost: None,
            is_calm: false,
            activity: 0,
        }
    }

    pub fn lose(&mut self, pe: Pe, loss: Loss) {
        self.lost = Some((pe, loss));
    }

    fn is_reluctant(&mut self) -> bool {
        !self.is_calm && self.rng.u8(..100) < self.reluctance
    }

    /// Moves a random operation on, and returns the PE that it concerns.
    pub fn step(&mut self) -> Option<Pe> {
        let index = self.rng.choice(0..self.in_flight.len())?;
        let InFlight { is_slow, post, .. } = self.in_flight[index];
        if !is_slow || self.rng.u8(..16) == 0 {
            self.advance(index);
        }
        Some(post.pe)
    }

    /// Tries every operation once.
    pub fn sweep(&mut self) {
        (0..self.in_flight.len())
            .rev()
            .for_each(|index| self.advance(index));
    }

    fn report(&mut self, pe: Pe, token: usize, result: Result<usize, Failure>) {
        self.activity += 1;
        self.nodes[pe.index()]
            .finished
            .push(Finished { token, result });
    }

    fn advance(&mut self, index: usize) {
        let InFlight {
            source,
            post,
            ref buffered,
            ..
        } = self.in_flight[index];
        let is_reported = buffered.is_some();
        if let Some((lost, loss)) = self
            .lost
            .filter(|&(lost, _)| lost == source || lost == post.pe)
        {
            self.in_flight.remove(index);
            if loss == Loss::Fail && lost != source && !is_reported {
                self.report(source, post.token, Err("connection reset".into()));
            }
            return;
        }
        let may_report_early = match post.operation {
            Operation::Send(_) | Operation::TaggedSend(..) => true,
            Operation::Write(..) => !self.capabilities.writes_finish_on_delivery,
            _ => false,
        };
        if may_report_early && !is_reported && self.rng.bool() {
            let mut copy = vec![0; post.operation.local().len()];
            Region::from(&mut copy[..]).copy_from(post.operation.local());
            self.in_flight[index].buffered = Some(copy);
            self.report(source, post.token, Ok(0));
        } else if !self.is_held_back(index) && self.arrive(index) {
            self.in_flight.remove(index);
            self.activity += 1;
            if !is_reported {
                self.report(source, post.token, Ok(0));
            }
        }
    }

    /// Whether the endpoint has promised that this operation does not pass an earlier one.
    fn is_held_back(&self, index: usize) -> bool {
        let InFlight { source, post, .. } = self.in_flight[index];
        let is_write_ahead = |earlier: &InFlight| {
            (earlier.source, earlier.post.pe, earlier.post.rail) == (source, post.pe, post.rail)
                && matches!(earlier.post.operation, Operation::Write(..))
        };
        let order = self.capabilities.ordered_after_write;
        let is_ordered = match post.operation {
            Operation::Read(..) => order.read || !self.capabilities.writes_finish_on_delivery,
            Operation::Write(..) => order.write,
            Operation::Send(_) => order.send,
            _ => false,
        };
        is_ordered && self.in_flight[..index].iter().any(is_write_ahead)
    }

    /// Carries an operation out at its target, and says whether all of it is done.
    fn arrive(&mut self, index: usize) -> bool {
        let InFlight {
            post, ref buffered, ..
        } = self.in_flight[index];
        let bytes = buffered
            .as_deref()
            .map_or(post.operation.local(), Source::from);
        let node = &mut self.nodes[post.pe.index()];
        let remote = |Offset(at)| node.registered.slice(at..at + bytes.len());
        match post.operation {
            Operation::Write(_, at) if !self.is_calm && self.rng.u8(..4) == 0 => {
                let tail = self.rng.usize(..=bytes.len() / 8) * 8..bytes.len();
                remote(at).slice(tail.clone()).copy_from(bytes.slice(tail));
                return false;
            }
            Operation::Write(_, at) => remote(at).copy_from(bytes),
            Operation::Read(room, at) => room.copy_from(remote(at)),
            Operation::Atomic {
                kind,
                at,
                operands,
                results,
                ..
            } => {
                assert!(post.rail == 0 && kind.datatype == Datatype::U64 && results.len() == 8);
                results.store(
                    0,
                    remote(at).apply(0, kind.op, [operands.load::<u64>(0); 2], true),
                );
            }
            _ => {
                let takes = |receive: &Post| match (post.operation, receive.operation) {
                    (Operation::Send(_), Operation::Receive(_)) => true,
                    (Operation::TaggedSend(_, tag), Operation::TaggedReceive(_, wanted)) => {
                        tag == wanted
                    }
                    _ => false,
                };
                let Some(position) = node.receives.iter().position(takes) else {
                    assert!(
                        matches!(post.operation, Operation::Send(_)),
                        "no receive has its tag"
                    );
                    return false;
                };
                let (receive, len) = (node.receives.remove(position), bytes.len());
                let (Operation::Receive(room) | Operation::TaggedReceive(room, _)) =
                    receive.operation
                else {
                    unreachable!("it is a receive");
                };
                assert_eq!(receive.rail, post.rail);
                room.slice(0..len).copy_from(bytes);
                self.report(post.pe, receive.token, Ok(len));
            }
        }
        true
    }
}

impl Endpoint for SimulatedEndpoint {
    fn capabilities(&self) -> Capabilities {
        self.simulator.borrow().capabilities
    }

    fn can_use(&self, local: Source) -> bool {
        let registered = self.simulator.borrow().nodes[self.me.index()].registered;
        !self.capabilities().needs_registration || registered.position_of(local).is_some()
    }

    fn register(&mut self, token: usize, rail: usize, local: Source, is_written: bool) -> bool {
        let simulator = &mut *self.simulator.borrow_mut();
        let registration = (token, rail, local.as_ptr().addr(), local.len(), is_written);
        let registration = Some(registration).filter(|_| simulator.rng.u8(..4) > 0);
        let unused = &mut simulator.nodes[self.me.index()].registration;
        assert_eq!(std::mem::replace(unused, registration), None);
        registration.is_some()
    }

    unsafe fn post(&mut self, post: Post) -> Result<bool, Failure> {
        let local = post.operation.local();
        let is_usable = self.can_use(local);
        assert!(local.len() <= self.capabilities().max_message);
        assert!(post.token < TOKENS && post.rail < self.capabilities().rails);
        let simulator = &mut *self.simulator.borrow_mut();
        let is_written = matches!(
            post.operation,
            Operation::Read(..) | Operation::TaggedReceive(..)
        );
        let address = local.as_ptr().addr();
        assert_eq!(
            simulator.nodes[self.me.index()].registration.take(),
            (!is_usable).then_some((post.token, post.rail, address, local.len(), is_written))
        );
        let is_receive = matches!(
            post.operation,
            Operation::Receive(_) | Operation::TaggedReceive(..)
        );
        if simulator.is_reluctant() || simulator.lost == Some((post.pe, Loss::Refuse)) {
            return Ok(false);
        }
        // SAFETY: the caller keeps the bytes valid until the operation has finished, and after that
        // the simulator uses only its own copy.
        let post = unsafe { std::mem::transmute::<Post<'_>, Post<'static>>(post) };
        match post.operation {
            Operation::TaggedReceive(_, tag) => {
                let awaited = &mut simulator.nodes[self.me.index()].awaited;
                (awaited.entry((post.pe, post.rail)).or_default()).push_back(tag);
            }
            Operation::TaggedSend(_, tag) => {
                let awaited = &mut simulator.nodes[post.pe.index()].awaited;
                let next = (awaited.entry((self.me, post.rail)).or_default()).pop_front();
                assert_eq!(next, Some(tag), "tagged operations are out of order");
            }
            _ => {}
        }
        let node = &mut simulator.nodes[self.me.index()];
        assert!(node.tokens.insert(post.token), "the token is in use");
        if is_receive {
            node.receives.push(post);
        } else {
            let (source, is_slow) = (self.me, simulator.rng.u8(..6) == 0);
            simulator.in_flight.push(InFlight {
                source,
                post,
                is_slow,
                buffered: None,
            });
        }
        simulator.activity += 1;
        Ok(true)
    }

    fn poll(&mut self, finished: &mut Vec<Finished>) -> Result<(), Failure> {
        let simulator = &mut *self.simulator.borrow_mut();
        while !simulator.is_reluctant() {
            let node = &mut simulator.nodes[self.me.index()];
            let Some(index) = simulator.rng.choice(0..node.finished.len()) else {
                break;
            };
            node.tokens.remove(&node.finished[index].token);
            finished.push(node.finished.swap_remove(index));
            simulator.activity += 1;
        }
        Ok(())
    }

    fn arm(&mut self) -> Option<Vec<RawFd>> {
        None
    }
}
