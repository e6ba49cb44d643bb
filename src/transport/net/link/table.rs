//! Every PE's link, and the list of those that need attention.

use super::state::Link;
use crate::job::Pe;

pub(in crate::transport::net) struct Links {
    /// By world rank. A link is made on first contact, and says whether it is in `active`.
    all: Vec<Option<Box<(Link, bool)>>>,
    active: Vec<Pe>,
}

impl Links {
    pub fn new(n_pes: usize) -> Self {
        Self {
            all: (0..n_pes).map(|_| None).collect(),
            active: Vec::new(),
        }
    }

    /// The link to a PE, which becomes active.
    #[inline]
    pub fn to(&mut self, pe: Pe) -> &mut Link {
        let (link, is_active) = &mut **self.all[pe.index()].get_or_insert_with(Box::default);
        if !std::mem::replace(is_active, true) {
            self.active.push(pe);
        }
        link
    }

    /// The active PE at a position in the list.
    #[inline]
    pub fn active_at(&self, position: usize) -> Option<Pe> {
        self.active.get(position).copied()
    }

    /// Takes the link at a position off the list if it is idle, and says whether it was. Another
    /// then has that position.
    #[inline]
    pub fn rest_if_idle(&mut self, position: usize) -> bool {
        let entry = self.all[self.active[position].index()].as_mut();
        let (link, is_active) = &mut **entry.expect("it is active");
        *is_active = !link.rest_if_idle();
        if !*is_active {
            self.active.swap_remove(position);
        }
        !*is_active
    }

    pub fn active(&self) -> impl Iterator<Item = &Link> {
        let entries = self.active.iter().flat_map(|pe| &self.all[pe.index()]);
        entries.map(|entry| &entry.0)
    }

    pub fn each_active(&mut self, mut visit: impl FnMut(Pe, &mut Link)) {
        for &pe in &self.active {
            visit(
                pe,
                &mut self.all[pe.index()].as_mut().expect("it is active").0,
            );
        }
    }

    /// Every link that has been made.
    pub fn all(&self) -> impl Iterator<Item = (Pe, &Link)> {
        let entries = (0..).map(Pe).zip(&self.all);
        entries.filter_map(|(pe, entry)| Some((pe, &entry.as_ref()?.0)))
    }
}
