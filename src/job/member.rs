//! Which PE this process is, and its link to the launcher.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::boot::Launcher;

/// A PE's rank in the world, as opposed to its rank in a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pe(pub u32);

impl Pe {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Display for Pe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PE {}", self.0)
    }
}

pub(super) struct Member {
    pub me: Pe,
    pub launcher: Mutex<Box<dyn Launcher>>,
    pub is_suspended: AtomicBool,
}

pub(super) static MEMBER: OnceLock<Member> = OnceLock::new();

impl Member {
    pub(super) fn set(launcher: Box<dyn Launcher>) -> Pe {
        let me = Pe(launcher.rank() as u32);
        let member = Self {
            me,
            launcher: Mutex::new(launcher),
            is_suspended: AtomicBool::new(false),
        };
        assert!(MEMBER.set(member).is_ok(), "a process joins one job");
        me
    }

    pub(super) fn get() -> &'static Self {
        MEMBER.get().expect("the job has been joined")
    }
}

pub(super) fn with_launcher<R>(call: impl FnOnce(&mut dyn Launcher) -> R) -> R {
    let launcher = &Member::get().launcher;
    call(&mut **launcher.lock().unwrap_or_else(PoisonError::into_inner))
}
