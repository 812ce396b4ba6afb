//! The last state of a chain that forgets its start, with `d²` work a step. Its factors come from a table,
//! from a transition and weights, or for a vector from a stack.
//!
//! In most chains, any two rows that go through the same few hundred factors come out as multiples of
//! each other. So a run need not wait for the one before: it can set out from a guess, a *lead* of some
//! steps early. Maleki, Musuvathi and Mytkowicz (PPoPP 2014) call this rank convergence. All the runs
//! then take each step at once, by the [`grouped`](crate::kernels::grouped) kernels.
//!
//! Nothing is assumed of the chain. The first run starts from the true state, with a lane for each of its
//! rows, and every [join](joins) is checked entry by entry. A gap that passes is one more rounding error
//! of the plain loop. No two factors are ever multiplied together, so nothing cancels that would not
//! cancel in the loop. A [`pilot`] finds the lead, and spares a chain that never forgets the attempt.
//! If the pilot or the joins fail, the call takes the route that it would have taken anyway.
//!
//! A real table has a pilot, and a stack has a cheaper one of [`two_rows`]. The other chains are tried
//! with a fixed lead, where that costs little beside their other route. In log space the attempt is also
//! given up if an exponential underflows.
//!
//! A batch that fills the device by itself needs no guess. Each chain is one run, and a real call does
//! not wait for the device.
//!
//! Other sources, semirings and results start from a guess within their [scan](super::scan::GuessScan).

mod choice;
mod cost;
mod grouping;
mod joins;
mod pilot;
mod plan;
mod run;
mod two_rows;
mod walk;

pub use plan::ForgetPlan;
pub use run::Attempt;
