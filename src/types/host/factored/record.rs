//! The factors of a short chain, from which its product is taken again in as much precision as it needs.

use std::sync::Arc;

use rayon::prelude::*;

use super::ball::Ball;
use super::block::Block;
use super::eliminate::GRAIN;
use super::run::Run;
use crate::types::host::extended::Extended;

/// The most work of all the tries for one result, in products of two 64-bit words.
pub const MOST_WORK: f64 = (1u64 << 32) as f64;
/// What a product of two balls costs besides its digits, in the same unit.
const OVERHEAD: f64 = 64.0;
/// The bits of the first try, beyond those that the chain is thought to need.
const SPARE_BITS: i64 = 128;
/// The least that a piece counts for in memory, which also bounds how many a record has.
const LEAST_BYTES: usize = 1 << 14;

/// Some consecutive factors of a chain, which are all finite.
pub trait Piece: Send + Sync {
    /// Shows `take` each in turn.
    fn replay(&self, take: &mut dyn FnMut(Extended<f64>));
}

#[derive(Clone, Default)]
pub struct Record {
    pieces: Vec<Arc<dyn Piece>>,
    /// The memory that the pieces keep in use, which other chains of their batch may share.
    pub bytes: usize,
}

// A piece never changes, so a panic cannot leave one half changed.
impl std::panic::UnwindSafe for Record {}
impl std::panic::RefUnwindSafe for Record {}

impl core::fmt::Debug for Record {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.debug_struct("Record").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

impl Record {
    pub fn of(piece: impl Piece + 'static, bytes: usize) -> Self {
        Self { pieces: vec![Arc::new(piece)], bytes: bytes.max(LEAST_BYTES) }
    }

    pub fn then(&self, later: &Self) -> Self {
        let pieces = [&self.pieces[..], &later.pieces].concat();
        Self { pieces, bytes: self.bytes.saturating_add(later.bytes) }
    }

    /// The run whose every block is one factor. It takes a few times as long as the first, and errs far less.
    pub fn singly(&self, size: usize) -> Run {
        let (mut run, mut block) = (Run::identity(size, true), Block::new(size));
        self.replay(|factor| {
            // The run is of no use once its twin can confirm nothing.
            if run.twin_form().is_some() {
                block.clear();
                block.multiply(&factor.plain().collect::<Vec<_>>());
                run.cross(&block, f64::INFINITY);
            }
        });
        run
    }

    fn replay(&self, mut take: impl FnMut(Extended<f64>)) {
        self.pieces.iter().for_each(|piece| piece.replay(&mut take));
    }

    /// The product, with each sum cut to so many bits.
    pub fn product(&self, size: usize, precision: i64) -> Vec<Ball> {
        let mut product = balls(&Extended::identity(size), precision);
        self.replay(|factor| {
            let factor = balls(&factor, precision);
            let entry = |at: usize| {
                let pairs =
                    product[at - at % size..].iter().zip(factor[at % size..].iter().step_by(size));
                Ball::dot(pairs)
            };
            let places = 0..size * size;
            product = match size * size * size < 2 * GRAIN {
                true => places.map(entry).collect(),
                false => {
                    places.into_par_iter().with_min_len(GRAIN.div_ceil(size)).map(entry).collect()
                }
            };
        });
        product
    }
}

pub fn balls(matrix: &Extended<f64>, precision: i64) -> Vec<Ball> {
    matrix.numbers().map(|x| Ball::new(x, precision)).collect()
}

/// The precisions to try for a product of so many `steps`, from a `guess` up to what `most_work` allows.
pub fn precisions(
    size: usize,
    steps: usize,
    guess: i64,
    most_work: f64,
) -> impl Iterator<Item = i64> {
    // A step multiplies long numbers by short ones, and the elimination long ones by long ones.
    let work = move |bits: i64| {
        let words = bits as f64 / 64.0;
        (size as f64).powi(3) * (steps as f64 * (OVERHEAD + words) + OVERHEAD + words * words / 4.0)
    };
    let doubling = core::iter::successors(Some(guess + SPARE_BITS), |bits| Some(2 * bits));
    let mut spent = 0.0;
    doubling.take_while(move |&bits| {
        spent += work(bits);
        spent <= most_work
    })
}
