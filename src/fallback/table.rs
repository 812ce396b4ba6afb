//! A batch of tables, and the factors that indices pick from them.

use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Int, Tensor, TensorMetadata};

use super::batch::{Batch, fill, reshape, window};
use super::{CHAINS, ENTRIES};
use crate::types::tensor::float;

/// The most indices in one `select`. Its backward pass adds repeats in order into one accumulator,
/// whose error grows with their number.
const SELECT_BLOCK: usize = 1 << 12;

/// Indices into the tables of a batch, which lie end to end along the first axis of one tensor.
pub struct Indices<B: Backend> {
    /// `k`.
    len: usize,
    /// Where each chain's table begins.
    origins: Tensor<B, 5, Int>,
    indices: IntTensor<B>,
}

impl<B: Backend> Indices<B> {
    /// Lays the tables end to end, and returns them with the indices.
    pub fn new(
        table: FloatTensor<B>,
        indices: IntTensor<B>,
        batch: &Batch,
    ) -> (FloatTensor<B>, Self) {
        let shape = table.shape().to_vec();
        let (own_batch, &[len, size, _]) =
            shape.split_last_chunk().expect("a table has three axes");
        let count = own_batch.iter().product::<usize>() * len;
        let device = B::float_device(&table);
        let origins = B::int_arange_step(0..count as i64, len, &device, DType::I32.into());
        let origins = reshape::<B, Int>(origins, [own_batch, &[1]].concat());
        let matrices =
            Batch::new(own_batch).floats::<B>(table, &[len, size, size], [len, size, 1, size]);
        let tables = matrices.reshape([count, 1, size, 1, size]).into_primitive().tensor();
        (tables, Self { len, origins: batch.integers(origins, &[1], count), indices })
    }

    /// The factors at some positions, with NaN for an index out of range.
    pub fn gather(
        &self,
        tables: &FloatTensor<B>,
        batch: &Batch,
        positions: &Range<usize>,
    ) -> Tensor<B, 5> {
        let part = B::int_slice(self.indices.clone(), &window(&self.indices, 0, positions));
        let indices = batch.integers::<B>(part, &[positions.len()], self.len);
        let out_of_range = indices.clone().lower_elem(0);
        let count = batch.chains() * positions.len();
        let entries = (indices.clamp_min(0) + self.origins.clone()).reshape([count]);
        let blocks = (0..count).step_by(SELECT_BLOCK).map(|first| {
            let block = entries.clone().narrow(0, first, SELECT_BLOCK.min(count - first));
            float::<B, 5>(tables.clone()).select(CHAINS, block)
        });
        let size = tables.shape()[ENTRIES];
        let matrices = Tensor::cat(blocks.collect(), CHAINS);
        let matrices = matrices.reshape([batch.chains(), positions.len(), size, 1, size]);
        fill(matrices, Some(&out_of_range), f64::NAN)
    }
}
