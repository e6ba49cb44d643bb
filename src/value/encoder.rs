//! A serializer that writes `postcard`'s format, and refuses by name what that format cannot carry.
//!
//! `postcard` writes every scalar and header. The members of a compound, which in that format simply
//! follow its header, come back through this serializer, so that it sees them too.
//!
//! Integers of 32 and 64 bits go as the floats that have their bits, and so at a fixed width. As
//! varints they would take several times as long.

use postcard::ser_flavors::Flavor;
use serde::ser::{self, Serialize, Serializer};
use std::fmt::{self, Display};
use std::mem::MaybeUninit;

/// Why a value was not written or read. It is small, since every step returns one.
#[derive(Debug)]
pub(super) enum Refusal {
    TooLong,
    #[allow(clippy::box_collection, reason = "a thin pointer")]
    Because(Box<String>),
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLong => f.write_str("it is too long"),
            Self::Because(reason) => f.write_str(reason),
        }
    }
}

impl std::error::Error for Refusal {}

impl ser::Error for Refusal {
    #[cold]
    fn custom<T: Display>(reason: T) -> Self {
        Self::Because(reason.to_string().into())
    }
}

impl From<postcard::Error> for Refusal {
    #[inline]
    fn from(error: postcard::Error) -> Self {
        match error {
            postcard::Error::SerializeBufferFull => Self::TooLong,
            postcard::Error::SerializeSeqLengthUnknown => ser::Error::custom(
                "it has a sequence or map of unknown length, as `#[serde(flatten)]` makes",
            ),
            error => ser::Error::custom(error),
        }
    }
}

/// Appends `value` to `bytes`, unless that would make them longer than `limit`. A failure leaves a
/// part of it there.
#[inline(always)]
pub(super) fn append<T: Serialize + ?Sized>(
    value: &T,
    bytes: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Refusal> {
    let output = Bounded { bytes, limit };
    value.serialize(&mut Encoder(postcard::Serializer { output }))
}

struct Bounded<'a> {
    bytes: &'a mut Vec<u8>,
    limit: usize,
}

impl Flavor for Bounded<'_> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, more: &[u8]) -> postcard::Result<()> {
        if self.bytes.len() + more.len() > self.limit {
            return Err(postcard::Error::SerializeBufferFull);
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Writes `value` at the start of `room`, and returns its length if it fits and is not refused.
#[inline(always)]
pub(super) fn write<T: Serialize + ?Sized>(
    value: &T,
    room: &mut [MaybeUninit<u8>],
) -> Option<usize> {
    let (len, output) = (room.len(), Room(room));
    let mut encoder = Encoder(postcard::Serializer { output });
    value.serialize(&mut encoder).ok()?;
    Some(len - encoder.0.output.0.len())
}

/// What has not been written yet.
struct Room<'a>(&'a mut [MaybeUninit<u8>]);

impl Flavor for Room<'_> {
    type Output = ();

    #[inline(always)]
    fn try_extend(&mut self, more: &[u8]) -> postcard::Result<()> {
        let place = self
            .0
            .split_off_mut(..more.len())
            .ok_or(postcard::Error::SerializeBufferFull)?;
        place.write_copy_of_slice(more);
        Ok(())
    }

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

struct Encoder<F: Flavor>(postcard::Serializer<F>);

pub(super) type Name = &'static str;

macro_rules! scalars {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline(always)]
        fn $method(self, $($argument: $type),*) -> Result<(), Refusal> {
            Ok(self.0.$method($($argument),*)?)
        }
    )*};
}

macro_rules! fixed {
    ($($method:ident($type:ty) as $other:ident($float:ty);)*) => {$(
        #[inline(always)]
        fn $method(self, value: $type) -> Result<(), Refusal> {
            self.$other(<$float>::from_bits(value as _))
        }
    )*};
}

macro_rules! compounds {
    ($($compound:ident: $method:ident($($argument:ident: $type:ty),*);)*) => {$(
        type $compound = Self;

        #[inline(always)]
        fn $method(self, $($argument: $type),*) -> Result<Self, Refusal> {
            self.0.$method($($argument),*)?;
            Ok(self)
        }
    )*};
}

impl<F: Flavor> Serializer for &mut Encoder<F> {
    type Ok = ();
    type Error = Refusal;

    scalars! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    fixed! {
        serialize_i32(i32) as serialize_f32(f32);
        serialize_u32(u32) as serialize_f32(f32);
        serialize_i64(i64) as serialize_f64(f64);
        serialize_u64(u64) as serialize_f64(f64);
    }

    compounds! {
        SerializeSeq: serialize_seq(len: Option<usize>);
        SerializeTuple: serialize_tuple(len: usize);
        SerializeTupleStruct: serialize_tuple_struct(name: Name, len: usize);
        SerializeTupleVariant: serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize);
        SerializeMap: serialize_map(len: Option<usize>);
        SerializeStruct: serialize_struct(name: Name, len: usize);
        SerializeStructVariant: serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize);
    }

    #[inline(always)]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Refusal> {
        self.0.serialize_some(&())?;
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Refusal> {
        value.serialize(self)
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<(), Refusal> {
        self.0.serialize_unit_variant(name, index, variant)?;
        value.serialize(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

macro_rules! members {
    ($($compound:ident: $($method:ident($($key:ty)?)),* $(; $skip:ident)?.)*) => {$(
        impl<F: Flavor> ser::$compound for &mut Encoder<F> {
            type Ok = ();
            type Error = Refusal;

            $(
                #[inline(always)]
                fn $method<T: Serialize + ?Sized>(&mut self, $(_: $key,)? value: &T) -> Result<(), Refusal> {
                    value.serialize(&mut **self)
                }
            )*

            $(fn $skip(&mut self, field: Name) -> Result<(), Refusal> {
                Err(ser::Error::custom(format_args!(
                    "its field `{field}` is left out by `#[serde(skip_serializing_if)]`"
                )))
            })?

            #[inline(always)]
            fn end(self) -> Result<(), Refusal> {
                Ok(())
            }
        }
    )*};
}

members! {
    SerializeSeq: serialize_element().
    SerializeTuple: serialize_element().
    SerializeTupleStruct: serialize_field().
    SerializeTupleVariant: serialize_field().
    SerializeMap: serialize_key(), serialize_value().
    SerializeStruct: serialize_field(Name); skip_field.
    SerializeStructVariant: serialize_field(Name); skip_field.
}
