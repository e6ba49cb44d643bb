//! Broadcast. **Cost:** one round.

use crate::team::{Call, Kind, Origin, Team};
use bytemuck::Pod;

impl Team {
    /// Returns the root's `value` on every member. Collective.
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, value: T, root: usize) -> T {
        self.peer(root);
        let mut value = if self.my_pe() == root {
            value
        } else {
            T::zeroed()
        };
        let call = Call::new(Kind::Broadcast, Origin::caller()).with([size_of::<T>(), root]);
        self.collective(call, |collective| {
            collective.round(bytemuck::bytes_of_mut(&mut value), |ours, theirs| {
                ours.iter_mut().zip(theirs).for_each(|(a, b)| *a |= b)
            });
        });
        value
    }
}
