//! Feeds a pipeline from indices on the host, in blocks of the lengths that it asks for.

use std::time::Instant;

use burn_chain_ops::{Indices, Pipeline};
use cubecl::prelude::*;

/// The indices in a stream's first block, for 100×100 factors.
const FIRST_BLOCK: usize = 1 << 22;

/// Takes every block's product. Returns the milliseconds in all and in the slowest block, and the blocks.
pub fn feed<R: Runtime>(mut pipeline: Pipeline<R>, mut indices: &[u8]) -> (f64, f64, usize) {
    let (began, mut slowest, mut blocks) = (Instant::now(), 0.0f64, 0);
    let mut held = Vec::new();
    while !indices.is_empty() {
        let (lap, length) = (Instant::now(), pipeline.block(FIRST_BLOCK));
        let (block, rest) = indices.split_at(length.min(indices.len()));
        held.clear();
        held.extend_from_slice(block);
        let gathered = Indices::U8(held);
        pipeline.start(&gathered, block.len() == length, false).expect("the block starts");
        let Indices::U8(bytes) = gathered else { unreachable!("it was made so") };
        (held, indices, blocks) = (bytes, rest, blocks + 1);
        slowest = slowest.max(lap.elapsed().as_secs_f64());
    }
    pipeline.wait().expect("the last block ends");
    (1e3 * began.elapsed().as_secs_f64(), 1e3 * slowest, blocks)
}
