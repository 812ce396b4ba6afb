//! The plain loops that a user would write in Rust, in f32 on one core, with no care for range.

use std::array::from_fn;

use num_complex::Complex32;

use crate::Result;
use crate::inputs::{Case, share_of};
use crate::kind::Kind;
use crate::picks::Picks;
use crate::timing::{Measurement, Pass};

type Matrix<T, const D: usize> = [[T; D]; D];

/// Times the loop for a workload, if there is one for its kind and size.
pub fn measure(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    match (case.workload.kind, case.workload.size) {
        (Kind::Other, _) => Ok(None),
        (Kind::Complex, 2) => complex::<2>(case, pass),
        (_, 1) => real::<1>(case, pass),
        (_, 2) => real::<2>(case, pass),
        (_, 4) => real::<4>(case, pass),
        (_, 16) => real::<16>(case, pass),
        _ => Ok(None),
    }
}

fn real<const D: usize>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let (Case { workload, inputs }, picks) = (case, Picks::all(&case.workload));
    let factors = stack::<f32, D>(case, &inputs.table);
    let step = |product: &Matrix<f32, D>, factor| from_fn(|row| times(&product[row], factor));
    match workload.kind {
        Kind::Stack => {
            let product = || factors[1..].iter().fold(factors[0], |left, right| step(&left, right));
            timed(pass, product, |product| product.concat())
        }
        Kind::Prefixes => {
            let prefixes = || {
                let mut product = from_fn(|row| from_fn(|column| f32::from(row == column)));
                Vec::from_iter(factors.iter().map(|factor| {
                    product = step(&product, factor);
                    product
                }))
            };
            timed(pass, prefixes, |all| picks[0].of(all.as_flattened().as_flattened()))
        }
        Kind::Apply => {
            let start: [f32; D] = inputs.start.as_chunks().0[0];
            timed(pass, || factors.iter().fold(start, |row, factor| times(&row, factor)), Vec::from)
        }
        Kind::Affine => {
            let chains = factors.chunks(case.workload.len).enumerate();
            let all = || Vec::from_iter(chains.clone().map(|(at, own)| affine(case, at, own)));
            timed(pass, all, |all| {
                let picked = |result| workload.picks.iter().map(move |&chain| (chain, result));
                let parts = (0..4).flat_map(picked);
                parts
                    .flat_map(|(chain, result)| picks[result].of(all[chain][result].as_flattened()))
                    .collect()
            })
        }
        _ => Ok(None),
    }
}

fn complex<const D: usize>(case: &Case, pass: Pass) -> Result<Option<Measurement>> {
    let parts = case.inputs.table.iter().zip(&case.inputs.imaginary);
    let table: Vec<_> = parts.map(|(&re, &im)| Complex32::new(re, im)).collect();
    let factors = stack::<Complex32, D>(case, &table);
    let step = |left: Matrix<_, D>, right| from_fn(|row| times(&left[row], right));
    timed(
        pass,
        || factors[1..].iter().fold(factors[0], step),
        |product| {
            let entries = product.as_flattened().iter();
            entries.clone().map(|entry| entry.re).chain(entries.map(|entry| entry.im)).collect()
        },
    )
}

/// One chain's weighted states, then the gradients by its factors, its start and its bias.
fn affine<const D: usize>(
    Case { workload, inputs }: &Case,
    chain: usize,
    factors: &[Matrix<f32, D>],
) -> [Vec<[f32; D]>; 4] {
    let [start, bias, weights] = [&inputs.start, &inputs.bias, &inputs.weights]
        .map(|input| share_of(input, workload, chain).as_chunks::<D>().0);
    let mut states = Vec::with_capacity(factors.len() + 1);
    states.push(start[0]);
    for (step, factor) in factors.iter().enumerate() {
        let moved = times(&states[step], factor);
        states.push(from_fn(|at| moved[at] + bias[step][at]));
    }
    let weighted = states[1..].iter().zip(weights).map(|(x, y)| from_fn(|at| x[at] * y[at]));

    let mut by_factors = vec![[[0.0; D]; D]; factors.len()];
    let (mut by_bias, mut adjoint) = (vec![[0.0; D]; factors.len()], [0.0; D]);
    for (step, factor) in factors.iter().enumerate().rev() {
        let after: [f32; D] = from_fn(|at| adjoint[at] + weights[step][at]);
        by_factors[step] = from_fn(|row| from_fn(|column| states[step][row] * after[column]));
        by_bias[step] = after;
        adjoint = from_fn(|row| factor[row].iter().zip(&after).map(|(x, y)| x * y).sum());
    }
    [weighted.collect(), by_factors.into_flattened(), vec![adjoint], by_bias]
}

#[inline(always)]
fn times<T: num_traits::Num + Copy, const D: usize>(row: &[T; D], matrix: &Matrix<T, D>) -> [T; D] {
    let mut sums = [T::zero(); D];
    for (&x, entries) in row.iter().zip(matrix) {
        sums.iter_mut().zip(entries).for_each(|(sum, &entry)| *sum = *sum + x * entry);
    }
    sums
}

/// The factors of all the chains, end to end.
fn stack<T: Copy, const D: usize>(case: &Case, table: &[T]) -> Vec<Matrix<T, D>> {
    let table = table.as_chunks().0.as_chunks().0;
    case.inputs.indices.iter().map(|&index| table[usize::from(index)]).collect()
}

fn timed<T>(
    pass: Pass,
    run: impl Fn() -> T,
    sample: impl Fn(T) -> Vec<f32>,
) -> Result<Option<Measurement>> {
    let read = |result| Ok(sample(result).into_iter().map(f64::from).collect());
    pass.measure(|| Ok(()), || Ok(std::hint::black_box(run())), read)
}
