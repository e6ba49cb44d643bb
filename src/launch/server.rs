//! The launcher's side of PMI-1: enough for symheap and MPICH, with these extensions.
//!
//! - `allgather` exchanges records in one round trip.
//! - `absent`, from a PE that waits in a collective, asks which PEs have not entered it.
//! - `finalize together=1` says that no PE depends on another any more, unless it sends `init` again.
//!
//! Nothing here blocks, so a PE that is stopped or confused cannot stall the launcher.

use std::collections::{HashMap, VecDeque};
use std::io::{ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use super::records;
use super::wire::{self, Message, OWN_SPACE};
use crate::sys::fd;

/// Room for the longest record as text.
const MAX_REQUEST: usize = 2 * records::MAX_RECORD;

/// What the supervisor needs to know of a PE.
pub(super) enum Event {
    Joined,
    /// `together` says that every other PE is about to finish too.
    Finished {
        together: bool,
    },
    Aborted(i32),
    HungUp,
    /// It sent this, which is not PMI-1 or is out of turn.
    Confused(String),
}

/// The connection to one PE.
pub(super) struct Link {
    socket: Option<UnixStream>,
    /// The words that tell the PE where its lifeline is.
    lifeline: String,
    /// The position of the PE's program on the command line.
    app: usize,
    /// The start of a request.
    inbox: Vec<u8>,
    /// Replies, each with the number of its bytes already sent.
    outbox: VecDeque<(Rc<str>, usize)>,
}

impl Link {
    pub(super) fn new(socket: UnixStream, lifeline: String, app: usize) -> Self {
        Self {
            socket: Some(socket),
            lifeline,
            app,
            inbox: Vec::new(),
            outbox: VecDeque::new(),
        }
    }

    fn reply(&mut self, line: Rc<str>) {
        self.outbox.push_back((line, 0));
        self.flush();
    }

    fn flush(&mut self) {
        while let (Some(socket), Some((line, sent))) = (&self.socket, self.outbox.front_mut()) {
            match fd::send(socket, &line.as_bytes()[*sent..]) {
                Ok(count) if *sent + count < line.len() => *sent += count,
                Err(e) if e.kind() == ErrorKind::WouldBlock => return,
                // A broken connection is noticed by the next read.
                Ok(_) | Err(_) => drop(self.outbox.pop_front()),
            }
        }
    }
}

pub(super) struct Server {
    links: Vec<Link>,
    values: HashMap<String, String>,
    /// The command in which PEs are waiting for each other, and what each of them brought.
    collective: (&'static str, HashMap<usize, Vec<u8>>),
}

impl Server {
    pub(super) fn new(links: Vec<Link>) -> Self {
        // MPICH asks this to learn that all processes share a host.
        let mapping = (
            "PMI_process_mapping".into(),
            format!("(vector,(0,1,{}))", links.len()),
        );
        Self {
            links,
            values: HashMap::from([mapping]),
            collective: Default::default(),
        }
    }

    /// What to wait for, PE by PE. A PE that does not read its replies is not listened to.
    pub(super) fn interests(&self) -> impl Iterator<Item = libc::pollfd> {
        self.links.iter().map(|link| {
            let events = if link.outbox.is_empty() {
                libc::POLLIN
            } else {
                libc::POLLOUT
            };
            fd::interest(link.socket.as_ref().map_or(-1, AsRawFd::as_raw_fd), events)
        })
    }

    /// Answers what `pe` has sent.
    pub(super) fn serve(&mut self, pe: usize) -> Vec<Event> {
        let link = &mut self.links[pe];
        link.flush();
        let Some(socket) = &link.socket else {
            return Vec::new();
        };
        let mut inbox = std::mem::take(&mut link.inbox);
        let open = match socket.take(MAX_REQUEST as u64).read_to_end(&mut inbox) {
            Ok(count) => count == MAX_REQUEST,
            Err(e) => e.kind() == ErrorKind::WouldBlock,
        };
        let mut events = Vec::new();
        for line in inbox.split_inclusive(|&byte| byte == b'\n') {
            if !line.ends_with(b"\n") && line.len() < MAX_REQUEST {
                self.links[pe].inbox = line.to_vec();
            } else if Message::parse(line)
                .and_then(|m| self.answer(pe, &m, &mut events))
                .is_none()
            {
                events.push(Event::Confused(wire::excerpt(line)));
                break;
            }
        }
        if !open {
            self.links[pe].socket = None;
            events.push(Event::HungUp);
        }
        events
    }

    /// Returns `None` for a request that cannot be honoured.
    fn answer(&mut self, pe: usize, request: &Message, events: &mut Vec<Event>) -> Option<()> {
        let reply = match request.command() {
            "init" => {
                events.push(Event::Joined);
                let rc = if request.get("pmi_version")? == "1" {
                    0
                } else {
                    -1
                };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc}")
            }
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => format!("appnum appnum={}", self.links[pe].app),
            "get_universe_size" => format!("universe_size size={}", self.links.len()),
            "get_my_kvsname" => {
                format!("my_kvsname kvsname={OWN_SPACE} {}", self.links[pe].lifeline)
            }
            "put" => {
                self.values
                    .insert(request.get("key")?.into(), request.get("value")?.into());
                "put_result rc=0 msg=success".into()
            }
            "get" => match self.values.get(request.get("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=no_such_key value=unknown".into(),
            },
            "barrier_in" => return self.arrive(pe, "barrier", Vec::new()),
            "allgather" => {
                return self.arrive(pe, "allgather", wire::decode(request.get("value")?)?);
            }
            "absent" => {
                let (_, arrived) = &self.collective;
                // The collective's result is on its way, and is answer enough.
                if !arrived.contains_key(&pe) {
                    return Some(());
                }
                let absent = (0..self.links.len()).filter(|pe| !arrived.contains_key(pe));
                let absent: Vec<_> = absent.map(|pe| pe.to_string()).collect();
                format!("absent_result pes={}", absent.join(","))
            }
            "finalize" => {
                let together = request.get("together").is_some();
                events.push(Event::Finished { together });
                "finalize_ack".into()
            }
            "abort" => {
                events.push(Event::Aborted(request.number("exitcode").unwrap_or(1)));
                return Some(());
            }
            _ => return None,
        };
        self.links[pe].reply(format!("cmd={reply}\n").into());
        Some(())
    }

    fn arrive(&mut self, pe: usize, command: &'static str, record: Vec<u8>) -> Option<()> {
        let (current, arrived) = &mut self.collective;
        let in_turn = arrived.is_empty() || (*current == command && !arrived.contains_key(&pe));
        if !in_turn || record.len() > records::MAX_RECORD {
            return None;
        }
        *current = command;
        arrived.insert(pe, record);
        if arrived.len() == self.links.len() {
            let all: Vec<_> = (0..self.links.len())
                .filter_map(|pe| arrived.remove(&pe))
                .collect();
            let reply: Rc<str> = if command == "barrier" {
                "cmd=barrier_out\n".into()
            } else {
                format!(
                    "cmd=allgather_result value={}\n",
                    wire::encode(&records::pack(&all))
                )
                .into()
            };
            for link in &mut self.links {
                link.reply(reply.clone());
            }
        }
        Some(())
    }
}
