//! Looks for neighbouring factors that keep cancelling, which no join shows.
//!
//! Take the chain I, A, A⁻¹, A, A⁻¹, … in runs of an even length. Each run's product is A⁻¹·A·…, which
//! is near the identity, so no join cancels. But that product errs by the condition of A, and the last
//! A⁻¹ multiplies that error by the condition again. The plain loop pays it only once.
//!
//! Measuring every step would slow the folds, and such a chain cancels all along a stretch. So the probe
//! takes one row of a sample of the pairs. Where a pair cancels it goes on to the next, adding up their
//! [scores](super::common::cancellation::score) until they are spent or pass the alarm's limit. That is
//! Wald's sequential test.

#[allow(unsafe_code)]
mod launch;
mod pairs;

pub use launch::probe;
