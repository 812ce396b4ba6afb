//! A batch of chains in host memory.

use burn::tensor::{DType, TensorData};
use rayon::prelude::*;

use super::float::{Float, narrow};
use super::{Rows, Strided, fold};
use crate::Side;

pub struct Chains<'a> {
    factors: Strided<'a>,
    indices: Option<Strided<'a>>,
    batch: &'a [usize],
}

impl<'a> Chains<'a> {
    pub fn new(
        mut factors: Strided<'a>,
        indices: Option<Strided<'a>>,
        batch: &'a [usize],
        side: Side,
    ) -> Self {
        if side == Side::Left {
            let rank = factors.strides.len();
            factors.strides.swap(rank - 2, rank - 1);
        }
        Self { factors, indices, batch }
    }

    /// The product of one chain. An index out of range gives NaN.
    pub fn product<T: Float>(&self, chain: usize) -> Rows<T> {
        let (size, (count, stride)) = (self.factors.axis(1).0, self.factors.axis(3));
        let origin = self.factors.origin(3, self.batch, chain);
        let read = |entry: usize, out: &mut [T]| {
            self.factors.read_matrix(origin + entry as isize * stride, out)
        };
        let Some(indices) = &self.indices else { return fold::product(&read, size, count) };

        let (first, (length, step)) = (indices.origin(1, self.batch, chain), indices.axis(1));
        let look_up = |at: usize, out: &mut [T]| match usize::try_from(
            indices.integer(first + at as isize * step),
        ) {
            Ok(entry) if entry < count => read(entry, out),
            _ => out.fill(T::nan()),
        };
        fold::product(&look_up, size, length)
    }

    /// Every chain's product, in the type that it was computed in, and the stored exponents if it is
    /// to be `scaled`.
    pub fn products(&self, scaled: bool, shape: Vec<usize>) -> (TensorData, Option<Vec<i32>>) {
        match self.factors.dtype {
            DType::F64 => self.products_in::<f64>(scaled, shape),
            _ => self.products_in::<f32>(scaled, shape),
        }
    }

    fn products_in<T: Float>(
        &self,
        scaled: bool,
        shape: Vec<usize>,
    ) -> (TensorData, Option<Vec<i32>>) {
        let (size, count) = (self.factors.axis(1).0, self.batch.iter().product::<usize>());
        let mut values = vec![T::zero(); count * size * size];
        let mut exponents = vec![0; count * size * 2];
        let slots = values.par_chunks_mut(size * size).zip(exponents.par_chunks_mut(size * 2));
        slots.enumerate().for_each(|(chain, (values, exponents))| {
            let product = self.product::<T>(chain);
            exponents
                .iter_mut()
                .zip(product.stored_exponents())
                .for_each(|(out, half)| *out = half);
            for (out, (row, exponent)) in values.chunks_exact_mut(size).zip(product.iter()) {
                let shift = if scaled { 0 } else { narrow(exponent) };
                out.iter_mut().zip(row).for_each(|(out, x)| *out = x.shifted(shift));
            }
        });
        (TensorData::new(values, shape), scaled.then_some(exponents))
    }
}
