//! Products that keep every direction.

use burn::tensor::{DType, Tensor, TensorData};
use rayon::prelude::*;

use super::checks;
use crate::op::ChainBackend;
use crate::types::host::factored::{MOST_LOST, Product};
use crate::types::host::number::Number;
use crate::types::{ChainError, Result, Side};

/// Products of shape `[..b, d, d]` that keep every direction, from [`Chain::factored`](crate::Chain::factored).
///
/// A long product holds only its leading directions, even with exponents, so its determinant and its lower
/// singular values cannot be read from it. This also holds each product `P` as an orthogonal matrix, scales of any
/// size and a well-conditioned matrix, on the host and in f64. It has no gradients. Each list runs chain after
/// chain, and a chain with a factor that is not finite gives NaN.
///
/// Each result of a chain of up to 32,768 factors is checked, and if f64 has lost it, the chain is taken again in
/// higher precision, which can take seconds. For that, this keeps the host's copy of the arguments, if they are
/// within 64 MiB.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::Chain;
///
/// let cat = Tensor::<Flex, 3>::from_data([[[2., 1.], [1., 1.]]; 100], &Default::default());
/// let product = Chain::new(cat).factored::<2>()?;
///
/// let logs = product.log_singular_values();
/// assert!((logs[0] - 96.242365).abs() < 1e-6 && (logs[1] + 96.242365).abs() < 1e-6);
/// let (sign, log) = product.then(&product)?.log_det()[0];
/// assert!(sign == 1. && log.abs() < 1e-6);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Factored<B: ChainBackend, const D: usize> {
    /// Transposed on the left.
    pub(super) products: Vec<Product>,
    pub(super) shape: Vec<usize>,
    pub(super) side: Side,
    pub(super) device: B::Device,
    pub(super) dtype: DType,
}

impl<B: ChainBackend, const D: usize> Factored<B, D> {
    /// The logarithms of each product's `d` singular values, from the largest. Over `n`, they are the Lyapunov
    /// exponents. A factor with a row or a column of zeros gives −∞.
    pub fn log_singular_values(&self) -> Vec<f64> {
        self.products
            .par_iter()
            .flat_map_iter(Product::singular_values)
            .map(|value| value.log_abs())
            .collect()
    }

    /// The sign of each determinant, which may be 0, and `ln |det P|`.
    pub fn log_det(&self) -> Vec<(f64, f64)> {
        self.products.par_iter().map(|product| sign_and_log(product.determinant())).collect()
    }

    /// The sign of the determinant of `I + P`, which may be 0, and `ln |det(I + P)|`, for each
    /// product `P`.
    pub fn log_det_one_plus(&self) -> Vec<(f64, f64)> {
        self.products.par_iter().map(|product| sign_and_log(product.one_plus().0)).collect()
    }

    /// `(I + P)⁻¹`, in the factors' type: the Green's function of determinant quantum Monte Carlo. Where `I + P`
    /// is exactly singular, every entry is infinite.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let steps = Tensor::<Flex, 3>::from_data([[[1.25, 0.75], [0.75, 1.25]]; 1000], &Default::default());
    /// let green = Chain::new(steps).factored::<2>()?.inverse_one_plus();
    ///
    /// // The eigenvalues are 2^1000 and 2^-1000, so this projects on the second eigenvector.
    /// let expected = Tensor::<Flex, 2>::from_data([[0.5, -0.5], [-0.5, 0.5]], &Default::default());
    /// assert!((green - expected).abs().max().into_scalar() < 1e-6);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn inverse_one_plus(&self) -> Tensor<B, D> {
        let options = (&self.device, self.dtype);
        if self.products.is_empty() {
            return Tensor::empty(self.shape.clone(), options);
        }
        let entries = self.products.par_iter().flat_map_iter(|product| product.one_plus().1);
        let data = TensorData::new(entries.collect(), self.shape.clone());
        self.side.orient(Tensor::from_data(data, options))
    }

    /// The products of these chains, each followed by its counterpart in `later`.
    ///
    /// # Errors
    ///
    /// If the two differ in shape or in side. [`ChainError::Cancellation`] if the join would cost a singular
    /// value more than 26 bits of f64, as when `later` shrinks a direction that this one has stretched, and the
    /// factors are too many to take again.
    /// [`Chain::factored_from`](crate::Chain::factored_from) has no such limit.
    pub fn then(&self, later: &Self) -> Result<Self> {
        self.admit("later", later)?;
        let pairs = self.products.par_iter().zip(&later.products);
        let joined: Vec<_> = pairs.map(|(early, later)| early.joined(later)).collect();
        let products = joined.into_iter().collect::<Result<_, _>>().map_err(|lost| {
            ChainError::Cancellation { lost, limit: MOST_LOST, remedy: "Chain::factored_from" }
        })?;
        Ok(Self { products, shape: self.shape.clone(), device: self.device.clone(), ..*self })
    }

    /// Checks that an `other` part of the same chains has this one's shape and side.
    pub(super) fn admit(&self, argument: &'static str, other: &Self) -> Result<()> {
        checks::same_size(argument, other.shape[D - 1], self.shape[D - 1])?;
        checks::same_side(argument, other.side, self.side)?;
        if other.shape != self.shape {
            let (found, expected) = (other.shape.clone(), format!("{:?}", self.shape));
            return Err(ChainError::Shape { argument, found, expected });
        }
        Ok(())
    }
}

fn sign_and_log(x: Number<f64>) -> (f64, f64) {
    (if x.mantissa == 0.0 { 0.0 } else { x.mantissa.signum() }, x.log_abs())
}
