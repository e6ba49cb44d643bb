//! A job of one PE, started by nothing in particular.

use super::launcher::{Launcher, Watch};
use crate::Result;

pub(super) struct Singleton;

impl Launcher for Singleton {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn allgather(&mut self, mine: &[u8], _: &mut dyn Watch) -> Result<Vec<Vec<u8>>> {
        Ok(vec![mine.to_vec()])
    }

    fn finish(&mut self) {}

    fn abort(&mut self, _status: i32) {}
}
