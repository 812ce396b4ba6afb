//! What to compute and what a device can do, as plain data. Nothing here knows cubecl or burn.

mod chain;
mod grads;

pub use chain::{ChainSpec, Factors, MOST_ENTRIES, Options, Outputs, Yield};
pub use grads::Grads;

use crate::Semiring;
