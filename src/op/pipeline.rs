//! How a stream's blocks reach a backend.

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{TensorData, TensorMetadata};
use burn_chain_ops::{ChainSpec, Entries, Factors, Indices, Options, Yield};

use super::{ChainBackend, Results};
use crate::types::host::Extended;
use crate::types::tensor::{read_floats, read_integers, untracked};
use crate::types::{Precision, Result, Side};

/// Waits for a block that was started, and gives its entries. Each vector of a batch is a row.
pub type Running = Box<dyn FnOnce() -> Result<Extended<f64>> + Send>;

/// Multiplies block after block of host indices into one table, one block behind its caller.
pub trait Pipeline: Send {
    /// Starts on a block of one or more valid indices, and returns the product of the block before.
    /// It is `full` unless it is the stream's tail.
    fn push(
        &mut self,
        indices: &Indices,
        full: bool,
        precision: Precision,
    ) -> Result<Option<Extended<f64>>>;

    /// The indices in the next full block, if the stream's first had `least`.
    fn block(&self, least: usize) -> usize {
        least
    }

    /// Waits for the product of the block that was started, if any was.
    fn finish(&mut self) -> Result<Option<Extended<f64>>>;
}

/// A pipeline that runs each block as an ordinary call of the chain op.
pub struct PlainPipeline<B: Backend> {
    table: FloatTensor<B>,
    side: Side,
    running: Option<Running>,
}

impl<B: Backend> PlainPipeline<B> {
    pub fn new(table: FloatTensor<B>, side: Side) -> Self {
        // A stream has no gradients, so its blocks must not build a graph.
        Self { table: untracked::<B>(table), side, running: None }
    }
}

impl<B: ChainBackend> Pipeline for PlainPipeline<B> {
    fn push(
        &mut self,
        indices: &Indices,
        _full: bool,
        precision: Precision,
    ) -> Result<Option<Extended<f64>>> {
        let product = Options::new(&[], indices.len(), self.table.shape()[2]);
        let (transposed, fast) = (self.side == Side::Left, precision == Precision::Fast);
        let options = Options { transposed, fast, result: Yield::Scaled, ..product };
        let indices = TensorData::new(indices.widened(0..indices.len()), [indices.len()]);
        let indices = B::int_from_data(indices, &B::float_device(&self.table));
        let factors = Factors::Table { table: self.table.clone(), indices };
        let started = B::chain_block(ChainSpec::of(factors, options))?;
        self.running.replace(started).map(|wait| wait()).transpose()
    }

    fn finish(&mut self) -> Result<Option<Extended<f64>>> {
        self.running.take().map(|wait| wait()).transpose()
    }
}

/// Waits for a scaled real result, and reads its entries back. Each vector of a batch is a row.
pub fn read_entries<B: Backend>(product: Results<B>) -> Result<Extended<f64>> {
    let Entries { mantissas, exponents, .. } = product.entries.expect("it is scaled and real");
    let size = mantissas.shape()[1];
    let mantissas = read_floats::<B>(mantissas)?;
    let stored: Vec<i32> = read_integers::<B>(exponents)?.iter().collect();
    Ok(Extended::from_stored(&mantissas.iter().collect::<Vec<_>>(), &stored, size))
}
