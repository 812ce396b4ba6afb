//! Scaled products of matrices of any shapes, which `algo::multi_dot` puts together.
//!
//! A product `L·R` first copies `R` with a power of two taken out of each row, and `L` with those
//! powers moved into its columns. A plain GEMM of the copies then cannot leave the type's range.
//! Every size and stride is a run-time argument, so a type has only a fixed few kernels, unless there are more than four axes.
//!
//! The copies [`watch`] for an entry that a row's one exponent cannot keep, and mark the list. A
//! [`careful`] product, with an exponent for each entry, can then take the GEMM's place. A list of small
//! factors takes only such products, a whole [`run`] of them in a launch where it can.

mod axes;
mod careful;
mod config;
mod entries;
mod even;
#[allow(unsafe_code)]
mod launch;
#[allow(unsafe_code)]
mod launch_run;
mod layout;
mod multiply;
mod rescale;
mod run;
mod watch;

pub use config::{Parts, RunShape};
pub use launch::{Buffers, Multiply, Origin, Rescale, multiply, multiply_carefully, rescale};
pub use launch_run::{Run, multiply_run};
pub use layout::{Axis, Layout, Pairing, Reading};
pub use rescale::{NORMAL, ON_TARGET, PLAIN};
pub use run::RUN;
pub use watch::CELLS;
