//! Gather and scatter. Short parts are [staged](Staging), and move along a [tree] within each host
//! and one among the hosts. Longer ones go between the root and each host in [bundles](Bundles).

use super::algorithm::tree;
use super::buffers::Scratch;
use super::bundles::Bundles;
use super::levels::Staging;
use super::{Buffers, Parts, SEGMENT, fits_round};
use crate::heap::{Region, Source, copy_slice};
use crate::team::Team;
use crate::team::round::{Collective, Flow};

/// From this average length on, a part costs more to forward along a tree than the messages saved.
const LONG: usize = 4 << 10;

fn suits_tree(team: &Team, total: usize) -> bool {
    team.n_pes() > 3 && total <= SEGMENT && total < team.n_pes() * LONG
}

impl Collective<'_> {
    /// The root's source is empty if it is in place.
    pub(super) async fn gather(
        &mut self,
        source: &[u8],
        destination: &mut [u8],
        parts: &Parts,
        root: usize,
    ) {
        let (team, is_root) = (self.team, self.team.my_pe() == root);
        let (total, mine) = (parts.edge(team.n_pes()), parts.of(team.my_pe()));
        let source = Some(source).filter(|source| !is_root || !source.is_empty());
        if fits_round(total) {
            let own = source.unwrap_or_else(|| &destination[mine.clone()]);
            let all = self.share(total, mine.start, own.into()).await;
            if is_root {
                destination.copy_from_slice(all);
            }
            return;
        }
        if self
            .gather_on_host(
                &mut Buffers {
                    source,
                    destination,
                },
                parts,
                Some(root),
            )
            .await
        {
            return;
        }
        let members = self.members();
        self.beside_round(Flow::FromAll, async {
            if !suits_tree(team, total) {
                let (source, destination) = (source.unwrap_or_default(), Region::from(destination));
                if is_root {
                    destination
                        .slice(mine)
                        .slice(0..source.len())
                        .copy_from(source);
                }
                let bundles = Bundles::new(team, parts, root);
                return bundles.gather(members.all(), source, destination).await;
            }
            let (staging, staged) = (Staging::new(team, parts), &mut Scratch::new(total));
            copy_slice(
                &mut staged[staging.mine()],
                source.unwrap_or_else(|| &destination[mine]),
            );
            let levels = members.levels(root);
            tree::gather(levels.host, staged, &staging.neighbour_edge(), levels.head).await;
            if let Some(heads) = levels.heads() {
                tree::gather(heads, staged, &staging.host_edge(), levels.root).await;
            }
            if is_root {
                staging.empty(staged, destination);
            }
        })
        .await;
    }

    /// The root's destination is empty if it is in place.
    pub(super) async fn scatter(
        &mut self,
        source: &[u8],
        destination: &mut [u8],
        parts: &Parts,
        root: usize,
    ) {
        let (team, is_root) = (self.team, self.team.my_pe() == root);
        let (total, mine) = (parts.edge(team.n_pes()), parts.of(team.my_pe()));
        if fits_round(total) {
            let all = self
                .share(
                    total,
                    0,
                    if is_root {
                        source.into()
                    } else {
                        Source::EMPTY
                    },
                )
                .await;
            return destination.copy_from_slice(&all[mine][..destination.len()]);
        }
        if self.scatter_on_host(source, destination, parts, root).await {
            return;
        }
        let members = self.members();
        self.beside_round(Flow::FromRoot, async {
            if !suits_tree(team, total) {
                let bundles = Bundles::new(team, parts, root);
                bundles
                    .scatter(members.all(), source.into(), destination)
                    .await;
                if is_root {
                    let own = &source[mine][..destination.len()];
                    copy_slice(destination, own);
                }
                return;
            }
            let (staging, staged) = (Staging::new(team, parts), &mut Scratch::new(total));
            if is_root {
                staging.fill(staged, source);
            }
            let levels = members.levels(root);
            if let Some(heads) = levels.heads() {
                tree::scatter(heads, staged, &staging.host_edge(), levels.root).await;
            }
            tree::scatter(levels.host, staged, &staging.neighbour_edge(), levels.head).await;
            let own = &staged[staging.mine()][..destination.len()];
            copy_slice(destination, own);
        })
        .await;
    }
}
