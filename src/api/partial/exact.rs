//! How a stored form holds a float.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An f64 that keeps every bit. Text formats get a string, because JSON has no NaN or infinity and
/// its parsers may round; binary formats get the bits.
pub struct Exact(pub f64);

impl Serialize for Exact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value) = *self;
        match (serializer.is_human_readable(), value.is_nan()) {
            (false, _) => serializer.serialize_u64(value.to_bits()),
            (true, false) => serializer.collect_str(&format_args!("{value:?}")),
            (true, true) => serializer.collect_str(&format_args!("NaN:{:016x}", value.to_bits())),
        }
    }
}

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Ok(Self(f64::from_bits(u64::deserialize(deserializer)?)));
        }
        let text = String::deserialize(deserializer)?;
        let value = match text.strip_prefix("NaN:") {
            Some(bits) => {
                u64::from_str_radix(bits, 16).ok().map(f64::from_bits).filter(|x| x.is_nan())
            }
            None => text.parse().ok(),
        };
        value
            .map(Self)
            .ok_or_else(|| D::Error::custom(format!("the mantissa {text:?} is not a number")))
    }
}
