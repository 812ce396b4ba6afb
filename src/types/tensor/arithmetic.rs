//! Exact or repeatable arithmetic in ordinary burn ops, so that one version serves every backend.

use core::f64::consts::{FRAC_1_SQRT_2, LN_2};

use burn::tensor::backend::Backend;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{
    DType, Element, ElementConversion, Int, Numeric, Tensor, TensorData, TensorMetadata,
};

use super::{fixed, float, most};

/// Reduces `axis` to size 1 by combining its halves. `neutral` pads it to a power of two.
/// The order is fixed: burn's own reductions are autotuned, so their last bits can differ by run.
pub fn halve<B: Backend, const D: usize, K: Numeric<B, Elem: Element>>(
    mut tensor: Tensor<B, D, K>,
    axis: usize,
    neutral: impl ElementConversion,
    combine: impl Fn(Tensor<B, D, K>, Tensor<B, D, K>) -> Tensor<B, D, K>,
) -> Tensor<B, D, K> {
    let mut padding = tensor.dims();
    let mut len = padding[axis].next_power_of_two();
    padding[axis] = len - padding[axis];
    if padding[axis] > 0 {
        let padding = Tensor::full(padding, neutral, (&tensor.device(), tensor.dtype()));
        tensor = Tensor::cat(vec![tensor, padding], axis);
    }
    while len > 1 {
        len /= 2;
        tensor = combine(tensor.clone().narrow(axis, 0, len), tensor.narrow(axis, len, len));
    }
    tensor
}

/// The sums along the last axis, which keeps size 1.
pub fn row_sums<B: Backend>(rows: FloatTensor<B>) -> FloatTensor<B> {
    let mut shape = rows.shape().to_vec();
    let size = shape.pop().expect("a row has an axis");
    let flat = B::float_reshape(rows, [shape.iter().product(), size].into());
    let sums = halve(float::<B, 2>(flat), 1, 0, |a, b| a + b);
    shape.push(1);
    B::float_reshape(sums.into_primitive().tensor(), shape.into())
}

/// The largest `k` for which `2^k` and `2^-k` are both normal numbers.
pub fn reach(dtype: DType) -> i32 {
    (if dtype == DType::F64 { f64::MAX_EXP } else { f32::MAX_EXP }) - 2
}

/// `values × 2^shifts`, exactly. `powf` promises no exact powers of two, so they come from a table.
pub fn shifted<B: Backend, const D: usize>(
    mut values: Tensor<B, D>,
    mut shifts: Tensor<B, D, Int>,
) -> Tensor<B, D> {
    let reach = reach(values.dtype());
    let powers = table((-reach..=reach).map(|shift| libm::scalbn(1.0, shift)), &values);
    // Three factors take any mantissa out of range, either way.
    for _ in 0..3 {
        let shift = shifts.clone().clamp(-reach, reach);
        values = values * look_up(&powers, shift.clone() + reach);
        shifts = shifts - shift;
    }
    values
}

/// Constants with the type and the device of `like`.
pub fn table<B: Backend, const D: usize>(
    entries: impl Iterator<Item = f64>,
    like: &Tensor<B, D>,
) -> Tensor<B, 1> {
    let entries: Vec<_> = entries.collect();
    Tensor::from_data(TensorData::from(&entries[..]), (&like.device(), like.dtype()))
}

/// The entries of a table at some indices, in the shape of the indices.
pub fn look_up<B: Backend, const D: usize>(
    table: &Tensor<B, 1>,
    indices: Tensor<B, D, Int>,
) -> Tensor<B, D> {
    let shape = indices.shape();
    table.clone().select(0, indices.reshape([-1])).reshape(shape)
}

/// `ln |x|`, for `|x|` under 2^32. Zero gives −∞, with a gradient of zero.
pub fn log_abs<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    let fixed = fixed(x.clone());
    // `NdArray` finds NaN equal to anything, but not less.
    let zero = fixed.clone().abs().lower_equal_elem(0.0);
    let divisor = fixed.clone().mask_fill(zero.clone(), 1.0);
    let is_f64 = fixed.dtype() == DType::F64;
    let mut log = if is_f64 { series(divisor.clone().abs()) } else { divisor.clone().abs().log() };
    if B::ad_enabled(&fixed.device()) {
        // A zero that carries the gradient. burn's own for `log` uses `recip`, which `NdArray` only
        // estimates, and that for `abs` uses `zeros`, which `Fusion` lacks in f64.
        let largest = most(fixed.dtype());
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
