//! Sums of logarithms along an axis, in a fixed order, and what they need of floats.

use core::f64::consts::{LN_2, LOG2_E};

use burn::tensor::backend::Backend;
use burn::tensor::{Bool, DType, IntDType, Tensor};
use burn_chain_ops::Semiring;

use crate::types::tensor::{fixed, halve, log_abs, most, shifted};

/// The semiring's sum along `axis`, which keeps size 1.
pub fn sum<B: Backend>(terms: Tensor<B, 5>, axis: usize, semiring: Semiring) -> Tensor<B, 5> {
    if semiring == Semiring::MaxPlus {
        return peak(terms, axis);
    }
    let shift = finite(halve(fixed(terms.clone()), axis, f64::NEG_INFINITY, Tensor::max_pair));
    log_abs(halve(exp(terms - shift.clone()), axis, 0, |a, b| a + b)) + shift
}

/// The largest along `axis`, or NaN if any is. Its gradient goes to one term.
pub fn peak<B: Backend>(terms: Tensor<B, 5>, axis: usize) -> Tensor<B, 5> {
    halve(terms, axis, f64::NEG_INFINITY, |a, b| {
        let nan = b.clone().lower_equal_elem(f64::INFINITY).bool_not();
        let beaten = a.clone().lower(b.clone()).bool_or(nan);
        a.mask_where(beaten, b)
    })
}

/// Zeros, which pass their gradient to the finite entries of `x`.
pub fn slope<B: Backend>(x: Tensor<B, 5>) -> Tensor<B, 5> {
    let x = finite(x);
    x.clone() - fixed(x)
}

/// `x`, with zero in place of what is not finite.
pub fn finite<B: Backend>(x: Tensor<B, 5>) -> Tensor<B, 5> {
    let finite = fixed(x.clone()).abs().lower_equal_elem(most(x.dtype()));
    x.mask_fill(finite.bool_not(), 0.0)
}

/// Where `x` is −∞.
pub fn impossible<B: Backend>(x: &Tensor<B, 5>) -> Tensor<B, 5, Bool> {
    x.clone().lower_elem(-most(x.dtype()))
}

/// `x`, whose entries of −∞ pass on no gradient, not even NaN.
pub fn sealed<B: Backend>(x: Tensor<B, 5>) -> Tensor<B, 5> {
    let impossible = impossible(&x);
    x.mask_fill(impossible, f64::NEG_INFINITY)
}

/// `exp x`, for `x` up to 0. In f64 it comes from arithmetic alone, since Vulkan has none.
fn exp<B: Backend>(x: Tensor<B, 5>) -> Tensor<B, 5> {
    if x.dtype() != DType::F64 {
        return x.exp();
    }
    // Below this, the result is zero.
    const FLOOR: f64 = -800.0;
    let value = fixed(x.clone());
    let value = value.clone().mask_fill(value.lower_elem(FLOOR), FLOOR);
    let twos = (finite(value.clone()) * LOG2_E).round().clamp_max(0.0);
    // |rest| < 0.35, so thirteen terms reach the last bit.
    let rest = value - twos.clone() * LN_2;
    let series = (1..=13)
        .rev()
        .fold(rest.full_like(1.0), |sum, term| sum * rest.clone() * (1.0 / f64::from(term)) + 1.0);
    let value = shifted(series, twos.cast(IntDType::I32));
    value.clone() + slope(x) * value
}
