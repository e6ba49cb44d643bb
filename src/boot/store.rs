//! An allgather through a launcher's key-value store.
//!
//! Each PE puts its record; PE 0 fetches and packs them all; the others fetch the packed form.
//! That is two barriers, and no PE but one asks for the records one at a time.

use super::launcher::Watch;
use crate::error::{Result, error};
use crate::launch::records;

pub(super) trait Store {
    fn put(&mut self, key: &str, bytes: &[u8]) -> Result<()>;
    /// Waits for all PEs, after which their earlier puts can be fetched.
    fn barrier(&mut self, watch: &mut dyn Watch) -> Result<()>;
    fn get(&mut self, owner: usize, key: &str) -> Result<Vec<u8>>;
}

/// `round` counts the allgathers, because a key cannot be put twice.
pub(super) fn allgather(
    store: &mut impl Store,
    (rank, size): (usize, usize),
    round: u32,
    mine: &[u8],
    watch: &mut dyn Watch,
) -> Result<Vec<Vec<u8>>> {
    let key_of = |pe| format!("symheap-{round}-{pe}");
    let packed_key = format!("symheap-{round}-all");
    store.put(&key_of(rank), mine)?;
    store.barrier(watch)?;
    if rank > 0 {
        store.barrier(watch)?;
        return records::unpack(&store.get(0, &packed_key)?, size).ok_or_else(|| garbled(size));
    }
    let all = (0..size).map(|pe| store.get(pe, &key_of(pe)));
    let all = all.collect::<Result<Vec<_>>>()?;
    if all.iter().any(|record| record.len() > records::MAX_RECORD) {
        return Err(garbled(size));
    }
    store.put(&packed_key, &records::pack(&all))?;
    store.barrier(watch)?;
    Ok(all)
}

pub(super) fn garbled(size: usize) -> crate::Error {
    error!(
        Launch,
        "the launcher did not return the records of {size} PEs"
    )
}
