//! The text of `symheap info`.

use super::placement;
use super::sizing::{Member, Sizing};
use crate::Result;
use crate::config::{Limits, Settings};
use crate::error::Bytes;
use crate::heap::Layout;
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

    let limits = Limits::own();
    let member = Member {
        limits,
        sharers: pes,
        neighbours: pes,
    };
    let sizing = Sizing::new(vec![member], &settings, 0);
    let heap = |layout: &Result<Layout>| match layout {
        Ok(layout) => Bytes(layout.heap.len()).to_string(),
        Err(error) => format!("refused ({error})"),
    };
    let sparse = sizing.sparse();
    let pinned = sparse.clone().and_then(|sparse| sizing.pinned(&sparse));
    text += "\nMemory\n";
    row(&mut text, "usable on this host", &Bytes(limits.memory));
    for (name, bytes) in [
        ("ulimit -v", limits.address_space),
        ("ulimit -f", limits.file_size),
        ("ulimit -l", limits.locked),
    ] {
        if bytes != usize::MAX {
            row(&mut text, name, &Bytes(bytes));
        }
    }
    row(
        &mut text,
        "heap per PE",
        &format_args!("{} with {pes} PE(s) on the host", heap(&sparse)),
    );

    text += "\nlibfabric (only jobs that span hosts load it)\n";
    match describe_providers(&settings) {
        Err(error) => row(&mut text, "not available", &error),
        Ok((version, providers)) => {
            row(&mut text, "version", &version);
            providers
                .iter()
                .for_each(|provider| row(&mut text, "provider", provider));
            for (case, spans_hosts) in [("between hosts", true), ("within this machine", false)] {
                let chosen = Provider::choose(&settings, &placement::supposed(pes, spans_hosts))
                    .map(|provider| match provider.pins() {
                        true => format!(
                            "{provider}; it pins memory, so the heap is {}",
                            heap(&pinned)
                        ),
                        _ => provider.to_string(),
                    });
                row(
                    &mut text,
                    case,
                    &chosen.unwrap_or_else(|error| error.to_string()),
                );
            }
            let placement = placement::supposed(pes, true);
            if let Ok(provider) = Provider::choose(&settings, &placement) {
                row(&mut text, "abilities", &provider.abilities());
                provider
                    .nics
                    .iter()
                    .for_each(|nic| row(&mut text, "NIC", nic));
                if let Some(warning) = placement.warning(&provider, &settings) {
                    row(&mut text, "warning", &warning);
                }
            }
        }
    }
    Ok(text)
}
