//! Real numbers with no limit of range. Each is a mantissa, of a magnitude in `[0.5, 1)`, times two to
//! an [`Exponent`]. A zero has the empty exponent, and what is not finite has 0.

use crate::kernels::common::prelude::*;

/// `x × 2^exponent` in that form.
#[cube]
pub fn normalised<W: Float>(x: W, exponent: Exponent) -> (W, Exponent) {
    let bias = bias::<W>();
    let finite = magnitude::<W>(x) <= bias;
    let live = finite && x != W::new(0.0);
    let by = select(live, excess::<W>(W::abs(x)), 0i32);
    let special = exponents::pick(finite, exponents::empty(), exponents::zero());
    (shifted::<W>(x, -by, 2usize), exponents::pick(live, exponents::offset(exponent, by), special))
}

/// The true value, which may overflow or underflow.
#[cube]
pub fn plain<W: Float>(mantissa: W, exponent: Exponent) -> W {
    shifted::<W>(mantissa, exponents::narrow(exponent), 3usize)
}

/// A number that was stored as an `S`, as a moderate one and an exponent. A moderate number's product
/// with a mantissa is far from both ends of `W`'s range, as that of any f32 is in f64.
#[cube]
pub fn moderate<W: Float, S: Float>(x: W) -> (W, Exponent) {
    let (wide, stored) = (W::type_size(), S::type_size());
    if comptime!(wide == 8 && stored < 8) {
        (x, exponents::zero())
    } else {
        normalised::<W>(x, exponents::zero())
    }
}

/// Whether an f64 has no more digits than an f32. Its product with an f32 is then exact.
#[cube]
pub fn is_short<W: Float>(x: W) -> bool {
    u64::reinterpret(x) & 0x1fff_ffffu64 == 0u64
}

/// A sum that is kept as a multiple of two to the largest exponent among its terms so far.
#[derive(CubeType)]
pub struct RunningSum<W: Float> {
    value: W,
    /// The sum of the terms' magnitudes, in the same units.
    magnitudes: W,
    top: Exponent,
}

#[cube]
impl<W: Float> RunningSum<W> {
    pub fn new() -> RunningSum<W> {
        RunningSum::<W> { value: W::new(0.0), magnitudes: W::new(0.0), top: exponents::empty() }
    }

    pub fn clear(&mut self) {
        self.set(W::new(0.0), W::new(0.0), exponents::empty());
    }

    /// Becomes a sum with that `value` and those `magnitudes`, both times two to the `top`.
    pub fn set(&mut self, value: W, magnitudes: W, top: Exponent) {
        self.value = value;
        self.magnitudes = magnitudes;
        self.top = top;
    }

    /// Adds `term × 2^exponent`, where the term is [`moderate()`] or a product of such a number and a
    /// mantissa. The exponent of a zero has no say.
    pub fn add(&mut self, term: W, exponent: Exponent) {
        let bias = bias::<W>();
        let gap = select(term == W::new(0.0), 0i32, exponents::gap(exponent, self.top));
        // An exponent field of 0 makes zero, which stands for every power that is not normal.
        let scale = assemble::<W>(max(bias - i32::abs(gap), 0i32), 0u32);
        let (old, new) = (select(gap > 0, scale, W::new(1.0)), select(gap > 0, W::new(1.0), scale));
        self.value = self.value * old + term * new;
        self.magnitudes = self.magnitudes * old + W::abs(term) * new;
        self.top = exponents::pick(gap > 0, exponent, self.top);
    }

    /// Whether the terms' magnitudes add up to more than `limit` times the sum's. A NaN's do not.
    pub fn cancels(&self, limit: W) -> bool {
        self.magnitudes > limit * W::abs(self.value)
    }

    /// How many times the terms' magnitudes are as large as the sum.
    pub fn cancellation(&self) -> W {
        self.magnitudes / W::abs(self.value)
    }

    /// Sets the last bit of an f64 sum that is [short](is_short), unless it is zero.
    pub fn blur(&mut self) {
        let last = u64::cast_from(self.value != W::new(0.0) && is_short::<W>(self.value));
        self.value = W::reinterpret(u64::reinterpret(self.value) | last);
    }

    /// The sum, as a mantissa and an exponent.
    pub fn finish(&self) -> (W, Exponent) {
        normalised::<W>(self.value, self.top)
    }

    /// The sum's true value.
    pub fn plain(&self) -> W {
        let (mantissa, exponent) = self.finish();
        plain::<W>(mantissa, exponent)
    }
}
