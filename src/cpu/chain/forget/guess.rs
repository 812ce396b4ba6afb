//! What runs that start from a guess ask of their semiring.

use burn_chain_ops::Options;

use crate::cpu::chain::state::State;
use crate::cpu::chain::walk::Walk;
use crate::cpu::repairs::Repairs;

/// The most roundings that a join's gap may be worth, however long the lead.
const MOST_ROUNDINGS: f64 = 256.0;

/// A state of one row, which may be known only up to a [ratio](Self::Ratio).
pub trait Guess: State {
    /// The multiple that one row is of another. For logarithms it is their difference.
    type Ratio: Copy + Send + Sync;
    /// A matrix in the form that serves many steps best.
    type Held: Send + Sync;
    /// What a row met on its way, which may matter once its ratio is known.
    type Trail: Send + Sync;

    /// The ratio of a row to itself.
    const SAME: Self::Ratio;

    /// A row whose entries are all of about one size. No factor that is free of signs can make it zero and
    /// leave the true state alive.
    fn guess(options: &Options) -> Self::Product;

    /// Resumes from a row whose ratio to the true state is not known yet.
    fn relative(row: &Self::Product, options: &Options) -> Self {
        Self::resume(row, options)
    }

    fn rows(&self) -> Self::Product;

    fn trail(&self) -> Self::Trail;

    /// Whether a row's steps were as good as those of the true state, which is `ratio` times it.
    fn stands_for(trail: &Self::Trail, ratio: Self::Ratio) -> bool;

    fn hold(matrix: &[Self::Entry], options: &Options) -> Self::Held;

    /// Multiplies the states that `group` names by one matrix. The buffers are scratch.
    fn step_together(
        states: &mut [Self],
        group: &[usize],
        matrix: &Self::Held,
        scratch: &mut [Vec<Self::Entry>; 2],
    );

    /// Checks a join. If every entry of `end` is within so many roundings of one multiple of
    /// `start`, it returns that multiple. What is not a number never passes.
    fn ratio(
        walk: &Walk<Self::Entry>,
        end: &End<Self>,
        start: &Self::Product,
        roundings: f64,
    ) -> Option<Self::Ratio>;

    fn compose(first: Self::Ratio, second: Self::Ratio) -> Self::Ratio;

    fn times(row: &Self::Product, ratio: Self::Ratio) -> Self::Product;

    /// A chain's last state, by way of this module, if that serves it.
    fn quick_last(walk: &Walk<Self::Entry>) -> Option<(Self, Repairs)>;
}

/// The last step of a fold, in whose roundings a gap is measured.
pub struct End<S: State> {
    pub step: usize,
    pub before: S::Product,
    pub after: S::Product,
}

/// The gap that a join may have, in roundings. Two folds that have forgotten their starts still
/// differ by a random walk of roundings: those of the steps that they remember, and those of the
/// terms of one sum.
pub fn allowed_gap(lead: usize, size: usize) -> f64 {
    (4.0 * ((lead + size) as f64).sqrt()).min(MOST_ROUNDINGS)
}
