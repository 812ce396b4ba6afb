//! A scaled matrix on the host, to compare values beyond f64's range.

use std::fmt::Debug;

use crate::prelude::*;

/// Row r is that of `mantissa` times 2^`exponents[r]`.
///
/// A result of [`Side::Left`] is transposed as it is read, so the product of
/// [`mirrored`](super::mirrored) factors reads the same on both sides.
#[derive(Clone, Debug)]
pub struct ScaledMatrix {
    pub mantissa: Matrix,
    pub exponents: Vec<i64>,
}

impl ScaledMatrix {
    /// `matrix` with row r times 2^`shifts[r]`, in normal form.
    pub fn new(matrix: &Matrix, shifts: &[i64]) -> Self {
        let mut mantissa = matrix.clone();
        let rows = mantissa.entries.chunks_mut(matrix.size);
        let exponents = rows.zip(shifts).map(|(row, shift)| {
            let largest = largest(row);
            let exponent = i64::from(libm::frexp(largest).1);
            let scale = two_to(-exponent);
            row.iter_mut().for_each(|entry| *entry *= scale);
            if largest == 0.0 { 0 } else { exponent + shift }
        });
        let exponents = exponents.collect();
        Self { mantissa, exponents }
    }

    /// `matrix` in normal form.
    pub fn plain(matrix: &Matrix) -> Self {
        Self::new(matrix, &vec![0; matrix.size])
    }

    pub fn of(partial: &Partial) -> Self {
        let mantissas = Matrix::split(partial.size(), partial.mantissa());
        assert_eq!(partial.mantissa().len(), partial.size().pow(2), "the mantissa's length");
        Self::pair(&mantissas, partial.exponents(), partial.side()).remove(0)
    }

    /// A matrix for each mantissa, with its share of the exponents.
    pub fn pair(mantissas: &[Matrix], exponents: &[i64], side: Side) -> Vec<Self> {
        let size = mantissas[0].size;
        assert_eq!(exponents.len(), mantissas.len() * size, "expected one exponent a row");
        let pairs = mantissas.iter().zip(exponents.chunks(size));
        pairs.map(|(rows, own)| Self { mantissa: rows.on(side), exponents: own.into() }).collect()
    }

    /// The value with row r divided by 2^`shifts[r]`. Asserts the normal form.
    #[track_caller]
    pub fn unshifted(&self, shifts: &[i64]) -> Matrix {
        for (row, &exponent) in self.exponents.iter().enumerate() {
            let largest = largest(self.mantissa.row(row));
            assert!(
                (0.5..1.0).contains(&largest) || (largest == 0.0 && exponent == 0),
                "row {row} is not normal: its largest entry is {largest:e} × 2^{exponent}",
            );
        }
        let scales: Vec<_> =
            self.exponents.iter().zip(shifts).map(|(own, shift)| two_to(own - shift)).collect();
        Matrix::from_fn(scales.len(), |row, column| self.mantissa.at(row, column) * scales[row])
    }

    #[track_caller]
    pub fn value(&self) -> Matrix {
        self.unshifted(&vec![0; self.mantissa.size])
    }
}

fn largest(row: &[f64]) -> f64 {
    row.iter().fold(0.0, |largest, entry| entry.abs().max(largest))
}

#[track_caller]
pub fn assert_scaled(got: &ScaledMatrix, expected: &ScaledMatrix, case: &dyn Debug) {
    assert_exact(&got.mantissa, &expected.mantissa, case);
    assert_eq!(got.exponents, expected.exponents, "{case:?}: the exponents");
}

/// Asserts that a partial is exactly `expected`, the product of `factors` factors.
#[track_caller]
pub fn assert_partial(got: &Partial, expected: &Matrix, factors: usize, case: &dyn Debug) {
    assert_eq!(got.factors(), factors as u64, "{case:?}: the number of factors");
    assert_scaled(&ScaledMatrix::of(got), &ScaledMatrix::plain(&expected.on(got.side())), case);
}

#[track_caller]
pub fn assert_same_partial(got: &Partial, expected: &Partial, case: &dyn Debug) {
    let outline = |partial: &Partial| (partial.factors(), partial.size(), partial.side());
    assert_eq!(outline(got), outline(expected), "{case:?}");
    assert_eq!(got.exponents(), expected.exponents(), "{case:?}: the exponents");
    assert_same_bits(got.mantissa(), expected.mantissa(), case);
}
