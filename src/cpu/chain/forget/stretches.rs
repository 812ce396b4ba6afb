//! Results at each position. The joins give the true state before each run, and then every run is
//! taken again from there, on a core of its own.

use std::ops::Range;

use rayon::prelude::*;

use super::guess::Guess;
use super::joins::{Joined, bundle};
use super::lanes::Lanes;
use super::pilot::Pilot;
use super::{longest_memory, vector_lanes};
use crate::cpu::chain::state::Write;
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;

/// A vector's chain, cut into runs whose starts are known.
pub struct Stretches<S: Guess> {
    /// The steps of each run, and the state before it.
    pub runs: Vec<(Range<usize>, S::Product)>,
    pub last: S::Product,
    pub lead: usize,
}

/// A run, and the part of a result that lies at its positions.
pub struct Stretch<'a, O> {
    pub steps: Range<usize>,
    pub out: &'a mut [O],
}

impl<S: Guess> Stretches<S> {
    /// None unless the chain is long and forgets.
    pub fn of(walk: &Walk<S::Entry>) -> Option<Self> {
        Self::new(&vector_lanes(walk)?)
    }

    fn new(lanes: &Lanes<S>) -> Option<Self> {
        let (walk, initial) = (&lanes.walk, lanes.walk.initial::<S>());
        let mut last = initial.rows();
        let Pilot { state, taken, memory } = Pilot::fly(lanes, initial, longest_memory(walk));
        let joined = Joined::new(lanes, state, taken, memory?);
        let run = |(run, steps)| (steps, std::mem::replace(&mut last, joined.after(run)));
        let mut runs: Vec<(Range<usize>, _)> = joined.cuts().enumerate().map(run).collect();
        // The first run takes in the pilot's steps.
        runs[0].0.start = 0;
        Some(Self { runs, last, lead: joined.lead })
    }

    /// Each run's start, and its share of a result that has equally many entries for each step.
    pub fn share<'a, O>(
        &self,
        mut out: &'a mut [O],
        reversed: bool,
    ) -> Vec<(&S::Product, Stretch<'a, O>)> {
        let width = out.len() / self.runs[self.runs.len() - 1].0.end;
        let mut stretch = |steps: &Range<usize>| {
            let piece = match reversed {
                true => out.split_off_mut(out.len() - steps.len() * width..),
                false => out.split_off_mut(..steps.len() * width),
            };
            Stretch { steps: steps.clone(), out: piece.expect("the runs fill the chain") }
        };
        self.runs.iter().map(|(steps, start)| (start, stretch(steps))).collect()
    }
}

impl<O> Stretch<'_, O> {
    /// The entries of the result that belong to a step.
    pub fn slot(&mut self, step: usize, reversed: bool) -> &mut [O] {
        let width = self.out.len() / self.steps.len();
        let slot = if reversed { self.steps.end - 1 - step } else { step - self.steps.start };
        &mut self.out[slot * width..][..width]
    }
}

/// Writes a vector's state at each position, if the chain forgets. Only grouped steps are quick
/// enough to be taken twice.
pub fn states<S: Guess, O: Send>(
    walk: &Walk<S::Entry>,
    out: &mut [O],
    write: Write<S, O>,
) -> Option<Repairs> {
    let lanes = vector_lanes::<S>(walk).filter(|lanes| lanes.symbols().is_some())?;
    let (stretches, options) = (Stretches::new(&lanes)?, walk.options);
    let mut stretches = stretches.share(out, options.reversed);
    let width = bundle(&lanes, stretches.len());
    let scans = stretches.par_chunks_mut(width).map(|bundle| {
        let mut states: Vec<_> =
            bundle.iter().map(|(start, _)| S::resume(start, options)).collect();
        let cuts: Vec<_> = bundle.iter().map(|(_, run)| run.steps.clone()).collect();
        lanes.watch(&mut states, cuts, |lane, step, state| {
            write(state, bundle[lane].1.slot(step, options.reversed));
        });
        states.iter().fold(Repairs::default(), |all, state| all | state.repairs())
    });
    Some(scans.reduce(Repairs::default, |a, b| a | b))
}
