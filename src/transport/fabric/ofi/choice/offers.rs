//! Asks libfabric what it offers that symheap can use.

use super::super::object::Info;
use super::super::provider::{MR_MODES, Modes, core, is_over_tcp};
use crate::config::{DevicePath, Settings};
use crate::error::{Result, error};
use crate::sys::library::{CUDA, Library};
use std::ffi::CString;
use symheap_libfabric_sys as fi;

/// What `name` offers, or what all providers do: for device memory too, if that is wanted and on offer.
///
/// A provider that is asked for it loads CUDA and may give up other abilities. So by default only a
/// program that has loaded CUDA itself asks.
fn offers(name: Option<&str>, delivery: bool, settings: &Settings) -> Result<Vec<Info>> {
    let is_wanted = || match settings.device_path {
        DevicePath::Auto => Library::is_loaded(CUDA),
        path => path == DevicePath::Direct,
    };
    if cfg!(feature = "cuda") && name.is_some_and(|name| !is_over_tcp(name)) && is_wanted() {
        let found = matches(name, [delivery, true], settings)?;
        if !found.is_empty() {
            return Ok(found);
        }
    }
    matches(name, [delivery, false], settings)
}

fn matches(
    name: Option<&str>,
    [delivery, hmem]: [bool; 2],
    settings: &Settings,
) -> Result<Vec<Info>> {
    let atomics = settings.native_atomics;
    let mut hints = Info::empty()?;
    let wanted = hints.attributes();
    wanted.info.caps = (fi::FI_MSG | fi::FI_RMA).into();
    if settings.connected_endpoints {
        wanted.endpoint.type_ = fi::FI_EP_MSG;
    } else {
        wanted.endpoint.type_ = fi::FI_EP_RDM;
        wanted.info.caps |= u64::from(fi::FI_TAGGED);
    }
    if atomics {
        wanted.info.caps |= u64::from(fi::FI_ATOMIC);
    }
    wanted.info.mode = fi::FI_CONTEXT | fi::FI_CONTEXT2;
    // efa demands registered buffers only of those who offer them, and uses a descriptor either way.
    // rxm, if not offered them, would ignore the heap's descriptor and register for each operation.
    let modes = match name.is_some_and(|name| core(name).eq_ignore_ascii_case("efa")) {
        true => MR_MODES - Modes::LOCAL,
        false => MR_MODES,
    };
    wanted.domain.mr_mode = modes.bits() as i32;
    if hmem {
        wanted.info.caps |= fi::FI_HMEM;
        wanted.domain.mr_mode |= fi::FI_MR_HMEM as i32;
    }
    wanted.domain.threading = fi::FI_THREAD_DOMAIN;
    wanted.domain.data_progress = fi::FI_PROGRESS_MANUAL;
    wanted.domain.resource_mgmt = fi::FI_RM_ENABLED;
    if delivery {
        wanted.tx.op_flags = fi::FI_DELIVERY_COMPLETE.into();
    } else {
        wanted.tx.msg_order = fi::FI_ORDER_RMA_RAW;
    }
    if let Some(name) = name {
        let name =
            CString::new(name).map_err(|_| error!(Config, "SYMHEAP_PROVIDER holds a NUL byte"))?;
        // SAFETY: it is a C string. The hints free the copy.
        wanted.fabric.prov_name = unsafe { libc::strdup(name.as_ptr()) };
    }
    let mut found = hints.matches()?;
    // rxd returns duplicate values and hangs, and shm reaches no other host.
    found.retain(|info| {
        !info.provider().contains("ofi_rxd") && !["shm", "sm2"].contains(&&*info.provider())
    });
    // `net` claims atomics and has none.
    found.retain(|info| !atomics || info.provider() != "net");
    Ok(found)
}

/// The offers of exactly `name`, or else of `name` under rxm, and whether they complete on delivery.
pub(super) fn offers_of(
    name: &str,
    forced: Modes,
    settings: &Settings,
) -> Result<(Vec<Info>, bool)> {
    // rxm over verbs accepts the flag, but is reported to complete on transmission.
    let distrusted =
        forced.contains(Modes::NO_DELIVERY) || name.to_lowercase().starts_with("verbs");
    for delivery in [true, false].into_iter().skip(distrusted.into()) {
        let found = offers(Some(name), delivery, settings)?;
        let exact = found
            .iter()
            .any(|info| info.provider().eq_ignore_ascii_case(name));
        let wanted = if exact {
            name.into()
        } else {
            format!("{name};ofi_rxm")
        };
        let found: Vec<_> = found
            .into_iter()
            .filter(|info| info.provider().eq_ignore_ascii_case(&wanted))
            .collect();
        if !found.is_empty() {
            return Ok((found, delivery));
        }
    }
    Ok((Vec::new(), false))
}

/// `provider (domain, domain)` for each provider that symheap could use.
pub(super) fn inventory(settings: &Settings) -> Result<Vec<String>> {
    let mut providers = Vec::<(String, Vec<String>)>::new();
    for info in offers(None, true, settings)?
        .into_iter()
        .chain(offers(None, false, settings)?)
    {
        let (provider, domain) = (info.provider(), info.domain());
        match providers.iter_mut().find(|(name, _)| *name == provider) {
            Some((_, domains)) if domains.contains(&domain) => {}
            Some((_, domains)) => domains.push(domain),
            None => providers.push((provider, vec![domain])),
        }
    }
    Ok(providers
        .into_iter()
        .map(|(name, domains)| format!("{name} ({})", domains.join(", ")))
        .collect())
}
