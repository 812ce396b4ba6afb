//! The steps of a product of matrices of any shapes, which [`crate::dot`] describes. Every size and
//! stride is a run-time argument, so only a new type compiles anything.

pub mod multiply;
pub mod rescale;
