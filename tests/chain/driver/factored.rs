//! The calls of `burn_chain::Factored`.

use std::any::Any;

use burn_chain::ChainBackend;

use crate::prelude::*;

pub type Factored = Box<dyn AnyFactored>;

pub trait AnyFactored: Any {
    fn log_singular_values(&self) -> Vec<f64>;
    /// Each is a sign and a logarithm.
    fn determinants(&self) -> Vec<[f64; 2]>;
    fn determinants_of_one_plus(&self) -> Vec<[f64; 2]>;
    fn inverse_one_plus(&self) -> Tensor;
    fn then(&self, later: &Factored) -> Result<Factored>;
}

impl<B: ChainBackend, const D: usize> AnyFactored for burn_chain::Factored<B, D> {
    fn log_singular_values(&self) -> Vec<f64> {
        self.log_singular_values()
    }

    fn determinants(&self) -> Vec<[f64; 2]> {
        self.log_det().into_iter().map(Into::into).collect()
    }

    fn determinants_of_one_plus(&self) -> Vec<[f64; 2]> {
        self.log_det_one_plus().into_iter().map(Into::into).collect()
    }

    fn inverse_one_plus(&self) -> Tensor {
        Tensor::of(self.inverse_one_plus())
    }

    fn then(&self, later: &Factored) -> Result<Factored> {
        let later =
            (&**later as &dyn Any).downcast_ref().expect("a product of this backend and rank");
        Ok(Box::new(self.then(later)?))
    }
}
