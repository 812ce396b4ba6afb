//! The errors that the library promises to stay under. Every tolerance comes from here.

use burn::tensor::DType;

use super::two_to;

/// What "a few" and "about" stand for.
pub const FEW: f64 = 4.0;

/// The unit roundoff, u.
pub fn roundoff(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => two_to(-53),
        DType::F32 => two_to(-24),
        DType::F16 => two_to(-11),
        DType::BF16 => two_to(-8),
        other => panic!("{other:?} is not a float type"),
    }
}

/// n·d·u: the relative error of each entry of a non-negative chain, or of an orthogonal one in
/// norm.
pub fn linear(length: usize, size: usize, dtype: DType) -> f64 {
    (length * size) as f64 * step(dtype) + narrowing(dtype)
}

/// u·√(nd): the relative error in norm on independent random orthogonal factors.
pub fn random_walk(length: usize, size: usize, dtype: DType) -> f64 {
    ((length * size) as f64).sqrt() * step(dtype) + narrowing(dtype)
}

/// The error of a logarithm whose argument is off by `relative`: that, and a few output ulps. Near
/// zero a GPU's `log` is bounded only absolutely.
pub fn logarithm(expected: f64, relative: f64, dtype: DType) -> f64 {
    relative + FEW * 2.0 * roundoff(dtype) * expected.abs().max(1.0)
}

/// The relative error of each entry of a gradient on a non-negative chain. That is a few passes
/// over the chain (forwards, backwards, and through a logarithm's argument), and a sum over the
/// chains that share the argument.
pub fn gradient(length: usize, size: usize, sharers: usize, dtype: DType) -> f64 {
    linear(FEW as usize * (length + 1), size + 2, dtype) + sharers as f64 * step(dtype)
}

/// What the steps of a log-space or max-plus chain add to a result's one ulp: a few n·u times the
/// largest finite entry. The start and the end are steps too.
pub fn scores(length: usize, largest: f64, dtype: DType) -> f64 {
    FEW * (length + 2) as f64 * step(dtype) * largest
}

/// The least and the greatest normal magnitude. A GPU may flush anything less to zero.
pub fn normal_range(dtype: DType) -> (f64, f64) {
    match dtype {
        DType::F64 => (f64::MIN_POSITIVE, f64::MAX),
        DType::F16 => (half::f16::MIN_POSITIVE.into(), half::f16::MAX.into()),
        _ => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
    }
}

/// The roundoff of the type that accumulates, plus that of the f64 reference.
fn step(dtype: DType) -> f64 {
    let accumulator = if dtype == DType::F64 { DType::F64 } else { DType::F32 };
    roundoff(accumulator) + roundoff(DType::F64)
}

/// One ulp of a half type, since WGSL lets a conversion round either way.
fn narrowing(dtype: DType) -> f64 {
    if dtype.size() == 2 { 2.0 * roundoff(dtype) } else { 0.0 }
}
