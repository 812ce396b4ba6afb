//! The product of a list of factors, and its backward pass. The bracketing decides which products
//! are taken, and this module supplies their arithmetic.

mod dense;

use core::marker::PhantomData;
use std::sync::Arc;

use burn::tensor::{DType, TensorData};
use burn_chain_ops::multi_dot::{Arithmetic, Layout, Matrices, Pairing};
use burn_chain_ops::{Error, Outputs, exponent};
use rayon::prelude::*;

use super::{HostTensor, Strided};
use crate::op::DotOp;
use crate::types::Result;
use crate::types::host::Float;
use dense::Dense;

/// Multiplies a list.
pub fn run<P: HostTensor>(op: &DotOp, factors: Vec<P>) -> Result<Outputs<P>> {
    let tensors: Vec<_> = factors.into_iter().map(P::readable).collect();
    let factors: Vec<_> = tensors.iter().map(P::strided).collect();
    let dtype = op.dtype(factors[0].dtype);
    let results = match dtype {
        DType::F64 => List::<f64>(&factors, PhantomData).product(op),
        _ => List::<f32>(&factors, PhantomData).product(op),
    }?;
    Ok(results.map(|values| P::of(values.convert_dtype(dtype)), P::of))
}

/// The backward pass of [`run`].
pub fn gradients<P: HostTensor>(
    op: &DotOp,
    factors: Vec<P>,
    upstream: Outputs<P>,
    wanted: &[bool],
) -> Result<Vec<P>> {
    let tensors: Vec<_> = factors.into_iter().map(P::readable).collect();
    let factors: Vec<_> = tensors.iter().map(P::strided).collect();
    let upstream = upstream.map(P::readable, P::readable);
    let (upstream, dtype) = (upstream.as_ref().map(P::strided, P::strided), factors[0].dtype);
    let gradients = match dtype {
        DType::F64 => List::<f64>(&factors, PhantomData).gradients(op, upstream, wanted),
        _ => List::<f32>(&factors, PhantomData).gradients(op, upstream, wanted),
    }?;
    Ok(gradients.into_iter().flatten().map(|data| P::of(data.convert_dtype(dtype))).collect())
}

/// Factors that are multiplied in `T`.
struct List<'a, T>(&'a [Strided<'a>], PhantomData<T>);

impl<T: Float> List<'_, T> {
    fn product(&self, op: &DotOp) -> Result<Outputs<TensorData>> {
        let product = op.bracketing.product(self)?;
        if !op.scaled {
            return Ok(Outputs { values: plain(product), exponents: None, path: None });
        }
        let Dense { values, exponents } = product.storage.normalised(&product.layout.reading());
        let stored = || exponents.iter().copied().flat_map(exponent::split).collect();
        Ok(op
            .shapes()
            .map(|shape| TensorData::new(values, shape), |shape| TensorData::new(stored(), shape)))
    }

    fn gradients(
        &self,
        op: &DotOp,
        upstream: Outputs<Strided>,
        wanted: &[bool],
    ) -> Result<Vec<Option<TensorData>>> {
        // A gradient by mantissas has their exponents against it.
        let exponents = upstream.exponents.map_or_else(Vec::new, |stored| {
            let rows = stored.shape.iter().product::<usize>() / 2;
            (0..rows).map(|row| Some(stored.inverse_exponent(row))).collect()
        });
        let upstream = read(&upstream.values, exponents);
        Ok(op.bracketing.gradients(self, upstream, wanted, |gradient| Ok(plain(gradient)))?)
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
    let (batch, sizes) = tensor.shape.split_at(tensor.shape.len() - 2);
    let mut values = vec![T::zero(); tensor.shape.iter().product()];
    let matrices = values.par_chunks_mut(sizes[0] * sizes[1]).enumerate();
    matrices.for_each(|(number, out)| tensor.sequence(2, batch, number).read(0, out));
    Matrices {
        storage: Arc::new(Dense { values, exponents }),
        layout: Layout::dense(&tensor.shape),
    }
}

fn plain<T: Float>(Matrices { storage, layout }: Matrices<Arc<Dense<T>>>) -> TensorData {
    TensorData::new(storage.plain(&layout.reading()), layout.shape())
}
