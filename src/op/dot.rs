//! The op behind `multi_dot`: all the products of a list of factors at once.

use core::hash::Hash;
use core::ops::Range;
use std::sync::Arc;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Shape, TensorMetadata};
use burn_chain_ops::multi_dot::Bracketing;
use burn_chain_ops::{Outputs, count};

use super::{
    ChainBackend, Op, Results, Tensors, Upstream, fits, product_dtype, product_outputs,
    product_saved_ints, results_fit,
};
use crate::types::{Result, accumulator};

/// The product of one or more factors that have passed every check, none of them empty.
#[derive(Debug, Clone)]
pub struct DotOp {
    pub bracketing: Arc<Bracketing>,
    /// Whether the result has exponents.
    pub scaled: bool,
}

impl DotOp {
    /// The shape of each result.
    pub fn shapes(&self) -> Outputs<Vec<usize>> {
        let values = self.bracketing.shape().to_vec();
        if self.scaled { Outputs::scaled_shapes(values) } else { Outputs::plain(values) }
    }

    /// The type of the values, for factors of type `factors`.
    pub fn dtype(&self, factors: DType) -> DType {
        product_dtype(factors, self.scaled)
    }

    /// Multiplies the factors by way of `forward`, which serves any op.
    pub fn run_with<B: Backend>(
        &self,
        floats: Vec<FloatTensor<B>>,
        forward: impl FnOnce(Self, Tensors<B>) -> Result<Tensors<B>>,
    ) -> Result<Results<B>> {
        Ok(forward(self.clone(), Tensors { floats, ints: Vec::new() })?.into_results(self.scaled))
    }

    /// Finds the gradients of the factors by way of `backward`, which serves any op.
    pub fn gradients_with<B: Backend>(
        &self,
        floats: Vec<FloatTensor<B>>,
        upstream: Upstream<B>,
        wanted: &[bool],
        backward: impl FnOnce(
            Self,
            Tensors<B>,
            usize,
            Tensors<B>,
            Vec<bool>,
        ) -> Result<Vec<FloatTensor<B>>>,
    ) -> Result<Vec<FloatTensor<B>>> {
        let (output, upstream) = Tensors::of_upstream(upstream);
        backward(
            self.clone(),
            Tensors { floats, ints: Vec::new() },
            output,
            upstream,
            wanted.to_vec(),
        )
    }

    /// Checks that the device can hold the results, and each factor and product, dense and with an
    /// exponent for each row; or if `transposed`, as the backward pass does, for each column.
    pub fn fits<B: ChainBackend>(
        &self,
        factors: &[FloatTensor<B>],
        transposed: bool,
    ) -> Result<()> {
        let (device, dtype) = (B::float_device(&factors[0]), accumulator(factors[0].dtype()));
        let room = |shape: &Vec<usize>| {
            let mut shape = shape.clone();
            let row = shape.len() - 1 - usize::from(transposed);
            shape[row] = shape[row].max(size_of::<[i32; 2]>() / dtype.size());
            shape
        };
        let check = |what, shapes: &[Vec<usize>]| {
            let largest = shapes.iter().map(room).max_by_key(|shape| count(shape));
            let what = if transposed { "gradient" } else { what };
            largest.map_or(Ok(()), |shape| fits::<B>(what, &device, &shape, dtype))
        };
        let shapes = self.bracketing.shapes();
        check("result", &shapes[shapes.len() - 1..])?;
        results_fit::<B>(&device, self.shapes(), dtype)?;
        check("copy of a factor", &shapes[..factors.len()])?;
        check("partial product", &shapes[factors.len()..])
    }
}

impl Op for DotOp {
    const NAME: &str = "multi_dot";
    const VARIADIC: bool = true;

    fn settings(&self) -> impl Hash {
        self.scaled
    }

    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)> {
        product_outputs(self.shapes(), self.dtype(dtype))
    }

    fn forward<B: ChainBackend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>> {
        B::chain_dot(self, inputs.floats).map(Tensors::of_results)
    }

    fn saved_ints(&self, output: usize) -> Option<Range<usize>> {
        Some(product_saved_ints(self.scaled, output))
    }

    fn backward<B: ChainBackend>(
        &self,
        inputs: Tensors<B>,
        output: usize,
        upstream: Tensors<B>,
        wanted: &[bool],
    ) -> Result<Vec<FloatTensor<B>>> {
        B::chain_dot_gradients(self, inputs.floats, upstream.into_upstream(output), wanted)
    }
}
