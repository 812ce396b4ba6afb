//! Joining two stretches of a chain.

use super::{ComputedIn, Partial, loss};
use crate::api::checks;
use crate::types::host::Extended;
use crate::types::host::extended::Joined;
use crate::types::host::number::Number;
use crate::types::{ChainError, Result};

const EXPONENT_OVERFLOW: ChainError = ChainError::Overflow { what: "exponent" };

impl Partial {
    /// The product of this stretch followed by `later`, computed in f64. If this one is a vector, so
    /// is the result.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let (a, b) = ([[1., 1.], [0., 1.]], [[1., 0.], [1., 1.]]);
    /// let table = Tensor::<Flex, 3>::from_data([a, b], &Default::default());
    /// let stretch = |indices: &[u8]| {
    ///     let mut stream = ChainStream::indexed(table.clone())?;
    ///     stream.push_indices(indices)?;
    ///     stream.partial()
    /// };
    /// assert_eq!(stretch(&[0, 0])?.then(&stretch(&[1])?)?, stretch(&[0, 0, 1])?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Cancellation
    ///
    /// Where the terms of this product cancel, it magnifies the stretches' rounding errors, and
    /// their factors are no longer at hand to do better. [`resume`](crate::ChainStream::resume) has
    /// no such limit, so prefer it when the stretches can be multiplied one after the other.
    ///
    /// A product loses `b` bits if its terms are `2^b·√d` times as large as their sums. The join is
    /// refused if it loses more than **26 bits, or 40 if both stretches were computed in f64**:
    ///
    /// - in one row or one column. An entry whose terms are all zero loses nothing.
    /// - or in a diagonal block, counting the stretches' own losses. A stretch that cancels when it
    ///   is squared, or joined in the other order, or joined without its leading direction, has
    ///   already lost digits in the same way, so the bits of those products are added.
    ///
    /// That refuses most cuts in a narrow filter of order 3 or more, and a cut between a matrix and
    /// its inverse from a condition of about 10^5 (10^7 in f64). Orthogonal and non-negative
    /// stretches always pass. Random ones with mixed signs may cancel by chance: in f32 a few joins
    /// in a million are refused, or up to one in a thousand if a stretch is joined to itself. A join
    /// that passes can still be less accurate than an unbroken stream. For a narrow filter it may be so by a
    /// thousand times, which in f32 can leave no correct digit.
    ///
    /// # Errors
    ///
    /// If `later` is a vector or has another size or side, or a count or exponent would pass 64 bits.
    /// [`ChainError::Cancellation`], as above.
    pub fn then(&self, later: &Partial) -> Result<Partial> {
        let (joined, lost) = self.joined(later)?;
        joined.unless_it_lost(lost)
    }

    /// The product of this stretch followed by `later`, and the bits that it lost.
    pub(super) fn joined(&self, later: &Partial) -> Result<(Partial, f64)> {
        checks::same_size("later", later.size(), self.size())?;
        checks::same_side("later", later.side, self.side)?;
        later.require_matrix("later", "only the first stretch of a chain can have a start")?;
        if self.is_identity() || later.is_identity() {
            return Ok((if later.is_identity() { self } else { later }.clone(), 0.0));
        }
        let (first, second) = (self.rows(), later.rows());
        let Joined { product, lost_bits } = times(&first, &second)?;
        let joined = self.advanced(&product, later.factors, later.computed_in)?;
        let lost = loss::of_join(&first, &second, lost_bits, loss::limit(joined.computed_in));
        Ok((joined, lost))
    }

    /// Refuses a joined product that lost too many bits.
    pub(super) fn unless_it_lost(self, bits: f64) -> Result<Partial> {
        let limit = loss::limit(self.computed_in);
        if bits > limit.into() {
            let lost = (bits.ceil() as u32).min(f64::MANTISSA_DIGITS);
            return Err(ChainError::Cancellation { lost, limit, remedy: "ChainStream::resume" });
        }
        Ok(self)
    }

    /// This stretch after some more `factors`, which took its rows to `rows`.
    pub(crate) fn advanced(
        &self,
        rows: &Extended<f64>,
        factors: u64,
        computed_in: ComputedIn,
    ) -> Result<Partial> {
        let overflow = ChainError::Overflow { what: "count of factors" };
        let count = self.factors.checked_add(factors).ok_or(overflow)?;
        let before = if self.factors == 0 { computed_in } else { self.computed_in };
        Ok(Self::new(rows, count, self.side, before.min(computed_in)))
    }
}

/// `early · later`, whose exponents may take all of their 64 bits.
pub fn times(early: &Extended<f64>, later: &Extended<f64>) -> Result<Joined<f64>> {
    if let Some(joined) = early.times(later) {
        return Ok(joined);
    }
    // The product needs spare bits, so the exponents are brought near zero for it.
    let tops = early.to_rows().exponents;
    let scales = later.numbers().filter_map(Number::scale).map(i128::from);
    let middle = (scales.clone().min().unwrap_or(0) + scales.max().unwrap_or(0)) / 2;
    let early = rescaled(early, |row| -i128::from(tops[row]))?;
    let joined = early.times(&rescaled(later, |_| -middle)?).ok_or(EXPONENT_OVERFLOW)?;
    Ok(Joined {
        product: rescaled(&joined.product, |row| middle + i128::from(tops[row]))?,
        ..joined
    })
}

/// Multiplies each row by two to the power that `shift` gives for it.
pub fn rescaled(rows: &Extended<f64>, shift: impl Fn(usize) -> i128) -> Result<Extended<f64>> {
    let exponent = |(at, x): (usize, Number<f64>)| {
        let moved = x.scale().map_or(0, |own| i128::from(own) + shift(at / rows.size));
        i64::try_from(moved).map_err(|_| EXPONENT_OVERFLOW)
    };
    let exponents = rows.numbers().enumerate().map(exponent).collect::<Result<_>>()?;
    Ok(Extended { mantissas: rows.mantissas.clone(), exponents, size: rows.size })
}
