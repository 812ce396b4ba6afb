//! `burn-chain product`: multiplies a chain that is kept in files.

mod atomic;
mod checkpoint;
mod float;
mod input;
mod job;
mod memory;
mod options;
mod outcome;
mod output;
mod peers;
mod pipeline;
#[cfg(feature = "mpi")]
mod ranks;
mod setup;
mod signals;
mod spectrum;
mod stream;

use std::env;
use std::io::{self, Write};
use std::time::Instant;

use indicatif::{HumanCount, ProgressBar};

pub use options::Options;
pub use signals::{exit_code, survive_size_limit};

use crate::kernel_cache::KernelCache;
use crate::{Result, progress};
use checkpoint::{Checkpoint, Progress};
use input::Watch;
use outcome::Outcome;
use peers::{Peers, Place};
use pipeline::InputPipeline;
use setup::Setup;

/// Computes the product and writes it. Everything but the result goes to standard error.
pub fn run(options: &Options) -> Result<()> {
    if options.spectrum {
        return spectrum::run(options);
    }
    if !options.mpi {
        if is_one_of_several_ranks() {
            report("note", "without --mpi, each rank multiplies the whole chain");
        }
        return work(options, Place::ALONE, None);
    }
    #[cfg(feature = "mpi")]
    return ranks::run(|place, peers| work(options, place, Some(peers)));
    #[cfg(not(feature = "mpi"))]
    Err("this build has no MPI; install it with `--features cli,mpi`".into())
}

/// Whether an MPI launcher started other processes beside this one. Open MPI and MPICH tell each the
/// size of the job. PMIx tells only its rank, so there the first cannot know.
fn is_one_of_several_ranks() -> bool {
    let number = |name| env::var(name).ok()?.parse::<u64>().ok();
    let variables = [("OMPI_COMM_WORLD_SIZE", 1), ("PMI_SIZE", 1), ("PMIX_RANK", 0)];
    variables.into_iter().any(|(name, alone)| number(name).is_some_and(|found| found > alone))
}

fn work(options: &Options, place: Place, peers: Option<&dyn Peers>) -> Result<()> {
    let Setup { kernels, job, mut input, mut stream, float, device, watches, lock: _lock } =
        Setup::new(options, place)?;
    peers.map_or(Ok(()), |peers| peers.agree(&job))?;
    let whose = if place.ranks > 1 { format!("rank {}: ", place.rank) } else { String::new() };
    report("device", &format!("{whose}{device}"));

    let (start, length) = job.stretch();
    input.skip_to(start)?;
    let checkpoint = options.checkpoint.as_ref().map(|name| Checkpoint::new(name, &job));
    let resumed = checkpoint.as_ref().map(|file| file.resume(&mut input)).transpose()?.flatten();
    let (digest, done) = match resumed {
        Some(Progress { digest, product }) => {
            stream = stream.resume(&product)?;
            report("resumed", &format!("{whose}after {}", HumanCount(product.factors())));
            (digest, product.factors())
        }
        None => (0, 0),
    };

    let began = Instant::now();
    let bar = if place.rank == 0 { progress::bar(length)? } else { ProgressBar::hidden() };
    bar.set_position(done);
    let (checkpoint, every) = (checkpoint.as_ref(), options.checkpoint_every);
    let count = length.map(|length| length.saturating_sub(done));
    let name = input.name.clone();
    let pipeline = InputPipeline { stream, digest, checkpoint, every, bar };
    let stretch = pipeline.run(input, count)?.product;
    kernels.into_iter().for_each(KernelCache::save);
    watches.iter().try_for_each(Watch::check)?;
    if length.is_some_and(|length| length != stretch.factors()) {
        return Err(format!("{name}: its length changed while it was read").into());
    }
    let product = if let Some(peers) = peers { peers.join(stretch) } else { Ok(stretch) };
    // Every rank has the same product or the same error, and the first speaks for all.
    if place.rank > 0 {
        return Ok(());
    }
    let product = product?;

    let seconds = began.elapsed().as_secs_f64();
    report("chain", &format!("{0}×{0} {1} {2}matrices", job.size, job.dtype, job.kind()));
    report("factors", &HumanCount(product.factors()).to_string());
    report("seconds", &format!("{seconds:.3}"));
    // Rank 0 does not know how much the others found in their checkpoints.
    if done == 0 || place.ranks == 1 {
        let rate = (product.factors() - done) as f64 / seconds;
        report("rate", &format!("{} factors a second", HumanCount(rate.round() as u64)));
    }
    let outcome = Outcome::of(&product, job.complex)?;
    report("log|sum|", &format!("{:?}", outcome.log_sum()));
    let is_vector = options.start.is_some();
    if let (false, Ok(trace)) = (is_vector, outcome.log_trace()) {
        report("log|trace|", &format!("{trace:?}"));
    }
    if product.factors() == 0 {
        let result = if is_vector { "result is the start" } else { "product is the identity" };
        report("note", &format!("{name} holds no factors, so the {result}"));
    }
    if !product.mantissa().iter().all(|entry| entry.is_finite()) {
        report("note", "the product holds NaN or infinity");
    }
    let shape = vec![job.size; if is_vector { 1 } else { 2 }];
    output::write(&outcome, &shape, options.out.as_ref(), float)
}

/// One line in one write, so that the ranks' lines do not mix. A closed terminal does not end a job.
fn report(label: &str, value: &str) {
    let _ = io::stderr().write_all(format!("{label:<10} {value}\n").as_bytes());
}
