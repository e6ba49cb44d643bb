//! Notices a line that may be a table's totals and no edge.
//!
//! Such a line has numbers where the ends are, so only its other columns can give it away. Nothing
//! is skipped: the file is refused, with what to do in either case.

use super::fields::whole;

/// What the edges so far have had in common.
pub struct Totals {
    ends: [usize; 2],
    edges: usize,
    sums: [u128; 2],
    /// The columns ahead of the ends in which every edge has had a whole number.
    numbered: Vec<usize>,
}

impl Totals {
    pub fn new(ends: [usize; 2]) -> Self {
        Self {
            ends,
            edges: 0,
            sums: [0; 2],
            numbered: (0..ends[0].min(ends[1])).collect(),
        }
    }

    /// Takes in the next line, whose ends are `vertices`.
    pub fn check(&mut self, line: &[&str], vertices: [u64; 2]) -> Result<(), String> {
        let is_label = |at: &usize| !self.ends.contains(at) && line[*at].parse::<f64>().is_err();
        let vertices = vertices.map(u128::from);
        let is_sum = self.edges > 1 && vertices == self.sums;
        if let Some(at) = self
            .numbered
            .iter()
            .find(|at| self.edges > 1 && is_label(at))
        {
            return Err(format!(
                "it is ambiguous whether this is an edge or a line of totals, since only here \
                 column {} is no number; number it, or put # before the line",
                at + 1
            ));
        }
        if is_sum && (0..line.len()).any(|at| is_label(&at)) {
            return Err(
                "it is ambiguous whether this is an edge or a line of totals, since it \
                        has a label and the sums of the lines above; move it up, or put # before it"
                    .into(),
            );
        }
        self.numbered.retain(|&at| whole(line[at]).is_ok());
        self.sums = [0, 1].map(|end| self.sums[end] + vertices[end]);
        self.edges += 1;
        Ok(())
    }
}
