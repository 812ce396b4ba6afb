//! The public interface. It checks a caller's arguments, and restates each call as an op.

mod chain;
mod checks;
mod complex;
mod multi_dot;
mod partial;
mod scaled;
mod stream;

pub use chain::{Algebra, BestPath, Chain, ChainExt, ComplexChain, Log, MaxPlus, Real};
pub use complex::Complex;
pub use multi_dot::{multi_dot, scaled_multi_dot};
pub use partial::Partial;
pub use scaled::{Scaled, ScaledComplex};
pub use stream::{ChainStream, Index};
