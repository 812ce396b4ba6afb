//! The stored form of a [`Partial`], which `docs/formats.md` describes. Every later release must
//! read what this one writes.
//!
//! Version 2 is version 1 with more fields at its end. A positional format does not name its
//! fields, and may not count them, so there the version says how many to read.

use core::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

mod complex;

use super::exact::Exact;
use super::{ComputedIn, Partial};
use crate::types::Side;
use crate::types::host::ScaledRows;
use crate::types::host::number::Number;

const VERSION: u32 = 2;
/// The names of [`Stored`]'s fields, in order.
const FIELDS: &[&str] = &[
    "version",
    "side",
    "size",
    "factors",
    "mantissa",
    "exponents",
    "checksum",
    "rows",
    "dtype",
    "imaginary",
    "faint",
];

#[derive(Serialize, Deserialize)]
#[serde(rename = "Partial")]
pub struct Stored {
    /// First, so that another version is refused for being one, and not for its other fields.
    version: Version,
    side: StoredSide,
    size: u64,
    factors: u64,
    mantissa: Vec<Exact>,
    exponents: Vec<i64>,
    checksum: u32,
    #[serde(default)]
    rows: u64,
    #[serde(default)]
    dtype: String,
    #[serde(default)]
    imaginary: Vec<Exact>,
    /// An offset in `mantissa`, and that entry's own mantissa and exponent.
    #[serde(default)]
    faint: Vec<(u64, Exact, i64)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct Version(u32);

impl From<Version> for u32 {
    fn from(Version(number): Version) -> Self {
        number
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        match number {
            1..=VERSION => Ok(Self(number)),
            _ => Err(format!("the partial product has format version {number}, expected 1 or 2")),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename = "Side", rename_all = "lowercase")]
enum StoredSide {
    Right,
    Left,
}

impl From<Side> for StoredSide {
    fn from(side: Side) -> Self {
        if side == Side::Left { Self::Left } else { Self::Right }
    }
}

fn name(computed_in: ComputedIn) -> &'static str {
    match computed_in {
        ComputedIn::F32 => "f32",
        ComputedIn::Unknown => "unknown",
        ComputedIn::F64 => "f64",
    }
}

impl Stored {
    /// Reads either version. The fields that version 1 lacks get the values that it implies.
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut stored = deserializer.deserialize_struct("Partial", FIELDS, AnyVersion)?;
        if stored.version == Version(1) {
            (stored.rows, stored.dtype) = (stored.size, name(ComputedIn::Unknown).into());
            (stored.imaginary, stored.faint) = Default::default();
        }
        Ok(stored)
    }

    fn side(&self) -> Side {
        if self.side == StoredSide::Left { Side::Left } else { Side::Right }
    }

    /// The CRC-32 of every other field.
    fn digest(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        let mut add = |word: u64| hasher.update(&word.to_le_bytes());
        add(u64::from(self.side == StoredSide::Left));
        add(self.factors);
        self.mantissa.iter().for_each(|x| add(x.0.to_bits()));
        self.exponents.iter().for_each(|exponent| add(exponent.cast_unsigned()));
        if self.version != Version(1) {
            let counts = [self.imaginary.len(), self.faint.len()].map(|count| count as u64);
            [self.version.0.into(), self.size, self.rows]
                .into_iter()
                .chain(counts)
                .for_each(&mut add);
            self.imaginary.iter().for_each(|x| add(x.0.to_bits()));
            for (at, x, exponent) in &self.faint {
                [*at, x.0.to_bits(), exponent.cast_unsigned()].into_iter().for_each(&mut add);
            }
            hasher.update(self.dtype.as_bytes());
        }
        hasher.finalize()
    }

    /// The type that the product was computed in. Refuses what the format has room for and this
    /// release cannot hold, and lengths that disagree.
    fn supported(&self) -> Result<ComputedIn, String> {
        let Self { size, rows, dtype, .. } = self;
        let (entries, scales) = (self.mantissa.len() as u64, self.exponents.len() as u64);
        let refusal = if rows != size && *rows != 1 {
            format!("has `rows` {rows}, expected {size} for a matrix or 1 for a vector")
        } else if *size == 0 || scales != *rows || Some(entries) != size.checked_mul(*rows) {
            let expected = match rows == size {
                true => "size² mantissas and size exponents",
                false => "and for a vector size mantissas and one exponent",
            };
            format!(
                "has size {size}, {entries} mantissas and {scales} exponents, expected a size of 1 or \
                 more, {expected}"
            )
        } else if let Some(known) = ComputedIn::ALL.into_iter().find(|&own| name(own) == dtype) {
            return Ok(known);
        } else {
            format!("has `dtype` {dtype:?}, expected one of {:?}", ComputedIn::ALL.map(name))
        };
        Err(format!("the partial product {refusal}"))
    }
}

impl From<Partial> for Stored {
    fn from(partial: Partial) -> Self {
        let (size, rows) = (partial.size() as u64, partial.exponents.len() as u64);
        let faint = |(at, x): (usize, Number<f64>)| (at as u64, Exact(x.mantissa), x.exponent);
        let stored = Self {
            version: Version(VERSION),
            side: partial.side.into(),
            size,
            factors: partial.factors,
            mantissa: partial.mantissa.into_iter().map(Exact).collect(),
            exponents: partial.exponents,
            checksum: 0,
            rows,
            dtype: name(partial.computed_in).into(),
            imaginary: Vec::new(),
            faint: partial.faint.into_iter().map(faint).collect(),
        };
        Self { checksum: stored.digest(), ..stored }
    }
}

impl TryFrom<Stored> for Partial {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        if !stored.imaginary.is_empty() {
            let advice = "expected none: load it as a `ComplexPartial`";
            return Err(format!("the partial product has an `imaginary` part, {advice}"));
        }
        let (computed_in, intact) = (stored.supported()?, stored.checksum == stored.digest());
        let side = stored.side();
        let Stored { factors, mantissa, exponents, .. } = stored;
        let mantissa = mantissa.into_iter().map(|Exact(value)| value).collect();
        let faint = stored.faint.into_iter().map(|(at, Exact(mantissa), exponent)| {
            (usize::try_from(at).unwrap_or(usize::MAX), Number { mantissa, exponent })
        });
        let faint = faint.collect();
        let partial = Partial { factors, side, computed_in, mantissa, exponents, faint };
        match damage(&partial).or((!intact).then_some("it does not match its checksum")) {
            Some(damage) => Err(format!("the partial product is damaged: {damage}")),
            None => Ok(partial),
        }
    }
}

/// The rule of the format that a product of the right lengths breaks, if any.
fn damage(partial: &Partial) -> Option<&'static str> {
    let Partial { mantissa, exponents, faint, .. } = partial;
    let values = partial.offsets().map(|at| mantissa[at]).collect();
    let agrees = |&(at, x): &(usize, Number<f64>)| {
        let rounded = || x.over(partial.exponent_at(at));
        (0.5..1.0).contains(&x.mantissa.abs()) && mantissa.get(at).is_some_and(|&y| y == rounded())
    };
    if !(ScaledRows { values, exponents: exponents.clone() }).is_normalised() {
        Some("a largest mantissa is outside [0.5, 1)")
    } else if !faint.is_sorted_by(|one, next| one.0 < next.0) || !faint.iter().all(agrees) {
        Some("its faint entries are out of order, or disagree with its mantissas")
    } else if partial.factors == 0 && exponents.len() > 1 && !partial.is_identity() {
        Some("it has no factors, but is not the identity")
    } else {
        None
    }
}

impl<'de> Deserialize<'de> for Partial {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::read(deserializer)?.try_into().map_err(D::Error::custom)
    }
}

/// Reads the fields of either version.
struct AnyVersion;

impl<'de> Visitor<'de> for AnyVersion {
    type Value = Stored;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a partial product")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Stored, A::Error> {
        Stored::deserialize(MapAccessDeserializer::new(fields))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Stored, A::Error> {
        macro_rules! next {
            () => {
                fields
                    .next_element()?
                    .ok_or_else(|| A::Error::custom("the partial product is cut short"))?
            };
        }
        let version: Version = next!();
        let (side, size, factors) = (next!(), next!(), next!());
        let (mantissa, exponents, checksum) = (next!(), next!(), next!());
        let (rows, dtype, imaginary, faint) = match version {
            Version(1) => Default::default(),
            _ => (next!(), next!(), next!(), next!()),
        };
        Ok(Stored {
            version,
            side,
            size,
            factors,
            mantissa,
            exponents,
            checksum,
            rows,
            dtype,
            imaginary,
            faint,
        })
    }
}
