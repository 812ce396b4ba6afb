//! The built command, run as a user would run it.
//!
//! - `BURN_CHAIN_BACKENDS` (default `flex,wgpu`) names the backends that must be present.
//! - `BURN_CHAIN_COMMAND` is the path of the command, if it is not where cargo built it.

mod archives;
mod checkpoints;
mod complex;
mod demo;
mod exports;
mod hard;
mod inputs;
#[cfg(unix)]
mod interruptions;
#[cfg(target_os = "linux")]
mod kernel_cache;
mod outputs;
#[cfg(feature = "mpi")]
mod ranks;
mod refusals;
#[cfg(unix)]
mod sharing;
mod spectrum;
mod start;
mod stored;
mod support;
