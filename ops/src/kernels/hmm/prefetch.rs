//! Prefetches a Markov chain's codes and weights, so that no round waits for global memory.

use super::{HmmMap, Markov};
use crate::kernels::common::prelude::*;

/// A plane group's four pairs of one round, as one state sees them.
#[derive(CubeType)]
pub struct Pairs<F: Float> {
    /// The codes of their transitions, and of their weights.
    transitions: Vec4<u32>,
    pub diagonals: Vec4<u32>,
    pub weights: Vec4<F>,
}

#[cube]
impl<F: Float> Pairs<F> {
    /// Which have a transition.
    pub fn moves(&self) -> Vec4<bool> {
        self.transitions.less_than(Vec4::<u32>::new(DIAGONAL))
    }
}

/// The codes of one half of each of the plane group's pairs in a round.
#[cube]
fn codes<S: Float>(
    source: &Markov<S>,
    map: &HmmMap,
    round: usize,
    #[comptime] half: usize,
) -> Vec4<u32> {
    let mut codes = Vec4::<u32>::empty();
    #[unroll]
    for k in 0..4usize {
        let (step, inside) = map.step(round, map.row + k, half);
        codes[k] = UNUSED;
        if inside {
            codes[k] = source.codes[map.chain * map.steps + step];
        }
    }
    codes
}

/// A weight's address depends on its code, so that is read two rounds early, and all else one.
#[derive(CubeType)]
pub struct PairPrefetch<F: Float> {
    next: Pairs<F>,
    /// The codes of the weights after those of `next`.
    later: Vec4<u32>,
}

#[cube]
impl<F: Float> PairPrefetch<F> {
    /// Starts the reads for a pass that begins with these two rounds.
    pub fn new<S: Float>(
        source: &Markov<S>,
        map: &HmmMap,
        first: usize,
        second: usize,
    ) -> PairPrefetch<F> {
        let next = blank::<F>();
        let mut prefetch =
            PairPrefetch::<F> { next, later: codes::<S>(source, map, first, 1usize) };
        prefetch.take::<S>(source, map, first, second);
        prefetch
    }

    /// Gives the round that is due, and starts the reads for the two that follow it.
    pub fn take<S: Float>(
        &mut self,
        source: &Markov<S>,
        map: &HmmMap,
        next: usize,
        later: usize,
    ) -> Pairs<F> {
        let mut loaded = blank::<F>();
        loaded.transitions = self.next.transitions;
        loaded.diagonals = self.next.diagonals;
        loaded.weights = self.next.weights;
        #[unroll]
        for k in 0..4usize {
            let factor = source.unstored(map.chain, self.later[k]);
            self.next.weights[k] = source.weight::<F>(&factor, map.state, F::new(0.0));
        }
        self.next.transitions = codes::<S>(source, map, next, 0usize);
        self.next.diagonals = self.later;
        self.later = codes::<S>(source, map, later, 1usize);
        loaded
    }
}

#[cube]
fn blank<F: Float>() -> Pairs<F> {
    Pairs::<F> {
        transitions: Vec4::<u32>::new(UNUSED),
        diagonals: Vec4::<u32>::new(UNUSED),
        weights: Vec4::<F>::new(F::new(0.0)),
    }
}
