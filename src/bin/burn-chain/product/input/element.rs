//! The number types of a .npy file, converted in bulk.

use half::f16;
use npyz::{DType, Endianness, TypeChar};

use crate::Result;

pub fn long_doubles(instead: &str) -> String {
    format!(
        "it holds long doubles, whose layout differs between processors and is not named in the \
         file; on the kind of machine that wrote it, convert it with \
         np.save(NEW, np.load(FILE).astype(np.{instead}))"
    )
}

/// The type and byte order of an array's entries.
#[derive(Clone, Copy)]
pub struct Element {
    kind: TypeChar,
    big_endian: bool,
    pub bytes: usize,
}

impl Element {
    pub fn new(dtype: &DType) -> Result<Self> {
        let refuse = |what| {
            Err(format!("it holds {what} ({}), expected floats or integers", dtype.descr()).into())
        };
        let DType::Plain(plain) = dtype else { return refuse("records") };
        let (kind, bytes) = (plain.type_char(), plain.size_field() as usize);
        match (kind, bytes) {
            (TypeChar::Bool, 1)
            | (TypeChar::Uint | TypeChar::Int, 1 | 2 | 4 | 8)
            | (TypeChar::Float, 2 | 4 | 8)
            | (TypeChar::Complex, 8 | 16) => {
                Ok(Self { kind, big_endian: plain.endianness() == Endianness::Big, bytes })
            }
            (TypeChar::Float, 16) => Err(long_doubles("float64").into()),
            (TypeChar::Complex, _) => Err(long_doubles("complex128").into()),
            (TypeChar::Object, _) => refuse("pickled Python objects"),
            (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => refuse("strings"),
            _ => refuse("values of another kind"),
        }
    }

    pub fn is_complex(self) -> bool {
        self.kind == TypeChar::Complex
    }

    /// Whether f32 holds every value of the type.
    pub fn fits_f32(self) -> bool {
        self.bytes <= 2
            || matches!((self.kind, self.bytes), (TypeChar::Float, 4) | (TypeChar::Complex, 8))
    }

    /// Converts whole entries, of which a complex one gives its real and then its imaginary part. Each
    /// type gets a loop of its own, with the conversion inlined.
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
        match (self.kind, self.bytes) {
            (TypeChar::Float, 2) => each!(f16, float),
            (TypeChar::Float, 4) | (TypeChar::Complex, 8) => each!(f32, float),
            (TypeChar::Float | TypeChar::Complex, _) => each!(f64, float),
            (TypeChar::Int, 1) => each!(i8, integer),
            (TypeChar::Int, 2) => each!(i16, integer),
            (TypeChar::Int, 4) => each!(i32, integer),
            (TypeChar::Int, _) => each!(i64, integer),
            (_, 1) => each!(u8, integer),
            (_, 2) => each!(u16, integer),
            (_, 4) => each!(u32, integer),
            _ => each!(u64, integer),
        }
    }

    /// One of the entries, for a message.
    pub fn show(self, bytes: &[u8], position: usize) -> String {
        let entry = &bytes[position * self.bytes..][..self.bytes];
        self.convert(entry, |value| value.to_string(), |value| format!("{value:?}")).concat()
    }
}
