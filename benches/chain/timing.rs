//! How one method is timed and checked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::Result;
use crate::reference::Reference;

/// How often to run a method. The Python peers follow the same policy.
#[derive(serde::Serialize)]
pub struct Policy {
    /// After a first run, which compiles and tunes, this long lets the clocks rise.
    warm_up_seconds: f64,
    /// Timed runs go on until they have taken this long, within the two counts below.
    budget_seconds: f64,
    /// A run shorter than this follows an untimed one, as a step of a training loop would. Fetching
    /// the last result has let the device's threads go to sleep.
    short_seconds: f64,
    least_runs: usize,
    most_runs: usize,
}

pub const POLICY: Policy = Policy {
    warm_up_seconds: 0.3,
    budget_seconds: 0.2,
    short_seconds: 0.02,
    least_runs: 3,
    most_runs: 15,
};

/// The summary of a method's timed runs.
pub struct Measurement {
    /// The median.
    pub seconds: f64,
    /// The worst.
    pub error: f64,
    pub bound: f64,
    /// How many factors of each chain a run multiplied.
    pub len: usize,
    /// The peak of device memory beyond the inputs, as a multiple of them, where it was measured.
    pub memory: Option<f64>,
}

impl Measurement {
    /// Summarises one or more runs, each given as its seconds and the sample of its results.
    pub fn new(mut runs: Vec<(f64, Vec<f32>)>, reference: &Reference) -> Self {
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let error = runs.iter().map(|(_, sample)| reference.error(sample)).fold(0.0, f64::max);
        let seconds = runs[runs.len() / 2].0;
        Self { seconds, error, bound: reference.bound, len: reference.len, memory: None }
    }

    pub fn is_right(&self) -> bool {
        self.error <= self.bound
    }
}

/// Times `run`, which must not return before the device has finished. Every timed result is then
/// fetched with `read`, off the clock, and checked.
pub fn measure<T>(
    reference: &Reference,
    run: impl Fn() -> Result<T>,
    read: impl Fn(T) -> Result<Vec<f32>>,
) -> Result<Measurement> {
    run()?;
    let warm_up = Instant::now();
    while warm_up.elapsed().as_secs_f64() < POLICY.warm_up_seconds {
        run()?;
    }

    let mut runs: Vec<(f64, Vec<f32>)> = Vec::new();
    let mut spent = 0.0;
    while runs.len() < POLICY.least_runs
        || (runs.len() < POLICY.most_runs && spent < POLICY.budget_seconds)
    {
        if runs.last().is_none_or(|(seconds, _)| *seconds < POLICY.short_seconds) {
            run()?;
        }
        let start = Instant::now();
        let result = run()?;
        let seconds = start.elapsed().as_secs_f64();
        spent += seconds;
        runs.push((seconds, read(result)?));
    }
    Ok(Measurement::new(runs, reference))
}

/// Turns a panic, which is how burn's own ops fail, into an error.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("it panicked, with the message on standard error".into()))
}
