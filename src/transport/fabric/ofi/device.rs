//! Opens [windows](super::windows) on device memory, where the provider has `FI_HMEM`.

use super::fabric::Fabric;
use super::provider::Modes;
use super::registration::{Registrar, Registration, RemoteKey};
use crate::error::{Result, error};
use crate::heap::{Offset, Region};
use crate::job::Pe;
use crate::record::{Reader, Writer};
use crate::transport::fabric::endpoint::TOKENS;

impl Fabric {
    /// Registers memory of a GPU as the window at `at`, and returns the keys to it.
    pub fn open_window(
        &mut self,
        at: Offset,
        memory: Region<'static>,
        gpu: i32,
    ) -> Result<Vec<u8>> {
        let mut keys = Writer::default();
        for rail in &mut self.rails {
            let registrar = Registrar {
                gpu: Some(gpu),
                ..rail.registrar()
            };
            if !registrar.modes.contains(Modes::HMEM) {
                return Err(error!(Fabric, "{} does not offer FI_HMEM", self.name));
            }
            let key = (rail.registration).other_key(TOKENS + rail.windows.0.len());
            let window = Registration::new(registrar, memory, key)?;
            let RemoteKey { base, key } = window.own_key()?;
            keys.number(base).bytes(&key);
            rail.windows.0.insert(at.0, window);
        }
        Ok(keys.finish())
    }

    /// Learns the keys to a PE's window, whose counterpart here is open.
    pub fn learn_window(&mut self, pe: Pe, at: Offset, keys: &[u8]) -> Result<()> {
        let mut keys = Reader::new(keys);
        self.rails.iter_mut().try_for_each(|rail| {
            let (base, key) = (keys.number()?, keys.bytes()?.into());
            let window = rail.windows.0.get_mut(&at.0).expect("the window is open");
            window.add_key(pe, &rail.domain, RemoteKey { base, key })
        })
    }
}
