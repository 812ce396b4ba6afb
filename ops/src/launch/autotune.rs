//! On a device that has not been measured, times a few shapes of a product's first pass and takes
//! the fastest. The runs stay the plan's, so no bit of a result depends on the timing.
//!
//! This runs on the server thread, where cubecl runs a nested call in place, and holds no lock
//! while it does.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cubecl::prelude::*;
use cubecl::tune::{LocalTuner, Tunable, TunableSet};

use super::blocks::Blocks;
use super::kernels::Pass;
use super::operand::Operand;
use super::words::Words;
use super::{Chains, Engine};
use crate::plan::rivals;
use crate::{Error, Family, Fold, Limits, Plan, Problem, Segment};

/// The work in one timed launch: about a millisecond of a large GPU.
const TRIAL_WORK: usize = 1 << 33;
/// A product with less than this share of the work that repays tuning is mostly launches.
const LEAST_SHARE: u64 = 1 << 10;

static TUNER: LocalTuner<String, String> = LocalTuner::new("burn-chain-fold");
/// By device and kind of product.
static PROGRESS: Mutex<BTreeMap<[String; 2], Progress>> = Mutex::new(BTreeMap::new());
static ENABLED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("BURN_CHAIN_AUTOTUNE").is_none_or(|value| value != "0"));

#[derive(Clone, Copy)]
enum Progress {
    /// The work that has been done in the planner's shape.
    Counting(u64),
    Chosen(Fold),
}

fn progress() -> MutexGuard<'static, BTreeMap<[String; 2], Progress>> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the planner's shapes were chosen on a device with these limits.
fn measured(limits: &Limits) -> bool {
    limits.processors == Some(132) && limits.tensor_cores
}

/// The multiply-adds of one step, or for small factors those that take as long as reading one.
fn step_work(size: usize) -> usize {
    size * size * size.max(64)
}

impl<R: Runtime> Engine<R> {
    /// `plan`, with the fastest shape for its first pass once this process has done enough such
    /// products to repay compiling the others.
    pub(super) fn autotuned(
        &self,
        chains: &Chains,
        problem: &Problem,
        plan: &Plan,
        words: Option<&Words>,
    ) -> Result<Plan, Error> {
        let (tuning, mut plan) = (&self.tuning, plan.clone());
        let work = [problem.chains, problem.length / plan.word, step_work(problem.size)];
        let work = work.into_iter().fold(1, |all: u64, part| all.saturating_mul(part as u64));
        let forced = tuning.unit_shape.is_some() || tuning.cube_shape.is_some();
        let small = work < tuning.autotune_work / LEAST_SHARE;
        let Family::Fold([own, later]) = plan.family else { return Ok(plan) };
        if small || forced || measured(&self.limits) || !*ENABLED {
            return Ok(plan);
        }

        let key = [self.device_key(), product_key(chains, problem, &plan, own)];
        let so_far = progress().get(&key).copied().unwrap_or(Progress::Counting(0));
        let next = match so_far {
            Progress::Counting(done) if done.saturating_add(work) < tuning.autotune_work => {
                Progress::Counting(done + work)
            }
            Progress::Counting(_) => {
                let shapes = [vec![own], rivals(&plan, problem, &self.limits)].concat();
                Progress::Chosen(match shapes.len() {
                    1 => own,
                    _ => Trial::new(self, chains, problem, &plan, words)?.fastest(&key, &shapes),
                })
            }
            chosen => chosen,
        };
        progress().insert(key, next);
        if let Progress::Chosen(fold) = next {
            plan.family = Family::Fold([fold, later]);
        }
        Ok(plan)
    }

    /// Names the device's folder in cubecl's cache. Devices that state the same limits share one.
    /// The tuning is part of it, since a shape must be able to finish the longest run.
    fn device_key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        let hardware = &self.client.properties().hardware;
        format!("{:?} {:?} {hardware:?}", self.limits, self.tuning).hash(&mut hasher);
        let runtime = R::name(&self.client).replace(|c: char| !c.is_alphanumeric(), "");
        format!("{runtime}-{:016x}", hasher.finish())
    }
}

/// What decides which shape is fastest, but for the length and the batch.
fn product_key(chains: &Chains, problem: &Problem, plan: &Plan, own: Fold) -> String {
    let Problem { size, scalar, coded, complex, .. } = problem;
    let (stored, words) = (chains.factors.elem, plan.word > 1);
    let [(_, column), (_, row)] = [1, 2].map(|axis| chains.factors.axis(axis));
    let markov = chains.weights.is_some();
    format!(
        "size {size}, {stored:?} in {scalar:?}, strides {row} {column}, coded {coded}, \
         words {words}, markov {markov}, complex {complex}, against {own}"
    )
}

/// A pass over the start of a product's own factors, whose results nobody reads.
struct Trial<R: Runtime> {
    engine: Engine<R>,
    pass: Pass,
    rows: usize,
    factors: Operand,
    target: Blocks,
}

impl<R: Runtime> Trial<R> {
    fn new(
        engine: &Engine<R>,
        chains: &Chains,
        problem: &Problem,
        plan: &Plan,
        words: Option<&Words>,
    ) -> Result<Arc<Self>, Error> {
        let first = plan.segments().next().expect("a plan has at least one factor");
        let budget = (TRIAL_WORK / step_work(problem.size)).max(2);
        let count = plan.group.min(budget / first.steps.min(engine.tuning.longest_run)).max(1);
        // Even, so that it does not end inside a Markov factor.
        let steps = first.steps.min((budget / count).next_multiple_of(2));
        let run = plan.runs.length(count, steps, true);
        let (client, tuning) = (engine.client.clone(), engine.tuning.clone());
        let trial = Self {
            engine: Engine { client, limits: engine.limits, tuning },
            pass: Pass { chains: count, steps, run, scalar: problem.scalar },
            rows: problem.folded_rows(),
            factors: engine.operand(chains, words, &(0..count), Segment { steps, ..first }),
            target: engine.scratch(count, steps.div_ceil(run), [problem.size; 2], problem.scalar),
        };
        // The tuner discards queued errors. One from building the words would leave them stale.
        engine.client.flush().map_err(Error::device)?;
        Ok(Arc::new(trial))
    }

    fn launch(&self, fold: Fold) -> Result<(), Error> {
        self.engine.checked(|| {
            self.engine.fold_runs((fold, self.rows), self.pass, &self.factors, &self.target);
            Ok(())
        })
    }

    /// The fastest of `shapes`, or the first if anything goes wrong.
    ///
    /// cubecl runs its winner itself, and panics if that fails. So a candidate launches only while
    /// it is being timed, and otherwise just gives its number. Candidates are named by their
    /// shapes, so cubecl drops a cached winner among other shapes.
    fn fastest(self: Arc<Self>, [device, key]: &[String; 2], shapes: &[Fold]) -> Fold {
        let (winner, key) = (Arc::new(AtomicUsize::new(0)), key.clone());
        let mut candidates = TunableSet::<String, bool, ()>::new(
            move |_: &bool| key.clone(),
            |_: &String, _: &bool| true,
        );
        for (number, &fold) in shapes.iter().enumerate() {
            let (trial, winner) = (self.clone(), winner.clone());
            candidates = candidates.with(Tunable::new(&fold.to_string(), move |timed: bool| {
                if timed {
                    return trial.launch(fold).map_err(|error| error.to_string());
                }
                winner.store(number, Ordering::Relaxed);
                Ok(())
            }));
        }
        let tuned = self.engine.checked(|| {
            TUNER.execute(device, &self.engine.client, Arc::new(candidates), false);
            Ok(())
        });
        // A winner from the cache has not yet run on this driver.
        let fold = shapes[winner.load(Ordering::Relaxed)];
        if tuned.and_then(|()| self.launch(fold)).is_ok() { fold } else { shapes[0] }
    }
}
