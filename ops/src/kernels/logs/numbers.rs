//! Logarithms, one at a time. Vulkan has no `exp` or `log` in f64, and lets those in f32 err always
//! one way, which adds up over a long chain. So both are series here.

use core::f64::consts::{LN_2, LOG2_E, SQRT_2};

use cubecl::prelude::*;

use crate::exponent::LOW_BITS;
use crate::kernels::Quad;
use crate::kernels::scaling::{assemble, bias, magnitude, poison, power};
use crate::kernels::wide::{self, Wide};

/// The largest argument of [`exp`], which then stays below 2^32.
const CEILING: f32 = 22.0;
/// The leading bits of ln 2, whose product with any exponent is exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;
/// An entry of this magnitude stays out of its row's offset, so that offsets cannot overflow.
const UNSTORED: f32 = (1u64 << 36) as f32;
/// What an offset's high word is worth.
const HIGH: f32 = (1u32 << LOW_BITS) as f32;

/// Three f32s that add up to an f64.
fn parts(value: f64) -> [f32; 3] {
    let mut rest = value;
    [(); 3].map(|()| {
        let part = rest as f32;
        rest -= f64::from(part);
        part
    })
}

fn factorial(n: usize) -> f64 {
    (1..=n).map(|factor| factor as f64).product()
}

/// A constant to all the digits of `F`. A literal has only an f32's.
#[cube]
fn constant<F: Float>(#[comptime] value: f64) -> F {
    let (bytes, high) = (F::type_size(), F::new(comptime!(parts(value)[0])));
    if comptime!(bytes == 8) {
        high + (F::new(comptime!(parts(value)[1])) + F::new(comptime!(parts(value)[2])))
    } else {
        high
    }
}

/// −∞. It comes from a variable, because WGSL refuses it as a constant.
#[cube]
pub fn never<F: Float>() -> F {
    let bias = bias::<F>();
    let mut field = 1i32;
    field += comptime!(2 * bias);
    -assemble::<F>(field, 0u32)
}

/// By the bits, since a shader's compiler may take `x != x` for false.
#[cube]
pub fn is_nan<F: Float>(x: F) -> bool {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        (u64::reinterpret(x) << 1u64) > 0xffe0_0000_0000_0000u64
    } else {
        (u32::reinterpret(x) << 1u32) > 0xff00_0000u32
    }
}

/// Whether `x` is anything but −∞.
#[cube]
pub fn is_possible<F: Float>(x: F) -> bool {
    let bias = bias::<F>();
    magnitude::<F>(x) <= bias || x > F::new(0.0) || is_nan::<F>(x)
}

/// `x`, or zero if it is not finite.
#[cube]
pub fn finite_or_zero<F: Float>(x: F) -> F {
    let bias = bias::<F>();
    select(magnitude::<F>(x) <= bias, x, F::new(0.0))
}

/// e^x. What would be subnormal may be zero, and an argument above [`CEILING`] gives NaN.
#[cube]
pub fn exp<F: Float>(x: F) -> F {
    let (bias, bytes) = (bias::<F>(), F::type_size());
    let bounded = clamp(x, F::new(comptime!((-f64::from(bias) * LN_2) as f32)), F::new(CEILING));
    let field =
        fma(bounded, F::new(comptime!(LOG2_E as f32)), F::new(comptime!(bias as f32 + 0.5)));
    let shift = i32::cast_from(field) - bias;
    let whole = F::cast_from(shift);
    let nearly = fma(whole, constant::<F>(comptime!(-LN_2_HIGH)), bounded);
    let rest = fma(whole, constant::<F>(comptime!(LN_2_HIGH - LN_2)), nearly);

    let degree = comptime!(if bytes == 8 { 13usize } else { 7usize });
    let mut sum = constant::<F>(comptime!(1.0 / factorial(degree)));
    #[unroll]
    for term in 0..degree {
        sum = fma(sum, rest, constant::<F>(comptime!(1.0 / factorial(degree - 1 - term))));
    }
    sum * power::<F>(shift) * poison::<F>(x > F::new(CEILING) || is_nan::<F>(x))
}

/// ln x, for zero, NaN, or a normal number well inside the type's range.
#[cube]
pub fn log<F: Float>(x: F) -> F {
    let bytes = F::type_size();
    let shift = magnitude::<F>(x * F::new(comptime!(SQRT_2 as f32)));
    let near_one = x * power::<F>(-shift);
    let ratio = (near_one - F::new(1.0)) / (near_one + F::new(1.0));
    let square = ratio * ratio;

    let degree = comptime!(if bytes == 8 { 10usize } else { 4usize });
    let mut sum = constant::<F>(comptime!(2.0 / (2 * degree + 1) as f64));
    #[unroll]
    for term in 0..degree {
        sum = fma(sum, square, constant::<F>(comptime!(2.0 / (2 * (degree - term) - 1) as f64)));
    }
    let whole = F::cast_from(shift);
    let small = fma(whole, constant::<F>(comptime!(LN_2 - LN_2_HIGH)), sum * ratio);
    select(x == F::new(0.0), never::<F>(), fma(whole, constant::<F>(LN_2_HIGH), small))
}

/// [`exp`] of the lanes that a row of `size` can have, and zero in the others.
#[cube]
pub fn exp_quad<F: Float>(quad: Quad<F>, #[comptime] size: usize) -> Quad<F> {
    let mut value = Quad::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        value[lane] = exp::<F>(quad[lane]);
    }
    value
}

/// Lane `at % 4`. Indexing a vector at run time would move it out of the registers.
#[cube]
pub fn lane_of<F: Float>(quad: Quad<F>, at: usize) -> F {
    let odd = at % 2 == 1;
    select(at % 4 < 2, select(odd, quad[1], quad[0]), select(odd, quad[3], quad[2]))
}

/// Quad `quad` of a row of `size`, with −∞ past the row's end, and throughout unless `inside`.
#[cube]
pub fn trimmed<F: Float>(
    value: Quad<F>,
    quad: usize,
    inside: bool,
    #[comptime] size: usize,
) -> Quad<F> {
    let nothing = never::<F>();
    let mut kept = Quad::<F>::new(nothing);
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        let within = comptime!(size % 4 == 0) || quad * 4 + lane < size;
        kept[lane] = select(inside && within, value[lane], nothing);
    }
    kept
}

/// The whole number that leaves a row's `peak` in `[-0.5, 0.5)`, or else zero.
#[cube]
pub fn whole_part<F: Float>(peak: F) -> F {
    let stored = magnitude::<F>(peak) < comptime!(UNSTORED.log2() as i32);
    select(stored, F::floor(peak + F::new(0.5)), F::new(0.0))
}

/// A [`whole_part`] as an offset.
#[cube]
pub fn to_offset<F: Float>(whole: F) -> Wide {
    let high = i32::cast_from(whole * F::new(comptime!(1.0 / HIGH)));
    wide::carried(high, i32::cast_from(whole - F::cast_from(high) * F::new(HIGH)))
}

/// `offset + rest`, rounded.
#[cube]
pub fn plus_offset<F: Float>(rest: F, offset: Wide) -> F {
    fma(F::cast_from(offset[0]), F::new(HIGH), F::cast_from(offset[1]) + rest)
}
