//! Messages among a list of PEs, from which collectives are built. Their waits are the
//! [steps] of a schedule.
//!
//! All of a group's messages have one tag: those from one sender match in order, and members run the
//! same steps. A long send waits for its receive, so an algorithm whose members send to each other in
//! a cycle must do so in one [`Swap`].
//!
//! **Invariant.** A future of this module that has been polled is polled to its end, or the job ends.

use crate::heap::{Region, Source};
use crate::job::{self, Pe};
use crate::transport;
use crate::transport::tagged::{Channel, Envelope, Outcome, Request, Selector};
use crate::transport::wait::{On, steps};

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub pes: &'a [Pe],
    /// This PE's index in `pes`.
    pub me: usize,
    pub channel: Channel,
    pub tag: u64,
    /// How many members share a core, as far as all of them know.
    pub per_core: usize,
    pub traffic: Traffic,
}

/// What a group's messages are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Traffic {
    /// Both sides know each length.
    Data,
    /// Those of a round, whose members may be in different calls. One that comes may be shorter than
    /// its buffer, and is cut off if it is longer.
    Round,
    /// The same, but each waits to share a frame with the data that follows it, or for a flush.
    RoundBeforeData,
}

/// A send and a receive that run at once. An empty buffer makes no message, and its index is then not
/// looked at.
#[derive(Clone, Copy)]
pub(super) struct Swap<'a> {
    pub to: usize,
    pub out: Source<'a>,
    pub from: usize,
    pub into: Region<'a>,
}

impl<'a> Swap<'a> {
    pub const NOTHING: Self = Self::with(0, Source::EMPTY, Region::EMPTY);

    fn new(to: usize, out: &'a [u8], from: usize, into: &'a mut [u8]) -> Self {
        let (out, into) = (out.into(), into.into());
        Self {
            to,
            out,
            from,
            into,
        }
    }

    pub const fn with(partner: usize, out: Source<'a>, into: Region<'a>) -> Self {
        Self {
            to: partner,
            out,
            from: partner,
            into,
        }
    }

    pub fn send(to: usize, out: Source<'a>) -> Self {
        Self::with(to, out, Region::EMPTY)
    }

    pub fn receive(from: usize, into: Region<'a>) -> Self {
        Self::with(from, Source::EMPTY, into)
    }
}

/// The messages of one swap.
#[derive(Default)]
struct Requests {
    sent: Request,
    received: Request,
}

/// The most swaps that are under way together.
const AT_ONCE: usize = 8;

impl Group<'_> {
    pub fn len(&self) -> usize {
        self.pes.len()
    }

    /// Whether members outnumber cores. Steps that could run at once then take turns, so the best
    /// algorithm is the one with the least work in all.
    pub fn is_crowded(&self) -> bool {
        self.per_core > 1
    }

    pub async fn swap(self, to: usize, out: &[u8], from: usize, into: &mut [u8]) {
        self.perform(Swap::new(to, out, from, into)).await;
    }

    pub async fn send(self, to: usize, bytes: &[u8]) {
        self.perform(Swap::send(to, bytes.into())).await;
    }

    pub async fn receive(self, from: usize, bytes: &mut [u8]) {
        self.perform(Swap::receive(from, bytes.into())).await;
    }

    pub async fn perform(self, swap: Swap<'_>) {
        let requests = Requests::default();
        // SAFETY: the requests and the buffers outlive the waits below.
        unsafe { self.start(&swap, &requests) };
        self.finish(&swap, &requests).await;
    }

    /// Does swaps that do not depend on each other, so that their waits overlap. They must also be
    /// able to run one by one, in this order.
    pub async fn swap_all<'b>(self, swaps: impl IntoIterator<Item = Swap<'b>>) {
        let mut swaps = swaps.into_iter();
        loop {
            let batch: [_; AT_ONCE] = std::array::from_fn(|_| Requests::default());
            let (mut started, mut count) = ([Swap::NOTHING; AT_ONCE], 0);
            for swap in swaps.by_ref().take(AT_ONCE) {
                // SAFETY: the requests and the buffers outlive the waits below.
                unsafe { self.start(&swap, &batch[count]) };
                (started[count], count) = (swap, count + 1);
            }
            for (swap, requests) in started[..count].iter().zip(&batch) {
                self.finish(swap, requests).await;
            }
            if count < AT_ONCE {
                return;
            }
        }
    }

    /// # Safety
    /// The requests stay in place, and the buffers valid, until [`finish`](Self::finish) has ended.
    unsafe fn start(&self, swap: &Swap, requests: &Requests) {
        let (transport, Self { channel, tag, .. }) = (transport::get(), *self);
        if !swap.out.is_empty() {
            let (to, data) = (self.pes[swap.to], 0);
            let envelope = Envelope { channel, tag, data };
            match self.traffic {
                Traffic::RoundBeforeData => transport.send_with_next(to, envelope, swap.out),
                // SAFETY: the conditions are the caller's.
                _ => unsafe { transport.send(to, envelope, swap.out, &requests.sent) },
            }
        }
        if !swap.into.is_empty() {
            let selector = Selector {
                channel,
                source: Some(self.pes[swap.from]),
                tag,
                ignore: 0,
            };
            // SAFETY: the conditions are the caller's.
            unsafe { transport.receive(selector, swap.into.into(), &requests.received) };
        }
    }

    async fn finish(&self, swap: &Swap<'_>, requests: &Requests) {
        let room = swap.into.len();
        if room > 0
            && let Outcome::Received(header) | Outcome::TooLong(header) =
                self.outcome(swap.from, &requests.received).await
            && header.len != room
        {
            if self.traffic == Traffic::Data {
                job::fatal(format_args!(
                    "{} sent {} bytes instead of {room} in a collective",
                    header.source, header.len
                ));
            } else if header.len > room {
                let mut whole = vec![0; header.len];
                Box::pin(self.receive(swap.from, &mut whole)).await;
                swap.into.copy_from(&whole[..room]);
            }
        }
        if !swap.out.is_empty() && self.traffic != Traffic::RoundBeforeData {
            self.outcome(swap.to, &requests.sent).await;
        }
    }

    /// Once a request is matched, it is no fault if the partner finishes, since the bytes may still be
    /// under way.
    async fn outcome(&self, partner: usize, request: &Request) -> Outcome {
        let has_ended = || request.outcome().is_some();
        let on = On::Sender(self.pes[partner]);
        steps::until(on, || has_ended() || request.is_matched()).await;
        steps::until(On::Network, has_ended).await;
        request.outcome().expect("it was waited for")
    }
}
