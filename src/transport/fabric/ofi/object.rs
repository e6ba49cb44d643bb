//! Owning wrappers for libfabric's objects, and its return codes as errors.

use crate::error::{Result, error};
use rustix::net::SocketAddrAny;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::{IpAddr, SocketAddr};
use std::ptr::{self, NonNull};
use symheap_libfabric_sys as fi;

/// From here efa uses its NIC's RDMA on every device that has it. No struct differs from 1.17's.
pub(super) const VERSION_1_18: u32 = 1 << 16 | 18;

pub(super) fn library() -> Result<&'static fi::Library> {
    fi::load().map_err(|why| {
        error!(
            Fabric,
            "this job spans hosts and needs libfabric 1.17 or later, which could not be loaded ({why}); \
             install it (Debian and Ubuntu: libfabric1; Fedora and conda-forge: libfabric) \
             or add its folder to LD_LIBRARY_PATH"
        )
    })
}

/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

/// The meaning of an error number of either sign.
pub(super) fn strerror(code: c_int) -> String {
    // SAFETY: `fi_strerror` returns a static C string for any number.
    fi::load().map_or_else(
        |_| code.to_string(),
        |library| unsafe { string((library.strerror)(code.abs())) },
    )
}

/// The limit that is known to make a call fail with an error number.
fn limit_at_fault(call: &str, number: c_int) -> Option<String> {
    Some(match (call, number) {
        (_, libc::EMFILE) => "the process has too many open files; raise `ulimit -n`".into(),
        ("fi_enable", libc::EINVAL) => format!(
            "under ofi_rxm, the device may have no completion queue that is long enough for \
             FI_UNIVERSE_SIZE={} peers; lower that, or FI_OFI_RXM_MSG_TX_SIZE and FI_OFI_RXM_MSG_RX_SIZE",
            std::env::var("FI_UNIVERSE_SIZE").ok()?
        ),
        ("fi_domain" | "fi_cq_open" | "fi_endpoint" | "fi_enable", libc::ENOMEM) => {
            "an RDMA provider locks its queues in memory; check `ulimit -l`".into()
        }
        ("fi_endpoint" | "fi_enable" | "fi_listen", libc::EADDRINUSE) => {
            "no port is free; see net.ipv4.ip_local_port_range, and FI_TCP_PORT_LOW_RANGE and _HIGH_RANGE".into()
        }
        _ => return None,
    })
}

pub(super) fn check(call: &str, code: c_int) -> Result<()> {
    if code < 0 {
        let advice =
            limit_at_fault(call, -code).map_or_else(String::new, |limit| format!(" ({limit})"));
        Err(error!(
            Fabric,
            "libfabric's {call} failed: {}{advice}",
            strerror(code)
        ))
    } else {
        Ok(())
    }
}

/// Calls an entry of one of an object's tables, with the object as its first argument.
macro_rules! call {
    ($object:expr, $table:ident.$entry:ident($($argument:expr),*)) => {{
        let object = $object.as_ptr();
        (*(*object).$table).$entry.expect("providers fill in their tables")(object.cast(), $($argument),*)
    }};
}
pub(super) use call;

/// An open object. `T` is one of libfabric's `fid_` structs, which all start with a `fid`.
pub(super) struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    /// # Safety
    /// On success `open` stores a new object of a `fid_` type.
    pub unsafe fn open(call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> Result<Self> {
        let mut object = ptr::null_mut();
        check(call, open(&mut object))?;
        NonNull::new(object)
            .map(Self)
            .ok_or_else(|| error!(Fabric, "libfabric's {call} returned nothing"))
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn fid(&self) -> NonNull<fi::fid> {
        self.0.cast()
    }

    pub fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both objects are open.
        unsafe { call!(self.fid(), ops.bind(other.fid().as_ptr(), flags)) }
    }

    /// # Safety
    /// `argument` is what the command expects.
    pub unsafe fn control(&self, command: u32, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the caller vouches for the argument.
        unsafe { call!(self.fid(), ops.control(command as c_int, argument)) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: the object is open, and this is its only owner.
        unsafe { call!(self.fid(), ops.close()) };
    }
}

/// A list of `fi_info`, whose attribute pointers libfabric has all filled in.
pub(super) struct Info(NonNull<fi::fi_info>);

/// The first entry's attributes.
pub(super) struct Attributes<'a> {
    pub tx: &'a mut fi::fi_tx_attr,
    pub rx: &'a mut fi::fi_rx_attr,
    pub endpoint: &'a mut fi::fi_ep_attr,
    pub domain: &'a mut fi::fi_domain_attr,
    pub fabric: &'a mut fi::fi_fabric_attr,
    pub info: &'a mut fi::fi_info,
}

impl Info {
    /// A copy of one entry, or an empty entry for null.
    ///
    /// # Safety
    /// `entry` is null or valid.
    unsafe fn copy(entry: *const fi::fi_info) -> Result<Self> {
        // SAFETY: the caller vouches for the entry.
        let copy = unsafe { (library()?.dupinfo)(entry) };
        NonNull::new(copy)
            .map(Self)
            .ok_or_else(|| error!(Fabric, "libfabric's fi_dupinfo ran out of memory"))
    }

    pub fn empty() -> Result<Self> {
        // SAFETY: null is allowed.
        unsafe { Self::copy(ptr::null()) }
    }

    pub fn duplicate(&self) -> Result<Self> {
        // SAFETY: the entry is valid.
        unsafe { Self::copy(self.as_ptr()) }
    }

    /// A copy whose destination is the address at the front of `name`.
    pub fn aimed_at(&self, name: &[u8]) -> Result<Self> {
        let mut entry = *self.entry().0;
        let name = &name[..entry.src_addrlen];
        (entry.dest_addr, entry.dest_addrlen) = (name.as_ptr().cast_mut().cast(), name.len());
        // SAFETY: all that the entry points to is valid, and is only read.
        unsafe { Self::copy(&entry) }
    }

    /// # Safety
    /// `list` is null, or comes from libfabric and has no other owner.
    pub unsafe fn adopt(list: *mut fi::fi_info) -> Option<Self> {
        NonNull::new(list).map(Self)
    }

    /// Each entry that matches these hints, best first.
    pub fn matches(&self) -> Result<Vec<Self>> {
        let mut list = ptr::null_mut();
        let version = (library()?.version)().clamp(fi::API_VERSION, VERSION_1_18);
        // SAFETY: the hints are valid, and node and service may be null.
        let code = unsafe {
            (library()?.getinfo)(
                version,
                ptr::null(),
                ptr::null(),
                0,
                self.as_ptr(),
                &mut list,
            )
        };
        if code != -(fi::FI_ENODATA as c_int) {
            check("fi_getinfo", code)?;
        }
        let list = NonNull::new(list).map(Self);
        // SAFETY: the entries live as long as `list`.
        let next = |entry: &NonNull<fi::fi_info>| NonNull::new(unsafe { entry.as_ref().next });
        let entries = std::iter::successors(list.as_ref().map(|list| list.0), next);
        // SAFETY: as above.
        entries
            .map(|entry| unsafe { Self::copy(entry.as_ptr()) })
            .collect()
    }

    pub fn as_ptr(&self) -> *mut fi::fi_info {
        self.0.as_ptr()
    }

    pub fn attributes(&mut self) -> Attributes<'_> {
        // SAFETY: the entry owns these separate blocks, and it is borrowed exclusively.
        unsafe {
            let info = self.0.as_mut();
            let (tx, rx, endpoint) = (&mut *info.tx_attr, &mut *info.rx_attr, &mut *info.ep_attr);
            Attributes {
                tx,
                rx,
                endpoint,
                domain: &mut *info.domain_attr,
                fabric: &mut *info.fabric_attr,
                info,
            }
        }
    }

    fn entry(&self) -> (&fi::fi_info, &fi::fi_fabric_attr, &fi::fi_domain_attr) {
        // SAFETY: the entry owns these blocks.
        unsafe {
            let info = self.0.as_ref();
            (info, &*info.fabric_attr, &*info.domain_attr)
        }
    }

    pub fn provider(&self) -> String {
        // SAFETY: the name is null or a C string that the entry owns.
        unsafe { string(self.entry().1.prov_name) }
    }

    pub fn domain(&self) -> String {
        // SAFETY: as above.
        unsafe { string(self.entry().2.name) }
    }

    /// The address that an endpoint would have, if it is one of IP.
    pub fn ip(&self) -> Option<IpAddr> {
        let info = self.entry().0;
        let formats = [fi::FI_SOCKADDR, fi::FI_SOCKADDR_IN, fi::FI_SOCKADDR_IN6];
        if info.src_addr.is_null() || !formats.contains(&info.addr_format) {
            return None;
        }
        // SAFETY: the entry owns a socket address of that length.
        let address = unsafe { SocketAddrAny::read(info.src_addr.cast(), info.src_addrlen as _) };
        Some(SocketAddr::try_from(address).ok()?.ip())
    }

    /// The NIC, as far as the provider describes it.
    pub fn nic(&self) -> Nic {
        // SAFETY: each pointer is null, or to something that the entry owns.
        unsafe {
            let nic = self.entry().0.nic.as_ref();
            let device = nic.and_then(|nic| nic.device_attr.as_ref());
            let link = nic.and_then(|nic| nic.link_attr.as_ref());
            let name = device
                .map(|device| string(device.name))
                .filter(|name| !name.is_empty());
            let id = device
                .map(|device| string(device.device_id))
                .unwrap_or_default();
            Nic {
                name: name.unwrap_or_else(|| self.domain()),
                device_id: u32::from_str_radix(id.trim_start_matches("0x"), 16).ok(),
                speed: link.map_or(0, |link| (link.speed / 1_000_000) as u32),
                is_down: link.is_some_and(|link| link.state == fi::FI_LINK_DOWN),
            }
        }
    }
}

pub(super) struct Nic {
    pub name: String,
    /// The PCI device number.
    pub device_id: Option<u32>,
    /// In Mb/s, or 0.
    pub speed: u32,
    pub is_down: bool,
}

impl Drop for Info {
    fn drop(&mut self) {
        if let Ok(library) = fi::load() {
            // SAFETY: the list came from the library, and this is its only owner.
            unsafe { (library.freeinfo)(self.as_ptr()) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_call_and_the_limit_if_one_is_known() {
        for (call, number, limit) in [
            ("fi_endpoint", libc::EMFILE, Some("ulimit -n")),
            ("fi_cq_open", libc::ENOMEM, Some("ulimit -l")),
            ("fi_enable", libc::EADDRINUSE, Some("ip_local_port_range")),
            ("fi_getname", libc::EINVAL, None),
        ] {
            let message = check(call, -number).unwrap_err().to_string();
            let plain = format!("libfabric's {call} failed: {}", strerror(number));
            let advice = message.strip_prefix(&plain).unwrap();
            assert!(
                limit.map_or(advice.is_empty(), |limit| advice.contains(limit)),
                "{message}"
            );
        }
    }
}
