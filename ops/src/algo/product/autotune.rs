//! On a device that has not been measured, times a few shapes of a product's first pass and takes
//! the fastest. The runs stay the plan's, so no bit of a result depends on the timing.
//!
//! This runs on the server thread, where cubecl runs a nested call in place, and holds no lock
//! while it does.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cubecl::prelude::*;
use cubecl::tune::{LocalTuner, Tunable, TunableSet};

use super::ProductPlan;
use super::reducer::Reducer;
use super::words::{self, Words};
use crate::algo::common::{Chains, Fold, Group, Segment, Tuning};
use crate::device::{Gpu, States};
use crate::kernels::block::BlockShape;
use crate::kernels::common::{Input, Operand, Pass};
use crate::kernels::reduce;
use crate::kernels::tiled::search;
use crate::spec::{Error, Limits, Problem, count};

/// The work in one timed launch: about a millisecond of a large GPU.
const TRIAL_WORK: u64 = 1 << 33;
/// The steps that a timed launch takes of each chain, at least, before it takes more chains.
const TRIAL_STEPS: usize = 256;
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
    Chosen(Reducer),
}

fn progress() -> MutexGuard<'static, BTreeMap<[String; 2], Progress>> {
    PROGRESS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The work after which a kind of product is autotuned. A forced shape never is, and nor is any on
/// a device with the limits of the one that the planner's shapes were chosen on.
pub fn threshold(limits: &Limits, tuning: &Tuning) -> Option<u64> {
    let forced = tuning.forced.unit.is_some() || tuning.forced.tiled.is_some();
    let measured = limits.processors == Some(132) && limits.tensor_cores;
    (!forced && !measured).then_some(tuning.autotune_work)
}

/// Up to three other shapes for the first pass of `plan`, which give the same bits on the same runs.
pub fn candidates(plan: &ProductPlan, limits: &Limits) -> Vec<Reducer> {
    let (Problem { size, scalar, .. }, own) = (plan.problem, plan.reducers[0]);
    let others: Vec<_> = match own {
        Reducer::Fold(Fold::Unit(shape)) => {
            shape.neighbours().map(Fold::Unit).map(Reducer::Fold).into()
        }
        Reducer::Block(shape) => (shape.unit(shape.rows).neighbours().into_iter())
            .map(|unit| BlockShape::new(unit, shape.chunks))
            .filter(|shape| shape.chunks * shape.panels() <= limits.units)
            .filter(|shape| plan.runs.grain.is_multiple_of(shape.chunks * shape.depth))
            .map(Reducer::Block)
            .collect(),
        Reducer::Fold(Fold::Tiled(_)) => {
            let most = limits.launch_loops();
            search::by_throughput(size, plan.problem.folded_rows(), scalar.bytes(), limits)
                .filter(|shape| shape.loops_per_step(size) * plan.runs.longest <= most)
                .map(|shape| Reducer::Fold(Fold::Tiled(shape)))
                .collect()
        }
        Reducer::Fold(Fold::Log(_)) | Reducer::Mma { .. } | Reducer::Tree(_) => Vec::new(),
    };
    others.into_iter().filter(|other| *other != own).take(3).collect()
}

/// The multiply-adds of one step, or for small factors those that take as long as reading one.
fn step_work(size: usize) -> u64 {
    (size as u64).pow(2) * size.max(64) as u64
}

/// The kernels for the first pass: the plan's, or the fastest once this process has done enough such
/// products to repay compiling the others.
pub fn first_reducer<R: Runtime>(
    batch: &Group<R>,
    plan: &ProductPlan,
    table: Option<&Words>,
) -> Result<Reducer, Error> {
    let &Group { gpu, chains, .. } = batch;
    let (problem, own) = (&plan.problem, plan.reducers[0]);
    let work = count(&[problem.chains, problem.steps / plan.word()]);
    let work = u64::try_from(work).unwrap_or(u64::MAX).saturating_mul(step_work(problem.size));
    let Some(threshold) =
        plan.autotune_after.filter(|after| work >= after / LEAST_SHARE && *ENABLED)
    else {
        return Ok(own);
    };
    let key = [device_key(gpu), product_key(plan, chains)];
    let so_far = progress().get(&key).copied().unwrap_or(Progress::Counting(0));
    let next = match so_far {
        Progress::Counting(done) if done.saturating_add(work) < threshold => {
            Progress::Counting(done + work)
        }
        Progress::Counting(_) => {
            let shapes = [vec![own], candidates(plan, &gpu.limits)].concat();
            Progress::Chosen(match shapes.len() {
                1 => own,
                _ => Trial::new(batch, plan, table)?.fastest(&key, &shapes),
            })
        }
        chosen => chosen,
    };
    progress().insert(key, next);
    Ok(if let Progress::Chosen(kernel) = next { kernel } else { own })
}

/// Names the device's folder in cubecl's cache. Devices that state the same limits share one.
fn device_key<R: Runtime>(gpu: &Gpu<R>) -> String {
    let mut hasher = DefaultHasher::new();
    format!("{:?} {:?}", gpu.limits, gpu.client.properties().hardware).hash(&mut hasher);
    let runtime = R::name(&gpu.client).replace(|c: char| !c.is_alphanumeric(), "");
    format!("{runtime}-{:016x}", hasher.finish())
}

/// What decides which shape is fastest, but for the length and the batch. The runs are part of it,
/// since a shape must be able to take them.
fn product_key(plan: &ProductPlan, chains: &Chains) -> String {
    let (Problem { size, scalar, source, ragged, .. }, matrices) =
        (plan.problem, chains.oriented());
    let [(_, column), (_, row)] = [1, 2].map(|axis| matrices.axis(axis));
    let (source, words, runs) =
        (discriminant(&source), plan.word() > 1, (plan.runs.grain, plan.runs.longest));
    format!(
        "size {size}, {:?} in {scalar:?}, strides {row} {column}, source {source:?}, ragged {ragged}, \
         words {words}, runs {runs:?}, against {}",
        matrices.elem, plan.reducers[0]
    )
}

/// A pass over the start of a product's own factors, whose results nobody reads.
struct Trial<R: Runtime> {
    gpu: Gpu<R>,
    pass: Pass,
    rows: usize,
    factors: Operand,
    target: States,
}

impl<R: Runtime> Trial<R> {
    fn new(
        batch: &Group<R>,
        plan: &ProductPlan,
        table: Option<&Words>,
    ) -> Result<Arc<Self>, Error> {
        let (problem, first) =
            (&plan.problem, plan.segments().next().expect("a plan has a factor"));
        let budget = (TRIAL_WORK / step_work(problem.size)).max(2) as usize;
        let count = plan.group.min(budget / first.steps.min(TRIAL_STEPS)).max(1);
        // It is even, so that it does not end inside a Markov factor.
        let steps = first.steps.min((budget / count).next_multiple_of(2));
        let (gpu, pass) = (batch.gpu, plan.runs.pass(count, steps, true));
        // Its runs are not the product's, so they must not mark the product's chains.
        let marks = &reduce::unmarked(gpu, 1, 0, true);
        let trial = Self {
            gpu: gpu.clone(),
            pass,
            rows: problem.folded_rows(),
            factors: words::operand(
                &Group { len: count, marks, ..*batch },
                table,
                Segment { steps, ..first },
            ),
            target: States::scratch(gpu, pass.by_run(), [problem.size; 2], problem.scalar),
        };
        // The tuner discards queued errors. One from building the words would leave them stale.
        gpu.submit()?;
        Ok(Arc::new(trial))
    }

    fn launch(&self, kernel: Reducer) -> Result<(), Error> {
        self.gpu.checked(|| {
            kernel.run(
                &Input { gpu: &self.gpu, pass: self.pass, factors: &self.factors },
                self.rows,
                &self.target,
            );
            Ok(())
        })
    }

    /// The fastest of `shapes`, or the first if anything goes wrong.
    ///
    /// cubecl runs its winner itself, and panics if that fails. So a candidate launches only while
    /// it is being timed, and otherwise just gives its number. Candidates are named by their
    /// shapes, so cubecl drops a cached winner among other shapes.
    fn fastest(self: Arc<Self>, [device, key]: &[String; 2], shapes: &[Reducer]) -> Reducer {
        let (winner, key) = (Arc::new(AtomicUsize::new(0)), key.clone());
        let mut candidates = TunableSet::<String, bool, ()>::new(
            move |_: &bool| key.clone(),
            |_: &String, _: &bool| true,
        );
        for (number, &kernel) in shapes.iter().enumerate() {
            let (trial, winner) = (self.clone(), winner.clone());
            candidates = candidates.with(Tunable::new(&kernel.to_string(), move |timed: bool| {
                if timed {
                    return trial.launch(kernel).map_err(|error| error.to_string());
                }
                winner.store(number, Ordering::Relaxed);
                Ok(())
            }));
        }
        let tuned = self.gpu.checked(|| {
            TUNER.execute(device, &self.gpu.client, Arc::new(candidates), false);
            Ok(())
        });
        // A winner from the cache has not yet run on this driver.
        let kernel = shapes[winner.load(Ordering::Relaxed)];
        if tuned.and_then(|()| self.launch(kernel)).is_ok() { kernel } else { shapes[0] }
    }
}
