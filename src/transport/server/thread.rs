//! The server's thread, and the handlers that it knows.

use super::exchange;
use super::handler::{Handler, Occasion, Status};
use crate::error::{Result, error};
use crate::job::{self, NoUnwind};
use crate::lock::Lock;
use crate::sys;
use crate::transport::progress::linger::Linger;
use crate::transport::progress::thread as progress_thread;
use crate::transport::progress::transport::{self, Transport, is_networked};
use crate::transport::tagged::router::Network;
use crate::transport::tagged::{Channel, Outcome, Request, Selector};
use crate::transport::wait::{self, On, Wait};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

const CLOSING_TICK: Duration = Duration::from_micros(100);
const BUSY_TICK: Duration = Duration::from_millis(1);
/// It is also the time until the ticks slow down.
const IDLE_TICK: Duration = Duration::from_millis(20);
/// How long a spin for the next request lasts: somewhat more than a round trip.
const SAME_HOST_SPIN: Duration = Duration::from_micros(10);
const NETWORK_SPIN: Duration = Duration::from_micros(60);
/// What the buffer for requests shrinks to after a longer one.
const BUFFER: usize = 128 << 10;
/// Handlers get the stack that a main thread usually has.
const STACK: usize = 8 << 20;

static HANDLERS: Lock<BTreeMap<u64, Arc<dyn Handler>>> = Lock::new(BTreeMap::new());
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static IS_CLOSING: AtomicBool = AtomicBool::new(false);
/// Whether its ticks are slow.
static IS_IDLE: AtomicBool = AtomicBool::new(false);

/// Has `handler` take the requests with this tag until it ends. No PE may send one before this has
/// returned. A tag below 2⁴⁸ is the offset of a symmetric object that the handler holds.
///
/// In a job that spans hosts it starts the progress thread too, whatever the settings say.
pub(crate) fn register(tag: u64, handler: Arc<dyn Handler>) -> Result<()> {
    let (transport, mut thread) = (transport::get(), THREAD.lock().unwrap());
    if thread.is_none() {
        if is_networked() {
            progress_thread::start(transport)?;
        }
        let builder = std::thread::Builder::new().name("symheap-server".into());
        let body = || NoUnwind("the server's thread").run(|| serve(transport));
        let spawned = sys::signal::with_all_blocked(|| builder.stack_size(STACK).spawn(body));
        *thread = Some(
            spawned.map_err(|cause| error!(System, "cannot start the server's thread: {cause}"))?,
        );
    }
    HANDLERS.lock().insert(tag, handler);
    Ok(())
}

/// Brings the next tick forward, if it is far away.
pub(crate) fn expect_work() {
    if IS_IDLE.load(Relaxed) && IS_IDLE.swap(false, SeqCst) {
        let transport = transport::get();
        transport.wake_server(transport.topology.me);
    }
}

/// Waits until every handler has ended, and the thread with them. Every PE has entered finalisation.
pub(in crate::transport) fn close(transport: &Transport) {
    let Some(thread) = THREAD.lock().unwrap().take() else {
        return;
    };
    IS_CLOSING.store(true, SeqCst);
    transport.wake_server(transport.topology.me);
    let describe = || "the last calls of services to be handled, at finalisation".into();
    wait::until(Wait::new(On::Network, &describe), || thread.is_finished());
    let _ = thread.join();
}

fn serve(transport: &'static Transport) {
    sys::thread::prefer_short_slices();
    let any = Selector {
        channel: Channel::SERVER,
        source: None,
        tag: 0,
        ignore: !0,
    };
    let mut server = Server {
        transport,
        linger: Linger::new(256),
        ticked: Duration::ZERO,
        worked: transport.now(),
        attended: Vec::new(),
    };
    let mut buffer = vec![0; BUFFER];
    while let Some(header) = exchange::receive(any, &mut buffer, |request| server.wait(request)) {
        let handler = HANDLERS.lock().get(&header.envelope.tag).cloned();
        let Some(handler) = handler else {
            let source = header.source;
            job::fatal(format_args!("{source} called a service that has ended"));
        };
        handler.handle(header, &buffer[..header.len]);
        buffer.truncate(BUFFER);
        buffer.shrink_to_fit();
    }
}

/// The times are those of the transport's clock.
struct Server {
    transport: &'static Transport,
    linger: Linger,
    ticked: Duration,
    /// When it last had something to do.
    worked: Duration,
    /// The handlers while it attends to them, kept for its capacity.
    attended: Vec<(u64, Arc<dyn Handler>)>,
}

impl Server {
    /// Waits for the next request, or cancels its receive if none can come.
    fn wait(&mut self, request: &Request) -> Outcome {
        let has_come = || request.outcome().is_some() || request.is_matched();
        self.worked = self.transport.now();
        self.tick_if_due(self.worked);
        while !has_come() && self.read_inbox() {}
        if !has_come() {
            self.attend(Occasion::Drained);
            let has_paid = self.linger.is_due() && spin(self.transport, has_come);
            self.linger.note(has_paid);
            if !has_paid {
                self.sleep(request, has_come);
            }
        }
        let describe = || "the bytes of a request to the server".into();
        wait::request::outcome(request, On::Network, &describe)
    }

    fn sleep(&mut self, request: &Request, has_come: impl Fn() -> bool) {
        let transport = self.transport;
        if is_networked() {
            // Puts that a handler has made leave now.
            transport.with_engine(|engine| engine.router.network.as_mut().map(Network::send_all));
        }
        let doorbell = transport.topology.server_doorbell(transport.topology.me);
        let doorbell = doorbell.expect("a PE maps its own memory");
        loop {
            let armed = doorbell.arm();
            if IS_CLOSING.load(SeqCst) && HANDLERS.lock().is_empty() {
                return transport.cancel(Channel::SERVER, request);
            }
            let limit = self.tick_if_due(transport.now());
            if !self.read_inbox() && !has_come() {
                armed.sleep(limit);
            }
            self.read_inbox();
            if has_come() {
                return;
            }
        }
    }

    /// Says whether there was anything. Other hosts are left to the progress thread.
    fn read_inbox(&self) -> bool {
        let transport = self.transport;
        transport.has_same_host_work()
            && transport.with_engine(|engine| !transport.is_closed() && engine.poll())
    }

    /// Returns the time until the next tick.
    fn tick_if_due(&mut self, now: Duration) -> Duration {
        let (occasion, period) = match (IS_CLOSING.load(SeqCst), IS_IDLE.load(SeqCst)) {
            (true, _) => (Occasion::Closing, CLOSING_TICK),
            (_, true) if self.worked <= self.ticked => (Occasion::Tick, IDLE_TICK),
            _ => (Occasion::Tick, BUSY_TICK),
        };
        if now < self.ticked + period {
            return self.ticked + period - now;
        }
        self.ticked = now;
        // It is set first, so that work which this tick misses brings the next one forward.
        IS_IDLE.store(now > self.worked + IDLE_TICK, SeqCst);
        if self.attend(occasion) | exchange::sweep() {
            self.worked = now;
            IS_IDLE.store(false, SeqCst);
        }
        Duration::ZERO
    }

    /// Says whether any handler is busy.
    fn attend(&mut self, occasion: Occasion) -> bool {
        let copy = |(&tag, handler): (_, &Arc<dyn Handler>)| (tag, handler.clone());
        self.attended.extend(HANDLERS.lock().iter().map(copy));
        let mut is_busy = false;
        for (tag, handler) in self.attended.drain(..) {
            match handler.attend(occasion) {
                Status::Idle => {}
                Status::Busy => is_busy = true,
                Status::Ended => drop(HANDLERS.lock().remove(&tag)),
            }
        }
        is_busy
    }
}

/// Polls for a short while, and says whether a request came.
fn spin(transport: &Transport, has_come: impl Fn() -> bool) -> bool {
    let end = transport.now() + [SAME_HOST_SPIN, NETWORK_SPIN][usize::from(is_networked())];
    while !has_come() {
        if transport.now() > end || transport.is_closed() {
            transport.note_end_of_wait();
            return false;
        }
        transport.poll();
    }
    true
}
