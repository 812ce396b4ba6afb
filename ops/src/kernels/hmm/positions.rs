//! Reads a Markov chain's factors ahead of their use.

use cubecl::prelude::*;

use super::unit_map::Place;
use crate::kernels::common::{DIAGONAL, Source, UNUSED, Vec4};

/// A plane group's four pairs of one block, as one state sees them.
#[derive(CubeType)]
pub struct Visit<F: Float> {
    /// The codes of their transitions, and of their weights.
    transitions: Vec4<u32>,
    pub diagonals: Vec4<u32>,
    pub weights: Vec4<F>,
}

#[cube]
impl<F: Float> Visit<F> {
    /// Which have a transition.
    pub fn moves(&self) -> Vec4<bool> {
        self.transitions.less_than(Vec4::<u32>::new(DIAGONAL))
    }
}

/// The codes of one half of those pairs.
#[cube]
fn codes<S: Float>(
    source: &Source<S, Const<1>>,
    place: &Place,
    block: usize,
    #[comptime] half: usize,
) -> Vec4<u32> {
    let mut codes = Vec4::<u32>::empty();
    #[unroll]
    for k in 0..4usize {
        let (step, inside) = place.step(block, place.row + k, half);
        codes[k] = UNUSED;
        if inside {
            codes[k] = source.codes[place.chain * place.steps + step];
        }
    }
    codes
}

/// A weight's place depends on its code, so those codes are read two blocks ahead, and the rest one.
#[derive(CubeType)]
pub struct Visits<F: Float> {
    next: Visit<F>,
    /// The codes of the weights after those of `next`.
    later: Vec4<u32>,
}

#[cube]
impl<F: Float> Visits<F> {
    /// For a walk that starts with these two blocks.
    pub fn new<S: Float>(
        source: &Source<S, Const<1>>,
        place: &Place,
        first: usize,
        second: usize,
    ) -> Visits<F> {
        let mut visits =
            Visits::<F> { next: blank::<F>(), later: codes::<S>(source, place, first, 1usize) };
        visits.take::<S>(source, place, first, second);
        visits
    }

    /// The block that is due, given the two that follow it.
    pub fn take<S: Float>(
        &mut self,
        source: &Source<S, Const<1>>,
        place: &Place,
        next: usize,
        later: usize,
    ) -> Visit<F> {
        let mut visit = blank::<F>();
        visit.transitions = self.next.transitions;
        visit.diagonals = self.next.diagonals;
        visit.weights = self.next.weights;
        #[unroll]
        for k in 0..4usize {
            let factor = source.unstored(place.chain, self.later[k]);
            self.next.weights[k] = source.weight::<F>(&factor, place.state, F::new(0.0));
        }
        self.next.transitions = codes::<S>(source, place, next, 0usize);
        self.next.diagonals = self.later;
        self.later = codes::<S>(source, place, later, 1usize);
        visit
    }
}

#[cube]
fn blank<F: Float>() -> Visit<F> {
    Visit::<F> {
        transitions: Vec4::<u32>::new(UNUSED),
        diagonals: Vec4::<u32>::new(UNUSED),
        weights: Vec4::<F>::new(F::new(0.0)),
    }
}
