//! Blocks of host indices into one table. Each is uploaded while the device works on the one before.

use cubecl::prelude::*;
use cubecl::stream_id::StreamId;

use super::block::{Block, BlockProduct};
use super::{Growth, Indices};
use crate::algo::common::{Chains, Tuning};
use crate::algo::product::WordCache;
use crate::device::{Gpu, View};
use crate::spec::{ChainSpec, Error, Factors, Options, Scalar, Yield};

/// Uploads go on the stream this far from the caller's. cubecl folds stream numbers into a pool, so
/// the distance is odd to keep the two apart; sharing with another thread costs only the overlap.
const UPLOAD_STREAM: u64 = 61;

/// A full block is seldom a stream's last, so slow f64 is priced as if this many blocks shared its words.
const SHARING_BLOCKS: usize = 16;

/// A full block's pilot is priced as if this many blocks shared it. If it finds no lead, more than that
/// go without.
const PILOTED_BLOCKS: u64 = 4;

/// A table, its words, and the block that the device is working on.
pub struct Pipeline<R: Runtime> {
    gpu: Gpu<R>,
    table: View<Scalar>,
    transposed: bool,
    tuning: Tuning,
    words: WordCache,
    growth: Growth,
    /// The block, and whether it is full.
    running: Option<(Block<R>, bool)>,
}

impl<R: Runtime> Pipeline<R> {
    /// A pipeline for a `[k, d, d]` table, or for its matrices' transposes.
    pub fn new(gpu: Gpu<R>, table: View<Scalar>, transposed: bool) -> Self {
        Self::tuned(gpu, table, transposed, Tuning::default())
    }

    /// A pipeline for a `[k, d, d]` table, or for its matrices' transposes, that plans with the
    /// constants in `tuning`.
    pub fn tuned(gpu: Gpu<R>, table: View<Scalar>, transposed: bool, tuning: Tuning) -> Self {
        let (words, growth) = (WordCache::lasting(), Growth::default());
        Self { gpu, table, transposed, tuning, words, growth, running: None }
    }

    /// The indices in the next full block, for a stream whose first had `least`. It follows from the
    /// full blocks so far, and is the same whenever they were waited for.
    pub fn block(&self, least: usize) -> usize {
        let width = Indices::for_table(self.table.axis(3).0).width();
        self.growth.block(least, width, &self.gpu.limits)
    }

    /// Uploads a block of one or more indices while the device works on the last, then waits for
    /// that one and starts this one, on tensor cores if it may be `fast`. A block is `full` unless it
    /// is the stream's tail. Returns what [`wait`](Self::wait) does.
    pub fn start(
        &mut self,
        indices: &Indices,
        full: bool,
        fast: bool,
    ) -> Result<Option<BlockProduct>, Error> {
        let uploads = StreamId { value: StreamId::current().value + UPLOAD_STREAM };
        let view = uploads.executes(|| indices.upload(&self.gpu))?;
        let finished = self.wait()?;

        let product = Options::new(&[], indices.len(), self.table.axis(1).0);
        let options =
            Options { transposed: self.transposed, fast, result: Yield::Scaled, ..product };
        let factors = Factors::Table { table: self.table.clone(), indices: view };
        let chains = Chains::new(ChainSpec::of(factors, options));
        let (mut gpu, mut tuning) = (self.gpu.clone(), self.tuning);
        if full {
            gpu.limits.f64_cost = gpu.limits.f64_cost.div_ceil(SHARING_BLOCKS);
            let params = &mut tuning.forget;
            params.pilot_share = params.pilot_share.div_ceil(PILOTED_BLOCKS);
            params.short_launches /= PILOTED_BLOCKS;
        }
        if self.growth.is_resting() {
            tuning.forget.most_lanes = 0;
        }
        let block = Block::with_words(&gpu, &tuning, chains, &mut self.words)?;
        if full {
            self.growth.started(block.lead());
        }
        self.running = Some((block, full));
        Ok(finished)
    }

    /// Waits for the running block, if there is one, and reads its product.
    pub fn wait(&mut self) -> Result<Option<BlockProduct>, Error> {
        let Some((block, full)) = self.running.take() else { return Ok(None) };
        let (product, once) = block.wait_with_words(&mut self.words)?;
        if full && !once {
            self.growth.missed();
        }
        Ok(Some(product))
    }
}

impl<R: Runtime> Drop for Pipeline<R> {
    fn drop(&mut self) {
        // The indices must outlive the kernels that read them. Nobody is left to hear of an error.
        let _ = self.wait();
        self.words.release(&self.gpu);
    }
}
