//! What every kernel and launch may use without naming it: cubecl's prelude, this folder's items,
//! and the plain types of the device and the spec. A file imports other families' items by name.

pub use cubecl::prelude::*;
pub use cubecl::server::Handle;

pub(crate) use super::args::{array, launch};
pub use super::scaling::{
    aligned, aligned_exponent, alive, assemble, bias, excess, exponent_ratio, in_range, is_near,
    magnitude, nan_if, power, product_scales, raise_max, representable, retry_shift, shifted,
    shifted_vec4, sum_shifts, target_exponent, target_shift,
};
pub use super::{
    Access, BAD, Batch, BiasRows, Carry, DIAGONAL, Diagonals, Exponent, Factor, Input, Moment,
    OMITTED, Operand, Pass, Positions, RedoMask, RunLayout, Source, SourceLayout, StateArray,
    Strided, UNUSED, Vec4, Vec4s, along, args, complex, exponents, near, stored, vec4_peak, zeros,
};
pub use crate::device::{
    Arena, Axes, FLAT_UNITS, Gpu, IDENTITY, PLAIN, RowBuffer, SCALED, States, View, Window, ZERO,
};
pub use crate::spec::{Error, MOST_ENTRIES, Scalar, Semiring};
