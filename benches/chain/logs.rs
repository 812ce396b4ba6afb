//! Losses and gradients in log space, by f64 loops over the exponentials, rescaled at every step.
//! The benchmark's entries are all within a few units of zero, so that nothing underflows.

use rayon::prelude::*;

use crate::inputs::{Case, Inputs, share_of};
use crate::picks::Picks;
use crate::probes::Part;
use crate::recurrence::multiply;
use crate::workload::Workload;

/// The picks of the weighted products, then of the gradient by the factors.
pub fn parts(Case { workload, inputs }: &Case) -> Vec<Part> {
    let chains: Vec<_> =
        workload.picks.par_iter().map(|&chain| product(workload, inputs, chain)).collect();
    let part = |(result, picks): (usize, &Picks)| {
        Part::whole(chains.iter().flat_map(|chain| picks.of(&chain[result])).collect())
    };
    Picks::all(workload).iter().enumerate().map(part).collect()
}

/// One chain's weighted product, then the gradient by its factors. Every row has the same weights.
fn product(workload: &Workload, inputs: &Inputs, chain: usize) -> [Vec<f64>; 2] {
    let size = workload.size;
    let factors: Vec<_> = inputs.factors(workload, chain).flat_map(exponentials).collect();
    let (mut losses, mut gradient) = (Vec::new(), vec![0.0; factors.len()]);
    let weights = share_of(&inputs.weights, workload, chain);
    for row in 0..size {
        let start = (0..size).map(|column| f64::from(column == row)).collect();
        let (states, scales) = forward(&factors, start);
        let log_scale: f64 = scales.iter().map(|scale| scale.ln()).sum();
        let last = || states[workload.len].iter().zip(weights.iter().map(|&x| f64::from(x)));
        losses.extend(last().map(|(entry, weight)| weight * (entry.ln() + log_scale)));
        let by_last = last().map(|(entry, weight)| weight / entry).collect();
        backward(&factors, &states, &scales, by_last, &mut gradient);
    }
    [losses, gradient]
}

pub fn exponentials(logs: &[f32]) -> impl Iterator<Item = f64> {
    logs.iter().map(|&log| f64::from(log).exp())
}

/// The start and the state after each factor, and the sum that each of those was divided by.
fn forward(factors: &[f64], start: Vec<f64>) -> (Vec<Vec<f64>>, Vec<f64>) {
    let size = start.len();
    let (mut states, mut scales) = (vec![start], Vec::new());
    for (at, factor) in factors.chunks(size * size).enumerate() {
        let mut next = vec![0.0; size];
        multiply(&states[at], factor, &mut next);
        let scale: f64 = next.iter().sum();
        next.iter_mut().for_each(|entry| *entry /= scale);
        states.push(next);
        scales.push(scale);
    }
    (states, scales)
}

/// Adds to the gradient by the factors' logarithms, from that by the last state.
fn backward(
    factors: &[f64],
    states: &[Vec<f64>],
    scales: &[f64],
    mut by_state: Vec<f64>,
    gradient: &mut [f64],
) {
    let size = by_state.len();
    let steps = factors.chunks(size * size).zip(gradient.chunks_mut(size * size));
    for (at, (factor, by_factor)) in steps.enumerate().rev() {
        let by_next: Vec<_> = by_state.iter().map(|entry| entry / scales[at]).collect();
        for (from, (row, by_row)) in factor.chunks(size).zip(by_factor.chunks_mut(size)).enumerate()
        {
            let (before, mut sum) = (states[at][from], 0.0);
            for ((entry, by_entry), after) in row.iter().zip(by_row).zip(&by_next) {
                *by_entry += before * entry * after;
                sum += entry * after;
            }
            by_state[from] = sum;
        }
    }
}
