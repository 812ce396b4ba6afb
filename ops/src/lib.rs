//! The planner and the cubecl kernels behind `burn-chain`.
//!
//! This crate is plumbing: it knows cubecl and not burn, and its interface changes with
//! `burn-chain`'s needs. Depend on `burn-chain` instead.
//!
//! A [`ChainSpec`] says what to compute. With a device's [`Limits`] it gives a [`Plan`], which needs
//! no device, and [`run`] and [`gradients`] carry that out on a [`Gpu`]. Each module imports only from
//! those before it in this list:
//!
//! | Module | Job |
//! |---|---|
//! | `spec` | What to compute and what a device can do, as plain data. |
//! | `device` | The device, and the tensors and buffers on it. |
//! | `kernels` | A folder for each family: its launch shape, its constants, its kernels and their launches. |
//! | `algo` | A folder or a file for each algorithm: its plan, its scratch and its run. |
//! | `plan`, `call`, `stream` | The choice of an algorithm for a call, and the calls themselves. |

mod algo;
mod call;
mod device;
mod kernels;
mod plan;
#[cfg(test)]
#[path = "../tests/planner/mod.rs"]
mod planner_tests;
mod spec;
mod stream;

pub use algo::backward::BackwardPlan;
pub use algo::common::{Chains, Forced, ForcedRuns, Tuning};
pub use algo::multi_dot;
pub use algo::power::{POWER_SPAN, Squared, square};
pub use algo::repair::spared_repairs;
pub use algo::stratify::{Strata, Twins, stratify};
pub use call::{gradients, run, run_into};
pub use device::marks::{CANCELLATION, FAR, RANGE};
pub use device::{Gpu, Guesses, Meter, View, awaited, caught};
pub use kernels::common::guess::guess_entry;
pub use kernels::grouped::GroupedShape;
pub use kernels::health::wrong_answers;
pub use kernels::indices::first_out_of_range;
pub use kernels::mma::MmaShape;
pub use kernels::tiled::TiledShape;
pub use kernels::unit::UnitShape;
pub use plan::{ForwardPlan, Plan};
pub use spec::{
    ABSENT, Budget, ChainSpec, Entries, Error, Factors, Grads, KEPT, Limits, MOST_ENTRIES, OPENING,
    Options, Outputs, Problem, Scalar, Scale, Semiring, Upstream, Yield, count, exponent,
};
pub use stream::{Block, BlockProduct, Indices, Pipeline};
