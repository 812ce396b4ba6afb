//! One chain's losses and the gradients of their sum, by plain f64 loops forwards and backwards.

use crate::inputs::Inputs;
use crate::workload::Workload;

/// The weighted states, then the gradients by the factors, the start and the bias.
pub fn affine(workload: &Workload, inputs: &Inputs, chain: usize) -> [Vec<f64>; 4] {
    let factors: Vec<_> = inputs.factors(workload, chain).collect();
    let [start, bias, weights] = [&inputs.start, &inputs.bias, &inputs.weights]
        .map(|input| share_of(input, workload, chain));
    differentiate(&factors, start, bias, weights)
}

/// The weighted product, then the gradient by the factors.
///
/// Each row of a product is the last state of a recurrence from a unit vector, with no bias.
pub fn product(workload: &Workload, inputs: &Inputs, chain: usize) -> [Vec<f64>; 2] {
    let &Workload { size, len, .. } = workload;
    let factors: Vec<_> = inputs.factors(workload, chain).collect();
    let zeros = vec![0.0; len * size];
    let last_step = (len - 1) * size;

    let (mut losses, mut gradient) = (Vec::new(), vec![0.0; len * size * size]);
    for (row, row_weights) in share_of(&inputs.weights, workload, chain).chunks(size).enumerate() {
        let start: Vec<f32> = (0..size).map(|column| f32::from(column == row)).collect();
        let weights = [&zeros[..last_step], row_weights].concat();
        let [row_losses, by_factors, ..] = differentiate(&factors, &start, &zeros, &weights);
        losses.extend(&row_losses[last_step..]);
        gradient.iter_mut().zip(by_factors).for_each(|(sum, term)| *sum += term);
    }
    [losses, gradient]
}

/// [`affine`]'s results for the recurrence h(i) = h(i-1)·M(i) + bias(i).
fn differentiate(
    factors: &[&[f32]],
    start: &[f32],
    bias: &[f32],
    weights: &[f32],
) -> [Vec<f64>; 4] {
    let size = start.len();
    let step = |at: usize| at * size..(at + 1) * size;

    // Row `i` is the state before factor `i`.
    let mut states: Vec<f64> = start.iter().map(|&entry| entry.into()).collect();
    let mut next = vec![0.0; size];
    for (at, factor) in factors.iter().enumerate() {
        multiply(&states[step(at)], factor, &mut next);
        add(&mut next, &bias[step(at)]);
        states.extend(&next);
    }
    let losses = states[size..].iter().zip(weights).map(|(x, &weight)| x * f64::from(weight));

    let mut by_factors = vec![0.0; factors.len() * size * size];
    let mut by_bias = vec![0.0; bias.len()];
    let mut by_state = vec![0.0; size];
    for (at, by_factor) in by_factors.chunks_mut(size * size).enumerate().rev() {
        add(&mut by_state, &weights[step(at)]);
        by_bias[step(at)].copy_from_slice(&by_state);
        for (by_row, x) in by_factor.chunks_mut(size).zip(&states[step(at)]) {
            by_row.iter_mut().zip(&by_state).for_each(|(entry, y)| *entry = x * y);
        }
        let through = |row: &[f32]| row.iter().zip(&by_state).map(|(&x, y)| f64::from(x) * y).sum();
        by_state = factors[at].chunks(size).map(through).collect();
    }
    [losses.collect(), by_factors, by_state, by_bias]
}

/// One chain's part of an input whose first axis is the batch.
pub fn share_of<'a>(input: &'a [f32], workload: &Workload, chain: usize) -> &'a [f32] {
    let len = input.len() / workload.batch;
    &input[chain * len..][..len]
}

fn add(sums: &mut [f64], terms: &[f32]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += f64::from(term));
}

/// `out = row · matrix`.
pub fn multiply<T: Copy + Into<f64>>(row: &[f64], matrix: &[T], out: &mut [f64]) {
    out.fill(0.0);
    for (x, matrix_row) in row.iter().zip(matrix.chunks_exact(out.len())) {
        for (sum, &entry) in out.iter_mut().zip(matrix_row) {
            *sum += x * entry.into();
        }
    }
}
