//! Reads a Markov chain's factors ahead of their use.

use cubecl::prelude::*;

use crate::kernels::codes::{BAD, DIAGONAL};
use crate::kernels::source::Source;
use crate::kernels::walk::Runs;

/// One factor, as one state sees it.
#[derive(CubeType)]
pub struct Visit<F: Float> {
    /// The code of its transition.
    code: u32,
    pub weight: F,
}

#[cube]
impl<F: Float> Visit<F> {
    /// Whether it has a transition.
    pub fn moves(&self) -> bool {
        self.code < DIAGONAL
    }

    /// Whether its chain's length was out of range.
    pub fn bad(&self) -> bool {
        self.code == BAD
    }
}

/// A weight's place depends on its code, so codes are read two factors ahead and weights one.
#[derive(CubeType)]
pub struct Visits<F: Float> {
    next: Visit<F>,
    /// The code of the weights after those of `next`.
    later: u32,
    /// How many factors have been asked for.
    asked: usize,
    chain: usize,
    state: usize,
    /// Which of a factor's two steps is the diagonal.
    #[cube(comptime)]
    diagonal: usize,
    #[cube(comptime)]
    backwards: bool,
}

#[cube]
impl<F: Float> Visits<F> {
    pub fn new<S: Float, N: Size>(
        source: &Source<S, N>,
        runs: &Runs,
        chain: usize,
        #[comptime] diagonal: usize,
        #[comptime] backwards: bool,
    ) -> Visits<F> {
        let mut visits = Visits::<F> {
            next: Visit::<F> { code: 0u32, weight: F::new(0.0) },
            later: 0u32,
            asked: 0usize,
            chain,
            state: min(UNIT_POS as usize, comptime!(source.form.size - 1)),
            diagonal,
            backwards,
        };
        visits.later = source.codes[visits.place(runs, 0usize) + diagonal];
        visits.read::<S, N>(source, runs);
        visits
    }

    /// Where the codes of the `number`th factor to be visited start, or else those of the last.
    fn place(&self, runs: &Runs, number: usize) -> usize {
        let step = min(2 * number, runs.steps - 2);
        self.chain * runs.steps + select(comptime!(self.backwards), runs.steps - 2 - step, step)
    }

    fn read<S: Float, N: Size>(&mut self, source: &Source<S, N>, runs: &Runs) {
        let diagonal = comptime!(self.diagonal);
        let factor = source.unstored(self.chain, self.later);
        self.next.weight = source.weight::<F>(&factor, self.state, F::new(0.0));
        self.next.code = source.codes[self.place(runs, self.asked) + comptime!(1 - diagonal)];
        self.asked += 1;
        self.later = source.codes[self.place(runs, self.asked) + diagonal];
    }

    /// The next factor.
    pub fn take<S: Float, N: Size>(&mut self, source: &Source<S, N>, runs: &Runs) -> Visit<F> {
        let mut visit = Visit::<F> { code: 0u32, weight: F::new(0.0) };
        visit.code = self.next.code;
        visit.weight = self.next.weight;
        self.read::<S, N>(source, runs);
        visit
    }
}
