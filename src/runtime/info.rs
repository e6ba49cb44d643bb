//! The text of `symheap info`.

use super::start::PINNED_HEAP;
use crate::Result;
use crate::config::{self, Settings};
use crate::error::Bytes;
use crate::transport::{Provider, describe_providers};
use std::fmt::Write;

/// The settings, the heap that each of `pes` PEs on this host would get, and the providers.
pub fn info(pes: usize) -> Result<String> {
    let settings = Settings::from_env()?;
    let mut text = format!("symheap {}\n\nSettings\n", env!("CARGO_PKG_VERSION"));
    let row = |text: &mut String, name: &str, value: &dyn std::fmt::Display| {
        _ = writeln!(text, "  {name:<24}{value}")
    };
    for (name, value) in settings.describe() {
        row(&mut text, name, &value);
    }

    let memory = config::usable_memory();
    let heap = settings
        .heap_size
        .unwrap_or_else(|| config::default_heap_size(memory, pes));
    text += "\nMemory\n";
    row(&mut text, "usable on this host", &Bytes(memory));
    row(
        &mut text,
        "heap per PE",
        &format_args!("{} with {pes} PE(s) on the host", Bytes(heap)),
    );

    text += "\nlibfabric (only jobs that span hosts load it)\n";
    match describe_providers(&settings) {
        Err(error) => row(&mut text, "not available", &error),
        Ok((version, providers)) => {
            row(&mut text, "version", &version);
            providers
                .iter()
                .for_each(|provider| row(&mut text, "provider", provider));
            for (case, loopback) in [("between hosts", false), ("within this machine", true)] {
                let chosen =
                    Provider::choose(&settings, loopback).map(|provider| match provider.pins() {
                        true if settings.heap_size.is_none() => format!(
                            "{provider}; it pins memory, so the heap is {}",
                            Bytes(heap.min(PINNED_HEAP))
                        ),
                        _ => provider.to_string(),
                    });
                row(
                    &mut text,
                    case,
                    &chosen.unwrap_or_else(|error| error.to_string()),
                );
            }
            if let Ok(provider) = Provider::choose(&settings, false) {
                row(&mut text, "abilities", &provider.abilities());
            }
        }
    }
    Ok(text)
}
