//! A chain's Lyapunov spectrum, by a loop of Gram–Schmidt in f64.
//!
//! The loop sums the logarithms of each direction's stretches. Those sums differ from the logarithms of
//! the singular values by a few units, which depend on the first basis and not on the length.

use crate::inputs::Case;
use crate::mixing::extrapolated;
use crate::recurrence::times;
use crate::tables::dot;

/// A long chain repeats a stretch of this many indices. It is a prime, and is long enough for the
/// closest directions of Gaussian factors of size 64 to part.
pub const PERIOD: usize = 4099;
/// How far a logarithm may be from the loop's sum, before any rounding.
pub const OFFSET: f64 = 10.0;
/// The factors between two orthogonalisations.
const BLOCK: usize = 4;

/// The sums for the one chain, from the largest.
pub fn logs(case: &Case) -> Vec<f64> {
    let mut logs = extrapolated(case.workload.len, PERIOD, |len| stretches(case, len));
    logs.sort_by(|a, b| b.total_cmp(a));
    logs
}

fn stretches(Case { workload, inputs }: &Case, len: usize) -> Vec<f64> {
    let size = workload.size;
    let mut basis: Vec<_> = (0..size * size).map(|at| f64::from(at % (size + 1) == 0)).collect();
    let mut logs = vec![0.0; size];
    for block in Vec::from_iter(inputs.factors(workload, 0).take(len)).chunks(BLOCK) {
        basis = block.iter().fold(basis, |basis, factor| times(&basis, factor, size));
        for (at, log) in logs.iter_mut().enumerate() {
            let (row, later) = basis[at * size..].split_at_mut(size);
            let length = dot(row, row).sqrt();
            *log += length.ln();
            row.iter_mut().for_each(|entry| *entry /= length);
            for other in later.chunks_mut(size) {
                let overlap = dot(row, other);
                other.iter_mut().zip(&*row).for_each(|(x, y)| *x -= overlap * y);
            }
        }
    }
    logs
}
