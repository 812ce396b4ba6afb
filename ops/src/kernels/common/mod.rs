//! What every family shares. [`source`] says where the factors come from, [`state_array`] where
//! rows come from and go to, and [`scaling`] keeps them in range on the way, behind
//! [`fences`]. On the host, [`operand`] and [`pass`] describe a launch, and [`args`] turns
//! those into a kernel's arguments. Kernels watch for [`underflow`], [`cancellation`] and
//! [`swings`], and mark chains through an [`Alarm`].

pub mod alarm;
#[allow(unsafe_code)]
pub mod args;
pub mod bias_array;
pub mod board;
pub mod cancellation;
pub mod complex;
pub mod excuses;
pub mod exponents;
pub mod fences;
pub mod guess;
pub mod indexing;
pub mod looped;
pub mod mark_array;
mod marked;
pub mod operand;
pub mod optional;
pub mod pass;
pub mod places;
pub mod prelude;
pub mod scales;
pub mod scaling;
pub mod source;
pub mod state_array;
pub mod stored;
pub mod swings;
pub mod underflow;

pub use alarm::{Alarm, alarm};
pub use bias_array::BiasArray;
use cubecl::prelude::*;
pub use exponents::Exponent;
pub use indexing::{Batch, Positions, RedoMask, RunLayout, Strided};
pub use mark_array::MarkArray;
pub use marked::Marked;
pub use operand::{Access, BiasRows, Diagonals, Input, Operand};
pub use optional::{Optional, OptionalArg, OptionalExpand};
pub use pass::{Carry, Emit, Moment, Pass};
pub use scales::{ScaleArray, Scales, column_scale};
pub use source::{BAD, DIAGONAL, Factor, OMITTED, Source, SourceLayout, UNUSED};
pub use state_array::StateArray;
pub use swings::Swings;

/// The units that run in lockstep on an H100, which the families' cost models describe.
pub const PLANE: usize = 32;
/// The most units in a cube that multiplies tiles.
pub const TILE_UNITS: usize = 256;
/// The registers of 32 bits in one of an H100's multiprocessors.
pub const REGISTERS: usize = 1 << 16;

/// 2^32 over the golden ratio, whose multiples have top bits that look random.
pub const GOLDEN: u32 = 0x9e37_79b9;

/// Four neighbouring entries of a row.
pub type Vec4<F> = Vector<F, Const<4>>;
/// An array of them, in registers or in global memory.
pub type Vec4s<F> = Array<Vec4<F>>;

/// An index into shared memory, unchanged. The mask shows the compiler that adding a constant to it
/// cannot wrap, so the constant goes into the instruction and not into two more of them.
#[cube]
pub fn near(index: usize) -> usize {
    index & 0xffff
}

/// `count × stride`, to add to an offset. A negative stride wraps round to the right sum.
#[cube]
pub fn along(count: usize, stride: isize) -> usize {
    count * usize::cast_from(stride)
}

/// An array of `len` vec4s of zeros.
#[cube]
pub fn zeros<F: Float>(#[comptime] len: usize) -> Vec4s<F> {
    let mut vec4s = Vec4s::<F>::new(len);
    #[unroll]
    for i in 0..len {
        vec4s[i] = Vec4::<F>::new(F::new(0.0));
    }
    vec4s
}

/// The largest magnitude among four entries.
#[cube]
pub fn vec4_peak<F: Float>(value: Vec4<F>) -> F {
    max(max(F::abs(value[0]), F::abs(value[1])), max(F::abs(value[2]), F::abs(value[3])))
}
