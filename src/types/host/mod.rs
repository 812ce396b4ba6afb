//! Scaled arithmetic on the CPU: for backends without cubecl, and for partial products.

mod aligned;
pub mod cancellation;
mod draws;
pub mod extended;
pub mod factored;
mod float;
pub mod matmul;
pub mod number;
pub mod power;
pub mod rational;
pub mod rows;
pub mod scaled;

use super::{ChainError, Result};
pub use draws::Draws;
pub use extended::Extended;
pub use float::{Float, narrow};
pub use rows::ScaledRows;

/// Refuses a tensor that the allocator would, so that it is an error and not an abort.
pub fn admit(what: &'static str, bytes: u128) -> Result<()> {
    let mut probe = Vec::<u8>::new();
    let reserved = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    // An allocation that nothing uses may be optimised into one that succeeds.
    core::hint::black_box(probe);
    if reserved { Ok(()) } else { Err(ChainError::TooLarge { what, bytes, limit: None }) }
}
