//! The chain op and its backward pass. One [walk](walk::Walk) serves every semiring, each of which
//! is a [`State`](state::State).

mod backward;
mod fold;
mod forget;
mod forward;
mod gradient;
mod logs;
mod real;
mod replay;
mod state;
#[cfg(test)]
mod tests;
mod walk;

use burn::tensor::DType;
use burn_chain_ops::{ChainSpec, Grads, Outputs, Upstream};

use super::{HostTensor, Strided};
use crate::op::values_dtype;
use crate::types::Result;

/// A batch of chains in host memory. Its factors are never complex.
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
    Ok(gradients.map(|gradient| gradient.map(|data| P::of(data.convert_dtype(dtype)))))
}
