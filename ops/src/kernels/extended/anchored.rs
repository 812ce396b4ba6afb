//! A sum of one column's terms at a scale that is fixed beforehand, for f32 factors in f64.
//!
//! A [`RunningSum`] compares exponents and rescales itself at every term. But an entry seldom moves by hundreds of
//! bits in one step, and f64 has that much room round any f32. So the terms are first added up as multiples of two
//! to an *anchor*, the entry's last exponent. The outcome shows whether that has lost anything.

use super::real::{RunningSum, is_short};
use crate::kernels::common::prelude::*;
use crate::spec::exponent::{HALF, LOW_BITS};

/// A term's exponent is brought within this of the anchor. Its product with any f32 is then a normal f64.
const FARTHEST: i32 = 800;
/// The sum holds only within this of the anchor. A term that was brought down takes it past, and one that was
/// brought up is too small to show in it.
const NEAR: i32 = 500;

#[derive(CubeType)]
pub struct AnchoredSum<W: Float> {
    value: W,
    /// The sum of the terms' magnitudes.
    magnitudes: W,
    anchor: i32,
}

#[cube]
impl<W: Float> AnchoredSum<W> {
    pub fn new(anchor: i32) -> AnchoredSum<W> {
        let (value, magnitudes) = (W::new(0.0), W::new(0.0));
        let anchor = clamp(anchor, comptime!(-HALF / 2), comptime!(HALF / 2));
        AnchoredSum::<W> { value, magnitudes, anchor }
    }

    /// `mantissa × 2^exponent × entry`, in units of two to the anchor. The exact scaling comes last, so that
    /// a fused add changes nothing, and sums whose terms mirror each other round alike.
    pub fn term(&self, mantissa: W, exponent: Exponent, entry: W) -> W {
        // This is the exponent itself, or else it is as surely out of the anchor's reach.
        let own = clamp(exponent[0], -1i32, 1i32) * comptime!(1i32 << LOW_BITS) + exponent[1];
        times::<W>(mantissa, entry) * power::<W>(clamp(own - self.anchor, -FARTHEST, FARTHEST))
    }

    pub fn add(&mut self, term: W) {
        self.value += term;
        self.magnitudes += W::abs(term);
    }

    /// Whether it is as good as a running sum of the same terms.
    pub fn holds(&self) -> bool {
        let least = select(self.value == W::new(0.0), self.magnitudes, self.value);
        magnitude::<W>(self.magnitudes) < NEAR
            && (least == W::new(0.0) || magnitude::<W>(least) > -NEAR)
    }

    /// Whether it has terms, and is [short](is_short).
    pub fn looks_exact(&self) -> bool {
        self.magnitudes != W::new(0.0) && is_short::<W>(self.value)
    }

    /// Whether one of its terms has no digit below the last of the magnitudes' sum. If none has, adding them
    /// up rounded nothing.
    pub fn keeps(&self, term: W) -> bool {
        let below = magnitude::<W>(self.magnitudes) - magnitude::<W>(term);
        let dropped = (1u64 << u64::cast_from(clamp(below, 0i32, 52i32))) - 1u64;
        term == W::new(0.0) || (below <= 52 && u64::reinterpret(term) & dropped == 0u64)
    }

    /// Makes an empty `sum` go on from this one.
    pub fn hand_on(&self, sum: &mut RunningSum<W>) {
        let anchor = exponents::offset(exponents::zero(), self.anchor);
        let top = exponents::pick(self.magnitudes == W::new(0.0), exponents::empty(), anchor);
        sum.set(self.value, self.magnitudes, top);
    }
}
