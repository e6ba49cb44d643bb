//! OpenSHMEM's type tables, for 64-bit Linux.

/// A row of a type table.
#[derive(Clone, Copy)]
pub struct Type {
    /// What stands for it in a routine's name.
    pub name: &'static str,
    /// Its spelling in C.
    pub c: &'static str,
    /// The Rust type of the same layout and arithmetic.
    pub rust: &'static str,
    /// The name of the row that C takes for the same type. Generic forms list each type once.
    pub same_as: &'static str,
}

/// Rows by name, as space-separated lists that are joined.
pub type Table = &'static [&'static str];

const ROWS: &[[&str; 4]] = &[
    ["float", "float", "f32", "float"],
    ["double", "double", "f64", "double"],
    ["longdouble", "long double", "LongDouble", "longdouble"],
    ["complexf", "symheap_complexf_t", "ComplexF", "complexf"],
    ["complexd", "symheap_complexd_t", "ComplexD", "complexd"],
    ["char", "char", "c_char", "char"],
    ["schar", "signed char", "i8", "schar"],
    ["short", "short", "i16", "short"],
    ["int", "int", "i32", "int"],
    ["long", "long", "i64", "long"],
    ["longlong", "long long", "i64", "longlong"],
    ["uchar", "unsigned char", "u8", "uchar"],
    ["ushort", "unsigned short", "u16", "ushort"],
    ["uint", "unsigned int", "u32", "uint"],
    ["ulong", "unsigned long", "u64", "ulong"],
    ["ulonglong", "unsigned long long", "u64", "ulonglong"],
    ["int8", "int8_t", "i8", "schar"],
    ["int16", "int16_t", "i16", "short"],
    ["int32", "int32_t", "i32", "int"],
    ["int64", "int64_t", "i64", "long"],
    ["uint8", "uint8_t", "u8", "uchar"],
    ["uint16", "uint16_t", "u16", "ushort"],
    ["uint32", "uint32_t", "u32", "uint"],
    ["uint64", "uint64_t", "u64", "ulong"],
    ["size", "size_t", "u64", "ulong"],
    ["ptrdiff", "ptrdiff_t", "i64", "long"],
    // Sized routines promise no alignment, so their elements are arrays of bytes.
    ["mem", "void", "[u8; 1]", "mem"],
    ["8", "void", "[u8; 1]", "8"],
    ["16", "void", "[u8; 2]", "16"],
    ["32", "void", "[u8; 4]", "32"],
    ["64", "void", "[u8; 8]", "64"],
    ["128", "void", "[u8; 16]", "128"],
];

const REAL: &str = "float double longdouble";
const COMPLEX: &str = "complexd complexf";
const SIGNED: &str = "char schar short int long longlong ptrdiff";
const UNSIGNED: &str = "uchar ushort uint ulong ulonglong";
const FIXED: &str = "int8 int16 int32 int64 uint8 uint16 uint32 uint64 size";
const WORDS: &str = "int long longlong uint ulong ulonglong int32 int64 uint32 uint64 size ptrdiff";
const OLD_INTEGERS: &str = "short int long longlong";

pub const RMA: Table = &[REAL, SIGNED, UNSIGNED, FIXED];
pub const SIZES: Table = &["8 16 32 64 128"];
pub const SIZES_AND_MEM: Table = &["8 16 32 64 128 mem"];
pub const MEM: Table = &["mem"];

pub const AMO: Table = &[WORDS];
pub const FLOAT_AMO: Table = &["float double"];
pub const EXTENDED_AMO: Table = &["float double", WORDS];
/// The specification leaves out the plain signed types, which other libraries provide.
pub const BITWISE_AMO: Table =
    &["uint ulong ulonglong int32 int64 uint32 uint64 int long longlong"];

pub const WAIT: Table = &["short ushort", WORDS];
pub const OLD_WAIT: Table = &[OLD_INTEGERS];

/// Here too the plain signed types are more than the specification asks for.
pub const BITWISE_REDUCE: Table = &[UNSIGNED, FIXED, OLD_INTEGERS];
pub const ORDERED_REDUCE: Table = RMA;
pub const ARITHMETIC_REDUCE: Table = &[REAL, SIGNED, UNSIGNED, FIXED, COMPLEX];
pub const OLD_SIZES: Table = &["32 64"];
pub const OLD_BITWISE_REDUCE: Table = &[OLD_INTEGERS];
pub const OLD_ORDERED_REDUCE: Table = &[OLD_INTEGERS, REAL];
pub const OLD_ARITHMETIC_REDUCE: Table = &[OLD_INTEGERS, REAL, COMPLEX];

/// The rows of a table.
pub fn rows(table: Table) -> impl Iterator<Item = Type> {
    table.iter().flat_map(|list| list.split(' ')).map(|wanted| {
        let row = ROWS.iter().find(|row| row[0] == wanted);
        let &[name, c, rust, same_as] = row.unwrap_or_else(|| panic!("no type is named {wanted}"));
        Type {
            name,
            c,
            rust,
            same_as,
        }
    })
}
