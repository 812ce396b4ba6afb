//! Checks a chain's arguments against one another. This comes before any backend, because `Fusion`
//! may run an op where it can no longer refuse.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Tensor, TensorMetadata};
use burn_chain_ops::{ChainSpec, Factors, MOST_ENTRIES, Options, Yield};

use super::{Algebra, Chain, mask};
use crate::api::checks;
use crate::op::{ChainBackend, Spec};
use crate::types::{ChainError, Precision, Result, Side, accumulator};

/// The rows that a result takes beside its chain.
pub struct Vectors<B: ChainBackend> {
    pub start: Option<FloatTensor<B>>,
    /// The exponents of a scaled start's entries. The start is then in the type that is computed in.
    pub start_exponents: Option<IntTensor<B>>,
    pub bias: Option<FloatTensor<B>>,
    pub end: Option<FloatTensor<B>>,
}

impl<B: ChainBackend> Vectors<B> {
    pub const NONE: Self = Self { start: None, start_exponents: None, bias: None, end: None };

    pub fn from<const V: usize>(start: Tensor<B, V>) -> Self {
        Self { start: Some(start.into_primitive().tensor()), ..Self::NONE }
    }

    pub fn adding<const D: usize>(self, bias: Tensor<B, D>) -> Self {
        Self { bias: Some(bias.into_primitive().tensor()), ..self }
    }

    pub fn to<const V: usize>(self, end: Tensor<B, V>) -> Self {
        Self { end: Some(end.into_primitive().tensor()), ..self }
    }
}

/// The description of a chain, for a result of `rank` axes, or of any. It may still be empty.
pub fn check<B: ChainBackend, A: Algebra>(
    chain: Chain<B, A>,
    Vectors { start, start_exponents, bias, end }: Vectors<B>,
    result: Yield,
    rank: Option<usize>,
) -> Result<Spec<B>> {
    let Chain { factors, lengths, mask, side, reversed, continuing, precision, checked, .. } =
        chain;
    let matrices = factors.matrices();
    let (device, dtype) = (B::float_device(matrices), matrices.dtype());
    let mut seen = Seen::<B> { device, dtype, batches: Vec::new() };

    // The source gives the size and the length.
    let (name, [count, size, columns]) = match &factors {
        Factors::Table { .. } => ("table", seen.float("table", matrices, "[..b, k, d, d]")?),
        Factors::Markov { .. } => {
            let [rows, columns] = seen.float("transition", matrices, "[..b, d, d]")?;
            ("transition", [1, rows, columns])
        }
        _ => ("factors", seen.float("factors", matrices, "[..b, n, d, d]")?),
    };
    checks::square(name, size, columns)?;
    checks::supported::<B>(name, &seen.device, dtype)?;
    let is_markov = matches!(factors, Factors::Markov { .. });
    if continuing && !is_markov {
        return Err(ChainError::NotMarkov);
    }
    // A chain of one factor may serve every step of a recurrence.
    let (mut length, mut may_repeat) = (count, true);
    if let Factors::Table { indices, .. } = &factors {
        checks::table_len(count)?;
        [length] = seen.int("indices", indices, "[..b, n]")?;
    }
    let refusal = |argument, tensor: &FloatTensor<B>, expected| {
        Err(ChainError::Shape { argument, found: tensor.shape().to_vec(), expected })
    };
    if let Factors::Markov { weights, symbols: Some(symbols), .. } = &factors {
        let [rows, width] = seen.float("emissions", weights, "[..b, k, d]")?;
        if width != size || !(1..MOST_ENTRIES / 2).contains(&rows) {
            let expected = format!("[..b, k, {size}], with a row for each of 1 or more symbols");
            return refusal("emissions", weights, expected);
        }
        ([length], may_repeat) = (seen.int("symbols", symbols, "[..b, n]")?, false);
    } else if let Factors::Markov { weights, .. } = &factors {
        let [steps, width] = seen.float("weights", weights, "[..b, n, d]")?;
        if width != size {
            let expected = format!("[..b, n, {size}], to suit the transition");
            return refusal("weights", weights, expected);
        }
        length = steps;
    }

    for (name, vector) in [("start", &start), ("end", &end)] {
        seen.dtype = if start_exponents.is_some() { accumulator(dtype) } else { dtype };
        if let Some(vector) = vector
            && seen.float(name, vector, "[..b, d]")? != [size]
        {
            return refusal(name, vector, format!("[..b, {size}], to suit the factors"));
        }
    }
    let stored = length;
    if let Some(bias) = &bias {
        let [steps, width] = seen.float("bias", bias, "[..b, n, d]")?;
        let repeats = may_repeat && length == 1;
        if width != size || (steps != length && !repeats) {
            let steps = if repeats { "n".to_owned() } else { length.to_string() };
            return refusal("bias", bias, format!("[..b, {steps}, {size}], to suit the factors"));
        }
        length = steps;
    }
    if let Some(keep) = &mask {
        checks::same_device::<B>("mask", &B::bool_device(keep), &seen.device)?;
        if seen.split("mask", &keep.shape(), "[..b, n]")? != [length] || length >= MOST_ENTRIES {
            let expected =
                format!("[..b, {length}], to suit the chain, with under {MOST_ENTRIES} positions");
            return Err(ChainError::Shape {
                argument: "mask",
                found: keep.shape().to_vec(),
                expected,
            });
        }
    }
    let own_axes = 1 + usize::from(start.is_none()) + usize::from(result.has_positions());
    if let Some(lengths) = &lengths {
        checks::padding_axes("lengths", &lengths.shape(), 0, &seen.broadcast()?)?;
        let [] = seen.int("lengths", lengths, "[..b]")?;
        // burn has no tensors of rank 0, so [1] stands for no batch.
        if lengths.shape()[..] == [1] && rank.is_none_or(|rank| rank <= own_axes) {
            seen.batches.pop();
        }
        if length >= MOST_ENTRIES {
            let expected = format!("none, on chains of {MOST_ENTRIES} factors or more");
            let found = lengths.shape().to_vec();
            return Err(ChainError::Shape { argument: "lengths", found, expected });
        }
    }

    if let Some(keep) = &mask {
        checks::padding_axes("mask", &keep.shape(), 1, &seen.broadcast()?)?;
    }

    // One factor that serves every step has no transition at any of them.
    let opens = is_markov && !continuing && length == stored;
    let options = Options {
        batch: seen.broadcast()?,
        length,
        size,
        semiring: A::SEMIRING,
        transposed: side == Side::Left,
        reversed,
        // A mask says for itself which position has no transition.
        continuing: continuing || (opens && mask.is_some()),
        fast: precision == Precision::Fast,
        tracked: false,
        result,
    };
    let mut spec =
        ChainSpec { lengths, start, start_exponents, bias, end, ..ChainSpec::of(factors, options) };
    let shape = spec.shapes().values;
    if let Some(found) = rank.filter(|&rank| rank != shape.len()) {
        let is_like_start = spec.start.is_some() && !result.has_positions();
        let hint = if is_like_start {
            ". It has the rank of `start`, so give that leading axes of size 1"
        } else {
            ""
        };
        return Err(ChainError::ResultRank { found, expected: shape.len(), shape, hint });
    }
    checks::room::<B>(&spec)?;
    B::chain_admit(&seen.device)?;
    spec.mask = mask.map(|keep| mask::roles::<B>(keep, opens, &seen.device));
    if checked {
        checks::integers::<B>(&spec)?;
    }
    Ok(spec)
}

/// What the arguments so far have settled.
struct Seen<B: ChainBackend> {
    device: B::Device,
    dtype: DType,
    batches: Vec<(&'static str, Vec<usize>)>,
}

impl<B: ChainBackend> Seen<B> {
    /// Admits a float argument whose own `N` axes are the end of `axes`, and returns those.
    fn float<const N: usize>(
        &mut self,
        argument: &'static str,
        tensor: &FloatTensor<B>,
        axes: &'static str,
    ) -> Result<[usize; N]> {
        checks::same_device::<B>(argument, &B::float_device(tensor), &self.device)?;
        checks::same_type(argument, tensor.dtype(), self.dtype)?;
        self.split(argument, &tensor.shape(), axes)
    }

    /// Admits an integer argument whose own `N` axes are the end of `axes`, and returns those.
    fn int<const N: usize>(
        &mut self,
        argument: &'static str,
        tensor: &IntTensor<B>,
        axes: &'static str,
    ) -> Result<[usize; N]> {
        checks::same_device::<B>(argument, &B::int_device(tensor), &self.device)?;
        checks::supported::<B>(argument, &self.device, tensor.dtype())?;
        self.split(argument, &tensor.shape(), axes)
    }

    fn split<const N: usize>(
        &mut self,
        argument: &'static str,
        shape: &[usize],
        axes: &'static str,
    ) -> Result<[usize; N]> {
        let (batch, own) = checks::axes(argument, shape, axes)?;
        self.batches.push((argument, batch.to_vec()));
        Ok(*own)
    }

    /// What all the batch axes broadcast to.
    fn broadcast(&self) -> Result<Vec<usize>> {
        let mut whole: Vec<usize> = Vec::new();
        for (at, (second, axes)) in self.batches.iter().enumerate() {
            let clashes = |other: &[usize]| {
                other.iter().rev().zip(axes.iter().rev()).any(|(&a, &b)| a != b && a != 1 && b != 1)
            };
            if let Some((first, other)) =
                self.batches[..at].iter().find(|(_, other)| clashes(other))
            {
                let (first_axes, second_axes) = (other.clone(), axes.clone());
                return Err(ChainError::Broadcast { first, first_axes, second, second_axes });
            }
            whole.splice(..0, vec![1; axes.len().saturating_sub(whole.len())]);
            for (whole, &len) in whole.iter_mut().rev().zip(axes.iter().rev()) {
                *whole = if len == 1 { *whole } else { len };
            }
        }
        Ok(whole)
    }
}
