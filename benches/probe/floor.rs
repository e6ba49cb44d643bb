//! What the machine can do with no library in the way, between the same two processes: bare
//! instructions, cache lines and `memcpy` on one host, and a busy-polled TCP socket between hosts.

use std::fs::{File, OpenOptions};
use std::hint::{black_box, spin_loop};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use symheap::Team;

/// The least that a row has to do.
#[derive(Clone, Copy)]
pub enum Motion {
    StoreAndFence,
    Load,
    FetchAdd,
    CompareSwap,
    PingPong,
    Stores,
    RandomAdds,
    /// One word goes both ways at once.
    Handshake,
    /// The row's bytes go one way.
    Copy,
    /// The row's bytes go both ways at once.
    Exchange,
}

pub struct Floor {
    me: usize,
    way: Way,
    /// Hand-shakes so far, which the shared words count too.
    turns: u64,
}

enum Way {
    Memory(memmap2::MmapRaw),
    Socket(TcpStream),
}

impl Floor {
    pub fn new(world: &Team) -> io::Result<Self> {
        let me = world.my_pe();
        let way = if world.shares_host(1 - me) {
            // SAFETY: the name is a C string, and the new descriptor has no other owner.
            let own = unsafe { File::from_raw_fd(libc::memfd_create(c"floor".as_ptr(), 0)) };
            own.set_len(4096)?;
            let [pid, fd] = world.broadcast([std::process::id(), own.as_raw_fd() as u32], 0);
            let shared = OpenOptions::new()
                .read(true)
                .write(true)
                .open(format!("/proc/{pid}/fd/{fd}"))?;
            world.barrier();
            Way::Memory(memmap2::MmapRaw::map_raw(&shared)?)
        } else {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let port = world.broadcast(listener.local_addr()?.port(), 0);
            let socket = if me == 0 {
                listener.accept()?.0
            } else {
                TcpStream::connect((Ipv4Addr::LOCALHOST, port))?
            };
            socket.set_nodelay(true)?;
            socket.set_nonblocking(true)?;
            Way::Socket(socket)
        };
        Ok(Self { me, way, turns: 0 })
    }

    /// # Safety
    /// `source` and `target` are aligned buffers of `BIG` bytes that nothing else is using.
    pub unsafe fn run(
        &mut self,
        motion: Motion,
        numbers: Range<u64>,
        source: *mut u8,
        target: *mut u8,
        bytes: usize,
    ) {
        // SAFETY: the caller lends both buffers.
        let (source, target) = unsafe {
            (
                std::slice::from_raw_parts(source, super::BIG),
                std::slice::from_raw_parts_mut(target, super::BIG),
            )
        };
        match &mut self.way {
            Way::Memory(shared) => {
                // SAFETY: the page is mapped, and both processes reach it by atomics only.
                let lines = unsafe { &*shared.as_ptr().cast::<[[AtomicU64; 16]; 4]>() };
                in_memory(
                    self.me,
                    lines,
                    &mut self.turns,
                    motion,
                    numbers,
                    (&source[..bytes], target),
                );
            }
            Way::Socket(socket) => {
                over_tcp(self.me, socket, motion, numbers, (source, target), bytes)
            }
        }
    }
}

fn in_memory(
    me: usize,
    lines: &[[AtomicU64; 16]; 4],
    turns: &mut u64,
    motion: Motion,
    numbers: Range<u64>,
    (source, target): (&[u8], &mut [u8]),
) {
    let mut turn = |first: bool, then: bool| {
        *turns += 1;
        let (turn, line) = (*turns, |pe: usize| &lines[2 * pe + *turns as usize % 2][0]);
        if first {
            line(me).store(turn, Release);
        }
        while line(1 - me).load(Acquire) != turn {
            spin_loop();
        }
        if then {
            line(me).store(turn, Release);
        }
    };
    // SAFETY: the buffer is aligned and long enough, and atomics have the layout of their values.
    let table = unsafe { &*target.as_mut_ptr().cast::<[AtomicU64; super::SLOTS]>() };
    let word = &table[0];
    match motion {
        Motion::PingPong => numbers.for_each(|_| turn(me == 0, me == 1)),
        Motion::Handshake => numbers.for_each(|_| turn(true, false)),
        Motion::Exchange if source.len() == 8 => numbers.for_each(|_| turn(true, false)),
        Motion::Copy | Motion::Exchange => {
            let copies = numbers.filter(|_| me == 0 || matches!(motion, Motion::Exchange));
            copies.for_each(|_| black_box(&mut target[..source.len()]).copy_from_slice(source));
        }
        _ if me != 0 => {}
        Motion::StoreAndFence => numbers.for_each(|number| {
            word.store(number, Relaxed);
            fence(SeqCst);
        }),
        Motion::Load => _ = black_box(numbers.filter(|_| word.load(Relaxed) != 1).count()),
        Motion::FetchAdd => {
            _ = black_box(
                numbers
                    .filter(|&number| word.fetch_add(1, AcqRel) != number)
                    .count(),
            )
        }
        Motion::CompareSwap => {
            word.store(numbers.start, Relaxed);
            black_box(
                numbers
                    .filter(|&number| {
                        word.compare_exchange(number, number + 1, AcqRel, Acquire)
                            .is_err()
                    })
                    .count(),
            );
        }
        Motion::Stores => numbers
            .for_each(|number| table[number as usize % 4096].store(number % 4096 + 1, Relaxed)),
        Motion::RandomAdds => {
            numbers.for_each(|number| _ = table[super::slot(number)].fetch_add(1, AcqRel))
        }
    }
}

fn over_tcp(
    me: usize,
    socket: &mut TcpStream,
    motion: Motion,
    numbers: Range<u64>,
    (source, target): (&[u8], &mut [u8]),
    bytes: usize,
) {
    let mut exchange = |out: usize, back: usize| {
        let (mut out, mut back) = (&source[..out], &mut target[..back]);
        let moved = |result: io::Result<usize>| match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result.expect("the other PE is there"),
        };
        while !out.is_empty() || !back.is_empty() {
            if !out.is_empty() {
                out = &out[moved(socket.write(out))..];
            }
            if !back.is_empty() {
                let len = moved(socket.read(back));
                back = &mut back[len..];
            }
        }
    };
    let mut request = |len: usize| {
        let steps = if me == 0 {
            [(len, 0), (0, 8)]
        } else {
            [(0, len), (8, 0)]
        };
        steps
            .into_iter()
            .for_each(|(out, back)| exchange(out, back));
    };
    match motion {
        // An address and a value for each operation, streamed.
        Motion::Stores | Motion::RandomAdds => {
            let total = 16 * (numbers.end - numbers.start) as usize;
            (0..total)
                .step_by(super::BIG)
                .for_each(|sent| request(super::BIG.min(total - sent)));
        }
        Motion::Handshake => numbers.for_each(|_| exchange(8, 8)),
        Motion::Exchange => numbers.for_each(|_| exchange(bytes, bytes)),
        _ => numbers.for_each(|_| request(bytes)),
    }
}
