//! The sizes by which a join is judged.
//!
//! A *line* is a row of a state, or its part in the columns of one diagonal block of a run's
//! product. Blocks have lines of their own so that a large column cannot hide them. Sizes are
//! 2-norms, as independent rounding errors add, so an orthogonal product cancels nothing.

use crate::types::host::cancellation::blocks;
use crate::types::host::number::{Number, extent};
use crate::types::host::rational::is_rational;
use crate::types::host::{Extended, Float};

/// An entry this many powers of two below the largest adds nothing to a norm.
const NEGLIGIBLE: i64 = 40;

/// The size of each line of a state.
pub type Sizes = Vec<Number<f64>>;

/// The lines of the states that a product gives.
pub struct Lines(Vec<Band>);

/// Some columns of the product.
struct Band {
    columns: Vec<usize>,
    /// The rows that are not zero there, and their norms.
    rows: Vec<(usize, Number<f64>)>,
}

impl Lines {
    pub fn of<T: Float>(product: &Extended<T>) -> Self {
        let size = product.size;
        let mut bands = vec![Vec::new(); size];
        blocks(product).into_iter().enumerate().for_each(|(at, block)| bands[block].push(at));
        bands.retain(|columns| !columns.is_empty());
        if bands.len() > 1 {
            bands.push((0..size).collect());
        }
        let band = |columns: Vec<usize>| {
            let norms = (0..size).map(|row| norm_in(product, row, &columns)).enumerate();
            Band { rows: norms.filter(|(_, norm)| norm.mantissa != 0.0).collect(), columns }
        };
        Self(bands.into_iter().map(band).collect())
    }

    /// The norm of each line of a state.
    pub fn norms<T: Float>(&self, state: &Extended<T>) -> Sizes {
        self.each(state, |row, band| norm_in(state, row, &band.columns))
    }

    /// For each line of `state · product`, the norm of all the terms of its sums.
    pub fn terms<T: Float>(&self, state: &Extended<T>) -> Sizes {
        self.each(state, |row, band| {
            norm(band.rows.iter().map(|&(term, by)| {
                let x = widened(state.at(row * state.size + term));
                Number { mantissa: x.mantissa * by.mantissa, exponent: x.exponent + by.exponent }
            }))
        })
    }

    /// Whether any line of a state [is rational](is_rational).
    pub fn any_rational<T: Float>(&self, state: &Extended<T>) -> bool {
        let line = |row: usize, band: &Band| {
            is_rational(
                band.columns.iter().map(|column| widened(state.at(row * state.size + column))),
            )
        };
        (0..state.rows()).any(|row| self.0.iter().any(|band| line(row, band)))
    }

    fn each<T: Float>(
        &self,
        state: &Extended<T>,
        size: impl Fn(usize, &Band) -> Number<f64>,
    ) -> Sizes {
        let lines = (0..state.rows()).flat_map(|row| self.0.iter().map(move |band| (row, band)));
        lines.map(|(row, band)| size(row, band)).collect()
    }
}

/// The greatest `log2(above / below)` over the lines. Those that are zero above, or not finite,
/// do not count.
pub fn most_bits(above: &Sizes, below: &Sizes) -> f64 {
    let counted =
        above.iter().zip(below).filter(|(x, y)| x.scale().is_some() && y.mantissa.is_finite());
    let bits =
        counted.map(|(x, y)| (x.exponent - y.exponent) as f64 + (x.mantissa / y.mantissa).log2());
    bits.fold(f64::NEG_INFINITY, f64::max)
}

/// Multiplies each line's sizes.
pub fn times(first: &Sizes, second: &Sizes) -> Sizes {
    first.iter().zip(second).map(|(&x, &y)| x * y).collect()
}

fn norm_in<T: Float>(matrix: &Extended<T>, row: usize, columns: &[usize]) -> Number<f64> {
    norm(columns.iter().map(|column| widened(matrix.at(row * matrix.size + column))))
}

fn widened<T: Float>(Number { mantissa, exponent }: Number<T>) -> Number<f64> {
    Number { mantissa: mantissa.elem(), exponent }
}

/// The 2-norm of numbers whose mantissas are within a few powers of two of 1.
fn norm(numbers: impl Iterator<Item = Number<f64>> + Clone) -> Number<f64> {
    let (_, top) = extent(numbers.clone()).unwrap_or_default();
    let over = |x: Number<f64>| x.mantissa.shifted((x.exponent - top).clamp(-NEGLIGIBLE, 0) as i32);
    Number::new(numbers.map(over).map(|x| x * x).sum::<f64>().sqrt(), top)
}
