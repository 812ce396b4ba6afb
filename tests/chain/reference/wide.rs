//! A complex number with an exponent of its own, which never overflows or underflows.

use num_complex::Complex64;

use super::Semiring;

/// The value is `mantissa · 2^exponent`. The mantissa is rescaled only when it is far from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wide {
    pub mantissa: Complex64,
    exponent: i64,
}

impl Wide {
    pub const fn real(value: f64) -> Self {
        Self { mantissa: Complex64::new(value, 0.0), exponent: 0 }
    }

    pub fn new(mantissa: Complex64, exponent: i64) -> Self {
        let (this, size) = (Self { mantissa, exponent }, mantissa.re.abs() + mantissa.im.abs());
        if size > 1e-100 && size < 1e100 {
            return this;
        }
        this.power()
            .map_or(Self::ZERO, |power| Self { mantissa: this.over(power), exponent: power })
    }

    /// The least power of two that exceeds both parts, unless they are zero.
    pub fn power(self) -> Option<i64> {
        let Complex64 { re, im } = self.mantissa;
        let own = libm::frexp(re.abs().max(im.abs())).1;
        (re != 0.0 || im != 0.0).then_some(self.exponent + i64::from(own))
    }

    /// The value divided by 2^`exponent`.
    pub fn over(self, exponent: i64) -> Complex64 {
        if exponent == self.exponent {
            return self.mantissa;
        }
        let shift = (self.exponent - exponent).clamp(-5000, 5000) as i32;
        Complex64::new(libm::ldexp(self.mantissa.re, shift), libm::ldexp(self.mantissa.im, shift))
    }

    pub fn conjugate(self) -> Self {
        Self { mantissa: self.mantissa.conj(), ..self }
    }
}

impl Semiring for Wide {
    const ZERO: Self = Self::real(0.0);
    const ONE: Self = Self::real(1.0);

    fn plus(self, other: Self) -> Self {
        if self == Self::ZERO || other == Self::ZERO {
            return if self == Self::ZERO { other } else { self };
        }
        let exponent = self.exponent.max(other.exponent);
        Self::new(self.over(exponent) + other.over(exponent), exponent)
    }

    fn times(self, other: Self) -> Self {
        Self::new(self.mantissa * other.mantissa, self.exponent + other.exponent)
    }
}
