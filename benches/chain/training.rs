//! Our methods that run forwards and then backwards.
//!
//! The losses are a result times fixed weights, entry by entry, and `backward` differentiates their
//! sum without computing it.

use burn::backend::Autodiff;
use burn::backend::autodiff::grads::Gradients;
use burn::tensor::Tensor;
use burn_chain::Chain;

use crate::Result;
use crate::reference::Case;
use crate::subject::{Subject, dense_floats, dense_stack, extra_bytes, on_device, read_picks};
use crate::timing::Measurement;
use crate::workload::Workload;

pub fn product<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let Workload { size, batch, .. } = case.workload;
    let factors = factors::<B>(case)?;
    let weights = dense_floats::<B, 3>(&case.inputs.weights, [batch, size, size]);
    let step = || {
        let factors = leaf(&factors);
        let products = Chain::new(factors.clone()).product()?;
        let (losses, mut gradients) = backward(products, &weights);
        Ok((losses, gradient(&factors, &mut gradients)?))
    };
    with_memory::<B, _>(case, step, |(losses, by_factors)| {
        Ok([read_picks(case, losses)?, read_picks(case, by_factors)?].concat())
    })
}

pub fn affine<B: Subject>(case: &Case) -> Result<Option<Measurement>> {
    let Workload { size, batch, len, .. } = case.workload;
    let factors = factors::<B>(case)?;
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
    with_memory::<B, _>(case, step, |(losses, by_factors, by_start, by_bias)| {
        let samples = [
            read_picks(case, losses)?,
            read_picks(case, by_factors)?,
            read_picks(case, by_start)?,
            read_picks(case, by_bias)?,
        ];
        Ok(samples.concat())
    })
}

/// Times a step, then runs it once more to see how much memory it takes.
fn with_memory<B: Subject, T>(
    case: &Case,
    step: impl Fn() -> Result<T> + Sync,
    read: impl Fn(T) -> Result<Vec<f32>>,
) -> Result<Option<Measurement>> {
    let timed = on_device::<B, T>(&case.reference, &step, read)?;
    let memory = extra_bytes::<B, T>(step)?.map(|bytes| case.times_the_input(bytes));
    Ok(Some(Measurement { memory, ..timed }))
}

fn factors<B: Subject>(case: &Case) -> Result<Tensor<B, 4>> {
    let Workload { size, batch, len, .. } = case.workload;
    Ok(dense_stack::<B>(case)?.reshape([batch, len, size, size]))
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
