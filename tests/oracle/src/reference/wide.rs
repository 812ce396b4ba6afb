//! A complex number with an exponent of its own, which never overflows or underflows.

use num_complex::Complex64;

use super::Semiring;
use super::digits::Digits;

/// The value is `(re + i·im) · 2^exponent`. The parts are rescaled only when they are far from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ranged<D> {
    re: D,
    im: D,
    exponent: i64,
}

/// The form in which every number goes into the loop and comes out.
pub type Wide = Ranged<f64>;

impl Wide {
    pub const fn real(value: f64) -> Self {
        Self { re: value, im: 0.0, exponent: 0 }
    }

    pub fn new(Complex64 { re, im }: Complex64, exponent: i64) -> Self {
        Self::narrowed(Self { re, im, exponent })
    }

    /// The least power of two that exceeds both parts, unless they are zero.
    pub fn power(self) -> Option<i64> {
        let own = libm::frexp(self.re.abs().max(self.im.abs())).1;
        (self.re != 0.0 || self.im != 0.0).then_some(self.exponent + i64::from(own))
    }

    /// The value divided by 2^`exponent`.
    pub fn over(self, exponent: i64) -> Complex64 {
        if exponent == self.exponent {
            return Complex64::new(self.re, self.im);
        }
        let shift = (self.exponent - exponent).clamp(-5000, 5000) as i32;
        Complex64::new(libm::ldexp(self.re, shift), libm::ldexp(self.im, shift))
    }

    /// `|re| + |im|`.
    pub fn size(self) -> Self {
        Self { re: self.re.abs() + self.im.abs(), im: 0.0, ..self }
    }
}

impl<D: Digits> Ranged<D> {
    /// A number of any scale, rounded to these digits.
    pub fn narrowed(wide: Wide) -> Self {
        let exponent = match Self::is_near_one(wide.re, wide.im) {
            true => wide.exponent,
            false => wide.power().unwrap_or(0),
        };
        let Complex64 { re, im } = wide.over(exponent);
        Self { re: D::from_f64(re), im: D::from_f64(im), exponent }
    }

    pub fn widened(self) -> Wide {
        Wide { re: self.re.to_f64(), im: self.im.to_f64(), exponent: self.exponent }
    }

    #[inline(always)]
    pub fn conjugate(self) -> Self {
        Self { im: self.im.scaled(-1.0), ..self }
    }

    #[inline(always)]
    fn is_near_one(re: f64, im: f64) -> bool {
        let square = re * re + im * im;
        square < D::REACH * D::REACH && square > 1.0 / (D::REACH * D::REACH)
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self.re.to_f64() == 0.0 && self.im.to_f64() == 0.0
    }

    /// The same value with another exponent. A part that would shrink by over 2^1000 is nothing
    /// beside the number whose exponent it takes.
    #[inline(always)]
    fn at(self, exponent: i64) -> Self {
        let shift = self.exponent - exponent;
        let power = if shift < -1000 { 0.0 } else { f64::from_bits(((1023 + shift) as u64) << 52) };
        Self { re: self.re.scaled(power), im: self.im.scaled(power), exponent }
    }

    /// The result of a sum or a product, rescaled if need be.
    #[inline(always)]
    fn settled(re: D, im: D, exponent: i64) -> Self {
        let this = Self { re, im, exponent };
        if Self::is_near_one(re.to_f64(), im.to_f64()) {
            return this;
        }
        this.widened().power().map_or(Self::ZERO, |power| this.at(power))
    }
}

impl<D: Digits> Semiring for Ranged<D> {
    const ZERO: Self = Self { re: D::ZERO, im: D::ZERO, exponent: 0 };
    const ONE: Self = Self { re: D::ONE, ..Self::ZERO };

    #[inline(always)]
    fn plus(mut self, mut other: Self) -> Self {
        if other.is_zero() {
            return self;
        } else if self.is_zero() {
            return other;
        } else if self.exponent < other.exponent {
            self = self.at(other.exponent);
        } else if other.exponent < self.exponent {
            other = other.at(self.exponent);
        }
        let im = if other.im.to_f64() == 0.0 { self.im } else { self.im.plus(other.im) };
        Self::settled(self.re.plus(other.re), im, self.exponent)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        if self.is_zero() || other.is_zero() {
            return Self::ZERO;
        }
        let (re, exponent) = (self.re.times(other.re), self.exponent + other.exponent);
        if self.im.to_f64() == 0.0 && other.im.to_f64() == 0.0 {
            return Self::settled(re, D::ZERO, exponent);
        }
        let im = self.re.times(other.im).plus(self.im.times(other.re));
        Self::settled(re.plus(self.im.times(other.im).scaled(-1.0)), im, exponent)
    }
}
