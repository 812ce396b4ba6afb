//! The stored form of a [`Partial`], which `docs/formats.md` describes. Every later release must
//! read what this one writes.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Partial;
use crate::types::Side;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename = "Partial")]
pub struct Stored {
    /// First, so that another version is refused for being one, and not for its other fields.
    #[serde(deserialize_with = "known_version")]
    version: u32,
    #[serde(with = "StoredSide")]
    side: Side,
    size: u64,
    factors: u64,
    mantissa: Vec<Exact>,
    exponents: Vec<i64>,
    checksum: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Side", rename = "Side", rename_all = "lowercase")]
enum StoredSide {
    Right,
    Left,
}

fn known_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    match u32::deserialize(deserializer)? {
        VERSION => Ok(VERSION),
        other => Err(D::Error::custom(format!(
            "the partial product has format version {other}, expected {VERSION}"
        ))),
    }
}

fn checksum(partial: &Partial) -> u32 {
    let head = [u64::from(partial.side == Side::Left), partial.factors];
    let mantissa = partial.mantissa.iter().map(|value| value.to_bits());
    let exponents = partial.exponents.iter().map(|value| value.cast_unsigned());
    let mut hasher = crc32fast::Hasher::new();
    for word in head.into_iter().chain(mantissa).chain(exponents) {
        hasher.update(&word.to_le_bytes());
    }
    hasher.finalize()
}

impl From<Partial> for Stored {
    fn from(partial: Partial) -> Self {
        Self {
            version: VERSION,
            checksum: checksum(&partial),
            side: partial.side,
            size: partial.size() as u64,
            factors: partial.factors,
            mantissa: partial.mantissa.into_iter().map(Exact).collect(),
            exponents: partial.exponents,
        }
    }
}

impl TryFrom<Stored> for Partial {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let Stored { side, size, factors, exponents, .. } = stored;
        let (entries, rows) = (stored.mantissa.len() as u64, exponents.len() as u64);
        if size == 0 || rows != size || Some(entries) != size.checked_mul(size) {
            return Err(format!(
                "the partial product has size {size}, {entries} mantissas and {rows} exponents, \
                 expected a size of 1 or more, size² mantissas and size exponents"
            ));
        }
        let mantissa = stored.mantissa.into_iter().map(|Exact(value)| value).collect();
        let partial = Partial { factors, side, mantissa, exponents };
        let damage = if !partial.rows().is_normalised() {
            "a largest mantissa is outside [0.5, 1)"
        } else if factors == 0 && partial != Partial::identity(partial.size(), side) {
            "it has no factors, but is not the identity"
        } else if stored.checksum != checksum(&partial) {
            "it does not match its checksum"
        } else {
            return Ok(partial);
        };
        Err(format!("the partial product is damaged: {damage}"))
    }
}

/// An f64 that keeps every bit. Text formats get a string, because JSON has no NaN or infinity and
/// its parsers may round; binary formats get the bits.
struct Exact(f64);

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
