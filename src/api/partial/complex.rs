//! The product of part of a complex chain, on the host.

use super::logs::{NO_TRACE, require_rows, sum};
use super::{ComputedIn, Partial, oriented, stored};
use crate::types::host::Extended;
use crate::types::host::number::Number;
use crate::types::{ChainError, Result, Side};

/// A [`Partial`] with complex entries. `burn-chain product` writes one for complex factors, and
/// [`Partial::to_complex`] makes one, with an example. It can be stored with any serde format, and
/// comes back bit for bit.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[serde(into = "stored::Stored")]
pub struct ComplexPartial {
    /// The rows (the columns, on the left), in which each real part is followed by its imaginary part.
    /// They are twice as long as the product's, so this is never handed out.
    pub(super) lines: Partial,
    pub(super) side: Side,
}

impl Partial {
    /// Reads a product of real forms as the complex product that it stands for. That is how to stream a
    /// complex chain, at twice the arithmetic of a [`ComplexChain`](crate::ComplexChain).
    ///
    /// In a factor's real form, each entry a + bi is the block `[[a, -b], [b, a]]`. In a
    /// [start](crate::ChainStream::start) it is that block's first row, or its first column with
    /// [`Side::Left`]. Only that row or column of each block is read here.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// use burn_chain::{ChainStream, ComplexPartial};
    ///
    /// // The one factor is 1 + 2i, whose cube is -11 - 2i.
    /// let table = Tensor::<Flex, 3>::from_data([[[1., -2.], [2., 1.]]], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?;
    /// stream.push_indices(&[0; 3])?;
    /// let saved = serde_json::to_string(&stream.partial()?.to_complex()?)?;
    ///
    /// let cube: ComplexPartial = serde_json::from_str(&saved)?;
    /// assert_eq!((cube.factors(), cube.size(), cube.exponents()), (3, 1, &[4][..]));
    /// assert_eq!(cube.entries(), [[(-11. / 16., 4), (-0.5, 2)]]);
    /// assert!((cube.log_sum() - 1.5 * 5f64.ln()).abs() < 1e-12);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the size is odd.
    pub fn to_complex(&self) -> Result<ComplexPartial> {
        let (rows, size) = (self.rows(), self.size());
        if size % 2 == 1 {
            let expected = "an even size: each complex entry takes a 2×2 block".into();
            return Err(ChainError::Shape { argument: "self", found: vec![size], expected });
        }
        let parts = (0..rows.rows()).step_by(2).flat_map(|row| rows.row(row).enumerate());
        let negated = |at: usize| at % 2 == 1 && self.side == Side::Right;
        let parts = parts.map(|(at, x)| if negated(at) { Number::new(0.0, 0) - x } else { x });
        let lines = Extended::from_numbers(parts, size);
        Ok(ComplexPartial::new(&lines, self.factors, self.side, self.computed_in))
    }
}

impl ComplexPartial {
    pub(super) fn new(
        lines: &Extended<f64>,
        factors: u64,
        side: Side,
        computed_in: ComputedIn,
    ) -> Self {
        Self { lines: Partial::new(lines, factors, Side::Right, computed_in), side }
    }

    /// The offset in `lines` of each entry's real part, row-major.
    pub(super) fn offsets(&self) -> impl Iterator<Item = usize> + Clone {
        let (rows, side) = (self.lines.exponents.len(), self.side);
        (0..rows * self.size()).map(move |at| 2 * oriented(at, rows, side))
    }

    fn numbers(&self) -> Vec<[Number<f64>; 2]> {
        let parts = self.lines.numbers();
        self.offsets().map(|at| [parts[at], parts[at + 1]]).collect()
    }

    /// The number of factors in the product.
    pub fn factors(&self) -> u64 {
        self.lines.factors
    }

    /// The rows, and the columns, of the matrix; or the entries of the vector.
    pub fn size(&self) -> usize {
        self.lines.size() / 2
    }

    /// Where each later factor multiplied.
    pub fn side(&self) -> Side {
        self.side
    }

    /// The power of two of the largest part, real or imaginary, in each row (each column, with
    /// [`Side::Left`]). A vector has only one.
    pub fn exponents(&self) -> &[i64] {
        &self.lines.exponents
    }

    /// Each entry's real and imaginary part, row-major, as [`Partial::entries`] gives a number.
    pub fn entries(&self) -> Vec<[(f64, i64); 2]> {
        self.numbers().into_iter().map(|parts| parts.map(|x| (x.mantissa, x.exponent))).collect()
    }

    /// The natural logarithm of the modulus of the sum of all entries.
    pub fn log_sum(&self) -> f64 {
        self.log_sum_of_every(1)
    }

    /// The natural logarithm of the trace's modulus.
    ///
    /// # Errors
    ///
    /// If this is a vector. One of size 1 is a matrix too, and has a trace.
    pub fn log_trace(&self) -> Result<f64> {
        require_rows("self", self.exponents().len(), self.size(), NO_TRACE)?;
        Ok(self.log_sum_of_every(self.size() + 1))
    }

    fn log_sum_of_every(&self, step: usize) -> f64 {
        let numbers = self.numbers();
        let [real, imaginary] =
            [0, 1].map(|part| sum(numbers.iter().step_by(step).map(|x| x[part]).collect()));
        let base = real.scale().max(imaginary.scale()).unwrap_or(0);
        Number::new(real.over(base).hypot(imaginary.over(base)), base).log_abs()
    }
}
