//! Keeps a compiler from regrouping float arithmetic whose order matters.
//!
//! WGSL and Vulkan let a compiler reassociate, and Metal's does by default. It may then turn `x·p·q`
//! into `x·(p·q)`, which overflows or underflows if `p` and `q` are large powers of two. A fence takes
//! a value through its bits, and changes them in a way that the compiler cannot know to be no change.
//! The arithmetic on one side of it is then no longer part of an expression with that on the other.

use cubecl::frontend::comptime::hardware_properties;

use super::prelude::*;

/// Zero on any grid that we launch, but no compiler knows that.
#[cube]
pub fn opaque_zero() -> u32 {
    (CUBE_COUNT_Y * CUBE_COUNT_Z) >> 30u32
}

/// Whether the kernel is a shader. CUDA and HIP keep the order that is written, and need no fences.
/// cubecl does not tell a kernel its language, but only those two have vectors of any size.
#[cube]
fn is_shader() -> comptime_type!(bool) {
    let hardware = hardware_properties();
    comptime!(hardware.max_vector_size < VectorSize::MAX)
}

/// `x`, computed before anything that uses it.
#[cube]
pub fn fence<F: Float>(x: F) -> F {
    let (shader, bytes) = (is_shader(), F::type_size());
    if comptime!(!shader) {
        x
    } else if comptime!(bytes == 8) {
        F::reinterpret(u64::reinterpret(x) ^ u64::cast_from(opaque_zero()))
    } else {
        F::reinterpret(u32::reinterpret(x) ^ opaque_zero())
    }
}

/// A [`fence()`] for each lane.
#[cube]
pub fn fence_vec4<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let (shader, bytes) = (is_shader(), F::type_size());
    if comptime!(!shader) {
        x
    } else if comptime!(bytes == 8) {
        Vec4::<F>::reinterpret(Vec4::<u64>::reinterpret(x) ^ Vec4::<u64>::cast_from(opaque_zero()))
    } else {
        Vec4::<F>::reinterpret(Vec4::<u32>::reinterpret(x) ^ Vec4::<u32>::new(opaque_zero()))
    }
}

/// `x × scale`, computed before it meets another factor.
#[cube]
pub fn times<F: Float>(x: F, scale: F) -> F {
    fence::<F>(x * scale)
}

/// Each lane [`times()`] `scale`.
#[cube]
pub fn times_vec4<F: Float>(x: Vec4<F>, scale: F) -> Vec4<F> {
    fence_vec4::<F>(x * Vec4::<F>::new(scale))
}
