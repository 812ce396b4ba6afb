//! The number types of a .npy file, converted in bulk.

use half::f16;
use npyz::{DType, Endianness, TypeChar};

use super::long_double::LongDouble;
use crate::Result;

#[derive(Clone, Copy)]
enum Kind {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
    Long,
}

/// The type and byte order of an array's entries.
#[derive(Clone, Copy)]
pub struct Element {
    kind: Kind,
    big_endian: bool,
    pub bytes: usize,
}

impl Element {
    pub fn new(dtype: &DType) -> Result<Self> {
        let refuse = |what| {
            Err(format!("it holds {what} ({}), expected floats or integers", dtype.descr()).into())
        };
        let DType::Plain(plain) = dtype else { return refuse("records") };
        let kind = match (plain.type_char(), plain.size_field()) {
            (TypeChar::Uint | TypeChar::Bool, 1) => Kind::U8,
            (TypeChar::Uint, 2) => Kind::U16,
            (TypeChar::Uint, 4) => Kind::U32,
            (TypeChar::Uint, 8) => Kind::U64,
            (TypeChar::Int, 1) => Kind::I8,
            (TypeChar::Int, 2) => Kind::I16,
            (TypeChar::Int, 4) => Kind::I32,
            (TypeChar::Int, 8) => Kind::I64,
            (TypeChar::Float, 2) => Kind::F16,
            (TypeChar::Float, 4) => Kind::F32,
            (TypeChar::Float, 8) => Kind::F64,
            (TypeChar::Float, 16) => Kind::Long,
            (TypeChar::Complex, _) => return refuse("complex numbers"),
            (TypeChar::Object, _) => return refuse("pickled Python objects"),
            (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => return refuse("strings"),
            _ => return refuse("values of another kind"),
        };
        let big_endian = plain.endianness() == Endianness::Big;
        Ok(Self { kind, big_endian, bytes: plain.size_field() as usize })
    }

    /// Whether f32 holds every value of the type.
    pub fn fits_f32(self) -> bool {
        self.bytes <= 2 || matches!(self.kind, Kind::F32)
    }

    pub fn is_long_double(self) -> bool {
        matches!(self.kind, Kind::Long)
    }

    /// The entries if they are long doubles, and otherwise none.
    pub fn long_doubles(self, bytes: &[u8]) -> impl Iterator<Item = LongDouble> {
        let bytes = if self.is_long_double() { bytes } else { &[] };
        bytes.as_chunks().0.iter().map(move |&entry| LongDouble::new(entry, self.big_endian))
    }

    /// Converts whole entries. Each type gets a loop of its own, with the conversion inlined.
    pub fn convert<T>(
        self,
        bytes: &[u8],
        integer: impl Fn(i128) -> T,
        float: impl Fn(f64) -> T,
    ) -> Vec<T> {
        macro_rules! each {
            ($type:ty, $convert:ident) => {{
                let entries = bytes.as_chunks().0.iter();
                if self.big_endian {
                    entries.map(|&entry| $convert(<$type>::from_be_bytes(entry).into())).collect()
                } else {
                    entries.map(|&entry| $convert(<$type>::from_le_bytes(entry).into())).collect()
                }
            }};
        }
        match self.kind {
            Kind::U8 => each!(u8, integer),
            Kind::U16 => each!(u16, integer),
            Kind::U32 => each!(u32, integer),
            Kind::U64 => each!(u64, integer),
            Kind::I8 => each!(i8, integer),
            Kind::I16 => each!(i16, integer),
            Kind::I32 => each!(i32, integer),
            Kind::I64 => each!(i64, integer),
            Kind::F16 => each!(f16, float),
            Kind::F32 => each!(f32, float),
            Kind::F64 => each!(f64, float),
            Kind::Long => {
                let values = self.long_doubles(bytes).map(LongDouble::to_f64);
                values.map(|value| float(value.unwrap_or(f64::NAN))).collect()
            }
        }
    }

    /// One of the entries, for a message.
    pub fn show(self, bytes: &[u8], position: usize) -> String {
        let entry = &bytes[position * self.bytes..][..self.bytes];
        self.convert(entry, |value| value.to_string(), |value| format!("{value:?}")).concat()
    }
}
