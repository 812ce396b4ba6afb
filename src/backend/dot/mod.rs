//! The product of a list of factors, on the backends where it takes more than a line.

#[cfg(feature = "autodiff")]
pub mod autodiff;
pub mod cubecl;
#[cfg(feature = "fusion")]
pub mod fusion;
