/// The sum and product that a chain's entries obey. Sealed.
pub trait Algebra: sealed::Sealed + Clone + core::fmt::Debug {}

/// Ordinary real arithmetic.
#[derive(Debug, Clone, Copy)]
pub struct Real;

impl Algebra for Real {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Real {}
}
