//! A stream's input buffers, one for indices and one for whole factors. Each holds back what does
//! not fill a block, so that blocks start at the same positions whatever the sizes of the pushes.

use burn::tensor::Tensor;
use burn_chain_ops::Yield;

use super::Index;
use crate::api::chain::{Chain, Vectors};
use crate::api::partial::Partial;
use crate::op::{ChainBackend, Pipeline, Results, read_rows};
use crate::types::host::ScaledRows;
use crate::types::{Precision, Result, Side, scalar};

/// The fewest and the most indices in a block.
const INDEX_BLOCK: [u64; 2] = [1 << 8, 1 << 22];
/// The size of a block of factors, before burn pads its rows.
const FACTOR_BLOCK_BYTES: u64 = 256 << 20;
/// Small pushes are joined when this many wait, to bound the number of live tensors.
const MOST_PIECES: usize = 256;

/// Multiplies `done` by the product of a block of `factors`, if one has finished.
fn join(done: &mut Partial, block: Option<ScaledRows<f64>>, factors: usize) -> Result<()> {
    if let Some(rows) = block {
        *done = done.then(&Partial::new(rows, factors as u64, done.side()))?;
    }
    Ok(())
}

/// The indices in a block, for factors of `size`.
pub fn index_block<B: ChainBackend>(size: usize) -> usize {
    let block = B::CHAIN_BLOCK_WORK / (size as u64).saturating_pow(3);
    1 << block.clamp(INDEX_BLOCK[0], INDEX_BLOCK[1]).ilog2()
}

pub struct IndexBuffer {
    pipeline: Box<dyn Pipeline>,
    block: usize,
    pub held: Vec<u32>,
}

impl IndexBuffer {
    pub fn new<B: ChainBackend>(table: Tensor<B, 3>, side: Side) -> Self {
        let block = index_block::<B>(table.dims()[2]);
        let pipeline = B::chain_pipeline(table.into_primitive().tensor(), side);
        Self { pipeline, block, held: Vec::new() }
    }

    pub fn push<I: Index>(
        &mut self,
        mut indices: &[I],
        done: &mut Partial,
        precision: Precision,
    ) -> Result<()> {
        while !indices.is_empty() {
            let (piece, rest) = indices.split_at(indices.len().min(self.block - self.held.len()));
            I::append(piece, &mut self.held);
            indices = rest;
            if self.held.len() == self.block {
                join(done, self.pipeline.push(&self.held, precision)?, self.block)?;
                self.held.clear();
            }
        }
        Ok(())
    }

    /// Waits for the running block, and multiplies `done` by it. Returns `done` times what is held
    /// back, which stays held.
    pub fn settle(&mut self, done: &mut Partial, precision: Precision) -> Result<Partial> {
        if self.held.is_empty() {
            join(done, self.pipeline.finish()?, self.block)?;
            return Ok(done.clone());
        }
        join(done, self.pipeline.push(&self.held, precision)?, self.block)?;
        let mut whole = done.clone();
        join(&mut whole, self.pipeline.finish()?, self.held.len())?;
        Ok(whole)
    }
}

pub struct FactorBuffer<B: ChainBackend> {
    pub block: usize,
    held: Vec<Tensor<B, 3>>,
    running: Option<Results<B>>,
}

impl<B: ChainBackend> FactorBuffer<B> {
    /// A buffer for factors like `first`.
    pub fn new(first: &Tensor<B, 3>) -> Self {
        // Padding may double a block, and it must fit in one buffer.
        let largest =
            B::chain_limits(&first.device()).map_or(u64::MAX, |limits| limits.buffer_bytes / 4);
        let matrix = first.dims()[2].pow(2) * scalar(first.dtype()).accumulator().bytes();
        let block = (FACTOR_BLOCK_BYTES.min(largest) as usize / matrix / 2 * 2).max(2);
        Self { block, held: Vec::new(), running: None }
    }

    fn held_len(&self) -> usize {
        self.held.iter().map(|piece| piece.dims()[0]).sum()
    }

    /// Joins the held pieces into one.
    fn gather(&mut self) -> Tensor<B, 3> {
        if self.held.len() > 1 {
            self.held = vec![Tensor::cat(std::mem::take(&mut self.held), 0)];
        }
        self.held[0].clone()
    }

    fn start(&mut self, side: Side, precision: Precision) -> Result<Results<B>> {
        let chain = Chain::new(self.gather()).side(side).precision(precision);
        chain.run(Vectors::NONE, Yield::Scaled, 2)
    }

    pub fn push(
        &mut self,
        factors: Tensor<B, 3>,
        done: &mut Partial,
        precision: Precision,
    ) -> Result<()> {
        let (mut at, length) = (0, factors.dims()[0]);
        while at < length {
            let room = self.block - self.held_len();
            let count = room.min(length - at);
            self.held.push(if count == length {
                factors.clone()
            } else {
                factors.clone().narrow(0, at, count)
            });
            at += count;
            if count == room {
                // A read waits for everything before it, so the last block is read before this
                // starts.
                let finished = self.running.take().map(read_rows::<B>).transpose()?;
                self.running = Some(self.start(done.side(), precision)?);
                self.held.clear();
                join(done, finished, self.block)?;
            } else if self.held.len() == MOST_PIECES {
                self.gather();
            }
        }
        Ok(())
    }

    /// As [`IndexBuffer::settle`].
    pub fn settle(&mut self, done: &mut Partial, precision: Precision) -> Result<Partial> {
        join(done, self.running.take().map(read_rows::<B>).transpose()?, self.block)?;
        let mut whole = done.clone();
        if !self.held.is_empty() {
            let block = read_rows::<B>(self.start(done.side(), precision)?)?;
            join(&mut whole, Some(block), self.held_len())?;
        }
        Ok(whole)
    }
}
