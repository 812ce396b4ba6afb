//! The op that a backend runs for a list of factors: all of its products at once.

use std::sync::Arc;

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorMetadata};
use burn_chain_ops::dot::Bracketing;

use crate::ChainBackend;
use crate::chain::checks::fits;
use crate::error::Result;
use crate::extension::accumulator;
use crate::request::Outcome;

/// One or more factors that have passed every check, none of them empty.
#[derive(Debug, Clone)]
pub struct Dot<B: Backend> {
    pub factors: Vec<FloatTensor<B>>,
    pub bracketing: Arc<Bracketing>,
    /// Whether the outcome has exponents.
    pub scaled: bool,
}

/// Takes a list, its outcome with the gradient in place of the values, and the factors whose
/// gradients are wanted: one or more. Returns those, each with its factor's shape and type.
pub type DotGradients<B> = fn(Dot<B>, Outcome<B>, &[bool]) -> Result<Vec<Option<FloatTensor<B>>>>;

/// The shape of the stored exponents of rows of `shape`.
pub fn exponents_shape(shape: &[usize]) -> Vec<usize> {
    [&shape[..shape.len() - 1], &[2]].concat()
}

impl<B: Backend> Dot<B> {
    pub(super) fn new(factors: Vec<FloatTensor<B>>, shapes: &[Vec<usize>], scaled: bool) -> Self {
        Self { factors, bracketing: Arc::new(Bracketing::new(shapes)), scaled }
    }

    /// The shapes of the outcome's values, and of its integers if it has any.
    pub fn shapes(&self) -> (Vec<usize>, Option<Vec<usize>>) {
        let shape = self.bracketing.shape();
        (shape.to_vec(), self.scaled.then(|| exponents_shape(shape)))
    }

    /// The type of the outcome's values.
    pub fn dtype(&self) -> DType {
        let dtype = self.factors[0].dtype();
        if self.scaled { accumulator(dtype) } else { dtype }
    }

    /// The same list in other tensors.
    pub fn map<C: Backend>(self, float: impl FnMut(FloatTensor<B>) -> FloatTensor<C>) -> Dot<C> {
        let Self { factors, bracketing, scaled } = self;
        Dot { factors: factors.into_iter().map(float).collect(), bracketing, scaled }
    }
}

impl<B: ChainBackend> Dot<B> {
    /// Checks that the device can hold each factor and product, dense and with an exponent for each
    /// row; or if `transposed`, as the backward pass does, for each column.
    pub fn fits(&self, transposed: bool) -> Result<()> {
        let (device, dtype) = (B::float_device(&self.factors[0]), self.factors[0].dtype());
        let dtype = accumulator(dtype);
        let room = |shape: &Vec<usize>| {
            let mut shape = shape.clone();
            let row = shape.len() - 1 - usize::from(transposed);
            shape[row] = shape[row].max(size_of::<[i32; 2]>() / dtype.size());
            shape
        };
        let check = |what, shapes: &[Vec<usize>]| {
            let entries = |shape: &Vec<usize>| {
                shape.iter().fold(1u128, |entries, &len| entries.saturating_mul(len as u128))
            };
            let largest = shapes.iter().map(room).max_by_key(entries);
            let what = if transposed { "gradient" } else { what };
            largest.map_or(Ok(()), |shape| fits::<B>(what, &device, &shape, dtype))
        };
        let shapes = self.bracketing.shapes();
        check("result", &shapes[shapes.len() - 1..])?;
        check("copy of a factor", &shapes[..self.factors.len()])?;
        check("partial product", &shapes[self.factors.len()..])
    }
}
