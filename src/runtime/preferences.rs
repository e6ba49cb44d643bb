//! Providers and domains that a program names in its code. Unlike the environment's, which come
//! first, they are only wishes: the program may have been written for another machine.

use super::address_exchange::Profiles;
use super::placement;
use crate::Result;
use crate::config::Settings;
use crate::job::{self, Pe};
use crate::transport::{Placement, Provider};

/// Most wanted first.
#[derive(Default)]
pub(crate) struct Preferences {
    pub providers: Vec<String>,
    pub domains: Vec<String>,
}

impl Preferences {
    /// Chooses this PE's provider. Every PE calls it.
    pub(super) fn choose(
        &self,
        me: Pe,
        settings: &Settings,
        profiles: &Profiles,
        host_of: &[usize],
    ) -> Result<Provider> {
        let (placement, warns) = placement::exchange(me, settings, profiles, host_of)?;
        let provider = self.honour(me, settings, &placement)?;
        if warns && let Some(warning) = placement.warning(&provider, settings) {
            job::report(format_args!("{warning}"));
        }
        Ok(provider)
    }

    /// Honours both lists if it can, else the providers, else the domains, else neither.
    fn honour(&self, me: Pe, settings: &Settings, placement: &Placement) -> Result<Provider> {
        let attempt = |providers: &[String], domains: &[String]| {
            let mut settings = settings.clone();
            for (set, wished) in [
                (&mut settings.providers, providers),
                (&mut settings.domains, domains),
            ] {
                if set.is_empty() {
                    *set = wished.into();
                }
            }
            Provider::choose(&settings, placement)
        };
        let Self { providers, domains } = self;
        let first = attempt(providers, domains);
        if first.is_ok() || (providers.is_empty() && domains.is_empty()) {
            return first;
        }
        let provider = attempt(providers, &[])
            .or_else(|_| attempt(&[], domains))
            .or_else(|_| attempt(&[], &[]))?;
        if me == Pe(0) {
            job::report(format_args!(
                "the program prefers providers {providers:?} and domains {domains:?}, \
                 which are not on offer together; using {provider}"
            ));
        }
        Ok(provider)
    }
}
