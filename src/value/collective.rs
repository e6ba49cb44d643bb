//! Collectives on values. Each shares the lengths under its own name, and then moves the bytes.

use super::codec::{Value, decode_named, encode_named};
use crate::team::{Buffers, Call, CallKind, Origin, Parts, Spread, Team};

/// Collectives on [values](crate::value). Each returns decoded copies, also of this member's own.
///
/// # Panics
/// If the team has no member `root`.
impl Team {
    /// Returns the root's value on every member. The others' are ignored. Collective.
    ///
    /// # Panics
    /// Also if the root has `None`.
    #[track_caller]
    pub fn broadcast_value<T: Value>(&self, value: Option<T>, root: usize) -> T {
        self.check_root(root);
        let call = Call::new(CallKind::BroadcastValue, Origin::caller()).with([root, 0]);
        let mut bytes = Vec::new();
        if self.my_pe() == root {
            let value = value.expect("the root of broadcast_value needs a value, but has `None`");
            encode_named(&value, &mut bytes);
        }
        let mut len = [bytes.len()];
        self.collective(call, |collective| {
            collective.round(&mut len, |ours, theirs| ours[0] += theirs[0]);
        });
        bytes.resize(len[0], 0);
        self.broadcast_bytes(Buffers::in_place(&mut bytes), root, call.origin);
        decode_named(&bytes, self.world_pe(root))
    }

    /// Returns every member's value on the root, by rank. Collective.
    #[track_caller]
    pub fn gather_values<T: Value>(&self, value: T, root: usize) -> Option<Vec<T>> {
        self.check_root(root);
        let call = Call::new(CallKind::GatherValues, Origin::caller()).with([root, 0]);
        let (own, parts) = self.share_length(value, call);
        let is_root = self.my_pe() == root;
        let mut all = vec![0; if is_root { parts.edge(self.n_pes()) } else { 0 }];
        self.gather_bytes(&own, &mut all, &parts, root, call.origin);
        is_root.then(|| self.decode_each(&all, &parts))
    }

    /// Returns every member's value, by rank. Collective.
    #[track_caller]
    pub fn allgather_values<T: Value>(&self, value: T) -> Vec<T> {
        let call = Call::new(CallKind::AllgatherValues, Origin::caller());
        let (own, parts) = self.share_length(value, call);
        let mut all = vec![0; parts.edge(self.n_pes())];
        self.allgather_bytes(Buffers::apart(&own, &mut all), &parts, call.origin);
        self.decode_each(&all, &parts)
    }

    /// Gives each member the one of `values` that has its rank, and returns what each has given this
    /// one. Collective.
    ///
    /// # Panics
    /// If there is not one value for each member.
    #[track_caller]
    pub fn all_to_all_values<T: Value>(&self, values: impl IntoIterator<Item = T>) -> Vec<T> {
        let (mut out, mut lens, n) = (Vec::new(), Vec::new(), self.n_pes());
        for value in values.into_iter().take(n + 1) {
            let start = out.len();
            encode_named(&value, &mut out);
            lens.push(out.len() - start);
        }
        assert!(
            lens.len() == n,
            "all_to_all_values needs one value for each of {n} members, but has {}",
            if lens.len() > n {
                "more".into()
            } else {
                lens.len().to_string()
            }
        );
        let call = Call::new(CallKind::AllToAllValues, Origin::caller());
        let from = Parts::varying(&lens, 1);
        self.run(call, async |collective| {
            (collective.all_to_all(Buffers::in_place(&mut lens), size_of::<usize>())).await;
        });
        let to = Parts::varying(&lens, 1);
        let mut all = vec![0; to.edge(n)];
        let [sent, received] = [&from, &to].map(|parts| Spread::of::<u8>(parts, 1));
        self.all_to_all_bytes(
            Buffers::apart(&out, &mut all),
            &sent,
            &received,
            call.origin,
        );
        drop(out);
        self.decode_each(&all, &to)
    }

    /// Returns the bytes of `value`, and where each member's lie among all.
    fn share_length<T: Value>(&self, value: T, call: Call) -> (Vec<u8>, Parts) {
        let mut bytes = Vec::new();
        encode_named(&value, &mut bytes);
        let (mut lens, each) = (
            vec![bytes.len(); self.n_pes()],
            Parts::Equal(size_of::<usize>()),
        );
        self.run(call, async |collective| {
            collective
                .allgather(Buffers::in_place(&mut lens), &each)
                .await;
        });
        (bytes, Parts::varying(&lens, 1))
    }

    fn decode_each<T: Value>(&self, all: &[u8], parts: &Parts) -> Vec<T> {
        let decode = |pe| decode_named(&all[parts.of(pe)], self.world_pe(pe));
        (0..self.n_pes()).map(decode).collect()
    }
}
