//! The same arithmetic on the CPU: for backends without cubecl, and for partial products.

#[cfg(feature = "flex")]
mod chains;
#[cfg(feature = "flex")]
mod feeder;
mod float;
#[cfg(feature = "flex")]
mod fold;
mod matmul;
mod rows;
#[cfg(feature = "flex")]
mod strided;

pub use rows::Rows;
#[cfg(feature = "flex")]
pub use {chains::Chains, feeder::HostFeeder, strided::Strided};

use crate::ChainError;
use crate::error::Result;

/// Refuses a result that the allocator would, so that it is an error and not an abort.
pub fn admit(bytes: u128) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let reserved = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    // An allocation that nothing uses may be optimised into one that succeeds.
    core::hint::black_box(probe);
    if reserved { Ok(()) } else { Err(ChainError::TooLarge { what: "result", bytes, limit: None }) }
}
