//! The planner and the cubecl kernels behind `burn-chain`.
//!
//! This crate is plumbing: it knows cubecl and not burn, and its interface changes with
//! `burn-chain`'s needs. Depend on `burn-chain` instead.
//!
//! A [`Problem`] and a device's [`Limits`] give a [`Plan`], with no device at hand. An [`Engine`]
//! runs it.

pub mod dot;
mod error;
pub mod exponent;
mod kernels;
mod launch;
mod plan;
mod problem;
mod spec;
mod tuning;

pub use error::Error;
pub use launch::{Chains, Engine, Feeder, Job, Product, View};
pub use plan::{
    CubeShape, Family, Fold, LogShape, Outline, Plan, Runs, ScanPlan, Segment, TensorShape,
    TrellisShape, UnitShape,
};
pub use problem::{Limits, Problem, Scalar, Semiring, Table};
pub use spec::{ChainSpec, Factors, Grads, MOST_ENTRIES, Options, Outputs, Yield};
pub use tuning::Tuning;
