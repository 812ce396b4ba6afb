//! The product of a list of factors and its backward pass, for backends whose tensors lie in host
//! memory. No result's bits depend on the number of cores.

mod dense;

use core::marker::PhantomData;
use std::sync::Arc;

use burn::tensor::backend::Backend;
use burn::tensor::{DType, TensorData};
use burn_chain_ops::dot::{Arithmetic, Bracketing, Layout, Matrices, Pairing};
use burn_chain_ops::{Error, exponent};
use rayon::prelude::*;

use super::float::Float;
use super::{Resident, Strided};
use crate::error::Result;
use crate::multi_dot::Dot;
use crate::request::Outcome;
use dense::Dense;

/// Multiplies a list.
pub fn run<B, P: Resident>(dot: Dot<B>) -> Result<Outcome<B>>
where
    B: Backend<FloatTensorPrimitive = P, IntTensorPrimitive = P>,
{
    let factors: Vec<_> = dot.factors.iter().map(P::strided).collect();
    let (values, exponents) = match dot.dtype() {
        DType::F64 => List::<f64>::new(&factors).product(&dot.bracketing, dot.shapes().1),
        _ => List::<f32>::new(&factors).product(&dot.bracketing, dot.shapes().1),
    }?;
    Ok(Outcome { values: P::of(values.convert_dtype(dot.dtype())), integers: exponents.map(P::of) })
}

/// The backward pass of [`run`], as [`DotGradients`](crate::multi_dot::DotGradients) describes it.
pub fn gradients<B, P: Resident>(
    dot: Dot<B>,
    upstream: Outcome<B>,
    wanted: &[bool],
) -> Result<Vec<Option<P>>>
where
    B: Backend<FloatTensorPrimitive = P, IntTensorPrimitive = P>,
{
    let factors: Vec<_> = dot.factors.iter().map(P::strided).collect();
    let upstream = (upstream.values.strided(), upstream.integers.as_ref().map(P::strided));
    let dtype = factors[0].dtype;
    let gradients = match dtype {
        DType::F64 => List::<f64>::new(&factors).gradients(&dot.bracketing, upstream, wanted),
        _ => List::<f32>::new(&factors).gradients(&dot.bracketing, upstream, wanted),
    }?;
    Ok(gradients.into_iter().map(|data| Some(P::of(data?.convert_dtype(dtype)))).collect())
}

/// Factors that are multiplied in `T`.
struct List<'a, T>(&'a [Strided<'a>], PhantomData<T>);

impl<'a, T: Float> List<'a, T> {
    fn new(factors: &'a [Strided<'a>]) -> Self {
        Self(factors, PhantomData)
    }

    /// The product, scaled if its exponents have a shape.
    fn product(
        &self,
        bracketing: &Bracketing,
        exponents_shape: Option<Vec<usize>>,
    ) -> Result<(TensorData, Option<TensorData>)> {
        let product = bracketing.product(self)?;
        let Some(shape) = exponents_shape else { return Ok((plain(product), None)) };
        let Dense { values, exponents } = product.storage.normalised(&product.layout.reading());
        let stored: Vec<_> = exponents.into_iter().flat_map(exponent::split).collect();
        Ok((TensorData::new(values, product.layout.shape()), Some(TensorData::new(stored, shape))))
    }

    fn gradients(
        &self,
        bracketing: &Bracketing,
        (values, stored): (Strided, Option<Strided>),
        wanted: &[bool],
    ) -> Result<Vec<Option<TensorData>>> {
        // A gradient by mantissas has their exponents against it.
        let exponents = stored.map_or_else(Vec::new, |stored| {
            let rows = &stored.shape[..stored.shape.len() - 1];
            let inverse = |row| {
                let lane = stored.lane(1, rows, row);
                Some(-exponent::join([0, 1].map(|half| lane.integer(half) as i32)).unwrap_or(0))
            };
            (0..rows.iter().product()).map(inverse).collect()
        });
        let upstream = read(&values, exponents);
        Ok(bracketing.gradients(self, upstream, wanted, |gradient| Ok(plain(gradient)))?)
    }
}

impl<T: Float> Arithmetic for List<'_, T> {
    type Storage = Arc<Dense<T>>;

    fn factor(&self, at: usize) -> Matrices<Self::Storage> {
        read(&self.0[at], Vec::new())
    }

    fn multiply(
        &self,
        [left, right]: [&Self::Storage; 2],
        pairing: &Pairing,
    ) -> core::result::Result<Self::Storage, Error> {
        Ok(Arc::new(left.times(right, pairing)))
    }
}

fn read<T: Float>(tensor: &Strided, exponents: Vec<Option<i64>>) -> Matrices<Arc<Dense<T>>> {
    let (batch, sides) = tensor.shape.split_at(tensor.shape.len() - 2);
    let mut values = vec![T::zero(); tensor.shape.iter().product()];
    let matrices = values.par_chunks_mut(sides[0] * sides[1]).enumerate();
    matrices.for_each(|(number, out)| tensor.lane(2, batch, number).read(0, out));
    Matrices {
        storage: Arc::new(Dense { values, exponents }),
        layout: Layout::dense(&tensor.shape),
    }
}

fn plain<T: Float>(Matrices { storage, layout }: Matrices<Arc<Dense<T>>>) -> TensorData {
    TensorData::new(storage.plain(&layout.reading()), layout.shape())
}
