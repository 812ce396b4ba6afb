//! How a stream's blocks of indices reach a backend.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{Int, Tensor, TensorData, TensorMetadata};
use burn_chain_ops::{ChainSpec, Factors, Options, Yield};

use super::{ChainBackend, Results};
use crate::types::host::ScaledRows;
use crate::types::tensor::{float, untracked};
use crate::types::{ChainError, Precision, Result, Side};

/// Multiplies block after block of host indices into one table, one block behind its caller.
pub trait Pipeline: Send {
    /// Starts on a block of one or more valid indices, and returns the product of the block before.
    fn push(&mut self, indices: &[u32], precision: Precision) -> Result<Option<ScaledRows<f64>>>;

    /// Waits for the product of the block that was started, if any was.
    fn finish(&mut self) -> Result<Option<ScaledRows<f64>>>;
}

/// A pipeline that runs each block as an ordinary call of the chain op.
pub struct PlainPipeline<B: Backend> {
    table: FloatTensor<B>,
    side: Side,
    running: Option<Results<B>>,
}

impl<B: Backend> PlainPipeline<B> {
    pub fn new(table: FloatTensor<B>, side: Side) -> Self {
        // A stream has no gradients, so its blocks must not build a graph.
        Self { table: untracked::<B>(table), side, running: None }
    }
}

impl<B: ChainBackend> Pipeline for PlainPipeline<B> {
    fn push(&mut self, indices: &[u32], precision: Precision) -> Result<Option<ScaledRows<f64>>> {
        let product = Options::new(&[], indices.len(), self.table.shape()[2]);
        let (transposed, fast) = (self.side == Side::Left, precision == Precision::Fast);
        let options = Options { transposed, fast, result: Yield::Scaled, ..product };
        // A valid index is below 2^31, so it has the same bits as an `i32`.
        let indices =
            TensorData::new(bytemuck::cast_slice::<_, i32>(indices).to_vec(), [indices.len()]);
        let indices = B::int_from_data(indices, &B::float_device(&self.table));
        let factors = Factors::Table { table: self.table.clone(), indices };
        let started = B::chain_run(ChainSpec::of(factors, options))?;
        self.running.replace(started).map(read_rows::<B>).transpose()
    }

    fn finish(&mut self) -> Result<Option<ScaledRows<f64>>> {
        self.running.take().map(read_rows::<B>).transpose()
    }
}

/// Waits for one scaled matrix, and reads it back.
pub fn read_rows<B: Backend>(product: Results<B>) -> Result<ScaledRows<f64>> {
    let stored = Tensor::<B, 2, Int>::from_primitive(product.exponents.expect("it is scaled"));
    let values = float::<B, 2>(product.values).try_into_data().map_err(ChainError::device)?;
    let stored: Vec<i32> = stored.try_into_data().map_err(ChainError::device)?.iter().collect();
    Ok(ScaledRows::from_stored(values.iter().collect(), &stored))
}
