//! Arithmetic on logarithms. Vulkan has no `exp` or `log` in f64, and lets those in f32 err always
//! one way, which adds up over a long chain. So both are polynomials here, taken a vec4 at a time,
//! which keeps a kernel's source short.

use core::f64::consts::{LN_2, LOG2_E, SQRT_2};

use crate::kernels::common::prelude::*;
use crate::spec::exponent::LOW_BITS;

/// The largest argument of [`exp()`], which then stays below 2^32.
const CEILING: f32 = 22.0;
/// The leading bits of ln 2, whose product with any exponent is exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;
/// The coefficients, from the highest down, of the `P` for which `x + x²·P(x)` is nearest to ln(1 +
/// x) between √½ − 1 and √2 − 1. It errs by at most 1.4e-9, and by 6e-12 on average.
const LOG_FIT: [f32; 9] = [
    -0.076_231_7,
    0.129_147_29,
    -0.132_475,
    0.141_805_96,
    -0.166_084_3,
    0.200_020_13,
    -0.250_016_1,
    0.333_333_25,
    -0.499_999_88,
];
/// An entry of this magnitude stays out of its row's offset, so that offsets cannot overflow.
pub const UNSTORED: f32 = (1u64 << 36) as f32;
/// What an offset's high word is worth.
const HIGH: f32 = (1u32 << LOW_BITS) as f32;

/// Three f32s that add up to an f64.
fn parts(value: f64) -> [f32; 3] {
    let mut remaining = value;
    [(); 3].map(|()| {
        let part = remaining as f32;
        remaining -= f64::from(part);
        part
    })
}

/// The coefficient of `x^k` in a [`series()`].
fn coefficient(k: usize, odd: bool) -> f64 {
    if odd { 2.0 / (2 * k + 1) as f64 } else { (1..=k).map(|n| 1.0 / n as f64).product() }
}

/// A constant to all the digits of `F`. A literal has only an f32's.
#[cube]
fn constant<F: Float>(#[comptime] value: f64) -> Vec4<F> {
    let (bytes, high) = (F::type_size(), F::new(comptime!(parts(value)[0])));
    if comptime!(bytes == 8) {
        let low = F::new(comptime!(parts(value)[1])) + F::new(comptime!(parts(value)[2]));
        Vec4::<F>::new(high + low)
    } else {
        Vec4::<F>::new(high)
    }
}

/// The floats with these exponent fields and no fraction.
#[cube]
fn from_fields<F: Float>(fields: Vec4<i32>) -> Vec4<F> {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        Vec4::<F>::reinterpret(Vec4::<u64>::cast_from(fields) << Vec4::<u64>::new(52u64))
    } else {
        Vec4::<F>::reinterpret(Vec4::<u32>::cast_from(fields) << Vec4::<u32>::new(23u32))
    }
}

/// The exponent fields of positive floats.
#[cube]
fn to_fields<F: Float>(x: Vec4<F>) -> Vec4<i32> {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        Vec4::<i32>::cast_from(Vec4::<u64>::reinterpret(x) >> Vec4::<u64>::new(52u64))
    } else {
        Vec4::<i32>::cast_from(Vec4::<u32>::reinterpret(x) >> Vec4::<u32>::new(23u32))
    }
}

/// The polynomial whose coefficient of `x^k` is `1 / k!`, or if `odd` is `2 / (2k + 1)`.
#[cube]
fn series<F: Float>(x: Vec4<F>, #[comptime] degree: usize, #[comptime] odd: bool) -> Vec4<F> {
    let mut sum = constant::<F>(comptime!(coefficient(degree, odd)));
    #[unroll]
    for term in 0..degree {
        sum = fma(sum, x, constant::<F>(comptime!(coefficient(degree - 1 - term, odd))));
    }
    sum
}

/// ∞, or with `half` NaN. It comes from a variable, because WGSL refuses either as a constant.
#[cube]
fn special<F: Float>(half: u32) -> F {
    let bias = bias::<F>();
    let mut field = 1i32;
    field += comptime!(2 * bias);
    if comptime!(bias == 1023) {
        // NVIDIA's compiler for Vulkan gives wrong results, and no error, once it can fold this
        // value in f64 to a constant.
        field += i32::cast_from(opaque_zero());
    }
    assemble::<F>(field, half)
}

/// −∞.
#[cube]
pub fn neg_inf<F: Float>() -> F {
    -special::<F>(0u32)
}

/// Whether `x` is NaN. It tests the bits, since a shader's compiler may take `x != x` for false.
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

/// Each lane, or zero if it is not finite.
#[cube]
pub fn finite_or_zero<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let bias = bias::<F>();
    let finite =
        to_fields::<F>(Vec4::<F>::abs(x)).less_equal(Vec4::<i32>::new(comptime!(2 * bias)));
    select_many(finite, x, Vec4::<F>::new(F::new(0.0)))
}

/// Whether each lane is NaN, by its bits.
#[cube]
pub fn are_nan<F: Float>(x: Vec4<F>) -> Vec4<bool> {
    let bytes = F::type_size();
    if comptime!(bytes == 8) {
        let bits = Vec4::<u64>::reinterpret(x) << Vec4::<u64>::new(1u64);
        bits.greater_than(Vec4::<u64>::new(0xffe0_0000_0000_0000u64))
    } else {
        let bits = Vec4::<u32>::reinterpret(x) << Vec4::<u32>::new(1u32);
        bits.greater_than(Vec4::<u32>::new(0xff00_0000u32))
    }
}

/// e^x. What would be subnormal may be zero, and an argument above [`CEILING`] gives NaN.
#[cube]
pub fn exp<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let (bias, bytes) = (bias::<F>(), F::type_size());
    let ceiling = Vec4::<F>::new(F::new(CEILING));
    let bounded = min(max(x, constant::<F>(comptime!(-f64::from(bias) * LN_2))), ceiling);
    let half_up = constant::<F>(comptime!(f64::from(bias) + 0.5));
    let fields = Vec4::<i32>::cast_from(fma(bounded, constant::<F>(LOG2_E), half_up));
    let whole = Vec4::<F>::cast_from(fields - Vec4::<i32>::new(bias));
    let nearly = fence_vec4::<F>(fma(whole, constant::<F>(comptime!(-LN_2_HIGH)), bounded));
    let remaining = fma(whole, constant::<F>(comptime!(LN_2_HIGH - LN_2)), nearly);
    let sum = series::<F>(remaining, comptime!(if bytes == 8 { 13usize } else { 7usize }), false);
    let has_nan = x.greater_than(ceiling).or(are_nan::<F>(x));
    select_many(has_nan, Vec4::<F>::new(special::<F>(1u32)), sum * from_fields::<F>(fields))
}

/// e^x for a softmax weight, whose `x` is at most zero. The device's own `exp` serves, if it has
/// one: the largest weight is exact, and the others count for less the more they err.
#[cube]
pub fn exp_weight<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let bytes = F::type_size();
    if comptime!(bytes == 8) { exp::<F>(x) } else { Vec4::<F>::exp(x) }
}

/// ln x, between √½ and √2. In f32, a longer polynomial is quicker than the series' division.
#[cube]
#[allow(clippy::needless_range_loop, reason = "a kernel has no iterators")]
fn log_near_one<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let (one, bytes) = (Vec4::<F>::new(F::new(1.0)), F::type_size());
    let excess = x - one;
    if comptime!(bytes == 8) {
        let ratio = excess / (x + one);
        series::<F>(ratio * ratio, 10usize, true) * ratio
    } else {
        let mut sum = Vec4::<F>::new(F::new(comptime!(LOG_FIT[0])));
        #[unroll]
        for term in 1..comptime!(LOG_FIT.len()) {
            sum = fma(sum, excess, Vec4::<F>::new(F::new(comptime!(LOG_FIT[term]))));
        }
        fma(sum, excess * excess, excess)
    }
}

/// ln x, for zero, NaN, or a normal number well inside the type's range. ∞ gives NaN.
#[cube]
pub fn log<F: Float>(x: Vec4<F>) -> Vec4<F> {
    let bias = bias::<F>();
    let middle = Vec4::<i32>::new(bias);
    let shift = to_fields::<F>(x * constant::<F>(SQRT_2)) - middle;
    // ∞ meets a scale of zero.
    let near = log_near_one::<F>(x * from_fields::<F>(max(middle - shift, Vec4::<i32>::new(0i32))));
    let whole = Vec4::<F>::cast_from(shift);
    let small = fence_vec4::<F>(fma(whole, constant::<F>(comptime!(LN_2 - LN_2_HIGH)), near));
    let value = fma(whole, constant::<F>(LN_2_HIGH), small);
    select_many(x.equal(Vec4::<F>::new(F::new(0.0))), Vec4::<F>::new(neg_inf::<F>()), value)
}

/// ln 2^shift, for a shift below 2^15, as a whole number and a fraction.
#[cube]
pub fn log_of_power<F: Float>(shift: i32) -> (F, F) {
    let count = F::cast_from(shift);
    let high = count * constant::<F>(LN_2_HIGH)[0];
    let whole = F::floor(high + F::new(0.5));
    (whole, fma(count, constant::<F>(comptime!(LN_2 - LN_2_HIGH))[0], fence::<F>(high - whole)))
}

/// Lane `at % 4`. Indexing a vector at run time would move it out of the registers.
#[cube]
pub fn lane_of<F: Float>(vec4: Vec4<F>, at: usize) -> F {
    let odd = at % 2 == 1;
    select(at % 4 < 2, select(odd, vec4[1], vec4[0]), select(odd, vec4[3], vec4[2]))
}

/// Vec4 `vec4` of a row of `size`, with −∞ past the row's end, and throughout unless `keep`.
#[cube]
pub fn trimmed<F: Float>(x: Vec4<F>, vec4: usize, keep: bool, #[comptime] size: usize) -> Vec4<F> {
    let nothing = Vec4::<F>::new(neg_inf::<F>());
    if comptime!(size.is_multiple_of(4)) {
        select(keep, x, nothing)
    } else {
        let mut lanes = Vec4::<u32>::new(0u32);
        #[unroll]
        for lane in 1..4usize {
            lanes[lane] = lane as u32;
        }
        let count = select(keep, (size - vec4 * 4) as u32, 0u32);
        select_many(lanes.less_than(Vec4::<u32>::new(count)), x, nothing)
    }
}

/// The whole number that leaves a row's `peak` in `[-0.5, 0.5)`, or else zero.
#[cube]
pub fn whole_part<F: Float>(peak: F) -> F {
    let stored = magnitude::<F>(peak) < comptime!(UNSTORED.log2() as i32);
    select(stored, F::floor(peak + F::new(0.5)), F::new(0.0))
}

/// A [`whole_part()`] as an offset.
#[cube]
pub fn to_offset<F: Float>(whole: F) -> Exponent {
    let high = i32::cast_from(whole * F::new(comptime!(1.0 / HIGH)));
    exponents::carried(high, i32::cast_from(whole - F::cast_from(high) * F::new(HIGH)))
}

/// `offset + value`, rounded.
#[cube]
pub fn plus_offset<F: Float>(value: Vec4<F>, offset: Exponent) -> Vec4<F> {
    let high = Vec4::<F>::new(F::cast_from(offset[0]) * F::new(HIGH));
    high + fence_vec4::<F>(Vec4::<F>::cast_from(offset[1]) + value)
}
