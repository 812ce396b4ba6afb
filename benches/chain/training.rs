//! Our methods that run forwards and then backwards.
//!
//! But for a CRF's, the losses are a result times fixed weights, entry by entry. `backward`
//! differentiates their sum without computing it.

use burn::backend::Autodiff;
use burn::backend::autodiff::grads::Gradients;
use burn::tensor::Tensor;
use burn_chain::Chain;

use crate::Result;
use crate::inputs::Case;
use crate::subject::{Subject, batch_of_stacks, dense_floats, read, read_picks, with_memory};
use crate::timing::{Measurement, Pass};
use crate::workload::{Kind, Workload};

pub fn product<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let Workload { kind, size, batch, .. } = case.workload;
    let factors = batch_of_stacks::<B>(case)?;
    let weights = dense_floats::<B, 3>(&case.inputs.weights, [batch, size, size]);
    let step = || {
        let factors = leaf(&factors);
        let chain = Chain::new(factors.clone());
        let products =
            if kind == Kind::Log { chain.log_space().product() } else { chain.product() }?;
        let (losses, mut gradients) = backward(products, &weights);
        Ok((losses, gradient(&factors, &mut gradients)?))
    };
    with_memory::<B, _>(pass, step, |(losses, by_factors)| {
        Ok([read_picks(case, losses)?, read_picks(case, by_factors)?].concat())
    })
}

pub fn affine<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let Workload { size, batch, len, .. } = case.workload;
    let factors = batch_of_stacks::<B>(case)?;
    let start = dense_floats::<B, 2>(&case.inputs.start, [batch, size]);
    let bias = dense_floats::<B, 3>(&case.inputs.bias, [batch, len, size]);
    let weights = dense_floats::<B, 3>(&case.inputs.weights, [batch, len, size]);
    let step = || {
        let (factors, start, bias) = (leaf(&factors), leaf(&start), leaf(&bias));
        let states = Chain::new(factors.clone()).affine_states(start.clone(), bias.clone())?;
        let (losses, mut gradients) = backward(states, &weights);
        let by_factors = gradient(&factors, &mut gradients)?;
        let by_start = gradient(&start, &mut gradients)?;
        Ok((losses, by_factors, by_start, gradient(&bias, &mut gradients)?))
    };
    with_memory::<B, _>(pass, step, |(losses, by_factors, by_start, by_bias)| {
        let samples = [
            read_picks(case, losses)?,
            read_picks(case, by_factors)?,
            read_picks(case, by_start)?,
            read_picks(case, by_bias)?,
        ];
        Ok(samples.concat())
    })
}

pub fn crf<B: Subject>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let Case { workload: Workload { size, batch, len, .. }, ref inputs } = *case;
    let constant = |floats, shape| Tensor::from_inner(dense_floats::<B, 2>(floats, shape));
    let transition = dense_floats::<B, 2>(&inputs.table, [size, size]);
    let emissions = dense_floats::<B, 3>(&inputs.emissions, [batch, len, size]);
    let tags = constant(&inputs.tags, [batch, len * size]);
    let pairs = constant(&inputs.pairs, [batch, size * size]);
    let zeros = vec![0.0; size];
    let free: Tensor<Autodiff<B>, 2> = constant(&zeros, [1, size]);
    let step = || {
        let (transition, emissions) = (leaf(&transition), leaf(&emissions));
        let chain = Chain::markov(transition.clone(), emissions.clone()).log_space();
        let emitted = (emissions.clone().reshape([batch, len * size]) * tags.clone()).sum_dim(1);
        let moved = (transition.clone().reshape([1, size * size]) * pairs.clone()).sum_dim(1);
        let losses = chain.total(free.clone(), free.clone())? - (emitted + moved);
        let mut gradients = losses.backward();
        let by_emissions = gradient(&emissions, &mut gradients)?;
        Ok((losses.inner(), by_emissions, gradient(&transition, &mut gradients)?))
    };
    with_memory::<B, _>(pass, step, |(losses, by_emissions, by_transition)| {
        let by_transition = read(by_transition)?.repeat(case.workload.picks.len());
        Ok([read_picks(case, losses)?, read_picks(case, by_emissions)?, by_transition].concat())
    })
}

fn leaf<B: Subject, const D: usize>(input: &Tensor<B, D>) -> Tensor<Autodiff<B>, D> {
    Tensor::from_inner(input.clone()).require_grad()
}

/// The losses, and the gradients of their sum.
fn backward<B: Subject>(
    result: Tensor<Autodiff<B>, 3>,
    weights: &Tensor<B, 3>,
) -> (Tensor<B, 3>, Gradients) {
    let losses = result * Tensor::from_inner(weights.clone());
    let gradients = losses.backward();
    (losses.inner(), gradients)
}

fn gradient<B: Subject, const D: usize>(
    leaf: &Tensor<Autodiff<B>, D>,
    gradients: &mut Gradients,
) -> Result<Tensor<B, D>> {
    Ok(leaf.grad_remove(gradients).ok_or("an input has no gradient")?)
}
