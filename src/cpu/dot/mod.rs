//! The product of a list of factors, and its backward pass. The bracketing decides which products
//! are taken, and this module supplies their arithmetic.

mod dense;

use core::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use burn::tensor::{DType, TensorData};
use burn_chain_ops::multi_dot::{Arithmetic, Layout, Matrices, Pairing};
use burn_chain_ops::{Error, Outputs, Scale, Upstream};
use rayon::prelude::*;

use super::repairs::{Repairs, Tally};
use super::{HostTensor, Strided};
use crate::op::DotOp;
use crate::types::Result;
use crate::types::host::{Float, scaled};
use dense::{Dense, Exponents};

/// Multiplies a list.
pub fn run<P: HostTensor>(op: &DotOp, factors: Vec<P>) -> Result<Outputs<P>> {
    let tensors: Vec<_> = factors.into_iter().map(P::readable).collect();
    let factors: Vec<_> = tensors.iter().map(P::strided).collect();
    let dtype = op.dtype(factors[0].dtype);
    let results = match dtype {
        DType::F64 => List::<f64>::new(&factors).product(op),
        _ => List::<f32>::new(&factors).product(op),
    }?;
    Ok(results.map(|values| P::of(values.convert_dtype(dtype)), P::of))
}

/// The backward pass of [`run`].
pub fn gradients<P: HostTensor>(
    op: &DotOp,
    factors: Vec<P>,
    upstream: Upstream<P>,
    wanted: &[bool],
) -> Result<Vec<P>> {
    let tensors: Vec<_> = factors.into_iter().map(P::readable).collect();
    let factors: Vec<_> = tensors.iter().map(P::strided).collect();
    let upstream = upstream.map(P::readable, P::readable);
    let (upstream, dtype) = (upstream.as_ref().map(P::strided, P::strided), factors[0].dtype);
    let gradients = match dtype {
        DType::F64 => List::<f64>::new(&factors).gradients(op, upstream, wanted),
        _ => List::<f32>::new(&factors).gradients(op, upstream, wanted),
    }?;
    Ok(gradients.into_iter().flatten().map(|data| P::of(data.convert_dtype(dtype))).collect())
}

/// Factors that are multiplied in `T`.
struct List<'a, T> {
    factors: &'a [Strided<'a>],
    /// Whether a product has needed an exponent for each entry.
    repaired: AtomicBool,
    arithmetic: PhantomData<T>,
}

impl<'a, T: Float> List<'a, T> {
    fn new(factors: &'a [Strided<'a>]) -> Self {
        Self { factors, repaired: AtomicBool::new(false), arithmetic: PhantomData }
    }

    fn product(self, op: &DotOp) -> Result<Outputs<TensorData>> {
        let product = op.bracketing.product(&self)?;
        self.log();
        if !op.scaled {
            return Ok(Outputs::plain(plain(product)));
        }
        let Matrices { storage, layout } = product;
        Ok(scaled::outputs(storage.extended(&layout.reading()), layout.shape()))
    }

    fn gradients(
        self,
        op: &DotOp,
        upstream: Upstream<Strided>,
        wanted: &[bool],
    ) -> Result<Vec<Option<TensorData>>> {
        // A gradient by mantissas has their exponents against it.
        let inverses = |stored: &Strided| {
            let pairs = stored.shape.iter().product::<usize>() / 2;
            (0..pairs).map(|pair| -stored.exponent(pair)).collect::<Vec<_>>()
        };
        let exponents = match &upstream.scale {
            Scale::Plain => Exponents::Plain,
            Scale::Rows(stored) => {
                Exponents::Rows(inverses(stored).into_iter().map(Some).collect())
            }
            Scale::Entries(stored) => Exponents::Entries(inverses(stored)),
        };
        let upstream = read(&upstream.values, exponents);
        let gradients =
            op.bracketing.gradients(&self, upstream, wanted, |gradient| Ok(plain(gradient)))?;
        self.log();
        Ok(gradients)
    }

    /// A list counts as one chain, whatever its batch.
    fn log(self) {
        let tally = Tally::default();
        tally.count(Repairs { range: self.repaired.into_inner(), ..Repairs::default() });
        tally.log(1);
    }
}

impl<T: Float> Arithmetic for List<'_, T> {
    type Storage = Arc<Dense<T>>;

    fn factor(&self, at: usize) -> Matrices<Self::Storage> {
        read(&self.factors[at], Exponents::Plain)
    }

    fn multiply(
        &self,
        [left, right]: [&Self::Storage; 2],
        pairing: &Pairing,
    ) -> core::result::Result<Self::Storage, Error> {
        Ok(Arc::new(left.times(right, pairing).unwrap_or_else(|| {
            self.repaired.store(true, Ordering::Relaxed);
            left.times_by_entry(right, pairing)
        })))
    }
}

fn read<T: Float>(tensor: &Strided, exponents: Exponents) -> Matrices<Arc<Dense<T>>> {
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
