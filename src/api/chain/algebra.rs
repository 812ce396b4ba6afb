use burn_chain_ops::Semiring;

/// The sum and product that a chain's entries obey. Sealed.
pub trait Algebra: sealed::Sealed + Clone + core::fmt::Debug {}

/// Ordinary real arithmetic.
#[derive(Debug, Clone, Copy)]
pub struct Real;

/// Entries are logarithms: the sum is logsumexp, and the product is +. See
/// [`Chain::log_space`](crate::Chain::log_space).
#[derive(Debug, Clone, Copy)]
pub struct Log;

/// The sum is max, and the product is +. See [`Chain::max_plus`](crate::Chain::max_plus).
#[derive(Debug, Clone, Copy)]
pub struct MaxPlus;

impl Algebra for Real {}
impl Algebra for Log {}
impl Algebra for MaxPlus {}

impl sealed::Sealed for Real {
    const SEMIRING: Semiring = Semiring::Real;
}

impl sealed::Sealed for Log {
    const SEMIRING: Semiring = Semiring::Log;
}

impl sealed::Sealed for MaxPlus {
    const SEMIRING: Semiring = Semiring::MaxPlus;
}

mod sealed {
    pub trait Sealed {
        const SEMIRING: super::Semiring;
    }
}
