//! Says why a host that has an RDMA device was offered only TCP.

use super::addresses::Interfaces;
use crate::config::Settings;
use crate::sys::rdma::Device;

/// What bears on whether libfabric offers a device.
pub(super) struct Evidence<'a> {
    pub devices: &'a [Device],
    pub interfaces: &'a Interfaces,
    pub settings: &'a Settings,
    pub has_device_files: bool,
    /// The value of `FI_PROVIDER`.
    pub filter: Option<String>,
}

impl Evidence<'_> {
    /// The device that came nearest to being used, and the likely reason why it was not.
    pub fn cause(&self) -> Option<(&str, String)> {
        let has_address = |device: &Device| {
            (device.interfaces.iter()).any(|interface| self.interfaces.has_address(interface))
        };
        let device =
            (self.devices.iter()).min_by_key(|device| (device.is_down, !has_address(device)))?;
        let cause = if device.is_down {
            "none of its ports is active".into()
        } else if let Some(filter) = &self.filter {
            format!("FI_PROVIDER is {filter:?}")
        } else if !self.has_device_files {
            "its files in /dev are missing, as in a container that was not given them".into()
        } else if let (Some(interface), false) = (device.interfaces.first(), has_address(device)) {
            format!("its interface {interface} is down or has no IP address, which verbs needs")
        } else if self.settings.connected_endpoints {
            "no provider has the endpoints of SYMHEAP_ENDPOINT=msg for it".into()
        } else if self.settings.native_atomics {
            "no provider has the atomics of SYMHEAP_ATOMICS=nic for it".into()
        } else {
            "libfabric was built without its provider, its driver for libibverbs is missing, \
             or it has no IP address that reaches the other hosts"
                .into()
        };
        Some((&device.name, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::super::addresses::tests::host;
    use super::*;

    #[test]
    fn the_cause_is_the_first_thing_that_the_best_device_lacks() {
        let device = |name: &str, is_down, interface: &str| Device {
            name: name.into(),
            is_down,
            interfaces: vec![interface.into()],
            ..Device::default()
        };
        let devices = [
            device("down", true, "ib0"),
            device("bare", false, "ib1"),
            device("good", false, "ib2"),
        ];
        let settings = Settings {
            connected_endpoints: false,
            native_atomics: false,
            ..Settings::from_env().unwrap()
        };
        let interfaces = host("ib2 192.0.2.#/24 100", 1);
        for (count, has_device_files, filter, wanted) in [
            (0, true, None, None),
            (1, true, None, Some(("down", "none of its ports"))),
            (
                2,
                true,
                None,
                Some(("bare", "ib1 is down or has no IP address")),
            ),
            (3, false, None, Some(("good", "/dev"))),
            (
                3,
                true,
                Some("tcp"),
                Some(("good", "FI_PROVIDER is \"tcp\"")),
            ),
            (3, true, None, Some(("good", "built without"))),
        ] {
            let evidence = Evidence {
                devices: &devices[..count],
                interfaces: &interfaces,
                settings: &settings,
                has_device_files,
                filter: filter.map(Into::into),
            };
            let found = evidence.cause();
            assert_eq!(
                found.as_ref().map(|found| found.0),
                wanted.map(|wanted| wanted.0)
            );
            if let Some(((_, cause), (_, words))) = found.zip(wanted) {
                assert!(cause.contains(words), "{cause}");
            }
        }
    }
}
