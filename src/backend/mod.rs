//! [`ChainBackend`](crate::ChainBackend), for each of burn's backends.

#[cfg(feature = "autodiff")]
mod autodiff;
mod cubecl;
#[cfg(feature = "dispatch")]
mod dispatch;
mod dot;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "fusion")]
mod fusion;
#[cfg(feature = "ndarray")]
mod ndarray;
