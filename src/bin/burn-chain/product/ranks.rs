//! Running a job on the ranks of MPI.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use burn_chain::{ChainError, Partial};
use mpi::Threading;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Root};

use super::job::Job;
use super::peers::{Peers, Place};
use super::signals::{Interrupted, exit_code};
use crate::Result;

/// The status of a Rust program that panics.
const PANICKED: i32 = 101;
/// How long an interrupted rank waits before it ends the others.
const TIME_TO_SAVE: Duration = Duration::from_secs(3);

/// Does this rank's work. If that fails before the join it ends every rank, since the others would
/// wait for this one for ever.
pub fn run(work: impl FnOnce(Place, &dyn Peers) -> Result<()>) -> Result<()> {
    // There are other threads, but only this one calls MPI.
    let (universe, threading) =
        mpi::initialize_with_threading(Threading::Funneled).ok_or("MPI did not start")?;
    if threading < Threading::Funneled {
        return Err("this MPI library allows no threads, expected MPI_THREAD_FUNNELED".into());
    }
    let world = universe.world();
    let local_rank = world.split_shared(world.rank()).rank() as usize;
    let place = Place { rank: world.rank() as u64, ranks: world.size() as u64, local_rank };
    let ranks = Ranks { world, joined: Cell::new(false) };

    let error = match panic::catch_unwind(AssertUnwindSafe(|| work(place, &ranks))) {
        Ok(Ok(())) => return Ok(()),
        // Nobody waits now, and an abort could cut off a result that went to standard output.
        Ok(Err(error)) if ranks.joined.get() => return Err(error),
        Ok(Err(error)) => error,
        Err(_) => ranks.world.abort(PANICKED),
    };
    // One write, so that the ranks' lines do not mix.
    let line = format!("error: rank {}: {error}\n", ranks.world.rank());
    eprint!("{line}");
    if error.is::<Interrupted>() {
        // The others may have had the signal too, and be saving their own checkpoints.
        thread::sleep(TIME_TO_SAVE);
    }
    ranks.world.abort(exit_code(error.as_ref()).into())
}

struct Ranks {
    world: SimpleCommunicator,
    joined: Cell<bool>,
}

impl Peers for Ranks {
    fn agree(&self, job: &Job) -> Result<()> {
        let root = self.world.process_at_rank(0);
        let mut json = serde_json::to_vec(job)?;
        let mut length = json.len() as u64;
        root.broadcast_into(&mut length);
        json.resize(length as usize, 0);
        root.broadcast_into(&mut json[..]);

        let first = Job { rank: job.rank, start: job.start, ..serde_json::from_slice(&json)? };
        let differences = job.differences(&first);
        differences.map_or(Ok(()), |found| Err(format!("rank 0 runs with {found}").into()))
    }

    fn join(&self, stretch: Partial) -> Result<Partial> {
        let product = stretch.all_reduce(&self.world);
        self.joined.set(true);
        product.map_err(|error| match error {
            ChainError::Cancellation { lost, limit, .. } => format!(
                "joining the ranks' stretches lost {lost} bits to cancellation, expected at most \
                 {limit}; run this chain on one rank, or without --mpi"
            )
            .into(),
            _ => error.into(),
        })
    }
}
