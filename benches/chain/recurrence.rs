//! The results of real chains and their gradients, by plain f64 loops forwards and backwards.
//!
//! A matrix's weights have rank one. So its loss is that of one vector's states: the vector of the
//! rows' weights.

use rayon::prelude::*;

use crate::inputs::{Case, share_of};
use crate::job::{Output, Source};
use crate::picks::Picks;
use crate::probes::{PROBES, Part, products};
use crate::tables::dot;

/// A sum over the batch is cut into at most this many pieces, since each holds a whole gradient.
const PIECES: usize = 8;

/// The picks of the result, then those of any gradients.
pub fn parts(case: &Case) -> Vec<Part> {
    let Case { workload, inputs } = case;
    let (job, size, picks) = (workload.job, workload.size, Picks::all(workload));
    let chains = || workload.picks.par_iter().copied();
    let mut parts = Vec::new();
    if job.gives_matrices() {
        parts = chains().flat_map_iter(|chain| matrices(case, chain, &picks[0])).collect();
        if !job.gradient {
            return parts;
        }
    }
    let walks: Vec<_> = chains().map(|chain| Walk::new(case, chain)).collect();
    let each =
        |entries: &dyn Fn(&Walk) -> Vec<f64>| Part::whole(walks.iter().flat_map(entries).collect());
    if !job.gives_matrices() {
        parts.push(each(&|walk| picks[0].of(&walk.results)));
    }
    if !job.gradient {
        return parts;
    }
    parts.push(if job.source == Source::Table {
        let by_table = summed(workload.batch, inputs.table.len(), |chain, sums| {
            let walk = Walk::new(case, chain);
            for (step, index) in inputs.indices_of(workload, chain).enumerate() {
                let rows = sums[index * size * size..].chunks_mut(size).take(size);
                for (row, sums) in rows.enumerate() {
                    add(sums, walk.by_factor(step * size + row));
                }
            }
        });
        Part::whole(picks[1].of(&by_table))
    } else {
        each(&|walk| picks[1].within.iter().flat_map(|&row| walk.by_factor(row)).collect())
    });
    if job.has_start() {
        parts.push(each(&|walk| walk.adjoints[..size].into()));
    }
    if job.output == Output::Affine {
        parts.push(each(&|walk| picks[3].of(&walk.adjoints[size..])));
    }
    parts
}

/// A chain's product or its picked prefixes, times any weights.
fn matrices(Case { workload, inputs }: &Case, chain: usize, picks: &Picks) -> Vec<Part> {
    let (size, skipped) = (workload.size, workload.len - workload.result_steps());
    let lens: Vec<_> = picks.within.iter().map(|step| skipped + step + 1).collect();
    let mut parts = products(size, PROBES, || inputs.factors(workload, chain), &lens);
    if workload.job.gradient {
        let [signs, weights] =
            [&inputs.start, &inputs.weights].map(|input| share_of(input, workload, chain));
        for (part, step) in parts.iter_mut().zip(&picks.within) {
            part.weigh(signs, &weights[step * size..][..size]);
        }
    }
    parts
}

/// One chain's recurrence h(i) = h(i-1)·M(i) + bias(i), where the bias may be absent.
struct Walk {
    size: usize,
    /// The start, then the state after each factor.
    states: Vec<f64>,
    /// The last state or all but the start, times any weights.
    results: Vec<f64>,
    /// The gradient by each of the states, if there are weights.
    adjoints: Vec<f64>,
}

impl Walk {
    fn new(Case { workload, inputs }: &Case, chain: usize) -> Self {
        let (size, factors) = (workload.size, Vec::from_iter(inputs.factors(workload, chain)));
        let [start, bias, weights] = [&inputs.start, &inputs.bias, &inputs.weights]
            .map(|input| share_of(input, workload, chain));

        let mut states = vec![0.0; (factors.len() + 1) * size];
        add(&mut states, start.iter().chain(bias).copied());
        let mut moved = vec![0.0; size];
        for (step, factor) in factors.iter().enumerate() {
            multiply(&states[step * size..][..size], factor, &mut moved);
            add(&mut states[(step + 1) * size..], moved.iter().copied());
        }
        let first_result = states.len() - workload.result_steps() * size;
        let mut results = states[first_result..].to_vec();
        if weights.is_empty() {
            return Self { size, states, results, adjoints: Vec::new() };
        }

        results.iter_mut().zip(weights).for_each(|(entry, &weight)| *entry *= f64::from(weight));
        let mut adjoints = vec![0.0; states.len()];
        add(&mut adjoints[first_result..], weights.iter().copied());
        for (step, factor) in factors.iter().enumerate().rev() {
            let (before, after) = adjoints[step * size..][..2 * size].split_at_mut(size);
            add(before, factor.chunks(size).map(|row| dot(row, after)));
        }
        Self { size, states, results, adjoints }
    }

    /// One row of the gradient by the factors, whose rows are counted through the whole chain.
    fn by_factor(&self, row: usize) -> impl Iterator<Item = f64> {
        let after = &self.adjoints[(row / self.size + 1) * self.size..][..self.size];
        after.iter().map(move |adjoint| self.states[row] * adjoint)
    }
}

/// `len` sums, to which every chain of the batch adds its terms.
pub fn summed(batch: usize, len: usize, terms: impl Fn(usize, &mut [f64]) + Sync) -> Vec<f64> {
    let piece = |first: usize| {
        let mut sums = vec![0.0; len];
        (first..batch).step_by(PIECES).for_each(|chain| terms(chain, &mut sums));
        sums
    };
    let both = |mut sums: Vec<f64>, more: Vec<f64>| {
        add(&mut sums, more.into_iter());
        sums
    };
    (0..PIECES.min(batch)).into_par_iter().map(piece).reduce_with(both).unwrap_or_default()
}

pub fn add<T: Into<f64>>(sums: &mut [f64], terms: impl Iterator<Item = T>) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term.into());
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

/// The product of two square matrices of this `size`.
pub fn times<T: Copy + Into<f64>>(left: &[f64], right: &[T], size: usize) -> Vec<f64> {
    let mut product = vec![0.0; left.len()];
    for (row, out) in left.chunks(size).zip(product.chunks_mut(size)) {
        multiply(row, right, out);
    }
    product
}
