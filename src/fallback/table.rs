//! A batch of tables, and the factors that indices pick from them.

use core::ops::Range;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Int, Tensor, TensorMetadata};

use super::batch::{Batch, fill, reshape, window};
use super::{CHAINS, ENTRIES};

/// The most indices in one `select`. Its backward pass adds repeats in order into one accumulator,
/// whose error grows with their number.
const SELECT_BLOCK: usize = 1 << 12;

pub struct Table<B: Backend> {
    /// Every table of the batch, end to end along the first axis.
    matrices: Tensor<B, 5>,
    /// `k`.
    len: usize,
    /// Where each chain's table begins.
    origins: Tensor<B, 5, Int>,
    indices: IntTensor<B>,
}

impl<B: Backend> Table<B> {
    pub fn new(table: FloatTensor<B>, indices: IntTensor<B>, batch: &Batch) -> Self {
        let shape = table.shape().to_vec();
        let (own_batch, &[len, size, _]) =
            shape.split_last_chunk().expect("a table has three axes");
        let count = own_batch.iter().product::<usize>() * len;
        let device = B::float_device(&table);
        let origins = B::int_arange_step(0..count as i64, len, &device, DType::I32.into());
        let origins = reshape::<B, Int>(origins, [own_batch, &[1]].concat());
        let matrices =
            Batch::new(own_batch).floats::<B>(table, &[len, size, size], [len, size, 1, size]);
        Self {
            matrices: matrices.reshape([count, 1, size, 1, size]),
            len,
            origins: batch.integers(origins, &[1], count),
            indices,
        }
    }

    /// The factors at some positions, with NaN for an index out of range.
    pub fn gather(&self, batch: &Batch, positions: &Range<usize>) -> Tensor<B, 5> {
        let part = B::int_slice(self.indices.clone(), &window(&self.indices, 0, positions));
        let indices = batch.integers::<B>(part, &[positions.len()], self.len);
        let stray = indices.clone().lower_elem(0);
        let count = batch.chains() * positions.len();
        let entries = (indices.clamp_min(0) + self.origins.clone()).reshape([count]);
        let blocks = (0..count).step_by(SELECT_BLOCK).map(|first| {
            let block = entries.clone().narrow(0, first, SELECT_BLOCK.min(count - first));
            self.matrices.clone().select(CHAINS, block)
        });
        let size = self.matrices.dims()[ENTRIES];
        let matrices = Tensor::cat(blocks.collect(), CHAINS);
        fill(
            matrices.reshape([batch.chains(), positions.len(), size, 1, size]),
            Some(&stray),
            f64::NAN,
        )
    }
}
