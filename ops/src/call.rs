//! The calls that start the chain op and its backward pass on a device. Each logs its plan at the
//! debug level, launches the quick kernels, and then repairs the chains that those marked.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::algo::common::{Chains, Group, Tuning, Upstream};
use crate::algo::decode;
use crate::algo::forget::Attempt;
use crate::algo::product::WordCache;
use crate::algo::repair::Repair;
use crate::algo::scan::Scan;
use crate::device::{EXTENDED, Gpu, Marks, RELATIVE, RowBuffer, States};
use crate::kernels::common::Emit;
use crate::kernels::extended;
use crate::kernels::log::{self as log_space, Totals};
use crate::plan::{ForwardPlan, Plan};
use crate::spec::{Error, Grads, Outputs, Problem, Scalar, Yield};

/// Starts the op, and gives its results dense. A chain with an index or a length out of range gives
/// NaN.
pub fn run<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
) -> Result<Outputs<Handle>, Error> {
    let call = Call::new(gpu, tuning, chains.clone())?;
    gpu.checked(|| {
        let out = call.allocate(gpu);
        call.run(gpu, &out).map(|()| out)
    })
}

/// Starts the op as [`run`] does, on buffers that the caller has.
///
/// # Panics
///
/// If a result has no buffer. One that is too small is a [`Error::Device`].
pub fn run_into<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
    out: &Outputs<Handle>,
) -> Result<(), Error> {
    let (call, shapes) = (Call::new(gpu, tuning, chains.clone())?, chains.shapes());
    assert_eq!(out.exponents.is_some(), shapes.exponents.is_some());
    assert_eq!(out.entries.is_some(), shapes.entries.is_some());
    gpu.checked(|| call.run(gpu, out))
}

/// Starts on the `wanted` gradients. Each is dense, in its argument's shape and in the type that the op
/// computes in.
pub fn gradients<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
    upstream: Upstream,
    wanted: Grads<bool>,
) -> Result<Grads<Option<Handle>>, Error> {
    let whole = Plan::backward(chains, wanted, &gpu.limits, tuning)?;
    log::debug!("{whole}");
    let Plan::Backward(plan, repair) = &whole else { unreachable!("it is a backward plan") };
    // Chains may share a gradient, which then has to be summed again from all of them.
    gpu.checked(|| {
        plan.run(&Group::all(gpu, chains, &repair.marks(gpu, true)), repair, upstream, wanted)
    })
}

/// The op on some chains, planned and known to fit a device. Its methods launch kernels, so they belong
/// inside [`Gpu::checked`].
pub(crate) struct Call {
    chains: Chains,
    plan: ForwardPlan,
    pub repair: Repair<ForwardPlan>,
}

impl Call {
    pub fn new<R: Runtime>(gpu: &Gpu<R>, tuning: &Tuning, chains: Chains) -> Result<Self, Error> {
        let (Outputs { values, exponents, entries, path }, limits) = (chains.shapes(), &gpu.limits);
        limits.array("result", &values, result_scalar(&chains).bytes())?;
        for pairs in exponents.into_iter().chain(entries.map(|entries| entries.exponents)) {
            limits.array("result", &pairs, 4)?;
        }
        path.map(|shape| limits.array("path", &shape, 4)).transpose()?;
        let whole = Plan::forward(&chains, limits, tuning)?;
        log::debug!("{whole}");
        let Plan::Forward(plan, repair) = whole else { unreachable!("it is a forward plan") };
        Ok(Self { chains, plan, repair })
    }

    /// Buffers for the results.
    pub fn allocate<R: Runtime>(&self, gpu: &Gpu<R>) -> Outputs<Handle> {
        let len = |shape: Vec<usize>| shape.iter().product::<usize>();
        let floats = |shape| gpu.floats(len(shape), result_scalar(&self.chains));
        self.chains.shapes().map(floats, |shape| gpu.empty(4 * len(shape)))
    }

    /// Makes the whole call. Any table of words is freed before a repair takes its scratch.
    fn run<R: Runtime>(&self, gpu: &Gpu<R>, out: &Outputs<Handle>) -> Result<(), Error> {
        let mut words = WordCache::default();
        let marks = self.start(gpu, &mut words, out).and_then(|(marks, attempt)| {
            self.join(gpu, (&marks, attempt), &mut words, out).map(|_| marks)
        });
        words.release(gpu);
        self.finish(gpu, &marks?, out).map(|_| ())
    }

    /// Launches the quick kernels. Returns the marks that they will leave, and any runs from a guess,
    /// which [`join`](Self::join) must be given.
    pub fn start<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        cache: &mut WordCache,
        out: &Outputs<Handle>,
    ) -> Result<(Marks, Attempt), Error> {
        // A backward pass repairs all its chains or none, and the results must match its states.
        let marks = self.repair.marks(gpu, self.chains.options.must_match_replay());
        let mut attempt = Attempt::default();
        if !self.repair.forced {
            let (batch, rows) = (Group::all(gpu, &self.chains, &marks), self.rows(out));
            let mut plan = &self.plan;
            if let ForwardPlan::Forget(forget, other) = plan {
                (attempt, plan) = (forget.begin(&batch, &rows)?, other);
            }
            if attempt.folded.is_none() {
                fill(batch, plan, cache, &rows, out.path.as_ref())?;
            }
        }
        Ok((marks, attempt))
    }

    /// Joins any runs from a guess, or takes the other route if they do not meet. Returns false then.
    pub fn join<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        (marks, attempt): (&Marks, Attempt),
        cache: &mut WordCache,
        out: &Outputs<Handle>,
    ) -> Result<bool, Error> {
        let (ForwardPlan::Forget(plan, other), Some(folded)) = (&self.plan, attempt.folded) else {
            return Ok(true);
        };
        let (batch, rows) = (Group::all(gpu, &self.chains, marks), self.rows(out));
        let met = plan.end(&batch, folded, &rows)?;
        if !met {
            fill(batch, other, cache, &rows, None)?;
        }
        Ok(met)
    }

    /// Repairs the chains that are marked, and completes a scaled result. Returns whether it launched
    /// a repair.
    pub fn finish<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        marks: &Marks,
        out: &Outputs<Handle>,
    ) -> Result<bool, Error> {
        let (batch, rows) = (Group::all(gpu, &self.chains, marks), self.rows(out));
        let entries = out.entries.as_ref().map(|entries| {
            let (values, exponents) = (entries.mantissas.clone(), Some(entries.exponents.clone()));
            let buffer = RowBuffer { values, exponents, ..rows.buffer };
            (States { buffer, content: EXTENDED, ..rows }, &entries.plain)
        });
        let repair = self.repair.needed(&batch)?;
        if let Some(plan) = repair {
            let target = entries.as_ref().map_or(&rows, |(entries, _)| entries);
            fill(Group { ..batch }, plan, &mut WordCache::default(), target, out.path.as_ref())?;
        }
        if let Some((entries, plain)) = &entries {
            let normalised = !self.chains.options.result.is_scan();
            extended::split_entries(gpu, (marks, batch.len), [&rows, entries], (plain, normalised));
        }
        if rows.content == RELATIVE {
            log_space::probabilities(gpu, batch.len, &rows);
        }
        Ok(repair.is_some())
    }

    /// The result's values, with any exponents of their rows.
    fn rows(&self, Outputs { values, exponents, .. }: &Outputs<Handle>) -> States {
        let (chains, options) = (&self.chains, &self.chains.options);
        let (values, exponents) = (values.clone(), exponents.clone());
        let buffer = RowBuffer { values, scalar: result_scalar(chains), exponents };
        let every = options.result.has_positions();
        let width = if chains.end.is_some() && !every { 1 } else { options.size };
        let rows =
            States::new(buffer, if every { options.length } else { 1 }, [chains.rows(), width]);
        // Probabilities do not depend on the offsets, which would only cost digits.
        if options.result == Yield::Filtered { States { content: RELATIVE, ..rows } } else { rows }
    }
}

fn result_scalar(chains: &Chains) -> Scalar {
    let given = chains.factors.matrices().elem;
    if chains.options.result.is_unrounded() { given.accumulator() } else { given }
}

/// Runs the plan's algorithm into `out`, and a best path into `path`.
fn fill<R: Runtime>(
    batch: Group<R>,
    plan: &ForwardPlan,
    cache: &mut WordCache,
    out: &States,
    path: Option<&Handle>,
) -> Result<(), Error> {
    let Group { gpu, chains, .. } = batch;
    match plan {
        ForwardPlan::Product(plan) => plan.run(&batch, cache, &out.buffer)?,
        ForwardPlan::Apply(plan) => plan.run(&batch, cache, out)?,
        ForwardPlan::Forget(plan, other) => {
            let folded = plan.begin(&batch, out)?.folded;
            if !folded.map_or(Ok(false), |folded| plan.end(&batch, folded, out))? {
                fill(batch, other, cache, out, path)?;
            }
        }
        ForwardPlan::Guess(plan, other) => {
            if !Scan::forward(Group { ..batch }, plan).whole_by_guesses(out)? {
                fill(batch, other, cache, out, path)?;
            }
        }
        ForwardPlan::Scan(plan, _) if chains.options.result.is_scan() => {
            let emit = Emit::after_factors(out.clone(), chains.steps_per_factor());
            Scan::forward(batch, plan).whole(Some(&emit), None)?;
        }
        ForwardPlan::Scan(plan, _) => Scan::forward(batch, plan).whole(None, Some(out))?,
        ForwardPlan::Replay(plan) => Scan::forward(batch, plan).replay(out)?,
        ForwardPlan::Total(plan, _) => {
            let Problem { chains: count, size, scalar, .. } = chains.problem();
            let last = match plan.scan() {
                Some(scan) => Scan::forward(Group { ..batch }, scan).scratch(1),
                None => States::scratch(gpu, [count, 1], [1, size], scalar),
            };
            fill(Group { ..batch }, plan, cache, &last, None)?;
            decode::totals(&batch, &last, Totals { values: Some(out), ..Default::default() });
        }
        ForwardPlan::Trellis(plan) => plan.run(&batch, out, path),
        ForwardPlan::Marginals(plan) => decode::marginals(&batch, plan, out)?,
        ForwardPlan::Path(plan) => {
            decode::best_paths(&batch, plan, out, path.expect("a path has a buffer"))?
        }
    }
    Ok(())
}
