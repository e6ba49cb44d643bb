//! Providers and domains that a program names in its code. Unlike the environment's, which come
//! first, they are only wishes: the program may have been written for another machine.

use crate::Result;
use crate::config::Settings;
use crate::job::{self, Pe};
use crate::transport::Provider;

/// Most wanted first.
#[derive(Default)]
pub(crate) struct Preferences {
    pub providers: Vec<String>,
    pub domains: Vec<String>,
}

impl Preferences {
    /// Honours both lists if it can, else the providers, else the domains, else neither.
    pub(super) fn choose(&self, me: Pe, settings: &Settings, loopback: bool) -> Result<Provider> {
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
            Provider::choose(&settings, loopback)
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
