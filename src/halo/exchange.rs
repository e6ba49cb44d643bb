//! Repeated exchanges of fixed lengths with a few partners, by put-with-signal into their buffers.
//!
//! **Cost.** One signal each way on each link, and no round. Within a host the sender packs straight
//! into the receiver's buffer; between hosts it packs into its own, and puts that.
//!
//! **Invariant.** A link has two receive buffers and two signals, which alternate. Every exchange
//! signals both ways, even with no data. So a member starts exchange `e + 2` only after its partner
//! has started `e + 1`, and so has finished reading `e`.

use crate::job::NoUnwind;
use crate::team::{Call, CallKind, Origin, Team};
use crate::trace::{self, Event, Kind};
use crate::transport::wait::{self, On, Wait};
use crate::transport::{self, Completion, Ctx, Doorbell};
use crate::{Result, SymSlice};
use bytemuck::Pod;
use std::slice;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

/// Each link's signals, and the count of exchanges begun, have this many bytes to themselves.
/// Buffers are padded by as much. Processors fetch cache lines in pairs.
const LINE: usize = 128;
/// Where among the signals a member shows the number of the last exchange that it has begun.
const BEGUN: usize = 0;
/// How often a wait compares calls with the partner that it waits for.
const COMPARE_EVERY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    /// From owners to those that keep copies.
    Out,
    /// From the copies to their owners.
    Back,
}

/// What passes between this member and another, which must list the mirror image.
pub(crate) struct Link {
    pub pe: usize,
    /// The elements that this member sends, by [`Direction`]. It receives those of the other one.
    pub sends: [usize; 2],
}

/// Where one member keeps its end of a link.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct End {
    signals: usize,
    buffers: usize,
}

struct Partner {
    link: Link,
    /// The elements from one buffer to the next: two to receive, and one to send.
    pitch: usize,
    here: End,
    there: End,
    /// What a partner on this host rings after its signal.
    doorbell: Option<Doorbell>,
}

/// An exchange that has been started and not finished.
#[derive(Clone, Copy)]
struct Open {
    call: Call,
    direction: Direction,
    /// Among the team's exchanges.
    position: u64,
}

pub(crate) struct Exchange<T> {
    signals: SymSlice<u64>,
    buffers: SymSlice<T>,
    partners: Box<[Partner]>,
    /// The number of the last exchange begun.
    sequence: u32,
    open: Option<Open>,
    /// The puts from the send buffers. It is boxed since the network points to it.
    sent: Box<Completion>,
}

/// The element type, as members compare it. Programs may differ in what they call their own types.
pub(crate) fn element_fact<T>() -> String {
    match std::any::type_name::<T>() {
        name if name.contains("::") => {
            let (size, align) = (size_of::<T>(), align_of::<T>());
            format!("elements of {size} bytes aligned to {align}")
        }
        name => format!("elements of type {name}"),
    }
}

/// Sends what has been started, and runs the work that overlaps it.
#[inline]
pub(crate) fn meanwhile<R>(work: impl FnOnce() -> R) -> R {
    transport::flush();
    NoUnwind("the work that overlaps an exchange").run(work)
}

impl<T: Pod> Exchange<T> {
    /// Collective. No member is listed twice, and this one not at all.
    #[track_caller]
    pub fn new(team: &Team, links: impl Iterator<Item = Link>) -> Result<Self> {
        let mut next = End {
            signals: LINE / 8,
            buffers: 0,
        };
        let (mut ends, line) = (
            vec![next; team.n_pes()],
            LINE.div_ceil(size_of::<T>().max(1)),
        );
        let partner = |link: Link| {
            let pitch = link.sends[0].max(link.sends[1]).next_multiple_of(line);
            ends[link.pe] = next;
            next.signals += LINE / 8;
            next.buffers = next.buffers.saturating_add(pitch.saturating_mul(3));
            Partner {
                pitch,
                here: ends[link.pe],
                there: ends[link.pe],
                doorbell: transport::get().topology.doorbell(team.peer(link.pe).pe()),
                link,
            }
        };
        let mut partners: Box<[_]> = links.map(partner).collect();
        team.all_to_all_in_place(&mut ends);
        for partner in &mut partners {
            partner.there = ends[partner.link.pe];
        }
        Ok(Self {
            signals: team.alloc_uneven(next.signals)?,
            buffers: team.alloc_uneven(next.buffers)?,
            partners,
            sequence: 0,
            open: None,
            sent: Box::default(),
        })
    }

    pub fn team(&self) -> &Team {
        self.signals.team()
    }

    /// A call on this object, from the caller's line.
    #[inline]
    #[track_caller]
    pub fn call(&self, kind: CallKind) -> Call {
        Call::new(kind, Origin::caller()).with([self.signals.object.offset().0, 0])
    }

    /// Has `pack` fill the message of each link, given its position, and sends them. Messages to
    /// other hosts leave in [`meanwhile`], so that those of several objects can share a frame.
    ///
    /// # Panics
    /// If the last exchange was not finished.
    #[inline]
    #[track_caller]
    pub fn start(
        &mut self,
        call: Call,
        direction: Direction,
        mut pack: impl FnMut(usize, &mut [T]),
    ) {
        assert!(self.open.is_none(), "the last exchange was not finished");
        let _span = trace::begin(|| self.event(&call, direction));
        let sequence = self.sequence.wrapping_add(1);
        self.signals.local().at(BEGUN).put(sequence.into());
        let position = self.team().begin_exchange(&call);
        self.sequence = sequence;
        self.open = Some(Open {
            call,
            direction,
            position,
        });
        let (parity, object) = (sequence as usize % 2, &self.buffers.object);
        for (index, partner) in self.partners.iter().enumerate() {
            let Partner {
                link,
                here,
                there,
                pitch,
                ..
            } = partner;
            let (peer, len) = (object.peer(link.pe), link.sends[direction as usize]);
            let target = object.offset() + (there.buffers + parity * pitch) * size_of::<T>();
            let direct = peer.base();
            // SAFETY: both buffers lie in the object. By the invariant the partner is not reading
            // its own, and `finish` has waited for the last put from this member's.
            unsafe {
                let first = match direct {
                    Some(base) => base.add(target.0).as_ptr().cast(),
                    None => self.buffer(here.buffers + 2 * pitch),
                };
                let message = slice::from_raw_parts_mut(first, len);
                pack(index, message);
                if direct.is_none() {
                    peer.put_nb(Ctx::DEFAULT, target, (&*message).into(), Some(&self.sent));
                }
            }
            let signal = self.signals.on(link.pe).at(there.signals + parity);
            signal.store(call.stamp(sequence));
        }
        transport::get().topology.own_doorbell().ring();
    }

    /// Waits for the message of each link, and gives them to `unpack` in the order of the links.
    ///
    /// # Panics
    /// If no exchange was started.
    #[inline]
    pub fn finish(&mut self, mut unpack: impl FnMut(usize, &[T])) {
        let open = self.open.as_ref().expect("an exchange was started");
        let _span = trace::begin(|| self.event(&open.call, open.direction).continued());
        let parity = self.sequence as usize % 2;
        for (index, partner) in self.partners.iter().enumerate() {
            self.wait_for(partner, open);
            let len = partner.link.sends[1 - open.direction as usize];
            let first = self.buffer(partner.here.buffers + parity * partner.pitch);
            // SAFETY: the message has arrived, and by the invariant the next one for this buffer
            // is not sent before this member starts another exchange.
            unpack(index, unsafe { slice::from_raw_parts(first, len) });
        }
        self.sent.wait(format_args!("the puts of {}", open.call));
        self.open = None;
    }

    /// Its waits know which partner they need.
    fn event(&self, call: &Call, direction: Direction) -> Event<'static> {
        let sent = self
            .partners
            .iter()
            .map(|partner| partner.link.sends[direction as usize]);
        let (kind, bytes) = (Kind::Wait, sent.sum::<usize>() * size_of::<T>());
        Event {
            kind,
            bytes,
            ..self.team().event(call)
        }
    }

    #[inline]
    fn buffer(&self, start: usize) -> *mut T {
        self.buffers.as_ptr().cast::<T>().wrapping_add(start)
    }

    fn wait_for(&self, partner: &Partner, open: &Open) {
        let (team, pe) = (self.team(), partner.link.pe);
        let sender = team.peer(pe).pe();
        let on = (partner.doorbell).map_or(On::Sender(sender), |bell| On::Neighbour(sender, bell));
        let describe = || format!("{sender} in {} on {team}", open.call);
        let words = self.signals.object.region().words();
        let signal = &words[partner.here.signals + self.sequence as usize % 2];
        let (mut stamp, mut polls, mut compared) = (0, 0u32, None);
        wait::until(Wait::new(on, &describe), || {
            polls = polls.wrapping_add(1);
            if polls.is_multiple_of(64) {
                self.compare_if_due(pe, open, &mut compared);
            }
            // Pairs with the atomic store in `start`.
            stamp = signal.load(Acquire);
            (stamp >> 32) as u32 == self.sequence
        });
        if stamp != open.call.stamp(self.sequence) {
            let mut step = team.step_beyond(pe, 0).unwrap_or_default();
            if stamp as u8 == open.call.kind as u8 {
                step += " with another operator";
            }
            team.disagree_with(&open.call, pe, &step);
        }
    }

    /// Ends the job if the partner has passed this exchange by.
    #[cold]
    fn compare_if_due(&self, pe: usize, open: &Open, compared: &mut Option<Instant>) {
        if compared.get_or_insert_with(Instant::now).elapsed() < COMPARE_EVERY {
            return;
        }
        // In this order, since the partner may begin the exchange and go on between the two reads.
        if let Some(step) = self.team().step_beyond(pe, open.position)
            && self.signals.on(pe).at(BEGUN).get() as u32 == self.sequence.wrapping_sub(1)
        {
            self.team().disagree_with(&open.call, pe, &step);
        }
        *compared = None;
    }
}
