//! From values to bytes and back. A value that cannot make the trip ends the job.

use super::decoder;
use super::encoder::{self, Refusal};
use crate::error::Bytes;
use crate::job;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::fmt::Display;

/// The most bytes that one [`Value`] may take once it is serialised: 1 GiB.
pub const MAX_VALUE_BYTES: usize = 1 << 30;

/// The longest value that is decoded at its sender, as a trial.
const LONGEST_TRIAL: usize = 64 << 10;

/// What can travel between PEs: every type that is `Serialize`, `DeserializeOwned` and `'static`.
///
/// The format is `postcard`'s, which does not describe itself. So it cannot carry:
///
/// - enums that are `untagged`, or tagged by `tag = "…"`, and types such as `serde_json::Value`;
/// - `flatten`, `skip_serializing_if`, and `skip_serializing` or `skip_deserializing` alone;
/// - `skip` on an enum's variant that is not the last, which renumbers the others unnoticed.
///
/// Any but the last ends the job with a message that names the type. So do a value of more than
/// [`MAX_VALUE_BYTES`], and one that arrives where another type is expected.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot travel between PEs as a value",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]`; for a reference, use the owned type"
)]
pub trait Value: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Value for T {}

/// Appends `value`, which is a `T` or is serialised as one.
pub(super) fn encode<T: Value>(value: &(impl Serialize + ?Sized), bytes: &mut Vec<u8>) {
    let start = bytes.len();
    match encoder::append(value, bytes, start + MAX_VALUE_BYTES) {
        Ok(()) => try_once::<T>(&bytes[start..]),
        Err(Refusal::TooLong) => refuse::<T>(&format_args!(
            "it takes more than {}, which is the limit for one value",
            Bytes(MAX_VALUE_BYTES)
        )),
        Err(refusal) => refuse::<T>(&refusal),
    }
}

/// Decodes the first value of each type that a thread sends, since only that shows some mistakes.
fn try_once<T: Value>(bytes: &[u8]) {
    thread_local!(static TRIED: RefCell<Vec<TypeId>> = const { RefCell::new(Vec::new()) });
    let is_first = |tried: &RefCell<Vec<TypeId>>| {
        let (mut tried, id) = (tried.borrow_mut(), TypeId::of::<T>());
        (!tried.contains(&id)).then(|| tried.push(id)).is_some()
    };
    if bytes.len() <= LONGEST_TRIAL
        && TRIED.try_with(is_first).unwrap_or(false)
        && let Err(error) = decoder::read::<T>(bytes)
    {
        refuse::<T>(&format_args!("it does not decode again: {error}"));
    }
}

#[cold]
fn refuse<T>(reason: &dyn Display) -> ! {
    let name = type_name::<T>();
    job::fatal(format_args!("cannot send a value of type {name}: {reason}"))
}

/// `sender` is a PE of the world.
#[inline(always)]
pub(super) fn decode<T: Value>(bytes: &[u8], sender: usize) -> T {
    #[cold]
    fn fail(name: &str, sender: usize, error: Refusal) -> ! {
        job::fatal(format_args!(
            "cannot decode a value of type {name} from PE {sender}: {error}"
        ))
    }
    decoder::read(bytes).unwrap_or_else(|error| fail(type_name::<T>(), sender, error))
}

/// Starts the bytes that [`encode_named`] makes.
const MARK: &[u8] = b"\0value ";

/// Appends `value` behind its type's name, for a receiver with which that has not been agreed.
pub(super) fn encode_named<T: Value>(value: &T, bytes: &mut Vec<u8>) {
    for part in [MARK, type_name::<T>().as_bytes(), b"\0"] {
        bytes.extend_from_slice(part);
    }
    encode::<T>(value, bytes);
}

/// The inverse of [`encode_named`].
pub(super) fn decode_named<T: Value>(bytes: &[u8], sender: usize) -> T {
    let expected = type_name::<T>();
    let mut parts = (bytes.strip_prefix(MARK).unwrap_or_default()).splitn(2, |&byte| byte == 0);
    let found = match (parts.next(), parts.next()) {
        (Some(name), Some(value)) if name == expected.as_bytes() => return decode(value, sender),
        (Some(name), Some(_)) => format!("one of type {}", String::from_utf8_lossy(name)),
        _ => "plain elements, which `recv` takes".into(),
    };
    job::fatal(format_args!(
        "expected a value of type {expected}, but PE {sender} sent {found}"
    ))
}

/// What members compare, so that the values of a stream need no names.
pub(super) fn fact<T>(role: &str) -> String {
    format!("{role} of type {}", type_name::<T>())
}
