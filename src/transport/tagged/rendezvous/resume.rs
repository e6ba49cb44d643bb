//! Goes on with a message after a copy has run.

use super::copy::{Copied, Job};
use super::state::Rendezvous;
use crate::transport::tagged::control::Control;
use crate::transport::tagged::router::Router;

impl Rendezvous {
    pub fn resume(
        &mut self,
        router: &mut Router,
        Copied {
            job,
            len,
            is_whole: done,
        }: Copied,
    ) {
        match job {
            Job::Read { receive, .. } => {
                (self.count_copied_in_place(router, receive, len, done)).expect("it has begun");
            }
            Job::WriteHalf { pe, receive, .. } => {
                Control::HalfCopied { receive, done }.send(router, pe, None)
            }
            Job::WritePart { pe, send, part, .. } => {
                Control::PartCopied(part).send(router, pe, self.count_sent(send, len));
            }
        }
    }
}
