//! Takes real chains into a form that [keeps every direction](Product), in f64.
//!
//! Decomposing costs far more than multiplying, so a block of factors is multiplied out between two
//! decompositions. The product of the factors' norms, over the least length that the block leaves of a basis
//! vector, bounds what its roundings cost. A block that cost too much is done again shorter, and the next is as
//! long as this one's cost allows. A lone factor that costs too much is decomposed by itself, with an exponent for
//! each entry. Runs of a chain go to different cores, and are then joined in order. One whose join loses too much, or would blur tiny entries, is
//! taken again, from the true product. A product may [keep](Kept) its chain's arguments, to redo it in more precision.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{DType, TensorData};
use burn_chain_ops::ChainSpec;
use rayon::prelude::*;

use super::walk::{Direction, Stage, Walk};
use crate::cpu::Strided;
use crate::types::host::extended::Extended;
use crate::types::host::factored::{Block, MOST_LOST, Piece, Product, Record, Run};
use crate::types::host::number::Number;

/// The most steps in a block, over which its product stays far inside the range of f64.
const LONGEST_BLOCK: usize = 64;
/// The most runs in all the chains of a call, and the fewest steps that are worth one.
const RUNS: usize = 16;
const SHORTEST_RUN: usize = 1024;

/// Takes each of the `products` on through its own real chain.
pub fn extend(arguments: ChainSpec<TensorData>, products: &mut [Product]) {
    let (arguments, bytes) = (Arc::new(arguments), Cell::new(0));
    let count = |data: &TensorData| bytes.set(bytes.get() + data.bytes.len());
    ChainSpec::as_ref(&arguments).map(count, count);
    let bytes = bytes.get();
    let spec = ChainSpec::as_ref(&arguments).map(Strided::dense, Strided::dense);
    let is_narrow = spec.factors.matrices().dtype != DType::F64;
    products.par_iter_mut().enumerate().for_each(|(chain, product)| {
        let walk = Walk::new(&spec, chain);
        let record = Record::of(Kept { arguments: arguments.clone(), chain }, bytes);
        *product = product.extended(&record, walk.steps, |start| {
            // A block errs by about 2^-33 of a scale, or in a long chain by less than one rounding of f32.
            let spare_bits = if is_narrow && !start.has_twin() { 28.0 } else { 20.0 };
            in_runs(&walk, start, spare_bits)
        });
    });
}

/// Takes a `start` through a whole chain, whose runs go to different cores.
fn in_runs(walk: &Walk<f64>, start: Run, spare_bits: f64) -> Run {
    if !walk.valid {
        return Run::undefined(walk.options.size);
    }
    let length = walk.steps.div_ceil(RUNS.div_ceil(walk.options.chains())).max(SHORTEST_RUN);
    let run = |start, number: usize| {
        let steps = number * length..walk.steps.min((number + 1) * length);
        fold(walk.clone(), start, steps, spare_bits)
    };
    let count = walk.steps.div_ceil(length).max(1);
    let own_start = |number| if number == 0 { start.clone() } else { start.fresh() };
    // A structured product joins no run, so runs are folded ahead only a wave at a time.
    let wave = |first: usize| -> VecDeque<_> {
        let numbers = first..count.min(first + rayon::current_num_threads());
        numbers.into_par_iter().map(|number| run(own_start(number), number)).collect()
    };
    let mut ahead = wave(0);
    let first = ahead.pop_front().expect("there is a run");
    (1..count).fold(first, |early, number| {
        if ahead.is_empty() && !early.is_structured() {
            ahead = wave(number);
        }
        let later =
            ahead.pop_front().filter(|later| !(early.is_structured() || later.is_structured()));
        match later.map(|later| early.joined(&later)) {
            Some((joined, ..=MOST_LOST)) => joined,
            _ => run(early, number),
        }
    })
}

/// Takes a run through some steps, in blocks that each lose at most `spare_bits`.
fn fold(mut walk: Walk<f64>, mut run: Run, mut steps: Range<usize>, spare_bits: f64) -> Run {
    let (size, mut length) = (walk.options.size, 1);
    let mut block = Block::new(size);
    while !steps.is_empty() {
        let taken = length.min(steps.len());
        block.clear();
        each_stage(&mut walk, steps.start..steps.start + taken, |entries, stage| match stage {
            Stage::Matrix => block.multiply(entries),
            Stage::Weights => block.weigh(entries),
        });
        if !(block.is_finite() && run.is_defined()) {
            return Run::undefined(size);
        }
        let lost = run.cross(&block, spare_bits);
        let affordable = 0.75 * taken as f64 * spare_bits / lost.max(1.0);
        length = (affordable as usize).clamp(1, LONGEST_BLOCK.min(2 * taken));
        if lost > spare_bits {
            if taken > 1 {
                continue;
            }
            let mut factors = Vec::new();
            each_matrix(&mut walk, steps.start..steps.start + 1, |factor| factors.push(factor));
            run.cross_singly(&block, &factors);
        }
        steps.start += taken;
    }
    run
}

/// Shows `take` each stage of some steps: its matrix, or its diagonal.
fn each_stage(walk: &mut Walk<f64>, steps: Range<usize>, mut take: impl FnMut(&[f64], Stage)) {
    for step in steps {
        let position = walk.position(step);
        for &stage in walk.stages(position) {
            match stage {
                Stage::Matrix => take(walk.factor(position, Direction::Forward).entries, stage),
                Stage::Weights => take(walk.weights(position), stage),
            }
        }
    }
}

/// Shows `take` each stage of some steps as a whole matrix, even if the stage is a diagonal.
fn each_matrix(walk: &mut Walk<f64>, steps: Range<usize>, mut take: impl FnMut(Extended<f64>)) {
    let size = walk.options.size;
    each_stage(walk, steps, |entries, stage| {
        let entry = |at: usize| match stage {
            Stage::Matrix => entries[at],
            Stage::Weights if at / size == at % size => entries[at / size],
            Stage::Weights => 0.0,
        };
        take(Extended::from_numbers((0..size * size).map(|at| Number::new(entry(at), 0)), size));
    });
}

/// One chain of a call's arguments, which a product may keep in order to take it again.
struct Kept {
    arguments: Arc<ChainSpec<TensorData>>,
    chain: usize,
}

impl Piece for Kept {
    fn replay(&self, take: &mut dyn FnMut(Extended<f64>)) {
        let spec = ChainSpec::as_ref(&self.arguments).map(Strided::dense, Strided::dense);
        let mut walk = Walk::new(&spec, self.chain);
        let steps = 0..walk.steps;
        each_matrix(&mut walk, steps, take);
    }
}
