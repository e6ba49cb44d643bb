//! Empty messages that the hub sends and receives in a set order, while the program computes.

use super::posted::Posted;
use super::{Channel, Envelope, Notice, Office, Outcome, Request, Room, Selector};
use crate::job::Pe;
use crate::transport::Transport;
use crate::transport::hub::Wires;
use std::rc::Rc;

/// One message, with its tag.
pub(crate) enum Leg {
    Send(Pe, u64),
    /// From one PE, or from any.
    Receive(Option<Pe>, u64),
}

struct Relay {
    channel: Channel,
    legs: std::vec::IntoIter<Leg>,
    /// The leg under way, behind a pointer that may move while the office has another.
    current: Option<Rc<Request>>,
    notice: Notice,
}

#[derive(Default)]
pub(in crate::transport) struct Relays(Vec<Relay>);

impl Relay {
    /// Starts every leg whose turn has come, and says whether the last has ended.
    fn advance(&mut self, office: &mut Office, wires: &mut Wires) -> bool {
        while (self.current.as_ref()).is_none_or(|leg| leg.outcome().is_some()) {
            let Some(leg) = self.legs.next() else {
                return true;
            };
            let notice = Notice::new(self.current.insert(Rc::default()), Outcome::Sent);
            let channel = self.channel;
            match leg {
                Leg::Send(to, tag) => {
                    let envelope = Envelope {
                        channel,
                        tag,
                        data: 0,
                    };
                    // SAFETY: there are no bytes, and the request stays until it has an outcome.
                    unsafe { office.send(wires, to, envelope, &[], notice) };
                }
                Leg::Receive(source, tag) => {
                    let selector = Selector {
                        channel,
                        source,
                        tag,
                        ignore: 0,
                    };
                    let room = Room {
                        buffer: &mut [],
                        unit: 1,
                        many: None,
                    };
                    // SAFETY: as above.
                    unsafe {
                        office.receive(
                            wires,
                            Posted {
                                selector,
                                room,
                                notice,
                            },
                        )
                    };
                }
            }
        }
        false
    }
}

impl Relays {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn advance(&mut self, office: &mut Office, wires: &mut Wires) {
        if !self.is_empty() {
            let ended = self.0.extract_if(.., |relay| relay.advance(office, wires));
            ended.for_each(|relay| relay.notice.give());
        }
    }
}

impl Transport {
    /// Starts on `legs`, in a job that spans hosts.
    ///
    /// # Safety
    /// `request` is fresh, and stays in place until it has an outcome.
    pub unsafe fn relay(&self, channel: Channel, legs: Vec<Leg>, request: &Request) {
        self.in_hub(|hub| {
            hub.relays.0.push(Relay {
                channel,
                legs: legs.into_iter(),
                current: None,
                notice: Notice::new(request, Outcome::Sent),
            });
        });
    }
}
