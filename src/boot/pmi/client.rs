//! A PE's side of PMI-1.
//!
//! Under `symheap run` an allgather is one round trip. Elsewhere it goes through the key-value store.

use std::env;
use std::str::FromStr;
use std::time::Duration;

use super::abort_on_exit;
use super::connection::Connection;
use super::finalize_on_exit::FinalizeOnExit;
use crate::boot::launcher::{Launcher, Watch};
use crate::boot::mpi_library::{Mpich, mpich};
use crate::boot::store::{self, Store};
use crate::error::{Error, Result, error};
use crate::launch::wire::{self, Message, OWN_SPACE};
use crate::launch::{lifeline, records};

const INIT: &str = "cmd=init pmi_version=1 pmi_subversion=1";
/// How long a server may take over the first request, which waits for no other PE.
const GREETING_LIMIT: Duration = Duration::from_secs(60);

pub(in crate::boot) struct Client {
    connection: Connection,
    rank: usize,
    size: usize,
    /// The name of the job's key-value space.
    space: String,
    /// How many characters of payload fit in one value.
    piece_len: usize,
    /// Allgathers so far.
    round: u32,
    /// Present while this PE is suspended under another launcher than ours.
    finalize_on_exit: Option<FinalizeOnExit>,
}

impl Client {
    /// Connects, if the environment names a PMI-1 server.
    pub(in crate::boot) fn from_env() -> Result<Option<Self>> {
        let (connection, rank, size) = if env::var_os("PMI_FD").is_some() {
            if mpich() == Mpich::Finalized {
                return Err(error!(
                    Launch,
                    "MPI_Finalize has closed the connection to the launcher; start symheap before it"
                ));
            }
            let connection = Connection::inherit(variable("PMI_FD")?)?;
            (connection, variable("PMI_RANK")?, variable("PMI_SIZE")?)
        } else if env::var_os("PMI_PORT").is_some() {
            dial()?
        } else {
            return Ok(None);
        };
        if rank >= size {
            return Err(error!(
                Launch,
                "PMI_RANK is {rank}, but PMI_SIZE is only {size}"
            ));
        }
        let client = Self::greet(connection, rank, size)?;
        if client.space != OWN_SPACE {
            abort_on_exit::install(client.connection.spare()?);
        }
        Ok(Some(client))
    }

    fn greet(mut connection: Connection, rank: usize, size: usize) -> Result<Self> {
        let mut call = |request: &str, expected| {
            connection.send(request)?;
            if !connection.stirs_within(GREETING_LIMIT) {
                return Err(error!(
                    Launch,
                    "the launcher did not answer `{request}` in a minute"
                ));
            }
            connection.receive(expected)
        };
        call(INIT, "response_to_init")?;
        let reply = call("cmd=get_my_kvsname", "my_kvsname")?;
        let space: String = field(&reply, "kvsname")?;
        let mut piece_len = 0;
        if space == OWN_SPACE {
            lifeline::hold(field(&reply, "lifeline")?, field(&reply, "inode")?);
        } else {
            let reply = call("cmd=get_maxes", "maxes")?;
            // 96 covers the rest of a `put` line, and 2 a value's mark and terminator.
            let room = wire::MAX_LINE.saturating_sub(space.len() + 96);
            piece_len = room.min(field(&reply, "vallen_max")?).saturating_sub(2);
            if piece_len == 0 {
                return Err(malformed(&reply));
            }
        }
        Ok(Self {
            connection,
            rank,
            size,
            space,
            piece_len,
            round: 0,
            finalize_on_exit: None,
        })
    }
}

impl Store for Client {
    /// Stores `bytes` in pieces, each marked `m` (more follow) or `e` (end).
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<()> {
        let text = wire::encode(bytes);
        let mut rest = text.as_str();
        for index in 0.. {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(self.piece_len));
            let (space, mark) = (&self.space, if rest.is_empty() { 'e' } else { 'm' });
            let request = format!("cmd=put kvsname={space} key={key}-{index} value={mark}{piece}");
            self.connection.call(&request, "put_result")?;
            if rest.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn get(&mut self, _owner: usize, key: &str) -> Result<Vec<u8>> {
        let (mut text, mut index) = (String::new(), 0);
        loop {
            let request = format!("cmd=get kvsname={} key={key}-{index}", self.space);
            let reply = self.connection.call(&request, "get_result")?;
            match reply
                .get("value")
                .and_then(|value| value.split_at_checked(1))
            {
                Some(("m", piece)) => text += piece,
                Some(("e", piece)) => {
                    return wire::decode(&(text + piece)).ok_or_else(|| malformed(&reply));
                }
                _ => return Err(malformed(&reply)),
            }
            index += 1;
        }
    }

    fn barrier(&mut self, watch: &mut dyn Watch) -> Result<()> {
        self.connection
            .call_together("cmd=barrier_in", "barrier_out", true, watch)
            .map(drop)
    }
}

impl Launcher for Client {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn allgather(&mut self, mine: &[u8], watch: &mut dyn Watch) -> Result<Vec<Vec<u8>>> {
        if self.space != OWN_SPACE {
            self.round += 1;
            let (place, round) = ((self.rank, self.size), self.round);
            return store::allgather(self, place, round, mine, watch);
        }
        let request = format!("cmd=allgather value={}", wire::encode(mine));
        let reply = self
            .connection
            .call_together(&request, "allgather_result", false, watch)?;
        let packed = reply.get("value").and_then(wire::decode);
        let all = packed.and_then(|packed| records::unpack(&packed, self.size));
        all.ok_or_else(|| store::garbled(self.size))
    }

    fn suspend(&mut self) {
        if self.space == OWN_SPACE {
            // The thread that shares the connection holds this back while MPI is running.
            let _ = self
                .connection
                .call("cmd=finalize together=1", "finalize_ack");
        } else if matches!(mpich(), Mpich::Absent | Mpich::Finalized) {
            abort_on_exit::set_armed(false);
            self.finalize_on_exit = self
                .connection
                .copy_socket()
                .and_then(FinalizeOnExit::arm)
                .ok();
        }
    }

    fn resume(&mut self) -> Result<()> {
        if self.space == OWN_SPACE {
            self.connection.call(INIT, "response_to_init")?;
        }
        self.finalize_on_exit = None;
        abort_on_exit::set_armed(true);
        Ok(())
    }

    fn finish(&mut self) {
        self.finalize_on_exit = None;
        abort_on_exit::set_armed(false);
        // A launcher that is gone has no use for the news.
        let _ = self.connection.call("cmd=finalize", "finalize_ack");
    }

    fn warns_before_killing(&self) -> bool {
        self.space == OWN_SPACE
    }

    fn abort(&mut self, status: i32) {
        self.connection.abort(status, self.space != OWN_SPACE);
    }
}

/// Connects to `PMI_PORT`, and learns this process's rank and the job's size there.
fn dial() -> Result<(Connection, usize, usize)> {
    if mpich() != Mpich::Absent {
        return Err(error!(
            Launch,
            "a program that also links MPI cannot be started through PMI_PORT, which takes one \
             connection per process; leave out mpiexec's -pmi-port"
        ));
    }
    let id: usize = variable("PMI_ID")?;
    let mut connection = Connection::dial(&variable::<String>("PMI_PORT")?)?;
    connection.call(&format!("cmd=initack pmiid={id}"), "initack")?;
    let size = field(&connection.receive("set")?, "size")?;
    let rank = field(&connection.receive("set")?, "rank")?;
    connection.receive("set")?;
    Ok((connection, rank, size))
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    let value = env::var_os(name).unwrap_or_default();
    value
        .to_str()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| {
            error!(
                Launch,
                "{name} is {value:?}, which no PMI-1 launcher sets; unset the PMI_ variables"
            )
        })
}

fn field<T: FromStr>(reply: &Message, key: &str) -> Result<T> {
    reply.number(key).ok_or_else(|| malformed(reply))
}

fn malformed(reply: &Message) -> Error {
    let found = wire::excerpt(reply.as_str().as_bytes());
    error!(Launch, "cannot use the launcher's answer `{found}`")
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::Shutdown;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;
    use std::sync::{Barrier, Mutex};
    use std::thread;

    use super::*;

    struct Patient;

    impl Watch for Patient {
        fn check(&mut self, _: &mut dyn FnMut() -> Vec<usize>) -> Result<()> {
            Ok(())
        }
    }

    fn greet(socket: UnixStream, rank: usize, size: usize) -> Result<Client> {
        Client::greet(Connection::inherit(socket.as_raw_fd())?, rank, size)
    }

    /// Serves one client as a launcher without our extension does, and counts its gets.
    fn serve(socket: UnixStream, values: &Mutex<HashMap<String, String>>, all: &Barrier) -> usize {
        let mut gets = 0;
        for line in BufReader::new(&socket).lines() {
            let line = line.unwrap();
            assert!(line.len() < wire::MAX_LINE);
            let request = Message::parse(line.as_bytes()).unwrap();
            let field = |key| request.get(key).unwrap().to_owned();
            let reply = match request.command() {
                "init" => "response_to_init rc=0".into(),
                "get_my_kvsname" => "my_kvsname kvsname=job".into(),
                "get_maxes" => "maxes vallen_max=1024".into(),
                "put" => {
                    assert_eq!(
                        values.lock().unwrap().insert(field("key"), field("value")),
                        None
                    );
                    "put_result rc=0".into()
                }
                "get" => {
                    gets += 1;
                    format!(
                        "get_result rc=0 value={}",
                        values.lock().unwrap()[&field("key")]
                    )
                }
                other => {
                    assert_eq!(other, "barrier_in");
                    all.wait();
                    "barrier_out".into()
                }
            };
            writeln!(&socket, "cmd={reply}").unwrap();
        }
        gets
    }

    #[test]
    fn only_pe_0_fetches_the_records_one_at_a_time() {
        const PES: usize = 64;
        let record = |pe: usize| [&[pe as u8; 16][..], &[7; 584]].concat();
        let expected: Vec<_> = (0..PES).map(record).collect();
        let (values, all) = (Mutex::default(), Barrier::new(PES));
        let gets = thread::scope(|scope| {
            let servers: [_; PES] = std::array::from_fn(|pe| {
                let ((ours, theirs), expected) = (UnixStream::pair().unwrap(), &expected);
                scope.spawn(move || {
                    let mut client = greet(ours, pe, PES).unwrap();
                    assert_eq!(
                        &client.allgather(&expected[pe], &mut Patient).unwrap(),
                        expected
                    );
                    assert_eq!(client.allgather(&[1], &mut Patient).unwrap(), [[1]; PES]);
                });
                scope.spawn(|| serve(theirs, &values, &all))
            });
            servers.map(|server| server.join().unwrap())
        });
        assert_eq!(gets[0], 2 * PES);
        assert!(gets[1..].iter().all(|&count| count <= 5), "{gets:?}");
    }

    #[test]
    fn a_server_that_talks_nonsense_or_hangs_up_causes_an_error() {
        let welcome = "cmd=response_to_init rc=0\ncmd=my_kvsname kvsname=job\n";
        for (replies, complaint) in [
            ("", "lost the connection"),
            ("cmd=response_to_init", "lost the connection"),
            ("HTTP/1.1 400\n", "answered `HTTP/1.1 400`"),
            ("cmd=response_to_init rc=-1\n", "rc=-1"),
            (
                &format!("{welcome}cmd=maxes vallen_max=2\n"),
                "vallen_max=2",
            ),
            (&format!("{welcome}cmd=maxes\n"), "cannot use"),
        ] {
            let (ours, mut theirs) = UnixStream::pair().unwrap();
            theirs.write_all(replies.as_bytes()).unwrap();
            theirs.shutdown(Shutdown::Write).unwrap();
            let message = greet(ours, 0, 1).err().unwrap().to_string();
            assert!(message.contains(complaint), "{message}");
        }
    }
}
