//! The builder and the scaled result of any backend, whether real or complex.

use std::any::Any;
use std::sync::Arc;

use burn_chain::{ChainPlan, Precision};

use crate::prelude::*;

#[derive(Clone)]
pub struct Chain(pub(super) Arc<dyn AnyChain>);

pub(super) trait AnyChain {
    fn set(self: Arc<Self>, setting: Setting) -> Chain;
    fn ask(self: Arc<Self>, query: Query) -> Result<Returned>;
    fn plan(&self, _: Ask, _vectors: Vec<Tensor>) -> Result<ChainPlan> {
        panic!("only a real chain has a plan")
    }
    fn factored(self: Arc<Self>, _axes: usize) -> Result<Factored> {
        panic!("only a real chain is factored")
    }
    fn apply_from(self: Arc<Self>, _start: Scaled) -> Result<Scaled> {
        panic!("only a real chain takes a scaled start")
    }
}

/// One of the builder's options.
pub enum Setting {
    Lengths(Tensor),
    /// Integers, of which those that are 1 are kept.
    Mask(Tensor),
    Continuing,
    Side(Side),
    Reversed,
    Unchecked,
    Precision(Precision),
}

pub(super) struct Query {
    pub algebra: Algebra,
    pub ask: Ask,
    /// The number of batch axes that the result is asked to have.
    pub axes: usize,
    /// The start and then the bias or the end, each followed by its imaginary part if it has one.
    pub vectors: Vec<Tensor>,
}

pub enum Returned {
    /// A tensor, or the real and the imaginary part of one.
    Parts(Vec<Tensor>),
    Scaled(Scaled),
    Totals(Vec<f64>),
    /// A best path's score, and its `first` and `path`.
    Path(Tensor, Vec<Array>),
}

impl Returned {
    pub fn tensor(self) -> Tensor {
        let Self::Parts(mut parts) = self else { panic!("expected a plain result") };
        parts.remove(0)
    }
}

pub type Scaled = Box<dyn AnyScaled>;

impl dyn AnyScaled {
    /// The matrix of every chain.
    pub fn matrices(&self, side: Side) -> Vec<ScaledMatrix> {
        ScaledMatrix::pair(&self.view(View::Mantissa).matrices(), &self.exponents(), side)
    }
}

pub trait AnyScaled: Any {
    /// A view, as one tensor or as a real and an imaginary part.
    fn parts(&self, view: View) -> Vec<Tensor>;
    fn exponents(&self) -> Vec<i64>;
    fn common_scale(self: Box<Self>) -> Scaled;

    fn view(&self, view: View) -> Tensor {
        self.parts(view).remove(0)
    }
}

impl Chain {
    pub fn new(factors: Tensor) -> Self {
        (factors.chain)(factors, None)
    }

    pub fn indexed(table: Tensor, indices: Tensor) -> Self {
        (table.chain)(table, Some(indices))
    }

    pub fn markov(transition: Tensor, weights: Tensor) -> Self {
        (transition.chain)(transition, Some(weights))
    }

    pub fn lengths(self, lengths: Tensor) -> Self {
        self.0.set(Setting::Lengths(lengths))
    }

    pub fn side(self, side: Side) -> Self {
        self.0.set(Setting::Side(side))
    }

    pub fn unchecked(self) -> Self {
        self.0.set(Setting::Unchecked)
    }

    pub fn precision(self, precision: Precision) -> Self {
        self.0.set(Setting::Precision(precision))
    }

    pub fn plan(&self, ask: Ask, vectors: &[Tensor]) -> Result<ChainPlan> {
        self.0.plan(ask, vectors.to_vec())
    }

    /// A plain real result that is asked to have a number of batch axes.
    pub fn result(self, ask: Ask, axes: usize, vectors: Vec<Tensor>) -> Result<Tensor> {
        Ok(self.0.ask(Query { algebra: Algebra::Real, ask, axes, vectors })?.tensor())
    }

    /// The factored product, which is asked to have a number of batch axes.
    pub fn factored(self, axes: usize) -> Result<Factored> {
        self.0.factored(axes)
    }

    pub fn product(self, rank: usize) -> Result<Tensor> {
        self.result(Ask::Product, rank - 2, Vec::new())
    }

    pub fn scaled_product(self, rank: usize) -> Result<Scaled> {
        let (algebra, ask) = (Algebra::Real, Ask::ScaledProduct(View::Tensor));
        match self.0.ask(Query { algebra, ask, axes: rank - 2, vectors: Vec::new() })? {
            Returned::Scaled(scaled) => Ok(scaled),
            _ => unreachable!(),
        }
    }
}

/// The product of a chain with no batch axis.
#[track_caller]
pub fn product(chain: Chain) -> Matrix {
    chain.product(2).unwrap().matrices().remove(0)
}

/// The products of a chain with one batch axis.
#[track_caller]
pub fn products(chain: Chain) -> Vec<Matrix> {
    chain.product(3).unwrap().matrices()
}

/// The scaled product on `side` of a chain with no batch axis.
#[track_caller]
pub fn scaled_product(chain: Chain, side: Side) -> ScaledMatrix {
    chain.side(side).scaled_product(2).unwrap().matrices(side).remove(0)
}
