//! What to compute and what a device can do, as plain data. Nothing here knows cubecl or burn.

mod budget;
mod chain;
mod error;
pub mod exponent;
mod grads;
mod limits;
mod numbers;
mod outputs;
mod problem;

pub use budget::{Budget, Step};
pub use chain::{ABSENT, ChainSpec, Factors, KEPT, MOST_ENTRIES, OPENING, Options, Yield};
pub use error::Error;
pub use grads::Grads;
pub use limits::{LOOP_BUDGET, Limits};
pub use numbers::{Scalar, Semiring, unpack};
pub use outputs::{Entries, Outputs, Scale, Upstream};
pub use problem::{Problem, Request, SourceKind, Table, count};
