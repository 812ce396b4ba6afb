//! A complex number in f64.

use std::ops::{Add, AddAssign, Mul};

#[derive(Clone, Copy, Debug, Default)]
pub struct Number {
    pub re: f64,
    pub im: f64,
}

impl Number {
    pub const ZERO: Self = Self::new(0.0, 0.0);

    pub const fn new(re: f64, im: f64) -> Self {
        Self { re, im }
    }

    pub fn zip(re: &[f64], im: &[f64]) -> Vec<Self> {
        assert_eq!(re.len(), im.len());
        re.iter().zip(im).map(|(&re, &im)| Self { re, im }).collect()
    }

    pub fn conjugate(self) -> Self {
        Self::new(self.re, -self.im)
    }

    pub fn modulus(self) -> f64 {
        self.re.hypot(self.im)
    }

    /// The real part, for 0, or the imaginary one.
    pub fn part(self, which: usize) -> f64 {
        [self.re, self.im][which]
    }

    /// `|re| + |im|`. That of a product is at most the product of those of its factors.
    pub fn size(self) -> f64 {
        self.re.abs() + self.im.abs()
    }
}

impl Add for Number {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl AddAssign for Number {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul for Number {
    type Output = Self;

    fn mul(self, Self { re, im }: Self) -> Self {
        Self::new(self.re * re - self.im * im, self.re * im + self.im * re)
    }
}

impl Mul<f64> for Number {
    type Output = Self;

    fn mul(self, scale: f64) -> Self {
        Self::new(self.re * scale, self.im * scale)
    }
}
