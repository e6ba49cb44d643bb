//! The deserializer for what the [encoder](super::encoder) writes.

use super::encoder::{Name, Refusal};
use postcard::de_flavors::Slice;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error, IntoDeserializer, Visitor,
};

const MISREAD: &str = "its `Deserialize` reads other bytes than its `Serialize` wrote, as with \
    `#[serde(skip_serializing)]` or `#[serde(skip_deserializing)]`";

impl Error for Refusal {
    #[cold]
    fn custom<T: std::fmt::Display>(reason: T) -> Self {
        serde::ser::Error::custom(reason)
    }
}

/// The value that is all of `bytes`.
#[inline(always)]
pub(super) fn read<'de, T: Deserialize<'de>>(bytes: &'de [u8]) -> Result<T, Refusal> {
    let mut decoder = Decoder(postcard::Deserializer::from_bytes(bytes));
    let value = T::deserialize(&mut decoder)?;
    match decoder.0.finalize() {
        Ok([]) => Ok(value),
        _ => Err(Refusal::custom(MISREAD)),
    }
}

struct Decoder<'de>(postcard::Deserializer<'de, Slice<'de>>);

impl<'de> Decoder<'de> {
    #[inline(always)]
    fn take<T: Deserialize<'de>>(&mut self) -> Result<T, Refusal> {
        T::deserialize(&mut self.0).map_err(|_| Refusal::custom(MISREAD))
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident($stored:ty $(, $bits:ident)?);)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
            visitor.$visit(self.take::<$stored>()? $(.$bits() as _)?)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($argument:tt: $type:ty),*) => |$this:ident, $visitor:ident| $body:expr;)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* $visitor: V) -> Result<V::Value, Refusal> {
            let $this = self;
            $body
        }
    )*};
}

type Names = &'static [Name];

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Refusal;

    scalars! {
        deserialize_bool => visit_bool(bool);
        deserialize_i8 => visit_i8(i8);
        deserialize_i16 => visit_i16(i16);
        deserialize_i32 => visit_i32(f32, to_bits);
        deserialize_i64 => visit_i64(f64, to_bits);
        deserialize_i128 => visit_i128(i128);
        deserialize_u8 => visit_u8(u8);
        deserialize_u16 => visit_u16(u16);
        deserialize_u32 => visit_u32(f32, to_bits);
        deserialize_u64 => visit_u64(f64, to_bits);
        deserialize_u128 => visit_u128(u128);
        deserialize_f32 => visit_f32(f32);
        deserialize_f64 => visit_f64(f64);
        deserialize_char => visit_char(char);
        deserialize_str => visit_borrowed_str(&str);
        deserialize_string => visit_borrowed_str(&str);
        deserialize_bytes => visit_borrowed_bytes(&[u8]);
        deserialize_byte_buf => visit_borrowed_bytes(&[u8]);
    }

    compounds! {
        deserialize_unit() => |_this, visitor| visitor.visit_unit();
        deserialize_unit_struct(_: Name) => |_this, visitor| visitor.visit_unit();
        deserialize_newtype_struct(_: Name) => |this, visitor| visitor.visit_newtype_struct(this);
        deserialize_option() => |this, visitor| match this.take::<Option<()>>()? {
            Some(()) => visitor.visit_some(this),
            None => visitor.visit_none(),
        };
        deserialize_seq() => |this, visitor| visitor.visit_seq(Members(this.take()?, this));
        deserialize_map() => |this, visitor| visitor.visit_map(Members(this.take()?, this));
        deserialize_tuple(len: usize) => |this, visitor| visitor.visit_seq(Members(len, this));
        deserialize_tuple_struct(_: Name, len: usize) => |this, visitor| this.deserialize_tuple(len, visitor);
        deserialize_struct(_: Name, fields: Names) => |this, visitor| this.deserialize_tuple(fields.len(), visitor);
        deserialize_enum(_: Name, _: Names) => |this, visitor| visitor.visit_enum(this);
        deserialize_identifier() => |this, visitor| this.deserialize_any(visitor);
        deserialize_ignored_any() => |this, visitor| this.deserialize_any(visitor);
        deserialize_any() => |_this, _visitor| Err(Refusal::custom(
            "it needs a format that describes itself, as an enum does that is `#[serde(untagged)]` or \
             has `#[serde(tag)]`",
        ));
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// This many members of a compound.
struct Members<'a, 'de>(usize, &'a mut Decoder<'de>);

impl<'de> de::SeqAccess<'de> for Members<'_, 'de> {
    type Error = Refusal;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Refusal> {
        if self.0 == 0 {
            return Ok(None);
        }
        self.0 -= 1;
        seed.deserialize(&mut *self.1).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0)
    }
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de> {
    type Error = Refusal;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Refusal> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Refusal> {
        seed.deserialize(&mut *self.1)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = Refusal;
    type Variant = Self;

    #[inline(always)]
    fn variant_seed<V: DeserializeSeed<'de>>(self, seed: V) -> Result<(V::Value, Self), Refusal> {
        let index = IntoDeserializer::<Refusal>::into_deserializer(self.take::<u32>()?);
        Ok((seed.deserialize(index)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = Refusal;

    #[inline(always)]
    fn unit_variant(self) -> Result<(), Refusal> {
        Ok(())
    }

    #[inline(always)]
    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Refusal> {
        seed.deserialize(self)
    }

    compounds! {
        tuple_variant(len: usize) => |this, visitor| this.deserialize_tuple(len, visitor);
        struct_variant(fields: Names) => |this, visitor| this.deserialize_tuple(fields.len(), visitor);
    }
}
