//! The calls that start the chain op and its backward pass on a device. Each logs its plan at the debug level.

use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::algo::backward::BackwardPlan;
use crate::algo::common::{Chains, Tuning, Upstream};
use crate::algo::decode;
use crate::algo::product::WordCache;
use crate::algo::scan::Scan;
use crate::device::{Gpu, RowBuffer, States};
use crate::kernels::common::pass::Emit;
use crate::kernels::log::Totals;
use crate::plan::{ForwardPlan, Plan};
use crate::spec::{Error, Grads, Outputs, Problem, Scalar, Yield};

/// Starts the op, and gives its results dense. A chain with an index or a length out of range gives NaN.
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
    gpu.checked(|| launch(gpu, &plan, chains, &mut WordCache::default(), out))
}

pub(crate) fn run_with_words<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    chains: &Chains,
    cache: &mut WordCache,
) -> Result<Outputs<Handle>, Error> {
    let Outputs { values, exponents, path } = chains.shapes();
    let bytes = |what, shape: Vec<usize>, item: usize| {
        let bytes =
            shape.iter().fold(item as u128, |bytes, &len| bytes.saturating_mul(len as u128));
        gpu.limits.hold(what, bytes).map(|()| bytes as usize)
    };
    let values = bytes("result", values, result_scalar(chains).bytes())?;
    let exponents = exponents.map(|shape| bytes("result", shape, 4)).transpose()?;
    let path = path.map(|shape| bytes("path", shape, 4)).transpose()?;
    let plan = plan(gpu, tuning, chains)?;
    gpu.checked(|| {
        let empty = |bytes| gpu.empty(bytes);
        let out = Outputs {
            values: empty(values),
            exponents: exponents.map(empty),
            path: path.map(empty),
        };
        launch(gpu, &plan, chains, cache, &out).map(|()| out)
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
    let plan = BackwardPlan::of(chains, wanted, &gpu.limits, tuning)?;
    log::debug!("{}", Plan::Backward(plan));
    gpu.checked(|| plan.run(gpu, chains, upstream, wanted))
}

fn plan<R: Runtime>(gpu: &Gpu<R>, tuning: &Tuning, chains: &Chains) -> Result<ForwardPlan, Error> {
    let plan = ForwardPlan::new(&chains.problem(), chains.request(), &gpu.limits, tuning)?;
    log::debug!("{}", Plan::Forward(plan.clone()));
    Ok(plan)
}

fn result_scalar(chains: &Chains) -> Scalar {
    let given = chains.factors.matrices().elem;
    if chains.options.result == Yield::Scaled { given.accumulator() } else { given }
}

fn launch<R: Runtime>(
    gpu: &Gpu<R>,
    plan: &ForwardPlan,
    chains: &Chains,
    cache: &mut WordCache,
    Outputs { values, exponents, path }: &Outputs<Handle>,
) -> Result<(), Error> {
    let rows = RowBuffer {
        values: values.clone(),
        scalar: result_scalar(chains),
        exponents: exponents.clone(),
    };
    let every = matches!(chains.options.result, Yield::Every | Yield::Marginals);
    let width = if chains.end.is_some() && !every { 1 } else { chains.options.size };
    let out =
        States::new(rows, if every { chains.options.length } else { 1 }, [chains.rows(), width]);
    fill(gpu, plan, chains, cache, &out, path.as_ref())
}

/// Runs the plan's algorithm into `out`, and a best path into `path`.
fn fill<R: Runtime>(
    gpu: &Gpu<R>,
    plan: &ForwardPlan,
    chains: &Chains,
    cache: &mut WordCache,
    out: &States,
    path: Option<&Handle>,
) -> Result<(), Error> {
    match plan {
        ForwardPlan::Product(plan) => plan.run(gpu, chains, cache, &out.buffer)?,
        ForwardPlan::Apply(plan) => plan.run(gpu, chains, cache, out)?,
        ForwardPlan::Scan(plan, _) if chains.options.result == Yield::Every => {
            let emit = Emit::after_factors(out.clone(), chains.steps_per_factor());
            Scan::forward(gpu, plan, chains).whole(Some(&emit), None);
        }
        ForwardPlan::Scan(plan, _) => Scan::forward(gpu, plan, chains).whole(None, Some(out)),
        ForwardPlan::Total(plan, _) => {
            let Problem { chains: count, size, scalar, .. } = chains.problem();
            let last = States::scratch(gpu, [count, 1], [1, size], scalar);
            fill(gpu, plan, chains, cache, &last, None)?;
            decode::totals(
                gpu,
                chains,
                &(0..count),
                &last,
                Totals { values: Some(out), ..Default::default() },
            );
        }
        ForwardPlan::Marginals(plan) => plan.marginals(gpu, chains, out),
        ForwardPlan::Path(plan) => {
            plan.best_paths(gpu, chains, out, path.expect("a path has a buffer"))
        }
    }
    Ok(())
}
