//! Blocking messages among a list of PEs, from which collectives are built.
//!
//! All of a team's collective traffic has one tag: messages from one sender match in order, and
//! members run the same steps. A long send waits for its receive, so an algorithm whose members
//! send to each other in a cycle must do so in one [`Swap`].

use crate::heap::{Region, Source};
use crate::job::{self, Pe};
use crate::transport;
use crate::transport::tagged::{Channel, Envelope, Outcome, Request, Selector};
use crate::transport::wait::{self, On};

#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub pes: &'a [Pe],
    /// This PE's index in `pes`.
    pub me: usize,
    pub channel: Channel,
    pub tag: u64,
    /// What the messages are for, in the report of a stuck wait.
    pub describe: &'a dyn Fn() -> String,
}

/// A send and a receive that run at once, and whose lengths both sides know. An empty buffer makes no
/// message, and its index is then not looked at.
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

    /// Sends and receives at once, to and from the given indices. The message that comes may be
    /// shorter than its buffer, and is cut off if it is longer. Neither buffer is empty.
    pub fn exchange(&self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        let ((to, out), (from, into)) = (send.unwrap_or_default(), receive.unwrap_or_default());
        self.run(&[Swap::new(to, out, from, into)], false);
    }

    pub fn swap(&self, to: usize, out: &[u8], from: usize, into: &mut [u8]) {
        self.run(&[Swap::new(to, out, from, into)], true);
    }

    pub fn send(&self, to: usize, bytes: &[u8]) {
        self.swap(to, bytes, to, &mut []);
    }

    pub fn receive(&self, from: usize, bytes: &mut [u8]) {
        self.swap(from, &[], from, bytes);
    }

    /// Does swaps that do not depend on each other, so that their waits overlap. They must also be
    /// able to run one by one, in this order.
    pub fn swap_all<'b>(&self, swaps: impl IntoIterator<Item = Swap<'b>>) {
        let mut swaps = swaps.into_iter().peekable();
        while swaps.peek().is_some() {
            let batch = [(); AT_ONCE].map(|()| swaps.next().unwrap_or(Swap::NOTHING));
            self.run(&batch, true);
        }
    }

    /// `is_exact` says that each message must fill its buffer.
    #[inline]
    fn run<const N: usize>(&self, swaps: &[Swap; N], is_exact: bool) {
        let requests = [(); N].map(|()| Requests::default());
        transport::get().assert_open();
        job::NoUnwind("a collective").run(|| {
            for (swap, requests) in swaps.iter().zip(&requests) {
                // SAFETY: the requests and the buffers outlive the waits below.
                unsafe { self.start(swap, requests) };
            }
            for (swap, requests) in swaps.iter().zip(&requests) {
                self.finish(swap, requests, is_exact);
            }
        });
    }

    /// # Safety
    /// The requests stay in place, and the buffers valid, until [`finish`](Self::finish) returns.
    unsafe fn start(&self, swap: &Swap, requests: &Requests) {
        let (transport, Self { channel, tag, .. }) = (transport::get(), *self);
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
        if !swap.out.is_empty() {
            let envelope = Envelope {
                channel,
                tag,
                data: 0,
            };
            // SAFETY: the conditions are the caller's.
            unsafe { transport.send(self.pes[swap.to], envelope, swap.out, &requests.sent) };
        }
    }

    fn finish(&self, swap: &Swap, requests: &Requests, is_exact: bool) {
        let end = |index: usize, request| {
            wait::request::outcome(request, On::Sender(self.pes[index]), self.describe)
        };
        let room = swap.into.len();
        if room > 0
            && let Outcome::Received(header) | Outcome::TooLong(header) =
                end(swap.from, &requests.received)
            && header.len != room
        {
            if is_exact {
                job::fatal(format_args!(
                    "{} sent {} bytes instead of {room} in {}",
                    header.source,
                    header.len,
                    (self.describe)()
                ));
            } else if header.len > room {
                let mut whole = vec![0; header.len];
                self.receive(swap.from, &mut whole);
                swap.into.copy_from(&whole[..room]);
            }
        }
        if !swap.out.is_empty() {
            end(swap.to, &requests.sent);
        }
    }
}
