//! Every cubecl backend: hands its tensors to the kernels as they are.

use burn::tensor::DType;
use burn_chain_ops::Engine;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;

use crate::backends::cubecl::{Cubes, dense, floats};
use crate::error::Result;
use crate::multi_dot::Dot;
use crate::request::Outcome;

pub(in crate::backends) fn run<R: CubeRuntime, B: Cubes<R>>(dot: Dot<B>) -> Result<Outcome<B>> {
    let ((values, integers), like) = (dot.shapes(), &dot.factors[0]);
    let factors: Vec<_> = dot.factors.iter().map(floats).collect();
    let product = Engine::new(like.client.clone()).dot(&dot.bracketing, &factors, dot.scaled)?;
    Ok(Outcome {
        values: dense(like, product.values, values.into(), dot.dtype()),
        integers: (product.exponents.zip(integers))
            .map(|(handle, shape)| dense(like, handle, shape.into(), DType::I32)),
    })
}

pub(in crate::backends) fn gradients<R: CubeRuntime, B: Cubes<R>>(
    dot: Dot<B>,
    upstream: Outcome<B>,
    wanted: &[bool],
) -> Result<Vec<Option<CubeTensor<R>>>> {
    let factors: Vec<_> = dot.factors.iter().map(floats).collect();
    let exponents = upstream.integers.map(|pairs| into_contiguous(pairs).handle);
    let upstream = (floats(&upstream.values), exponents);
    let engine = Engine::new(dot.factors[0].client.clone());
    let handles = engine.dot_gradients(&dot.bracketing, &factors, upstream, wanted)?;
    let gradients = handles.into_iter().zip(&dot.factors).map(|(handle, factor)| {
        Some(dense(factor, handle?, factor.meta.shape().clone(), factor.dtype))
    });
    Ok(gradients.collect())
}
