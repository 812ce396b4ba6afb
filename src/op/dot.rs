//! The op behind `multi_dot`: all the products of a list of factors at once.

use std::sync::Arc;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Shape, TensorMetadata};
use burn_chain_ops::multi_dot::Bracketing;
use burn_chain_ops::{Outputs, count};

use super::{ChainBackend, Op, Results, Tensors, fits, product_dtype, product_outputs};
use crate::types::{Result, accumulator};

/// The product of one or more factors that have passed every check, none of them empty.
#[derive(Debug, Clone)]
pub struct DotOp {
    pub bracketing: Arc<Bracketing>,
    /// Whether the result has exponents.
    pub scaled: bool,
}

/// The shape of the stored exponents of rows of `shape`.
pub fn exponents_shape(shape: &[usize]) -> Vec<usize> {
    [&shape[..shape.len() - 1], &[2]].concat()
}

impl DotOp {
    /// The shape of each result.
    pub fn shapes(&self) -> Outputs<Vec<usize>> {
        let values = self.bracketing.shape().to_vec();
        Outputs { exponents: self.scaled.then(|| exponents_shape(&values)), values, path: None }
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

    /// Checks that the device can hold each factor and product, dense and with an exponent for each
    /// row; or if `transposed`, as the backward pass does, for each column.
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
        check("copy of a factor", &shapes[..factors.len()])?;
        check("partial product", &shapes[factors.len()..])
    }
}

impl Op for DotOp {
    const NAME: &str = "multi_dot";
    const VARIADIC: bool = true;

    fn outputs(&self, dtype: DType) -> Vec<(Shape, DType)> {
        product_outputs(self.shapes(), dtype)
    }

    fn forward<B: ChainBackend>(&self, inputs: Tensors<B>) -> Result<Tensors<B>> {
        B::chain_dot(self, inputs.floats).map(Tensors::of_results)
    }

    fn saved_ints(&self) -> Option<usize> {
        Some(usize::from(self.scaled))
    }

    fn backward<B: ChainBackend>(
        &self,
        inputs: Tensors<B>,
        _: usize,
        upstream: Tensors<B>,
        wanted: &[bool],
    ) -> Result<Vec<FloatTensor<B>>> {
        B::chain_dot_gradients(self, inputs.floats, upstream.into_results(self.scaled), wanted)
    }
}
