//! The matrices that a workload's chains draw from.

use std::ops::Range;

use half::f16;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, RngExt, SeedableRng};
use rayon::prelude::*;

use crate::job::{Family, Float};
use crate::workload::Workload;
use crate::{hard, mixing};

/// Where the entries of factors, transitions and emissions lie in log space.
pub const SCORES: Range<f32> = -3.0..3.0;

/// Stochastic factors would leave no trace of any but the last few in a result. So half of them gain this
/// much, and half lose it.
const GAIN: f64 = 1.001;
const DAMPING: f64 = 0.9;

/// The matrices, and the imaginary parts of complex ones. A Markov chain has only its transition.
pub fn draw(workload: &Workload) -> [Vec<f32>; 2] {
    let &Workload { job, size, table_len, ref sides, .. } = workload;
    let count = if job.is_markov() { 1 } else { table_len };
    let each = |draw: &(dyn Fn(u64) -> Vec<f64> + Sync)| -> Vec<f64> {
        (1..=count as u64).into_par_iter().flat_map_iter(draw).collect()
    };
    let drawn = |draw: fn(usize, &mut Xoshiro256PlusPlus) -> Vec<f64>| {
        each(&|seed| draw(size, &mut Xoshiro256PlusPlus::seed_from_u64(seed)))
    };
    let orthogonal = || each(&|seed| orthonormal_rows(size, size, seed));
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);

    let mut imaginary = Vec::new();
    let real = match job.family {
        Family::Orthogonal | Family::Stochastic if size == 1 => near_one(count, &mut rng),
        Family::Orthogonal => orthogonal(),
        Family::Damped => orthogonal().iter().map(|entry| entry * DAMPING).collect(),
        Family::Unitary => {
            let rows = each(&|seed| unitary_rows(size, seed));
            let part = |first| rows.chunks(size).skip(first).step_by(2).flatten().copied();
            imaginary.extend(part(1));
            part(0).collect()
        }
        Family::Stochastic => {
            let entries = drawn(mixing::stochastic).into_iter().enumerate();
            let gain = |at: usize| [GAIN, GAIN.recip()][at / (size * size) % 2];
            entries.map(|(at, entry)| entry * gain(at)).collect()
        }
        Family::Positive => drawn(mixing::positive),
        Family::Sticky => mixing::hmm(size, table_len, &mut rng),
        Family::Gaussian => drawn(hard::gaussian),
        Family::Triangular => drawn(hard::triangular),
        Family::Companion => drawn(hard::companion),
        Family::Viswanath => hard::VISWANATH.map(f64::from).into(),
        Family::Rectangular => {
            let limits = sides.windows(2).flat_map(|shape| {
                std::iter::repeat_n((3.0 / shape[1] as f64).sqrt(), shape[0] * shape[1])
            });
            limits.map(|limit| rng.random_range(-limit..limit)).collect()
        }
        Family::Scores => {
            (0..count * size * size).map(|_| rng.random_range(SCORES).into()).collect()
        }
        Family::Hidden => mixing::sticky(size, 0.9, &mut rng).into_iter().map(f64::ln).collect(),
    };
    let round = |entry: f64| match job.float {
        Float::F16 => f16::from_f64(entry).to_f32(),
        Float::F32 | Float::F64 => entry as f32,
    };
    [real, imaginary].map(|part| part.into_iter().map(round).collect())
}

/// Numbers near 1, each beside its reciprocal. Exact ones would hide a missing factor.
fn near_one(count: usize, rng: &mut impl Rng) -> Vec<f64> {
    let gains = std::iter::repeat_with(|| rng.random_range(1.0..GAIN));
    gains.flat_map(|gain| [gain, gain.recip()]).take(count).collect()
}

/// `count` random orthonormal rows of `size` entries.
pub fn orthonormal_rows(count: usize, size: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut rows = Vec::with_capacity(count * size);
    for _ in 0..count {
        rows.extend(another_row(&rows, size, &mut rng));
    }
    rows
}

/// The rows of a random unitary matrix, each as its real parts and then its imaginary parts.
fn unitary_rows(size: usize, seed: u64) -> Vec<f64> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut rows, mut spanned) = (Vec::new(), Vec::new());
    for _ in 0..size {
        let row = another_row(&spanned, 2 * size, &mut rng);
        // Later rows must be orthogonal to i times this one, too.
        let (re, im) = row.split_at(size);
        spanned.extend(im.iter().map(|x| -x).chain(re.iter().chain(&row).copied()));
        rows.extend(row);
    }
    rows
}

/// A random unit row that is orthogonal to some orthonormal ones, by modified Gram–Schmidt.
fn another_row(rows: &[f64], size: usize, rng: &mut impl Rng) -> Vec<f64> {
    let mut row: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
    for earlier in rows.chunks(size) {
        let overlap = dot(&row, earlier);
        row.iter_mut().zip(earlier).for_each(|(x, y)| *x -= overlap * y);
    }
    let norm = dot(&row, &row).sqrt();
    row.iter().map(|x| x / norm).collect()
}

pub fn dot<T: Copy + Into<f64>>(x: &[T], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(&x, y)| x.into() * y).sum()
}
