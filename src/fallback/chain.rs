//! A batch of chains, in ordinary ops.

use burn::tensor::backend::Backend;
use burn::tensor::{Float, TensorMetadata};
use burn_chain_ops::{ChainSpec, Factors, Options, Outputs, Semiring, Yield};

use super::batch::{Batch, reshape};
use super::logs::{self, LogRows};
use super::rows::RealRows;
use super::source::Source;
use super::state::TensorRows;
use super::table::Indices;
use super::{Noise, Ordinary, Outline, shaped};
use crate::op::{ChainBackend, ChainOp, Tensors, values_dtype};
use crate::types::{ChainError, Result};

impl Ordinary for ChainOp {
    fn ordinary<B: Backend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>> {
        let spec = self.join(inputs);
        if let Factors::Scaled { mantissas, .. } = &spec.factors {
            let expected = "plain matrices, since this backend takes no scaled ones".to_owned();
            let found = mantissas.shape().to_vec();
            return Err(ChainError::Shape { argument: "factors", found, expected });
        }
        let (shapes, dtype) = (spec.shapes(), values_dtype(&spec));
        let real = spec.options.semiring == Semiring::Real;
        let (result, source) = (spec.options.result, || Source::<B>::new(spec.clone()));
        let results = match (result, real) {
            (Yield::Last, true) => Outputs::plain(source().last::<RealRows<B>>().plain()),
            (Yield::Last, false) => Outputs::plain(source().last::<LogRows<B>>().plain()),
            (Yield::Every, true) => Outputs::plain(source().every::<RealRows<B>>(dtype)),
            (Yield::Every, false) => Outputs::plain(source().every::<LogRows<B>>(dtype)),
            (Yield::Scaled, true) => source().last::<RealRows<B>>().stored(),
            (Yield::Path, _) => logs::path(spec),
            _ => unreachable!("a result with no gradient needs no ordinary ops"),
        };
        Ok(shaped(Outputs { values: results.values.cast(dtype), ..results }, shapes))
    }

    /// A matrix that serves several steps would bring the same noise to each, which adds up as a
    /// loop's rounding does not. So it is first written out for each step, or, as a real
    /// transition, leaves the noise to its weights.
    fn noisy<B: ChainBackend>(&self, inputs: Tensors<B>, noise: &mut Noise) -> Result<Tensors<B>> {
        let mut spec = self.join(inputs);
        let Options { ref batch, length, size, semiring, .. } = spec.options;
        let shape = [&batch[..], &[length, size, size]].concat();
        spec.factors = match spec.factors {
            Factors::Stack(stack) => {
                Factors::Stack(noise.add::<B>(B::float_expand(stack, shape.into())))
            }
            Factors::Table { table, indices } => {
                let batch = Batch::new(batch);
                let (tables, indices) = Indices::<B>::new(table, indices, &batch);
                let stack = indices.gather(&tables, &batch, &(0..length)).into_primitive();
                Factors::Stack(noise.add::<B>(reshape::<B, Float>(stack, shape).tensor()))
            }
            Factors::Markov { mut transition, weights, symbols } => {
                // Logarithms do not cancel, and a mask among them brings its own coarse rounding.
                if semiring != Semiring::Real {
                    transition = noise.add::<B>(transition);
                }
                Factors::Markov { transition, weights: noise.add::<B>(weights), symbols }
            }
            _ => unreachable!("scaled factors are refused, and complex ones come as real ones"),
        };
        for vectors in [&mut spec.start, &mut spec.bias, &mut spec.end] {
            *vectors = vectors.take().map(|vectors| noise.add::<B>(vectors));
        }
        B::chain_run(spec).map(Tensors::of_results)
    }

    fn lacks(&self) -> Option<&'static str> {
        let ChainSpec { factors, mask, start_exponents, options, .. } = self.spec();
        let needs = [
            (matches!(factors, Factors::Markov { symbols: Some(()), .. }), "the chain has symbols"),
            (mask.is_some(), "the chain has a mask"),
            (options.continuing, "the chain is continuing"),
            (start_exponents.is_some(), "the start is scaled"),
            (options.result == Yield::EveryScaled, "the result is scaled at each position"),
            (options.result == Yield::Filtered, "the result is filtered"),
        ];
        needs.into_iter().find_map(|(needed, cause)| needed.then_some(cause))
    }

    fn outline(&self) -> Outline {
        let &Options { semiring, result, length, size, .. } = &self.spec().options;
        Outline { semiring, scaled: result == Yield::Scaled, steps: length, terms: size }
    }
}
