//! Exact multiplication by powers of two.

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Int, Tensor, TensorData};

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
