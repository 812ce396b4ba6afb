//! Looks in the factors themselves for cancellation of which the joins show too little.
//!
//! Measuring every step would slow the folds, so there are cheaper probes.
//!
//! **Windows.** A few steps may ruin a partial product, and cancel at no join. So a row goes through a window of
//! steps, beside an estimate of its rounding error to first order. A pass has a bounded number of windows, which
//! cover a modest call and sample a larger one. Each row that [swung](super::common::swings) also goes through
//! its own fold so, wherever that is. Losses that one window may have add up if its neighbours have them too,
//! so groups of windows are also held to a lower limit.
//!
//! **Held rows.** A chain's true start, and the row that comes out of each window, is followed for as long as its steps
//! [hold](held) it.
//!
//! The other two go on from a sample that cancels, adding up the
//! [scores](score()) of its losses until they are spent or pass a limit. That
//! is Wald's sequential test.
//!
//! **Pairs.** Take the chain I, A, A⁻¹, A, A⁻¹, … in runs of an even length. Each run's product is
//! A⁻¹·A·…, which is near the identity, so no join cancels. But that product errs by the condition of A,
//! and the last A⁻¹ multiplies that error by the condition again. The plain loop pays it only once. So
//! every pass measures one row of a few products of neighbouring factors.
//!
//! **Stretches.** A hundred steps of a narrow filter, in a chain that is otherwise sound, meet only a
//! join or two. Those lose about 5 bits, as the joins of a random chain often do by chance, and the result
//! errs a hundred times as much as the loop's. So one such loss only makes a chain a suspect. A row then
//! goes through every part of a suspect, and its loss is measured every few steps. A heavy loss in a long chain
//! needs no such evidence if the chain's lossy joins all lie in one [place](super::common::places).

mod held;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_search;
mod pairs;
mod rows;
mod search;
mod windows;

pub use launch::pairs;
pub use launch_search::{HEAD_STEPS, Start, heads, search};

use crate::kernels::common::cancellation::{self, BIT};
use crate::kernels::common::prelude::*;

/// Whether some factors have anything for a probe to find. Words and partial products do not, since
/// each of their steps is measured as a join.
fn are_probed(factors: &Operand) -> bool {
    factors.exponents.is_none() && factors.marks.pitch > 0
}

/// The evidence that a probe's loss gives. A large one counts half as much as a join's, since the samples
/// share their factors.
#[cube]
fn score(loss: i32) -> i32 {
    min(cancellation::score(loss), (loss + BIT) >> 1)
}

/// The power of two that brings a row with this `peak` near 1, so that its terms are as much in range as
/// the factor that it meets.
#[cube]
fn towards_one<F: Float>(peak: F) -> F {
    power::<F>(select(alive::<F>(peak), representable::<F>(-magnitude::<F>(peak)), 0i32))
}
