//! Takes real chains into a form that [keeps every direction](Product), in f64.
//!
//! Decomposing costs far more than multiplying, so a block of factors is multiplied out between two
//! decompositions. The product of the factors' norms, over the least length that the block leaves of a basis
//! vector, bounds what its roundings cost. A block that cost too much is done again shorter, and the next is as
//! long as this one's cost allows. A lone factor that costs too much is decomposed by itself, with an exponent for
//! each entry. Runs of a chain go to different cores, and are then joined in order. One whose join loses too much is
//! taken again, from the true product.

use std::ops::Range;

use burn::tensor::DType;
use rayon::prelude::*;

use super::HostSpec;
use super::walk::{Direction, Stage, Walk};
use crate::types::host::Float;
use crate::types::host::extended::Extended;
use crate::types::host::factored::Product;
use crate::types::host::matmul::{identity, multiply};
use crate::types::host::number::Number;
use crate::types::host::rows::{largest, largest_exponent};

/// The most steps in a block, over which its product stays far inside the range of f64.
const LONGEST_BLOCK: usize = 64;
/// The most runs in all the chains of a call, and the fewest steps that are worth one.
const RUNS: usize = 16;
const SHORTEST_RUN: usize = 1024;

/// Takes each of the `products` on through its chain.
pub fn extend(spec: &HostSpec, products: &mut [Product]) {
    // A block errs by about 2^-33 of a scale, or by less than one rounding of f32.
    let spare_bits = if spec.factors.matrices().dtype == DType::F64 { 20.0 } else { 28.0 };
    let (chains, size) = (spec.options.chains(), spec.options.size);
    products.par_iter_mut().enumerate().for_each(|(chain, product)| {
        let walk = Walk::new(spec, chain);
        let length = walk.steps.div_ceil(RUNS.div_ceil(chains)).max(SHORTEST_RUN);
        let run = |start, number: usize| {
            fold(
                walk.clone(),
                start,
                number * length..walk.steps.min((number + 1) * length),
                spare_bits,
            )
        };
        let start = |number| if number == 0 { product.clone() } else { Product::identity(size) };
        let numbers = (0..walk.steps.div_ceil(length)).into_par_iter();
        let runs: Vec<_> = numbers.map(|number| run(start(number), number)).collect();
        for (number, own) in runs.into_iter().enumerate() {
            let joined = if number == 0 { Ok(own) } else { product.joined(&own) };
            *product = joined.unwrap_or_else(|_| run(product.clone(), number));
        }
        if !walk.valid {
            *product = Product::undefined(size);
        }
    });
}

/// Takes a product through some steps, in blocks that each lose at most `spare_bits`.
fn fold(
    mut walk: Walk<f64>,
    mut product: Product,
    mut steps: Range<usize>,
    spare_bits: f64,
) -> Product {
    let (size, mut length) = (walk.options.size, 1);
    while !steps.is_empty() {
        let taken = length.min(steps.len());
        let mut block = Block::new(size);
        let finite = stages(&walk, steps.start..steps.start + taken)
            .into_iter()
            .all(|(position, stage)| block.cross(entries(&mut walk, position, stage), stage));
        if !(finite && product.is_defined()) {
            return Product::undefined(size);
        }
        let lost = product.cross(&block.rows, block.exponent, block.bound, spare_bits);
        let affordable = 0.75 * taken as f64 * spare_bits / lost.max(1.0);
        length = (affordable as usize).clamp(1, LONGEST_BLOCK.min(2 * taken));
        if lost > spare_bits {
            if taken > 1 {
                continue;
            }
            for (position, stage) in stages(&walk, steps.start..steps.start + 1) {
                product =
                    product.then(&by_itself(entries(&mut walk, position, stage), stage, size));
            }
        }
        steps.start += taken;
    }
    product
}

/// The stages of some steps, each with its position.
fn stages(walk: &Walk<f64>, steps: Range<usize>) -> Vec<(usize, Stage)> {
    let own = |position| walk.stages(position).iter().map(move |&stage| (position, stage));
    steps.map(|step| walk.position(step)).flat_map(own).collect()
}

/// A stage's matrix, or its diagonal.
fn entries<'a>(walk: &'a mut Walk<f64>, position: usize, stage: Stage) -> &'a [f64] {
    match stage {
        Stage::Matrix => walk.factor(position, Direction::Forward).entries,
        Stage::Weights => walk.weights(position),
    }
}

fn by_itself(entries: &[f64], stage: Stage, size: usize) -> Product {
    let entry = |at: usize| match stage {
        Stage::Matrix => entries[at],
        Stage::Weights if at / size == at % size => entries[at / size],
        Stage::Weights => 0.0,
    };
    Product::of(Extended::from_numbers((0..size * size).map(|at| Number::new(entry(at), 0)), size))
}

/// The product of a block so far. It is worth `rows × 2^exponent`.
struct Block {
    rows: Vec<f64>,
    exponent: i64,
    /// `log2` of a bound on the norm of the rows.
    bound: f64,
    size: usize,
    /// Scratch, for a stage's scaled entries and for the next rows.
    scaled: Vec<f64>,
    fresh: Vec<f64>,
}

impl Block {
    fn new(size: usize) -> Self {
        let rows: Vec<_> = identity(size).collect();
        Self { fresh: rows.clone(), rows, exponent: 0, bound: 0.0, size, scaled: Vec::new() }
    }

    /// Multiplies by a stage, unless that has an entry that is not finite.
    fn cross(&mut self, entries: &[f64], stage: Stage) -> bool {
        let top = largest_exponent(entries).unwrap_or(0);
        self.scaled.clear();
        self.scaled.extend(entries.iter().map(|x| x.shifted(-top)));
        let norm = match stage {
            Stage::Matrix => norm_bound(&self.scaled, self.size),
            Stage::Weights => largest(&self.scaled),
        };
        // This keeps the bound between 1 and 2.
        let shift = (self.bound + norm.max(1.0).log2()).floor();
        self.scaled.iter_mut().for_each(|x| *x = x.shifted(-shift as i32));
        self.bound += norm.max(1.0).log2() - shift;
        self.exponent += i64::from(top) + shift as i64;
        if let Stage::Matrix = stage {
            multiply(&mut self.fresh, &self.rows, &self.scaled, self.size);
            std::mem::swap(&mut self.rows, &mut self.fresh);
        } else {
            self.rows
                .iter_mut()
                .zip(self.scaled.iter().cycle())
                .for_each(|(x, weight)| *x *= weight);
        }
        entries.iter().all(|x| x.is_finite())
    }
}

/// A bound on a matrix's 2-norm: its Frobenius norm, or the geometric mean of its 1-norm and its ∞-norm.
fn norm_bound(matrix: &[f64], size: usize) -> f64 {
    let largest = |sum: &dyn Fn(usize) -> f64| (0..size).map(sum).fold(0.0, f64::max);
    let rows = largest(&|row| matrix[row * size..][..size].iter().map(|x| x.abs()).sum());
    let columns = largest(&|column| matrix[column..].iter().step_by(size).map(|x| x.abs()).sum());
    (rows * columns).min(matrix.iter().map(|x| x * x).sum()).sqrt()
}
