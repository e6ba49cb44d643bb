//! Reduction. **Cost:** one round.

use crate::op::ReduceOp;
use crate::team::{Call, Kind, Origin, Team};
use bytemuck::Pod;

impl Team {
    /// Combines all members' values, and returns the same result on each. Collective.
    #[track_caller]
    pub fn reduce<T: Pod, O: ReduceOp<T>>(&self, value: T, op: O) -> T {
        let call = Call::new(Kind::Reduce, Origin::caller())
            .with([size_of::<T>(), 0])
            .detail(O::CODE);
        let mut value = [value];
        self.collective(call, |collective| {
            collective.round(&mut value, |ours, theirs| {
                ours[0] = op.combine(ours[0], theirs[0])
            })
        });
        value[0]
    }
}
