//! The free ranges of a heap, indexed by position and by size.
//!
//! A treap ordered by start, in which each node also knows the longest range below it. Finding
//! the first fit from either end, claiming a given range and releasing one all take logarithmic
//! time. The nodes live in private memory, where no stray put can reach them.
//!
//! A long range may still be too short once its start is aligned. So each alignment that some range
//! lacks gets, when it is first asked for, its own record of the longest fit below each node.

use std::ops::Range;

/// The end of the heap that a search starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Low = 0,
    High = 1,
}

/// An index into the nodes. Node 0 is the empty tree.
type Tree = u32;
const EMPTY: Tree = 0;

#[derive(Clone, Copy, Default)]
struct Node {
    start: usize,
    end: usize,
    /// The length of the longest range in this subtree.
    longest: usize,
    /// The subtrees of lower and of higher ranges.
    children: [Tree; 2],
    /// No child's is larger, which keeps the tree shallow.
    priority: u32,
}

/// For one alignment, the most aligned bytes that any range of each node's subtree has.
struct AlignedFits {
    align: usize,
    /// By node.
    longest: Vec<usize>,
}

impl AlignedFits {
    /// Computes a node's entry from its children's.
    #[inline]
    fn update(&mut self, nodes: &[Node], tree: Tree) {
        let node = &nodes[tree as usize];
        let aligned_start = (node.start + self.align - 1) & !(self.align - 1);
        let own = node.end.saturating_sub(aligned_start);
        let [low, high] = node.children.map(|child| self.longest[child as usize]);
        self.longest[tree as usize] = own.max(low).max(high);
    }

    fn update_subtree(&mut self, nodes: &[Node], tree: Tree) {
        if tree != EMPTY {
            for child in nodes[tree as usize].children {
                self.update_subtree(nodes, child);
            }
            self.update(nodes, tree);
        }
    }
}

/// What a search looks for.
struct Query<'a> {
    len: usize,
    align: usize,
    from: End,
    bounds: &'a Range<usize>,
    /// None if every range starts aligned.
    fits: Option<&'a AlignedFits>,
}

pub(crate) struct FreeRanges {
    nodes: Vec<Node>,
    aligned: Vec<AlignedFits>,
    /// The bitwise or of every start that a range has had.
    start_bits: usize,
    /// Nodes that are in no tree.
    spare: Vec<Tree>,
    root: Tree,
    /// A free range that is not in the tree yet. A program that allocates and drops in a loop gets
    /// it back, at a cost that does not depend on the number of ranges.
    recent: Range<usize>,
    /// The sum of all lengths.
    total: usize,
    /// The state of the generator of priorities.
    seed: u32,
}

impl FreeRanges {
    pub fn new(all: Range<usize>) -> Self {
        let nodes = vec![Node::default()];
        let mut ranges = Self {
            nodes,
            aligned: Vec::new(),
            start_bits: 0,
            spare: Vec::new(),
            root: EMPTY,
            recent: 0..0,
            total: 0,
            seed: 1,
        };
        ranges.release(all);
        ranges
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Marks a used range as free, and keeps it ready for [`claim_recent`](Self::claim_recent).
    pub fn release_for_reuse(&mut self, range: Range<usize>) {
        self.settle();
        self.total += range.len();
        self.recent = range;
    }

    /// Claims the range that was kept ready, if it has exactly this length and is aligned.
    pub fn claim_recent(&mut self, len: usize, align: usize) -> Option<usize> {
        (self.recent.len() == len && self.recent.start & (align - 1) == 0).then(|| {
            self.total -= len;
            std::mem::take(&mut self.recent).start
        })
    }

    fn settle(&mut self) {
        let recent = std::mem::take(&mut self.recent);
        if !recent.is_empty() {
            self.total -= recent.len();
            self.release(recent);
        }
    }

    pub fn longest(&mut self) -> usize {
        self.settle();
        self.node(self.root).longest
    }

    /// The start of the free, aligned `len` bytes inside `bounds` that lie nearest to one end.
    pub fn find(
        &mut self,
        len: usize,
        align: usize,
        from: End,
        bounds: &Range<usize>,
    ) -> Option<usize> {
        self.settle();
        let fits = (self.start_bits & (align - 1) != 0).then(|| self.index_alignment(align));
        let query = Query {
            len,
            align,
            from,
            bounds,
            fits: fits.map(|index| &self.aligned[index]),
        };
        self.find_in(self.root, &query)
    }

    /// The free parts of `bounds`, from the lowest.
    pub fn within(&mut self, mut bounds: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            let start = self.find(1, 1, End::Low, &bounds)?;
            bounds.start = bounds.end.min(self.node(self.neighbours(start).0).end);
            Some(start..bounds.start)
        })
    }

    /// The position of this alignment's record, which is made if there is none.
    fn index_alignment(&mut self, align: usize) -> usize {
        let known = self.aligned.iter().position(|fits| fits.align == align);
        known.unwrap_or_else(|| {
            let longest = vec![0; self.nodes.len()];
            let mut fits = AlignedFits { align, longest };
            fits.update_subtree(&self.nodes, self.root);
            self.aligned.push(fits);
            self.aligned.len() - 1
        })
    }

    #[inline]
    fn update_aligned(&mut self, tree: Tree) {
        for fits in &mut self.aligned {
            fits.update(&self.nodes, tree);
        }
    }

    /// Marks a range as used, if all of it is free.
    pub fn claim(&mut self, range: Range<usize>) -> bool {
        self.settle();
        let (hole, _) = self.neighbours(range.start);
        let Node { start, end, .. } = *self.node(hole);
        if hole == EMPTY || end < range.end {
            return false;
        }
        self.total -= range.len();
        let (below, above) = (start..range.start, range.end..end);
        if below.is_empty() {
            self.root = self.reshape(self.root, start, above);
        } else {
            self.root = self.reshape(self.root, start, below);
            self.add(above);
        }
        true
    }

    /// Marks a used range as free.
    pub fn release(&mut self, range: Range<usize>) {
        self.total += range.len();
        let (below, above) = self.neighbours(range.start);
        let (low, high) = (*self.node(below), *self.node(above));
        assert!(low.end <= range.start && (above == EMPTY || range.end <= high.start));
        let joins_below = below != EMPTY && low.end == range.start;
        let joins_above = above != EMPTY && high.start == range.end;
        match (joins_below, joins_above) {
            (false, false) => self.add(range),
            (true, false) => self.root = self.reshape(self.root, low.start, low.start..range.end),
            (false, true) => self.root = self.reshape(self.root, high.start, range.start..high.end),
            (true, true) => {
                self.root = self.reshape(self.root, high.start, 0..0);
                self.root = self.reshape(self.root, low.start, low.start..high.end);
            }
        }
    }

    fn node(&self, tree: Tree) -> &Node {
        &self.nodes[tree as usize]
    }

    fn find_in(&self, tree: Tree, query: &Query) -> Option<usize> {
        let Query {
            len,
            align,
            from,
            bounds,
            fits,
        } = *query;
        let node = self.node(tree);
        if tree == EMPTY || fits.map_or(node.longest, |fits| fits.longest[tree as usize]) < len {
            return None;
        }
        let in_bounds = [bounds.start < node.start, node.end < bounds.end];
        let child =
            |side: usize| in_bounds[side].then(|| self.find_in(node.children[side], query))?;
        let here = || {
            let (low, high) = (node.start.max(bounds.start), node.end.min(bounds.end));
            let start = match from {
                End::Low => low + align - 1,
                End::High => high.checked_sub(len)?,
            } & !(align - 1);
            (low <= start && start + len <= high).then_some(start)
        };
        child(from as usize)
            .or_else(here)
            .or_else(|| child(1 - from as usize))
    }

    /// The last range that starts at or before `position`, and the one after it.
    fn neighbours(&self, position: usize) -> (Tree, Tree) {
        let (mut found, mut tree) = ([EMPTY; 2], self.root);
        while tree != EMPTY {
            let node = self.node(tree);
            let side = usize::from(node.start <= position);
            found[1 - side] = tree;
            tree = node.children[side];
        }
        found.into()
    }

    fn set_child(&mut self, tree: Tree, side: usize, child: Tree) -> Tree {
        let node = self.node(tree);
        let below = self
            .node(child)
            .longest
            .max(self.node(node.children[1 - side]).longest);
        let node = &mut self.nodes[tree as usize];
        node.children[side] = child;
        node.longest = below.max(node.end - node.start);
        self.update_aligned(tree);
        tree
    }

    /// Replaces the range that starts at `start` by one in the same gap, or by none if it is empty.
    fn reshape(&mut self, tree: Tree, start: usize, to: Range<usize>) -> Tree {
        let node = &mut self.nodes[tree as usize];
        let children = node.children;
        if node.start != start {
            let side = usize::from(node.start < start);
            let child = self.reshape(children[side], start, to);
            self.set_child(tree, side, child)
        } else if to.is_empty() {
            self.spare.push(tree);
            self.join(children[0], children[1])
        } else {
            (node.start, node.end) = (to.start, to.end);
            self.start_bits |= to.start;
            self.set_child(tree, 0, children[0])
        }
    }

    fn join(&mut self, low: Tree, high: Tree) -> Tree {
        if low == EMPTY || high == EMPTY {
            low.max(high)
        } else if self.node(low).priority > self.node(high).priority {
            let child = self.join(self.node(low).children[1], high);
            self.set_child(low, 1, child)
        } else {
            let child = self.join(low, self.node(high).children[0]);
            self.set_child(high, 0, child)
        }
    }

    fn add(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        self.seed ^= self.seed << 13;
        self.seed ^= self.seed >> 17;
        self.seed ^= self.seed << 5;
        let new = self.spare.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.aligned
                .iter_mut()
                .for_each(|fits| fits.longest.push(0));
            Tree::try_from(self.nodes.len() - 1).expect("fewer than 2^32 free ranges")
        });
        let (longest, Range { start, end }) = (range.len(), range);
        self.nodes[new as usize] = Node {
            start,
            end,
            longest,
            children: [EMPTY; 2],
            priority: self.seed,
        };
        self.start_bits |= start;
        self.update_aligned(new);
        self.root = self.insert(self.root, new);
    }

    fn insert(&mut self, tree: Tree, new: Tree) -> Tree {
        if tree == EMPTY {
            return new;
        }
        let side = usize::from(self.node(tree).start < self.node(new).start);
        let child = self.insert(self.node(tree).children[side], new);
        if self.node(child).priority <= self.node(tree).priority {
            return self.set_child(tree, side, child);
        }
        self.set_child(tree, side, self.node(child).children[1 - side]);
        self.set_child(child, 1 - side, tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_claims_and_releases_agree_with_a_bitmap() {
        const SIZE: usize = 300;
        for seed in 0..30 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranges, mut free, mut used) =
                (FreeRanges::new(0..SIZE), [true; SIZE], Vec::new());
            for _ in 0..400 {
                let (len, align) = (random.usize(1..24), 1 << random.usize(0..4));
                let bounds = random.usize(0..SIZE / 2)..random.usize(SIZE / 2..=SIZE);
                let is_free = |at: usize| at + len <= SIZE && free[at..at + len].iter().all(|&f| f);
                let fits = |&at: &usize| at % align == 0 && at + len <= bounds.end && is_free(at);
                let low = ranges.find(len, align, End::Low, &bounds);
                let high = ranges.find(len, align, End::High, &bounds);
                assert_eq!(
                    (low, high),
                    (bounds.clone().find(fits), bounds.clone().rfind(fits))
                );

                if let Some(at) = [low, high, Some(random.usize(0..SIZE))][random.usize(0..3)] {
                    assert_eq!(ranges.claim(at..at + len), is_free(at), "seed {seed}");
                    if is_free(at) {
                        free[at..at + len].fill(false);
                        used.push(at..at + len);
                    }
                }
                if !used.is_empty() && random.bool() {
                    let range = used.swap_remove(random.usize(0..used.len()));
                    ranges.release_for_reuse(range.clone());
                    assert_eq!(ranges.claim_recent(range.len() + 1, 1), None);
                    if random.bool() {
                        assert_eq!(ranges.claim_recent(range.len(), 1), Some(range.start));
                        ranges.release(range.clone());
                    }
                    free[range].fill(true);
                }
                let runs = || free.split(|&f| !f).map(<[bool]>::len);
                assert_eq!(
                    (ranges.total(), Some(ranges.longest())),
                    (runs().sum(), runs().max())
                );
            }
            used.into_iter().for_each(|range| ranges.release(range));
            assert_eq!(ranges.longest(), SIZE);
        }
    }

    #[test]
    fn a_search_can_pass_over_all_holes_that_are_long_enough_but_misaligned() {
        let mut ranges = FreeRanges::new(0..4000);
        for start in (2000..4000).step_by(2).rev() {
            assert_eq!(ranges.find(1, 2, End::High, &(0..4000)), Some(start));
            assert!(ranges.claim(start..start + 1));
        }
        assert!(ranges.claim(0..2000));
        assert_eq!(ranges.longest(), 1);
        // The root alone says that none of the thousand holes will do.
        assert_eq!(ranges.aligned[0].longest[ranges.root as usize], 0);
    }

    #[test]
    fn holes_made_in_order_leave_the_tree_shallow() {
        fn depth(ranges: &FreeRanges, tree: Tree) -> usize {
            let below = |side: usize| depth(ranges, ranges.node(tree).children[side]);
            if tree == EMPTY {
                0
            } else {
                1 + below(0).max(below(1))
            }
        }
        let mut ranges = FreeRanges::new(0..200_000);
        assert!((0..100_000).all(|i| ranges.claim(2 * i..2 * i + 1)));
        assert!(depth(&ranges, ranges.root) < 60);
    }
}
