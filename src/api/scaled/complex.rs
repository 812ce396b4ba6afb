//! Complex results that carry their own exponents.

use burn::tensor::{DType, Tensor};

use super::{Scaled, row_sums};
use crate::api::complex::Complex;
use crate::op::{ChainBackend, Results};
use crate::types::Side;
use crate::types::tensor::{fixed, log_abs, reach};

/// Complex matrices or vectors that carry their own powers of two, as in [`Scaled`].
/// [`to_tensor`](Self::to_tensor) and [`log_abs`](Self::log_abs) see every entry. To the other methods,
/// a row's real and imaginary parts share one exponent.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::{Complex, ComplexChain};
///
/// // (1 + i)^4000 = 2^2000
/// let ones = Tensor::<Flex, 3>::ones([4000, 1, 1], &Default::default());
/// let power = ComplexChain::new(Complex { re: ones.clone(), im: ones }).scaled_product::<2>()?;
/// assert_eq!((power.mantissa().re.into_scalar(), power.exponents()), (0.5, vec![2001]));
/// assert!(power.to_tensor().re.into_scalar().is_infinite());
/// for log in [power.log_abs(), power.log_sum(), power.common_scale().log_norm()] {
///     assert!((log.into_scalar() - 2000. * 2f32.ln()).abs() < 1e-3);
/// }
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
#[derive(Debug, Clone)]
pub struct ScaledComplex<B: ChainBackend, const D: usize> {
    /// Each row is `[re, im]`, and is not transposed yet.
    rows: Scaled<B, D>,
    side: Side,
}

impl<B: ChainBackend, const D: usize> ScaledComplex<B, D> {
    pub(crate) fn of(results: Results<B>, side: Option<Side>, dtype: DType) -> Self {
        let rows = Scaled::of(results, side.and(Some(Side::Right)), dtype);
        Self { rows, side: side.unwrap_or_default() }
    }

    /// The mantissas. The largest magnitude among a row's real and imaginary parts is in `[0.5, 1)`,
    /// or the row is zero.
    pub fn mantissa(&self) -> Complex<B, D> {
        Complex::of_rows(self.rows.mantissa(), self.side)
    }

    /// The exponents, one for each row. See [`Scaled::exponents`].
    pub fn exponents(&self) -> Vec<i64> {
        self.rows.exponents()
    }

    /// Puts every row of a matrix at the largest row's exponent. See [`Scaled::common_scale`].
    #[must_use]
    pub fn common_scale(self) -> Self {
        Self { rows: self.rows.common_scale(), ..self }
    }

    /// The plain values, which may overflow or underflow.
    pub fn to_tensor(&self) -> Complex<B, D> {
        Complex::of_rows(self.rows.to_tensor(), self.side)
    }

    /// `ln |value|`, entry by entry.
    pub fn log_abs(&self) -> Tensor<B, D> {
        let size = self.rows.size() / 2;
        self.side.orient(self.rows.present(size, || {
            let (mantissas, exponents) = self.rows.by_entry();
            let Complex { re, im } = Complex::of_rows(mantissas, Side::Right);
            // Each part has its own exponent, so both are brought to the larger.
            let [of_re, of_im] =
                [0..size, size..2 * size].map(|half| exponents.clone().narrow(half));
            let larger = of_re.clone().max(of_im.clone());
            let parts = [of_re.less(&larger).apply(re), of_im.less(&larger).apply(im)];
            larger.add_to_log(log_modulus(parts))
        }))
    }

    /// `ln |sum|` of each row. The summed axis keeps size 1.
    pub fn log_sum(&self) -> Tensor<B, D> {
        self.side.orient(self.rows.present(1, || {
            let (rows, exponents) = self.rows.by_row();
            let Complex { re, im } = Complex::of_rows(rows, Side::Right);
            exponents.add_to_log(log_modulus([re, im].map(row_sums)))
        }))
    }

    /// `ln` of each row's 2-norm. The summed axis keeps size 1.
    pub fn log_norm(&self) -> Tensor<B, D> {
        self.side.orient(self.rows.log_norm())
    }
}

/// `ln |re + i·im|`.
fn log_modulus<B: ChainBackend, const D: usize>(parts: [Tensor<B, D>; 2]) -> Tensor<B, D> {
    // Both parts are divided by the larger, since their squares could underflow.
    let [re, im] = parts.clone().map(|part| fixed(part).abs());
    let larger = re.max_pair(im);
    let least = libm::scalbn(1.0, -reach(larger.dtype()));
    let larger = larger.clone().mask_fill(larger.lower_elem(least), least);
    let inverse = larger.full_like(1.0) / larger.clone();
    let [re, im] = parts.map(|part| part * inverse.clone());
    log_abs(re.clone() * re + im.clone() * im) * 0.5 + log_abs(larger)
}
