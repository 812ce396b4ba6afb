//! The stored form of a [`ComplexPartial`]: that of a `Partial`, with an imaginary part.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Exact, Stored};
use crate::api::partial::{ComplexPartial, oriented};
use crate::types::host::Extended;
use crate::types::host::number::Number;

impl From<ComplexPartial> for Stored {
    fn from(product: ComplexPartial) -> Self {
        let lines = Stored::from(product.lines.clone());
        let part = |part: usize| product.offsets().map(move |at| at + part);
        let mantissas = |which| part(which).map(|at| Exact(lines.mantissa[at].0)).collect();
        let faint = (0..).zip(part(0).chain(part(1))).filter_map(|(offset, at)| {
            let found = lines.faint.binary_search_by_key(&(at as u64), |faint| faint.0).ok()?;
            let (_, Exact(mantissa), exponent) = lines.faint[found];
            Some((offset, Exact(mantissa), exponent))
        });
        let (mantissa, imaginary, faint) = (mantissas(0), mantissas(1), faint.collect());
        let (side, size) = (product.side.into(), product.size() as u64);
        let stored = Self { side, size, mantissa, imaginary, faint, ..lines };
        Self { checksum: stored.digest(), ..stored }
    }
}

impl TryFrom<Stored> for ComplexPartial {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let (computed_in, side) = (stored.supported()?, stored.side());
        let (entries, found) = (stored.mantissa.len(), stored.imaginary.len());
        if found != entries {
            return Err(format!(
                "the partial product has {found} mantissas in `imaginary`, expected {entries}; a real \
                 one loads as a `Partial`"
            ));
        }
        let (rows, size) = (stored.exponents.len(), stored.size as usize);
        let in_lines = |offset| 2 * oriented(offset % entries, rows, side) + offset / entries;
        let mut parts = vec![Number::new(0.0, 0); 2 * entries];
        for (offset, Exact(mantissa)) in stored.mantissa.iter().chain(&stored.imaginary).enumerate()
        {
            let at = in_lines(offset);
            parts[at] = Number::new(*mantissa, stored.exponents[at / (2 * size)]);
        }
        for &(offset, Exact(mantissa), exponent) in &stored.faint {
            if offset < parts.len() as u64 {
                parts[in_lines(offset as usize)] = Number::new(mantissa, exponent);
            }
        }
        let lines = Extended::from_numbers(parts.into_iter(), 2 * size);
        let product = Self::new(&lines, stored.factors, side, computed_in);
        // A product has one stored form, so fields that break any of its rules are not written back the same.
        if [stored.digest(), Stored::from(product.clone()).checksum] != [stored.checksum; 2] {
            let damage = "it does not match its checksum, or its mantissas and exponents disagree";
            return Err(format!("the partial product is damaged: {damage}"));
        }
        Ok(product)
    }
}

impl<'de> Deserialize<'de> for ComplexPartial {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::read(deserializer)?.try_into().map_err(D::Error::custom)
    }
}
