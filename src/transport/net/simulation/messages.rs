//! What stands in for the tag matcher: numbered control messages, and a rendezvous.

use super::job::Job;
use crate::heap::{Region, Source};
use crate::job::Pe;
use crate::transport::net::event::{Event, Events};
use std::collections::BTreeMap;

const NOTHING: u64 = 0;
const REQUEST_TO_SEND: u64 = 1;
const CLEAR_TO_SEND: u64 = 2;

/// Word `i` of it holds its id plus `i`.
struct LongMessage {
    source: Pe,
    bytes: Region<'static>,
    room: Region<'static>,
    unsent: usize,
    unreceived: usize,
}

#[derive(Default)]
pub(super) struct Messages {
    /// How many control messages each PE has sent to each, and how many of those have arrived.
    counts: BTreeMap<(Pe, Pe), [u64; 2]>,
    long: Vec<LongMessage>,
    /// The PEs that have been reported, each with whether as lost or only as silent.
    pub reported: Vec<(Pe, bool)>,
}

impl Messages {
    fn send(&mut self, job: &mut Job, from: Pe, to: Pe, words: &[u64]) {
        let [sent, _] = self.counts.entry((from, to)).or_default();
        *sent += 1;
        job.protocols[from.index()].send_control(to, &[*sent], Source::from(words));
    }

    pub fn send_short(&mut self, job: &mut Job, from: Pe, to: Pe) {
        self.send(job, from, to, &[NOTHING]);
    }

    pub fn send_long(&mut self, job: &mut Job, source: Pe, to: Pe) {
        let (id, words) = (self.long.len() as u64, job.rng.usize(1..100));
        let [bytes, room] = [(); 2].map(|()| job.memory.words(words, 0));
        (0..words).for_each(|word| bytes.store(8 * word, id + word as u64));
        self.long.push(LongMessage {
            source,
            bytes,
            room,
            unsent: 8 * words,
            unreceived: 8 * words,
        });
        self.send(job, source, to, &[REQUEST_TO_SEND, id]);
    }

    /// Acts on a PE's events.
    pub fn follow_up(&mut self, job: &mut Job, me: Pe) {
        let mut events = Events::default();
        while job.protocols[me.index()].take_events(&mut events) {
            for event in &events.list {
                match *event {
                    Event::Control { source, ref words } => {
                        self.read(job, me, source, &events.words[words.clone()])
                    }
                    Event::ReadyToReceive { id, ref part, tag } => {
                        let words = [CLEAR_TO_SEND, id, part.start as u64, part.end as u64, tag];
                        self.send(job, me, self.long[id as usize].source, &words);
                    }
                    Event::Sent { id, len } => self.long[id as usize].count_sent(len),
                    Event::Received { id, len } => self.long[id as usize].count_received(id, len),
                    Event::Lost { pe, .. } => self.reported.push((pe, true)),
                    Event::Silent { pe } => self.reported.push((pe, false)),
                }
            }
        }
    }

    fn read(&mut self, job: &mut Job, me: Pe, source: Pe, words: &[u64]) {
        let [_, arrived] = self
            .counts
            .get_mut(&(source, me))
            .expect("it has sent something");
        *arrived += 1;
        assert_eq!(words[0], *arrived, "control messages are out of order");
        let protocol = &mut job.protocols[me.index()];
        match words[1..] {
            [REQUEST_TO_SEND, id] => protocol.receive_long(source, id, self.long[id as usize].room),
            [CLEAR_TO_SEND, id, start, end, tag] => {
                let part = self.long[id as usize]
                    .bytes
                    .slice(start as usize..end as usize);
                protocol
                    .send_long(source, id, part.source(), tag)
                    .expect("the part is not too long");
            }
            _ => assert_eq!(words[1..], [NOTHING]),
        }
    }

    pub fn have_all_arrived(&self) -> bool {
        self.counts.values().all(|[sent, arrived]| sent == arrived)
            && self
                .long
                .iter()
                .all(|message| message.unsent + message.unreceived == 0)
    }
}

impl LongMessage {
    fn count_sent(&mut self, len: usize) {
        self.unsent -= len;
        if self.unsent == 0 {
            // The sender reuses its buffer.
            self.bytes.copy_from(&vec![0xff_u8; self.bytes.len()][..]);
        }
    }

    fn count_received(&mut self, id: u64, len: usize) {
        self.unreceived -= len;
        for word in (0..self.room.len() / 8).filter(|_| self.unreceived == 0) {
            assert_eq!(
                self.room.load::<u64>(8 * word),
                id + word as u64,
                "a long message is damaged"
            );
        }
    }
}
