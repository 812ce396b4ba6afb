//! The processes that share a job: one, or the ranks of MPI.

use burn_chain::Partial;

use super::job::Job;
use crate::Result;

/// A process's place among the others.
#[derive(Clone, Copy)]
pub struct Place {
    pub rank: u64,
    pub ranks: u64,
    /// Its number among the ranks on the same machine.
    pub local_rank: usize,
}

impl Place {
    /// That of a job with one process.
    pub const ALONE: Self = Self { rank: 0, ranks: 1, local_rank: 0 };
}

/// Every process calls `agree` and then `join`, or else fails. Without MPI there are no peers.
pub trait Peers {
    /// Checks that this process has the same job as the first.
    fn agree(&self, job: &Job) -> Result<()>;

    /// The product of all processes' stretches. If it fails, it does so alike in all of them.
    fn join(&self, stretch: Partial) -> Result<Partial>;
}
