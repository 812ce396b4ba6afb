//! A stream's input buffers, one for indices and one for whole factors. Each holds back what does
//! not fill a block, so that blocks start at the same positions whatever the sizes of the pushes.

use core::mem;

use burn::tensor::Tensor;
use burn_chain_ops::Indices;

use super::Index;
use super::block::Block;
use crate::api::partial::Partial;
use crate::op::{ChainBackend, Finished, Pipeline, Running};
use crate::types::tensor::fixed;
use crate::types::{Precision, Result, Side, scalar};

/// The fewest and the most indices in a stream's first block.
const INDEX_BLOCK: [u64; 2] = [1 << 8, 1 << 22];
/// A vector's step uses each entry of its factor once, so it waits for memory. Each of its
/// multiply-adds counts as this many of a product's.
const VECTOR_COST: u64 = 4;
/// The size of a block of factors, before burn pads its rows.
const FACTOR_BLOCK_BYTES: u64 = 256 << 20;
/// Small pushes are joined when this many wait, to bound the number of live tensors.
const MOST_PIECES: usize = 256;

/// A block, and its product.
type Multiplied<B> = (Block<B>, Finished);

/// Multiplies `done` by a block, if one has finished.
fn join<B: ChainBackend>(done: &mut Partial, finished: Option<Multiplied<B>>) -> Result<()> {
    if let Some((block, product)) = finished {
        *done = block.join(done, product)?;
    }
    Ok(())
}

/// The indices in the first block of a stream in this state. Its pipeline may ask for longer ones.
pub fn index_block<B: ChainBackend>(done: &Partial) -> usize {
    let size = done.size() as u64;
    let rows = if done.is_vector() && !B::CHAIN_QUEUES { VECTOR_COST } else { size };
    let block = B::CHAIN_BLOCK_WORK / rows.saturating_mul(size.saturating_pow(2));
    1 << block.clamp(INDEX_BLOCK[0], INDEX_BLOCK[1]).ilog2()
}

pub struct IndexBuffer<B: ChainBackend> {
    table: Tensor<B, 3>,
    pipeline: Option<Box<dyn Pipeline>>,
    first_block: usize,
    pub held: Indices,
    running: Option<Block<B>>,
}

impl<B: ChainBackend> IndexBuffer<B> {
    pub fn new(table: Tensor<B, 3>, done: &Partial) -> Self {
        let (first_block, held) = (index_block::<B>(done), Indices::for_table(table.dims()[0]));
        let pipeline = B::chain_pipeline(table.clone().into_primitive().tensor(), done.side());
        Self { table: fixed(table), pipeline, first_block, held, running: None }
    }

    /// The indices in the block that is being gathered.
    fn block(&self) -> usize {
        self.pipeline.as_ref().map_or(self.first_block, |pipeline| pipeline.block(self.first_block))
    }

    /// Holds a finished block's indices.
    fn hold(&mut self, block: Block<B>) {
        self.held = block.indices.expect("it is a block of indices");
    }

    fn block_of(&self, indices: Indices, side: Side, precision: Precision) -> Block<B> {
        Block { matrices: self.table.clone(), indices: Some(indices), side, precision }
    }

    /// Starts on the held indices, and multiplies `done` by the blocks that have finished. The
    /// indices are then no longer held.
    fn start(&mut self, done: &mut Partial, precision: Precision) -> Result<()> {
        let indices = mem::replace(&mut self.held, Indices::for_table(self.table.dims()[0]));
        let full = indices.len() == self.block();
        let Some(pipeline) = &mut self.pipeline else {
            *done = self.block_of(indices, done.side(), precision).apply(done)?;
            return Ok(());
        };
        let product = pipeline.push(&indices, full, precision)?;
        let started = self.block_of(indices, done.side(), precision);
        if let Some((block, product)) = self.running.replace(started).zip(product) {
            *done = block.join(done, product)?;
            // A new allocation for each block would take longer than small factors do.
            self.hold(block);
            self.held.clear();
        }
        Ok(())
    }

    pub fn push<I: Index>(
        &mut self,
        mut indices: &[I],
        done: &mut Partial,
        precision: Precision,
    ) -> Result<()> {
        while !indices.is_empty() {
            let (piece, rest) = indices.split_at(indices.len().min(self.block() - self.held.len()));
            I::append(piece, &mut self.held);
            indices = rest;
            if self.held.len() == self.block() {
                self.start(done, precision)?;
            }
        }
        Ok(())
    }

    /// Waits for the running block, and multiplies `done` by it. Returns `done` times what is held
    /// back, which stays held.
    pub fn settle(&mut self, done: &mut Partial, precision: Precision) -> Result<Partial> {
        let has_tail = !self.held.is_empty();
        if has_tail && self.pipeline.is_none() {
            return self.block_of(self.held.clone(), done.side(), precision).apply(done);
        }
        if has_tail {
            self.start(done, precision)?;
        }
        let product = self.pipeline.as_mut().map(|pipeline| pipeline.finish()).transpose()?;
        let Some((block, product)) = self.running.take().zip(product.flatten()) else {
            return Ok(done.clone());
        };
        let whole = block.join(done, product)?;
        self.hold(block);
        if !has_tail {
            self.held.clear();
            done.clone_from(&whole);
        }
        Ok(whole)
    }
}

pub struct FactorBuffer<B: ChainBackend> {
    pub block: usize,
    held: Vec<Tensor<B, 3>>,
    running: Option<(Block<B>, Running)>,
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
            self.held = vec![Tensor::cat(mem::take(&mut self.held), 0)];
        }
        self.held[0].clone()
    }

    /// Starts on the held factors, which stay held, and multiplies `done` by the blocks that have
    /// finished.
    fn start(&mut self, done: &mut Partial, precision: Precision) -> Result<()> {
        // A read waits for everything before it, so the last block is read before this starts.
        let finished = self.finish()?;
        let block = Block { matrices: self.gather(), indices: None, side: done.side(), precision };
        if !B::CHAIN_QUEUES {
            *done = block.apply(done)?;
            return Ok(());
        }
        let product = block.start()?;
        self.running = Some((block, product));
        join(done, finished)
    }

    /// Waits for the running block, if there is one.
    fn finish(&mut self) -> Result<Option<Multiplied<B>>> {
        let read = |(block, wait): (_, Running)| Ok((block, wait()?));
        self.running.take().map(read).transpose()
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
                self.start(done, precision)?;
                self.held.clear();
            } else if self.held.len() == MOST_PIECES {
                self.gather();
            }
        }
        Ok(())
    }

    /// As [`IndexBuffer::settle`].
    pub fn settle(&mut self, done: &mut Partial, precision: Precision) -> Result<Partial> {
        join(done, self.finish()?)?;
        let mut whole = done.clone();
        if !self.held.is_empty() {
            self.start(&mut whole, precision)?;
            join(&mut whole, self.finish()?)?;
        }
        Ok(whole)
    }
}
