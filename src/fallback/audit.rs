//! Finds out whether ordinary ops get a call and its gradient right.
//!
//! The audit works on a copy of the inputs, under an `Autodiff` that records the op itself. It runs
//! both the op and the ordinary ops, takes the gradients of one seeded loss through each, and
//! compares every entry. No fixed tolerance would do, since a long Gaussian chain now and then
//! amplifies any rounding a thousandfold. So an entry may also be as far off as the op's own moves
//! under [noise](Noise). Noisy runs are made only while some entry is further off than that.

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorData, TensorMetadata};
use burn_chain_ops::{Semiring, exponent};

use super::batch::widen;
use super::noise::Noise;
use super::{Ordinary, Outline};
use crate::op::{AutodiffChainBackend, Results, Tensors};
use crate::types::tensor::{reach, read_floats, read_integers, untracked};
use crate::types::{ChainError, Result, roundoff};

/// The most noisy runs. One leaves a sound entry too little room about once in twenty, so all of them
/// never do.
const RUNS: usize = 16;
/// The powers of two at each end of a type's range in which nothing is compared. burn's gradient by a
/// mantissa is the true one times the row's scale, so it leaves the range a little early.
const MARGIN: i32 = 32;
/// The powers of two between the faintest entry that a scaled row may hold and underflow, which
/// leave room for the gradient of its logarithm.
const HEADROOM: i32 = 8;
/// How many times one step's noise an entry of a gradient may be off. burn's errs in norm, while
/// noise hardly moves an entry whose state and adjoint both happen to be near zero. In f32 this is
/// about a tenth of any other entry, so one that was lost still shows.
const LEEWAY: f64 = 65_536.0;
/// The loss leaves out a logarithm below this, such as one that only masked paths reach. A plain loop
/// rounds it, and so its gradient, by thousands of times the unit roundoff.
const MASKED: f64 = -4096.0;
/// The most significant bits in a value that counts as exact: half of an f32's.
const SHORT: u32 = 12;

/// Refuses a call that ordinary ops get wrong, and otherwise returns its right values.
pub fn check<B: AutodiffChainBackend>(
    op: &impl Ordinary,
    Tensors { floats, ints }: Tensors<B>,
    tracked: &[bool],
) -> Result<Vec<f64>> {
    let inputs = Tensors::<B> { floats: floats.into_iter().map(widen::<B>).collect(), ints };
    let (outline, dtype) = (op.outline(), inputs.floats[0].dtype());
    let results = op.forward::<B>(inputs.clone())?.into_results(outline.scaled);
    if has_faint_entry::<B>(&results)? {
        return Err(ChainError::Unrepairable {
            cause: "an entry lies too far below its row's largest",
        });
    }
    let mut noise = Noise::new(dtype, outline.semiring != Semiring::Real);
    let values = floats_of::<B>(results.values)?;
    // Rounding decides which of several best paths a gradient follows, and NaN may reach any gradient.
    let comparable = outline.semiring != Semiring::MaxPlus && !values.iter().any(|x| x.is_nan());
    let weight = |value: f64| f64::from(outline.semiring == Semiring::Real || value > MASKED);
    let audit = Audit {
        inputs,
        tracked: tracked.iter().map(|&tracked| tracked && comparable).collect(),
        exponents: results.exponents.map(exponents_of::<B>).transpose()?,
        upstream: values.iter().map(|&x| weight(x) * (1.0 + 0.5 * noise.draws.draw())).collect(),
    };

    let found = audit.run(|inputs| op.ordinary(inputs), || 0.0)?;
    let right = audit.run(|inputs| op.forward(inputs), || 0.0)?;
    let mut doubts = doubts(&outline, dtype, &right, &found);
    let mut of_upstream = Noise::new(dtype, false);
    for _ in 0..RUNS {
        if doubts.is_empty() {
            break;
        }
        let noisy = audit.run(|inputs| op.noisy(inputs, &mut noise), || of_upstream.change())?;
        doubts.retain(|&Doubt { list, at, needed }| {
            (noisy[list][at] - right[list][at]).abs() < needed
        });
    }
    let cause = match outline.semiring {
        _ if doubts.is_empty() => return Ok(values),
        Semiring::Real => "the partial products cancel, or lose entries to the range of their type",
        _ => "a logarithm lies too far behind its row's largest",
    };
    Err(ChainError::Unrepairable { cause })
}

/// What all the runs of one audit share.
struct Audit<B: Backend> {
    inputs: Tensors<B>,
    /// The inputs whose gradients are compared.
    tracked: Vec<bool>,
    /// Those of the right rows, if the result is scaled.
    exponents: Option<Vec<i64>>,
    /// The gradient of the loss by the result.
    upstream: Vec<f64>,
}

impl<B: AutodiffChainBackend> Audit<B> {
    /// The values that `op` gives, followed by each gradient. `change` gives relative noise for the
    /// upstream gradient.
    fn run(
        &self,
        op: impl FnOnce(Tensors<B>) -> Result<Tensors<B>>,
        mut change: impl FnMut() -> f64,
    ) -> Result<Vec<Vec<f64>>> {
        let leaf = |(input, &tracked): (&FloatTensor<B>, &bool)| {
            B::float_set_require_grad(untracked::<B>(input.clone()), tracked)
        };
        let leaves: Vec<_> = self.inputs.floats.iter().zip(&self.tracked).map(leaf).collect();
        let inputs = Tensors { floats: leaves.clone(), ints: self.inputs.ints.clone() };
        let results = op(inputs)?.into_results(self.exponents.is_some());

        // Rounding can move a row across a power of two, so each is put at the right row's exponent.
        let mut scales = vec![1.0; self.upstream.len()];
        if let Some((own, right)) = results.exponents.zip(self.exponents.as_ref()) {
            let rows = scales.chunks_mut(self.upstream.len() / right.len());
            for ((row, own), right) in rows.zip(exponents_of::<B>(own)?).zip(right) {
                row.fill(libm::scalbn(1.0, (own - right).clamp(-64, 64) as i32));
            }
        }
        let values = floats_of::<B>(results.values.clone())?;
        let mut lists = vec![values.iter().zip(&scales).map(|(x, scale)| x * scale).collect()];
        if !self.tracked.contains(&true) {
            return Ok(lists);
        }

        let upstream = self.upstream.iter().zip(scales).map(|(x, by)| x * by * (1.0 + change()));
        let upstream = TensorData::new(upstream.collect(), results.values.shape());
        let upstream = upstream.convert_dtype(results.values.dtype());
        let upstream = B::float_from_data(upstream, &B::float_device(&results.values));
        // `backward` seeds every entry with 1, which `Fusion` cannot make in f64.
        let losses = B::float_cast(B::float_mul(results.values, upstream), DType::F32.into());
        let tape = B::backward(losses);
        for (leaf, _) in leaves.iter().zip(&self.tracked).filter(|(_, tracked)| **tracked) {
            let zeros = || Ok(vec![0.0; leaf.shape().num_elements()]);
            lists.push(B::grad(leaf, &tape).map_or_else(zeros, floats_of::<B::InnerBackend>)?);
        }
        Ok(lists)
    }
}

/// An entry that is further off than rounding alone explains.
struct Doubt {
    /// Its place in what a [run](Audit::run) gives.
    list: usize,
    at: usize,
    /// How far noise must move the right entry to explain it.
    needed: f64,
}

fn doubts(outline: &Outline, dtype: DType, right: &[Vec<f64>], found: &[Vec<f64>]) -> Vec<Doubt> {
    let &Outline { semiring, scaled, steps, terms } = outline;
    // n·d·u, where a step may also take a weight and a bias.
    let bound = ((steps + 1) * (terms + 2)) as f64 * roundoff(dtype);
    let least = libm::scalbn(1.0, MARGIN - reach(dtype));
    // Ordinary ops may spread a NaN of the input's further, and it is passed on as they give it.
    let spoilt = right[0].iter().any(|x| x.is_nan());
    let mut doubts = Vec::new();
    for (list, (right, found)) in right.iter().zip(found).enumerate() {
        let (real, is_gradient) = (semiring == Semiring::Real, list > 0);
        let relative = if real || is_gradient { bound } else { 4.0 * roundoff(dtype) };
        let floor = if scaled && !is_gradient { 0.0 } else { least };
        let ceiling = if is_gradient { 1.0 / least } else { f64::INFINITY };
        let compared = || right.iter().enumerate().filter(|(_, right)| right.abs() < ceiling);
        // An entry may be off by `times` its noise, but in real arithmetic only as far as the bound
        // allows in norm. The errors of a repeated factor add up in step, to √n times those of noise.
        let root = (steps as f64).sqrt();
        let times = 1.0 + root + if real && is_gradient { LEEWAY / root } else { 0.0 };
        let largest = compared().fold(0.0, |largest, (_, right)| right.abs().max(largest));
        let drift = if real { bound * largest } else { f64::INFINITY };
        // Values of a few bits each come from a loop that never rounded, however much it would amplify
        // noise.
        let is_short = |x: &f64| x.to_bits().trailing_zeros() >= f64::MANTISSA_DIGITS - SHORT;
        let exact = !is_gradient && right.iter().all(is_short);
        for (at, right) in compared().filter(|&(at, _)| !(spoilt && found[at].is_nan())) {
            let excess = (found[at] - right).abs() - relative * right.abs() - floor;
            if !excess.is_finite() || (exact && excess > drift) {
                doubts.push(Doubt { list, at, needed: f64::INFINITY });
            } else if excess > 0.0 {
                let needed = (excess / times).max(excess - drift);
                doubts.push(Doubt { list, at, needed });
            }
        }
    }
    doubts
}

/// Whether a scaled result has an entry that its rows cannot hold. Ordinary ops give only the rows.
fn has_faint_entry<B: Backend>(results: &Results<B>) -> Result<bool> {
    let Some(entries) = &results.entries else { return Ok(false) };
    let least = libm::scalbn(1.0, HEADROOM - reach(results.values.dtype()));
    let (rows, mantissas) = (results.values.clone(), entries.mantissas.clone());
    let mut pairs = floats_of::<B>(rows)?.into_iter().zip(floats_of::<B>(mantissas)?);
    Ok(pairs.any(|(in_row, mantissa)| in_row.abs() < least && mantissa != 0.0))
}

fn floats_of<B: Backend>(floats: FloatTensor<B>) -> Result<Vec<f64>> {
    Ok(read_floats::<B>(floats)?.iter().collect())
}

/// The exponents as a gradient sees them, with 0 for a row of zeros.
fn exponents_of<B: Backend>(stored: IntTensor<B>) -> Result<Vec<i64>> {
    let stored: Vec<i32> = read_integers::<B>(stored)?.iter().collect();
    Ok(stored.as_chunks().0.iter().map(|&pair| exponent::join(pair).unwrap_or(0)).collect())
}
