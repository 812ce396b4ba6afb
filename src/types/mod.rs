//! Plain types and arithmetic that every other folder uses. Nothing here imports one of those.

mod error;
pub mod host;
mod plan;
mod precision;
mod side;
pub mod tensor;

use burn::tensor::DType;
use burn_chain_ops::Scalar;

pub use error::{ChainError, Result};
pub use plan::ChainPlan;
pub(crate) use plan::Method;
pub use precision::Precision;
pub use side::Side;

/// The target under which repairs are logged.
pub const REPAIR_LOG: &str = "burn_chain::repair";

/// The kernels' name for a float type. `Flex32` is stored as an f32.
pub fn scalar(dtype: DType) -> Scalar {
    match dtype {
        DType::F16 => Scalar::F16,
        DType::BF16 => Scalar::BF16,
        DType::F64 => Scalar::F64,
        _ => Scalar::F32,
    }
}

/// The type that products of `dtype` are computed in.
pub fn accumulator(dtype: DType) -> DType {
    if dtype == DType::F64 { DType::F64 } else { DType::F32 }
}

/// The unit roundoff of the type that products of `dtype` are computed in.
pub fn roundoff(dtype: DType) -> f64 {
    0.5 * if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
