//! What a walk asks of the rows that it pushes through a chain, whatever their semiring.

use burn_chain_ops::Options;

use crate::types::host::Float;

/// A square matrix, row-major.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    pub entries: &'a [T],
    /// Which of its chain's matrices it is, if the chain may use it again.
    pub key: Option<usize>,
}

/// Rows that each carry their own scale, and the scratch for their steps.
pub trait State: Sized + Send {
    type Entry: Float;
    type Scale: Copy;
    /// The rows alone.
    type Product: Send;

    /// The semiring's zero and one.
    const ZERO: f64;
    const ONE: f64;

    /// Makes a state of plain rows.
    fn of(values: Vec<Self::Entry>, options: &Options) -> Self;

    /// Makes a state of the first factor of a run, which is its own product.
    fn of_factor(values: Vec<Self::Entry>, options: &Options) -> Self {
        Self::of(values, options)
    }

    fn resume(product: Self::Product, options: &Options) -> Self;

    fn into_product(self) -> Self::Product;

    /// `early · late`.
    fn join(early: &Self::Product, late: &Self::Product, options: &Options) -> Self::Product;

    /// The values, and each row's scale: all that a checkpoint need keep.
    fn parts(&mut self) -> (&mut [Self::Entry], &mut [Self::Scale]);

    /// Writes the plain values, which may overflow or underflow.
    fn write<U: Float>(&self, out: &mut [U]);

    /// Multiplies by a square matrix.
    fn step(&mut self, factor: Factor<Self::Entry>);

    /// Multiplies by `diag(weights)`.
    fn weigh(&mut self, weights: &[Self::Entry]);

    /// Multiplies by `diag(2^exponents)`. A column with no exponent is zero, or is about to meet
    /// zeros.
    fn scale(&mut self, _exponents: impl Iterator<Item = Option<i64>>) {
        unreachable!("only real chains have scaled factors")
    }

    /// Adds plain rows.
    fn add(&mut self, _addends: &[Self::Entry]) {
        unreachable!("only real chains have a bias")
    }
}
