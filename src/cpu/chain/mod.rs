//! The chain op and its backward pass. One [walk](walk::Walk) serves every semiring, each of which
//! is a [`State`](state::State).

mod backward;
mod factored;
mod fold;
mod forget;
mod forward;
mod gradient;
mod logs;
mod reader;
mod real;
mod replay;
mod state;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod unrolled_tests;
mod walk;

use burn::tensor::{DType, TensorData};
use burn_chain_ops::{ChainSpec, Grads, Outputs, Upstream};

use super::{HostTensor, Strided};
use crate::op::values_dtype;
use crate::types::Result;
pub use factored::extend as extend_factored;

/// A batch of chains in host memory. Its factors are never complex in a backward pass.
type HostSpec<'a> = ChainSpec<Strided<'a>>;

/// Runs a batch of chains.
pub fn run<P: HostTensor>(spec: ChainSpec<P>) -> Outputs<P> {
    let (dtype, tensors) = (values_dtype(&spec), spec.map(P::readable, P::readable));
    let spec = tensors.as_ref().map(P::strided, P::strided);
    let results = match dtype {
        DType::F64 => forward::run::<f64>(&spec),
        _ => forward::run::<f32>(&spec),
    };
    results.map(|values| P::of(values.convert_dtype(dtype)), P::of)
}

/// The backward pass of [`run`].
pub fn gradients<P: HostTensor>(
    spec: ChainSpec<P>,
    upstream: Upstream<P>,
    wanted: Grads<bool>,
) -> Result<Grads<Option<P>>> {
    let tensors = (spec.map(P::readable, P::readable), upstream.map(P::readable, P::readable));
    let spec = tensors.0.as_ref().map(P::strided, P::strided);
    let upstream = tensors.1.as_ref().map(P::strided, P::strided);
    let dtype = spec.factors.matrices().dtype;
    let gradients = match dtype {
        DType::F64 => backward::run::<f64>(&spec, &upstream, wanted),
        _ => backward::run::<f32>(&spec, &upstream, wanted),
    }?;
    let typed = gradients.zip(spec.floats());
    Ok(typed.map(|(gradient, argument)| Some(P::of(gradient?.convert_dtype(argument?.dtype)))))
}

/// `[..b, count, n]` states, on paths that are drawn from the posterior of chains in log space.
pub fn sample_paths(spec: &ChainSpec<TensorData>, count: usize, seed: u64) -> Vec<i32> {
    logs::paths(&spec.as_ref().map(Strided::dense, Strided::dense), count, seed)
}
