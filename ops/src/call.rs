//! The calls that start the chain op and its backward pass on a device. Each logs its plan at the
//! debug level.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::algo::common::{Chains, Group, Tuning, Upstream};
use crate::algo::decode;
use crate::algo::product::WordCache;
use crate::algo::scan::Scan;
use crate::device::{Gpu, Marks, RowBuffer, States};
use crate::kernels::common::Emit;
use crate::kernels::log::Totals;
use crate::plan::{self, ForwardPlan, Plan};
use crate::spec::{Error, Grads, Outputs, Problem, Scalar, Yield};

/// Starts the op, and gives its results dense. A chain with an index or a length out of range gives
/// NaN.
pub fn run<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
) -> Result<Outputs<Handle>, Error> {
    run_with_words(gpu, tuning, chains, &mut WordCache::default())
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
    assert_eq!(out.exponents.is_some(), chains.options.result == Yield::Scaled);
    let plan = plan(gpu, tuning, chains)?;
    gpu.checked(|| {
        launch(Group::all(gpu, chains, &marks(gpu, chains)), &plan, &mut WordCache::default(), out)
    })
}

pub(crate) fn run_with_words<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
    cache: &mut WordCache,
) -> Result<Outputs<Handle>, Error> {
    let Outputs { values, exponents, path, .. } = chains.shapes();
    let bytes = |what, shape: Vec<usize>, item| gpu.limits.array(what, &shape, item);
    let values = bytes("result", values, result_scalar(chains).bytes())?;
    let exponents = exponents.map(|shape| bytes("result", shape, 4)).transpose()?;
    let path = path.map(|shape| bytes("path", shape, 4)).transpose()?;
    let plan = plan(gpu, tuning, chains)?;
    gpu.checked(|| {
        let empty = |bytes| gpu.empty(bytes);
        let out = Outputs { values, exponents, path, entries: None }.map(empty, empty);
        launch(Group::all(gpu, chains, &marks(gpu, chains)), &plan, cache, &out).map(|()| out)
    })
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
    let plan = plan::backward(chains, wanted, &gpu.limits, tuning)?;
    log::debug!("{}", Plan::Backward(plan));
    gpu.checked(|| plan.run(&Group::all(gpu, chains, &marks(gpu, chains)), upstream, wanted))
}

fn plan<R: Runtime>(gpu: &Gpu<R>, tuning: &Tuning, chains: &Chains) -> Result<ForwardPlan, Error> {
    let plan = ForwardPlan::of(chains, &gpu.limits, tuning)?;
    log::debug!("{}", Plan::Forward(plan.clone()));
    Ok(plan)
}

fn marks<R: Runtime>(gpu: &Gpu<R>, chains: &Chains) -> Marks {
    let problem = chains.problem();
    crate::kernels::reduce::unmarked(
        gpu,
        problem.chains,
        1 + crate::kernels::common::mark_array::tallies(problem.size),
        false,
    )
}

fn result_scalar(chains: &Chains) -> Scalar {
    let given = chains.factors.matrices().elem;
    if chains.options.result == Yield::Scaled { given.accumulator() } else { given }
}

fn launch<R: Runtime>(
    batch: Group<R>,
    plan: &ForwardPlan,
    cache: &mut WordCache,
    Outputs { values, exponents, path, .. }: &Outputs<Handle>,
) -> Result<(), Error> {
    let chains = batch.chains;
    let rows = RowBuffer {
        values: values.clone(),
        scalar: result_scalar(chains),
        exponents: exponents.clone(),
    };
    let every = matches!(chains.options.result, Yield::Every | Yield::Marginals);
    let width = if chains.end.is_some() && !every { 1 } else { chains.options.size };
    let out =
        States::new(rows, if every { chains.options.length } else { 1 }, [chains.rows(), width]);
    fill(batch, plan, cache, &out, path.as_ref())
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
        ForwardPlan::Scan(plan, _) if chains.options.result == Yield::Every => {
            let emit = Emit::after_factors(out.clone(), chains.steps_per_factor());
            Scan::forward(batch, plan).whole(Some(&emit), None);
        }
        ForwardPlan::Scan(plan, _) => Scan::forward(batch, plan).whole(None, Some(out)),
        ForwardPlan::Total(plan, _) => {
            let Problem { chains: count, size, scalar, .. } = chains.problem();
            let last = States::scratch(gpu, [count, 1], [1, size], scalar);
            fill(Group { ..batch }, plan, cache, &last, None)?;
            decode::totals(&batch, &last, Totals { values: Some(out), ..Default::default() });
        }
        ForwardPlan::Marginals(plan) => decode::marginals(&batch, plan, out),
        ForwardPlan::Path(plan) => {
            decode::best_paths(&batch, plan, out, path.expect("a path has a buffer"))
        }
    }
    Ok(())
}
