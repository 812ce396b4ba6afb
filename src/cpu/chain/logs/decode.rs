//! Marginals and best paths: the adjoint of a total, written out at each position.
//!
//! Where a chain [forgets](crate::cpu::chain::forget), its adjoints do too. So all its runs are taken
//! backward at once, each from a guess: that the chain ends a lead after the run does. The adjoint
//! with which a run sets out is then checked against the one in which the next run arrived, entry by
//! entry. The last run's is exact, and a run that fails is taken again from the true one.

use std::ops::Range;

use rayon::prelude::*;

use super::forward_backward::ForwardBackward;
use super::guess::rounding;
use super::rows::OffsetRows;
use super::{LogState, small};
use crate::cpu::chain::HostSpec;
use crate::cpu::chain::forget::{Stretch, Stretches, allowed_gap};
use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;

/// Turns an adjoint into one position's entries of a result.
type Write<O> = fn(&[f64], &mut [O]);

/// What a backward pass through some steps leaves.
struct Arrival {
    /// The adjoint before the first of them.
    adjoint: Vec<f64>,
    repairs: Repairs,
}

/// Writes the marginals over zeros.
pub fn marginals<T: Float>(spec: &HostSpec, chain: usize, out: &mut [T]) -> Repairs {
    let walk = Walk::new(spec, chain);
    let used = walk.steps * spec.options.size;
    let write: Write<T> =
        |adjoint, out| out.iter_mut().zip(adjoint).for_each(|(out, &x)| *out = T::from_elem(x));
    let (total, arrival) = match small::marginals(&walk, &mut out[..used]) {
        Some(()) => (0.0, None),
        None => decode::<T, T>(&walk, &mut out[..used], write),
    };
    if total.is_nan() || total == f64::INFINITY {
        let nans = if walk.valid { used } else { out.len() };
        out[..nans].fill(T::nan());
    }
    let rows = out[..used].chunks_exact_mut(spec.options.size).enumerate();
    rows.filter(|&(position, _)| !walk.keeps(position)).for_each(|(_, row)| row.fill(T::zero()));
    arrival.map(|arrival| arrival.repairs).unwrap_or_default()
}

/// Writes the best score, and over zeros the best path by Viterbi's traceback, if there is one.
pub fn path<T: Float>(spec: &HostSpec, chain: usize, score: &mut T, out: &mut [i32]) -> Repairs {
    let walk = Walk::new(spec, chain);
    let write: Write<i32> =
        |adjoint, out| out[0] = adjoint.iter().position(|&x| x != 0.0).unwrap_or(0) as i32;
    let used = &mut out[..=walk.steps];
    let (total, repairs) = small::path::<T>(&walk, used)
        .map(|total| (total, Repairs::default()))
        .unwrap_or_else(|| {
            used.fill(0);
            let (total, arrival) = decode::<T, i32>(&walk, &mut used[1..], write);
            arrival.iter().for_each(|arrival| write(&arrival.adjoint, used));
            (total, arrival.map(|arrival| arrival.repairs).unwrap_or_default())
        });
    *score = T::from_elem(total);
    let repeated = out[if spec.options.reversed { 0 } else { walk.steps }];
    out[1 + walk.steps..].fill(repeated);
    repairs
}

/// Returns the total, and if that is finite, writes the adjoint after each step.
fn decode<T: Float, O: Send>(
    walk: &Walk<f64>,
    out: &mut [O],
    write: Write<O>,
) -> (f64, Option<Arrival>) {
    if let Some(stretches) = Stretches::<LogState<T>>::of(walk) {
        let last = LogState::<T>::resume(&stretches.last, walk.options);
        let (whole, rest) = last.total(walk.clone().end());
        return (whole + rest, rest.is_finite().then(|| in_runs(walk, &stretches, out, write)));
    }
    let mut pass = ForwardBackward::<T>::new(walk.clone());
    let (whole, rest) = pass.start_at_end();
    let mut all = Stretch { steps: 0..walk.steps, out };
    (whole + rest, rest.is_finite().then(|| pass.write_back(&mut all, write)))
}

fn in_runs<T: Float, O: Send>(
    walk: &Walk<f64>,
    stretches: &Stretches<LogState<T>>,
    out: &mut [O],
    write: Write<O>,
) -> Arrival {
    let (options, idle) = (walk.options, || ForwardBackward::<T>::idle(walk.clone()));
    let mut runs = stretches.share(out, options.reversed);
    let from_guess = |pass: &mut ForwardBackward<T>,
                      (start, run): &mut (&OffsetRows, Stretch<O>)| {
        let end = walk.steps.min(run.steps.end + stretches.lead);
        pass.restart(start, run.steps.start..end);
        if end == walk.steps {
            pass.start_at_end();
        } else {
            pass.start_at(&vec![0.0; options.size]);
        }
        pass.go_back(run.steps.end..end, |_, _| ());
        (pass.adjoint.clone(), pass.write_back(run, write))
    };
    let mut passes: Vec<_> = runs.par_iter_mut().map_init(idle, from_guess).collect();

    let allowed = allowed_gap(stretches.lead, options.size) * rounding::<T>();
    let (mut pass, (_, mut later)) = (idle(), passes.pop().expect("there are runs"));
    let (count, mut failures) = (runs.len(), 0);
    for ((guess, mut arrival), (start, run)) in passes.into_iter().zip(&mut runs).rev() {
        if !agree(&later.adjoint, &guess, allowed) {
            pass.restart(start, run.steps.clone());
            pass.adjoint = later.adjoint;
            arrival = pass.write_back(run, write);
            failures += 1;
        }
        later = Arrival { repairs: arrival.repairs | later.repairs, ..arrival };
    }
    log::debug!("the adjoints forget: {count} runs, and {failures} folds to repair their joins");
    later
}

/// Whether two adjoints differ in no entry by more than its logarithm's roundings. Each should add
/// up to 1, and how far it has drifted from that does not count.
fn agree(own: &[f64], other: &[f64], allowed: f64) -> bool {
    let ratio = own.iter().sum::<f64>() / other.iter().sum::<f64>();
    own.iter().zip(other).all(|(&own, &other)| match own == 0.0 {
        true => other == 0.0,
        false => (own - ratio * other).abs() <= allowed * own * (1.0 + own.ln().abs()),
    })
}

impl<T: Float> ForwardBackward<'_, T> {
    /// Goes back across some steps, and shows `watch` each of them with the adjoint after it.
    fn go_back(&mut self, steps: Range<usize>, mut watch: impl FnMut(usize, &[f64])) {
        for step in steps.rev() {
            watch(step, &self.adjoint);
            self.step_back(self.walk.position(step), None, None);
        }
    }

    fn write_back<O>(&mut self, run: &mut Stretch<O>, write: Write<O>) -> Arrival {
        let reversed = self.walk.options.reversed;
        self.go_back(run.steps.clone(), |step, adjoint| write(adjoint, run.slot(step, reversed)));
        Arrival { adjoint: self.adjoint.clone(), repairs: self.replay.state.repairs() }
    }
}
