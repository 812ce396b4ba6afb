//! The blocks of a stream, whose products are read back to the host.

mod block;
mod growth;
mod indices;
mod pipeline;

pub use block::{Block, BlockProduct};
use growth::Growth;
pub use indices::Indices;
pub use pipeline::Pipeline;
