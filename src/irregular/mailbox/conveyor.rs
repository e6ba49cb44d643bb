//! One member's side of a mailbox: the blocks that it is filling, and those that wait to leave.

use super::rings::Rings;
use super::termination::{Progress, TerminationDetector};
use super::throttle::Throttle;
use crate::transport;
use crate::transport::wait::{self, On, Wait};
use crate::{Result, Team};
use bytemuck::Pod;
use std::collections::VecDeque;
use std::mem::take;

/// Handles a block of items from one sender.
pub(super) type Handler<'a, T> = dyn FnMut(&[T], usize, &mut Conveyor<T>) + 'a;

/// Aggregates items into a block for each destination, and moves the blocks.
pub(super) struct Conveyor<T> {
    /// By member: a block with its full capacity, or one with none.
    pub filling: Box<[Vec<T>]>,
    /// The members whose block has capacity, and so at least one item.
    started: Vec<usize>,
    /// By member, oldest first. This PE's own blocks wait here to be handled.
    backlogs: Box<[VecDeque<Vec<T>>]>,
    /// The other members that have a backlog.
    behind: Vec<usize>,
    /// The blocks in all backlogs.
    waiting: usize,
    /// Empty blocks.
    spare: Vec<Vec<T>>,
    rings: Rings<T>,
    throttle: Throttle,
    termination: TerminationDetector,
}

impl<T: Pod> Conveyor<T> {
    #[track_caller]
    pub fn new(team: &Team) -> Result<Self> {
        Ok(Self {
            filling: vec![Vec::new(); team.n_pes()].into(),
            started: Vec::new(),
            backlogs: vec![VecDeque::new(); team.n_pes()].into(),
            behind: Vec::new(),
            waiting: 0,
            spare: Vec::new(),
            rings: Rings::new(team)?,
            throttle: Throttle::new(team)?,
            termination: TerminationDetector::new(team)?,
        })
    }

    pub fn team(&self) -> &Team {
        self.rings.team()
    }

    /// The same on every member, and different for each of the team's mailboxes.
    pub fn name(&self) -> usize {
        self.rings.name()
    }

    /// Puts `item` in a new block for `pe`. Says whether there was one before, which is sent.
    pub fn start_block(&mut self, pe: usize, item: T) -> bool {
        let room = self.rings.block_len();
        let mut block = self.spare.pop().unwrap_or_else(|| Vec::with_capacity(room));
        block.push(item);
        let full = std::mem::replace(&mut self.filling[pe], block);
        if full.is_empty() {
            self.started.push(pe);
            return false;
        }
        self.send(pe, full);
        true
    }

    fn send(&mut self, pe: usize, block: Vec<T>) {
        if pe != self.team().my_pe() && self.backlogs[pe].is_empty() {
            if self.rings.try_send(pe, &block) {
                return self.recycle(block);
            }
            self.behind.push(pe);
        }
        self.backlogs[pe].push_back(block);
        self.waiting += 1;
        self.throttle.follow(self.waiting, self.long_backlog());
    }

    /// It grows with the team, as does the cost of telling every member.
    fn long_backlog(&self) -> usize {
        16 + self.filling.len()
    }

    fn recycle(&mut self, mut block: Vec<T>) {
        if self.spare.len() < self.long_backlog() {
            block.clear();
            self.spare.push(block);
        }
    }

    pub fn holds_producer(&self) -> bool {
        self.waiting > 0 || self.throttle.holds_producers()
    }

    /// Handles what has arrived and sends what now fits. Says whether there was any of either.
    pub fn serve(&mut self, handler: &mut Handler<T>) -> bool {
        transport::get().poll();
        let busy = self.send_backlogs() | self.handle_arrivals(handler) | self.handle_own(handler);
        self.throttle.follow(self.waiting, self.long_backlog());
        busy
    }

    fn send_backlogs(&mut self) -> bool {
        let (before, mut behind) = (self.waiting, take(&mut self.behind));
        behind.retain(|&pe| {
            while let Some(block) =
                self.backlogs[pe].pop_front_if(|block| self.rings.try_send(pe, block))
            {
                self.waiting -= 1;
                self.recycle(block);
            }
            !self.backlogs[pe].is_empty()
        });
        self.behind = behind;
        self.waiting < before
    }

    fn handle_arrivals(&mut self, handler: &mut Handler<T>) -> bool {
        let mut busy = false;
        for doorbell in 0..self.rings.doorbells() {
            for sender in self.rings.answer(doorbell) {
                // Any more than a ringful came after the doorbell was answered, and have rung again.
                for _ in 0..super::rings::SLOTS {
                    let Some(items) = self.rings.oldest(sender) else {
                        break;
                    };
                    // SAFETY: the sender leaves the slot alone until it is freed, and the handler's
                    // outbox cannot free it.
                    handler(unsafe { &*items }, sender, self);
                    self.rings.free_oldest(sender);
                    busy = true;
                }
            }
        }
        busy
    }

    /// One block only, so that a handler that feeds itself does not starve the other members.
    fn handle_own(&mut self, handler: &mut Handler<T>) -> bool {
        let me = self.team().my_pe();
        let Some(block) = self.backlogs[me].pop_front() else {
            return false;
        };
        self.waiting -= 1;
        handler(&block, me, self);
        self.recycle(block);
        true
    }

    /// Sends the blocks that are not full, except where they could only wait.
    fn send_started(&mut self) -> bool {
        let mut started = take(&mut self.started);
        let before = started.len();
        started.retain(|&pe| {
            let is_behind = !self.backlogs[pe].is_empty();
            if !is_behind {
                let block = take(&mut self.filling[pe]);
                self.send(pe, block);
            }
            is_behind
        });
        self.started = started;
        self.started.len() < before
    }

    /// Handles items until none is left anywhere. The producer has returned.
    pub fn serve_to_the_end(&mut self, handler: &mut Handler<T>, describe: &dyn Fn() -> String) {
        let mut progress = Progress::Moved;
        while progress != Progress::Ended {
            wait::until(Wait::new(On::Anyone, describe), || {
                progress = if self.serve(handler) || self.send_started() {
                    Progress::Moved
                } else if self.waiting == 0 {
                    self.termination.advance(self.rings.totals())
                } else {
                    Progress::Waiting
                };
                progress != Progress::Waiting
            });
        }
    }
}
