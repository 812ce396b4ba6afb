//! How one method is timed and checked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use burn_chain::Precision;
use serde::Serialize;

use crate::Result;
use crate::reference::Reference;

/// The error that each factor may add under `Precision::Fast`: a bound on its drift.
const FAST_DRIFT: f64 = 1e-8;
/// A run longer than this is timed only once, since it has little noise.
const LONG_SECONDS: f64 = 0.5;
/// Allocating memory does not explain a first run longer than this.
const LONG_FIRST_SECONDS: f64 = 1.0;

/// How often to run a method. The Python peers follow the same policy.
#[derive(Serialize)]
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
    most_runs: 25,
};

/// The summary of a method's timed runs.
#[derive(Serialize)]
pub struct Measurement {
    /// The median.
    pub seconds: f64,
    /// The median when each run follows the last at once. cubecl's device thread goes to sleep while
    /// the caller waits for a run, so the next must then wait for it to wake.
    pub looped_seconds: Option<f64>,
    /// The worst.
    pub error: f64,
    pub bound: f64,
    /// See [`Reference::drift`].
    pub drift: Option<f64>,
    /// How many factors of each chain a run multiplied.
    pub len: usize,
    /// The peak of device memory beyond the inputs, where it was measured.
    pub extra_bytes: Option<u64>,
    /// The size of a stack whose rows are padded.
    pub padded_bytes: Option<usize>,
    /// The length of the words that a table's chain was folded in.
    pub word: Option<usize>,
}

impl Measurement {
    /// Summarises one or more runs, from their seconds and the samples of their results.
    pub fn new(mut seconds: Vec<f64>, samples: &[Vec<f64>], reference: &Reference) -> Self {
        seconds.sort_by(f64::total_cmp);
        Self {
            seconds: seconds[seconds.len() / 2],
            looped_seconds: None,
            error: samples.iter().map(|sample| reference.error(sample)).fold(0.0, f64::max),
            bound: reference.bound,
            drift: reference.drift(&samples[0]),
            len: reference.len,
            extra_bytes: None,
            padded_bytes: None,
            word: None,
        }
    }

    /// The same, held to the bound of `precision`.
    pub fn at(self, precision: Precision) -> Self {
        let drift = if precision == Precision::Fast { FAST_DRIFT } else { 0.0 };
        Self { bound: self.bound + drift * self.len as f64, ..self }
    }

    pub fn is_right(&self) -> bool {
        self.error <= self.bound
    }
}

/// Each method on a burn backend is called twice, so that all compiling can be done side by side.
#[derive(Clone, Copy)]
pub enum Pass<'a> {
    /// One run that compiles and tunes, while the machine is busy with others.
    Rehearsal,
    /// On a quiet machine, with the answer at hand.
    Timed(&'a Reference),
    /// The same, for burn's own ops once they have tuned. If the first run is long it is the only one.
    Baseline(&'a Reference),
}

impl Pass<'_> {
    /// Times `run`, which must not return before the device has finished. The clock starts after
    /// a `sync`. Every timed result is then fetched with `read`, off the clock, and checked. A rehearsal gives `None`.
    pub fn measure<T>(
        self,
        sync: impl Fn() -> Result<()>,
        run: impl Fn() -> Result<T>,
        read: impl Fn(T) -> Result<Vec<f64>>,
    ) -> Result<Option<Measurement>> {
        let timed = || -> Result<_> {
            sync()?;
            let start = Instant::now();
            let result = run()?;
            Ok((start.elapsed().as_secs_f64(), read(result)?))
        };
        let first = timed()?;
        let (Self::Timed(reference) | Self::Baseline(reference)) = self else { return Ok(None) };
        if first.0 > LONG_FIRST_SECONDS && matches!(self, Self::Baseline(_)) {
            return Ok(Some(Measurement::new(vec![first.0], &[first.1], reference)));
        }
        // The first run may be long only because it compiled or allocated, so it takes a second to tell.
        if first.0 > LONG_SECONDS
            && let second = timed()?
            && second.0 > LONG_SECONDS
        {
            return Ok(Some(Measurement::new(vec![second.0], &[second.1], reference)));
        }
        let warm_up = Instant::now();
        let mut looped = Vec::new();
        while warm_up.elapsed().as_secs_f64() < POLICY.warm_up_seconds {
            let start = Instant::now();
            run()?;
            looped.push(start.elapsed().as_secs_f64());
        }
        looped.sort_by(f64::total_cmp);

        let (mut runs, mut samples) = (Vec::new(), Vec::new());
        let mut spent = 0.0;
        while runs.len() < POLICY.least_runs
            || (runs.len() < POLICY.most_runs && spent < POLICY.budget_seconds)
        {
            if runs.last().is_none_or(|&seconds| seconds < POLICY.short_seconds) {
                run()?;
            }
            let (seconds, sample) = timed()?;
            spent += seconds;
            runs.push(seconds);
            if !samples.contains(&sample) {
                samples.push(sample);
            }
        }
        let looped_seconds = looped.get(looped.len() / 2).copied();
        Ok(Some(Measurement { looped_seconds, ..Measurement::new(runs, &samples, reference) }))
    }
}

/// Turns a panic, which is how burn's own ops fail, into an error.
pub fn contained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("it panicked, with the message on standard error".into()))
}
