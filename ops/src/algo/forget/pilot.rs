//! Finds how soon a chain forgets, from the products of samples of its factors, of several lengths.
//!
//! A stretch has forgotten its start when the rows of its product are parallel. A product is parallel in
//! time, so on a GPU it shows that far sooner than two rows would that took the same steps one by one.
//! The answer decides only the cost, since every join is checked in any case.

use std::fmt;

use cubecl::prelude::*;

use crate::algo::common::{Chains, Context, Group};
use crate::algo::product::{ProductPlan, WordCache};
use crate::device::{Marks, RowBuffer, View};
use crate::kernels::reduce;
use crate::spec::{ChainSpec, Error, Factors, Options, Problem, Scalar};

/// The factors in the first samples, which is also the shortest lead.
pub const SHORTEST: usize = 16;
/// Each stage's samples are this many times as long as the last's, up to the longest.
const GROWTH: usize = 4;
const LONGEST: usize = 1 << 14;
/// The samples of a stage: the head and the middle of the batch's first chain.
const SAMPLES: usize = 2;
/// The launches that take as long as a stage of no length, with its wait for the device.
const STAGE_LAUNCHES: u128 = 16;
/// Rows that agree to so many bits are taken to go on converging at the same rate.
const LEAST_BITS: f64 = 6.0;
/// A join passes with about so many of its type's last bits wrong.
const SPARE_BITS: u32 = 5;

/// The products that a pilot may take, shortest first.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pilot(Vec<ProductPlan>);

impl Pilot {
    /// The stages that an `allowance` pays for, if it pays for any.
    pub fn new(context: Context, allowance: u128, launch_cost: u128) -> Option<Self> {
        let (whole, mut stages, mut spent) = (context.problem, Vec::new(), 0);
        let mut steps = SHORTEST;
        while steps <= LONGEST.min(whole.steps / (2 * SAMPLES)) {
            spent += STAGE_LAUNCHES * launch_cost;
            spent += (SAMPLES * steps) as u128 * (whole.size as u128).pow(3);
            if spent > allowance {
                break;
            }
            let problem = &Problem { chains: SAMPLES, steps, fast: false, ..*whole };
            stages.push(ProductPlan::wordless(Context { problem, ..context }).ok()?);
            steps *= GROWTH;
        }
        (!stages.is_empty()).then_some(Self(stages))
    }

    pub fn scratch_bytes(&self) -> u128 {
        let stage = |plan: &ProductPlan| {
            plan.scratch_bytes() + plan.problem.scaled_bytes(SAMPLES * plan.problem.size)
        };
        Marks::bytes(1, 0) + self.0.iter().map(stage).max().unwrap_or(0)
    }

    /// The lead that the chains need, unless they seem never to forget. It waits for the device.
    ///
    /// The shortest stage settles most chains that forget, and the longest all that do not. So those
    /// two go first.
    pub fn fly<R: Runtime>(&self, batch: &Group<R>) -> Result<Option<usize>, Error> {
        let (shortest, rest) = self.0.split_first().expect("a pilot has a stage");
        let quick = stage(batch, shortest)?;
        let Some((longest, between)) = rest.split_last().filter(|_| quick.is_none()) else {
            return Ok(quick);
        };
        let Some(slow) = stage(batch, longest)? else { return Ok(None) };
        for plan in between {
            if let Some(lead) = stage(batch, plan)? {
                return Ok(Some(lead));
            }
        }
        Ok(Some(slow))
    }
}

/// Multiplies out one stage's samples. Returns the lead that they suggest, if all have begun to forget.
fn stage<R: Runtime>(batch: &Group<R>, plan: &ProductPlan) -> Result<Option<usize>, Error> {
    let (gpu, Problem { size, steps, scalar, .. }) = (batch.gpu, plan.problem);
    let (samples, marks) = (samples(batch.chains, steps), reduce::unmarked(gpu, 1, 0, true));
    let rows = RowBuffer::scaled(gpu, [SAMPLES * size, size], scalar);
    plan.run(&Group::all(gpu, &samples, &marks), &mut WordCache::default(), &rows)?;
    let products = scalar.widen(&gpu.read_launched([rows.values])?[0]);
    let bits: Vec<_> = products.chunks(size * size).map(|rows| agreement(rows, size)).collect();
    Ok(extrapolate(steps, &bits, scalar))
}

/// The lead that some samples suggest, if after so many `steps` the rows of each agree to enough `bits`.
pub(super) fn extrapolate(steps: usize, bits: &[f64], scalar: Scalar) -> Option<usize> {
    let digits = if scalar == Scalar::F64 { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
    let mean = bits.iter().sum::<f64>() / bits.len() as f64;
    let stretch = (f64::from(digits - SPARE_BITS) / mean).max(1.0);
    bits.iter().all(|&bits| bits >= LEAST_BITS).then_some((steps as f64 * stretch) as usize)
}

/// Evenly spaced stretches of so many `steps` of the first chain, as a batch.
fn samples(chains: &Chains, steps: usize) -> Chains {
    let Factors::Table { table, indices } = &chains.factors else {
        unreachable!("only a table's chains have a pilot")
    };
    let (Options { length, size, transposed, reversed, .. }, stride) =
        (chains.options.clone(), indices.axis(1).1);
    let inner = table.shape.len() - 3;
    let table =
        View::new(table.handle.clone(), &table.shape[inner..], &table.strides[inner..], table.elem);
    let strides = [length / SAMPLES * stride, stride];
    let indices = View::new(indices.handle.clone(), &[SAMPLES, steps], &strides, indices.elem);
    let options = Options { transposed, reversed, ..Options::new(&[SAMPLES], steps, size) };
    Chains::new(ChainSpec::of(Factors::Table { table, indices }, options))
}

/// The bits to which some rows are multiples of one of them. Without signs each entry is
/// measured against itself, as a join measures it. With them it is measured against its row's largest.
pub(super) fn agreement(rows: &[f64], size: usize) -> f64 {
    if !rows.iter().all(|entry| entry.is_finite()) {
        return 0.0;
    }
    let mut living = rows.chunks(size).filter(|row| row.iter().any(|&entry| entry != 0.0));
    let Some(first) = living.next() else { return f64::from(f64::MANTISSA_DIGITS) };
    let pivot = (0..size).max_by(|&a, &b| first[a].abs().total_cmp(&first[b].abs())).unwrap_or(0);
    let signed = first.iter().any(|&entry| entry * first[pivot] < 0.0);
    let gaps = living.flat_map(|row| {
        let ratio = row[pivot] / first[pivot];
        let largest = row.iter().fold(0.0, |largest, entry| entry.abs().max(largest));
        row.iter().zip(first).map(move |(&own, &other)| {
            let unit = if signed { largest } else { own.abs().max((ratio * other).abs()) };
            if unit == 0.0 { 0.0 } else { (own - ratio * other).abs() / unit }
        })
    });
    -gaps.fold(f64::EPSILON, f64::max).log2()
}

impl fmt::Display for Pilot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let longest = self.0.last().map_or(0, |plan| plan.problem.steps);
        write!(formatter, "if a pilot of up to {longest} steps finds that the chain forgets")
    }
}
