//! Empty messages that the engine sends and receives in a set order, while the program computes.

use crate::job::Pe;
use crate::transport::Transport;
use crate::transport::progress::engine::Wires;
use crate::transport::tagged::posted::Posted;
use crate::transport::tagged::{
    Channel, Envelope, Matcher, Outcome, Request, RequestHandle, Room, Selector,
};
use std::rc::Rc;

/// One message, with its tag.
pub(crate) enum ScheduleStep {
    Send(Pe, u64),
    /// From one PE, or from any.
    Receive(Option<Pe>, u64),
}

struct Schedule {
    channel: Channel,
    steps: std::vec::IntoIter<ScheduleStep>,
    /// The step under way, behind a pointer that may move while the matcher has another.
    current: Option<Rc<Request>>,
    handle: RequestHandle,
}

#[derive(Default)]
pub(crate) struct Schedules(Vec<Schedule>);

impl Schedule {
    /// Starts every step whose turn has come, and says whether the last has ended.
    fn advance(&mut self, matcher: &mut Matcher, wires: &mut Wires) -> bool {
        while (self.current.as_ref()).is_none_or(|step| step.outcome().is_some()) {
            let Some(step) = self.steps.next() else {
                return true;
            };
            let handle = RequestHandle::new(self.current.insert(Rc::default()), Outcome::Sent);
            let channel = self.channel;
            match step {
                ScheduleStep::Send(to, tag) => {
                    let envelope = Envelope {
                        channel,
                        tag,
                        data: 0,
                    };
                    // SAFETY: there are no bytes, and the request stays until it has an outcome.
                    unsafe { matcher.send(wires, to, envelope, &[], handle) };
                }
                ScheduleStep::Receive(source, tag) => {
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
                        matcher.receive(
                            wires,
                            Posted {
                                selector,
                                room,
                                handle,
                            },
                        )
                    };
                }
            }
        }
        false
    }
}

impl Schedules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn advance(&mut self, matcher: &mut Matcher, wires: &mut Wires) {
        if !self.is_empty() {
            let ended = self
                .0
                .extract_if(.., |schedule| schedule.advance(matcher, wires));
            ended.for_each(|schedule| schedule.handle.give());
        }
    }
}

impl Transport {
    /// Starts on `steps`, in a job that spans hosts.
    ///
    /// # Safety
    /// `request` is fresh, and stays in place until it has an outcome.
    pub unsafe fn start_schedule(
        &self,
        channel: Channel,
        steps: Vec<ScheduleStep>,
        request: &Request,
    ) {
        self.in_engine(|engine| {
            engine.schedules.0.push(Schedule {
                channel,
                steps: steps.into_iter(),
                current: None,
                handle: RequestHandle::new(request, Outcome::Sent),
            });
        });
    }
}
