//! How a stream's blocks reach a backend.

use burn::tensor::TensorMetadata;
use burn::tensor::backend::Backend;
use burn_chain_ops::{Entries, Indices};

use super::Results;
use crate::types::host::Extended;
use crate::types::tensor::{read_floats, read_integers};
use crate::types::{Precision, Result};

/// A block's result.
pub struct Finished {
    /// Each vector of a batch is a row.
    pub rows: Extended<f64>,
    /// Whether a device found that its factors cancel. A product is then only as good as the plain loop from
    /// the identity, which may be far worse than the loop from a stream's state.
    pub cancelled: bool,
}

/// Waits for a block that was started.
pub type Running = Box<dyn FnOnce() -> Result<Finished> + Send>;

/// Multiplies block after block of host indices into one table, one block behind its caller.
pub trait Pipeline: Send {
    /// Starts on a block of one or more valid indices, and returns the product of the block before.
    /// It is `full` unless it is the stream's tail.
    fn push(
        &mut self,
        indices: &Indices,
        full: bool,
        precision: Precision,
    ) -> Result<Option<Finished>>;

    /// The indices in the next full block, if the stream's first had `least`.
    fn block(&self, least: usize) -> usize;

    /// Waits for the product of the block that was started, if any was.
    fn finish(&mut self) -> Result<Option<Finished>>;
}

/// Waits for a scaled real result, and reads its entries back. Each vector of a batch is a row.
pub fn read_entries<B: Backend>(product: Results<B>) -> Result<Extended<f64>> {
    let Entries { mantissas, exponents, .. } = product.entries.expect("it is scaled and real");
    let size = mantissas.shape()[1];
    let mantissas = read_floats::<B>(mantissas)?;
    let stored: Vec<i32> = read_integers::<B>(exponents)?.iter().collect();
    Ok(Extended::from_stored(&mantissas.iter().collect::<Vec<_>>(), &stored, size))
}
