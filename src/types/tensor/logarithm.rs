//! The logarithm of a mantissa, or of a row's sum.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2};

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Tensor};

/// `ln |x|`, for `|x|` under 2^32. Zero gives −∞, with a gradient of zero.
pub fn log_abs<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    let fixed = x.clone().detach().set_require_grad(false);
    // `NdArray` finds NaN equal to anything, but not less.
    let zero = fixed.clone().abs().lower_equal_elem(0.0);
    let divisor = fixed.clone().mask_fill(zero.clone(), 1.0);
    let is_f64 = fixed.dtype() == DType::F64;
    let mut log = if is_f64 { series(divisor.clone().abs()) } else { divisor.clone().abs().log() };
    if B::ad_enabled(&fixed.device()) {
        // A zero that carries the gradient. burn's own for `log` uses `recip`, which `NdArray` only
        // estimates, and that for `abs` uses `zeros`, which `Fusion` lacks in f64.
        let largest = if is_f64 { f64::MAX } else { f32::MAX.into() };
        let slope = divisor.full_like(1.0) / divisor;
        let (above, below) =
            (slope.clone().greater_elem(largest), slope.clone().lower_elem(-largest));
        log = log + (x - fixed) * slope.mask_fill(above, largest).mask_fill(below, -largest);
    }
    log.mask_fill(zero, f64::NEG_INFINITY)
}

/// `ln x` from arithmetic alone: Vulkan has no f64 logarithm, and drivers return nonsense for one.
fn series<B: Backend, const D: usize>(mut x: Tensor<B, D>) -> Tensor<B, D> {
    // `Fusion` panics on `zeros` and `ones` in f64, but not on `full`.
    // Halving steps bring x into [0.5, 1], and count the powers of two that it took.
    let mut twos = x.full_like(0.0);
    for shift in [-32, 512, 512, 256, 128, 64, 32, 16, 8, 4, 2, 1] {
        let far = match shift {
            ..0 => x.clone().greater_elem(1.0),
            _ => x.clone().lower_elem(libm::scalbn(1.0, -shift)),
        };
        x = x.clone() * x.full_like(1.0).mask_fill(far.clone(), libm::scalbn(1.0, shift));
        twos = twos - x.full_like(0.0).mask_fill(far, shift);
    }
    // ln(x / c) = 2 atanh z, and |z| < 0.172, so eleven terms reach the last bit.
    let z = (x.clone() - FRAC_1_SQRT_2) / (x + FRAC_1_SQRT_2);
    let square = z.clone() * z.clone();
    let terms = (0..11).rev().map(|term| 2.0 / f64::from(2 * term + 1));
    let sum = terms.fold(z.full_like(0.0), |sum, term| sum * square.clone() + term);
    sum * z + (twos - 0.5) * LN_2
}
