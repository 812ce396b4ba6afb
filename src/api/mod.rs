//! The public interface. It checks a caller's arguments, and restates each call as an op.

pub mod chain;
mod checks;
pub mod complex;
pub mod factored;
pub mod multi_dot;
pub mod partial;
pub mod scaled;
pub mod stream;
