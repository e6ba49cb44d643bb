//! Waiting for one send or receive.

use super::Status;
use super::address::misfit;
use crate::job::Pe;
use crate::origin::Origin;
use crate::trace::{self, Event, Kind};
use crate::transport::tagged::{Outcome, Request, Selector};
use crate::transport::wait::{self, On, Wait};
use crate::{Result, Team, transport};
use std::panic::Location;

#[derive(Clone, Copy)]
pub(super) enum Goal {
    Send {
        to: Pe,
        tag: u64,
        bytes: usize,
    },
    /// Into `room` bytes, in elements of `unit` bytes.
    Receive {
        from: Selector,
        unit: usize,
        room: usize,
    },
}

/// A send or receive, as the program asked for it.
#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub goal: Goal,
    pub caller: &'static Location<'static>,
}

impl Operation {
    #[inline]
    #[track_caller]
    pub fn new(goal: Goal) -> Self {
        Self {
            goal,
            caller: Location::caller(),
        }
    }

    pub fn describe(&self, team: &Team) -> String {
        let caller = self.caller;
        match self.goal {
            Goal::Send { to, tag, bytes } => {
                format!("{to} to receive {bytes} bytes with tag {tag} in {team} at {caller}")
            }
            Goal::Receive { from, .. } => format!("a message {from} in {team} at {caller}"),
        }
    }

    /// What the record of a job says of it.
    pub fn event(&self, team: &Team) -> Event<'static> {
        let (name, peer, bytes) = match self.goal {
            Goal::Send { to, bytes, .. } => ("send", Some(to), bytes),
            Goal::Receive { from, .. } => ("recv", from.source, 0),
        };
        let team = Some((team.id(), team.n_pes()));
        Event {
            peer,
            bytes,
            team,
            ..Event::new(Kind::Transfer, name, Origin::Source(self.caller))
        }
    }

    /// Who can be at the other end.
    #[inline]
    fn partner<'a>(&self, team: &'a Team) -> On<'a> {
        let partner = match self.goal {
            Goal::Send { to, .. } => Some(to),
            Goal::Receive { from, .. } => from.source,
        };
        partner
            .filter(|&pe| pe != transport::get().topology.me)
            .map_or(On::Members(team.peers()), On::Sender)
    }

    /// Waits for something that takes the program at the other end.
    #[inline]
    pub fn until(&self, team: &Team, ready: impl FnMut() -> bool) {
        let _span = trace::begin(|| self.event(team).continued());
        wait::until(
            Wait::new(self.partner(team), &|| self.describe(team)),
            ready,
        );
    }

    #[inline]
    pub fn wait(&self, team: &Team, request: &Request) -> Outcome {
        let _span = trace::begin(|| self.event(team).continued());
        wait::request::outcome(request, self.partner(team), &|| self.describe(team))
    }

    /// What a receive tells the program; `None` if it took nothing.
    #[inline]
    pub fn status(&self, team: &Team, outcome: Outcome) -> Option<Result<Status>> {
        let Goal::Receive { unit, room, .. } = self.goal else {
            return None;
        };
        match outcome {
            Outcome::Received(header) => Some(Status::new(team, header, unit)),
            Outcome::TooLong(header) => Some(Err(misfit(team, header, unit, room))),
            Outcome::Sent | Outcome::Cancelled => None,
        }
    }
}
