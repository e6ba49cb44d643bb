//! Schedules: empty messages that the engine sends and receives in a set order, while the program
//! computes.

use crate::heap::{Region, Source};
use crate::job::Pe;
use crate::transport::tagged::matcher::Matcher;
use crate::transport::tagged::posted::Posted;
use crate::transport::tagged::request::RequestHandle;
use crate::transport::tagged::router::Router;
use crate::transport::tagged::{Channel, Envelope, Outcome, Request, Selector};
use std::sync::Arc;

/// One message, with its tag.
pub(crate) enum ScheduleStep {
    Send(Pe, u64),
    /// From one PE, or from any.
    Receive(Option<Pe>, u64),
}

struct Schedule {
    channel: Channel,
    steps: std::vec::IntoIter<ScheduleStep>,
    /// The step under way. It lies behind a pointer, so that the schedule can move.
    current: Option<Arc<Request>>,
    handle: RequestHandle,
}

#[derive(Default)]
pub(crate) struct Schedules(Vec<Schedule>);

impl Schedule {
    /// Starts every step whose turn has come, and says whether the last has ended.
    fn advance(&mut self, matcher: &mut Matcher, router: &mut Router) -> bool {
        while (self.current.as_ref()).is_none_or(|step| step.outcome().is_some()) {
            let Some(step) = self.steps.next() else {
                return true;
            };
            // SAFETY: `current` keeps the request in place until it has an outcome.
            let handle = unsafe { self.current.insert(Arc::default()).start(Outcome::Sent) };
            let channel = self.channel;
            match step {
                ScheduleStep::Send(to, tag) => {
                    let envelope = Envelope {
                        channel,
                        tag,
                        data: 0,
                    };
                    matcher.send(router, to, envelope, Source::EMPTY, handle);
                }
                ScheduleStep::Receive(source, tag) => {
                    let selector = Selector {
                        channel,
                        source,
                        tag,
                        ignore: 0,
                    };
                    let posted = Posted {
                        selector,
                        buffer: Region::EMPTY,
                        unit: 1,
                        many: None,
                        handle,
                    };
                    matcher.receive(router, posted);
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

    /// Adds a schedule, at whose end `handle` is completed.
    pub fn add(&mut self, channel: Channel, steps: Vec<ScheduleStep>, handle: RequestHandle) {
        let steps = steps.into_iter();
        self.0.push(Schedule {
            channel,
            steps,
            current: None,
            handle,
        });
    }

    #[inline]
    pub fn advance(&mut self, matcher: &mut Matcher, router: &mut Router) {
        if !self.is_empty() {
            let ended = self
                .0
                .extract_if(.., |schedule| schedule.advance(matcher, router));
            ended.for_each(|schedule| schedule.handle.complete());
        }
    }
}
