//! [`ChainBackend`](crate::ChainBackend), for each of burn's backends.

#[cfg(feature = "autodiff")]
mod autodiff;
#[cfg(any(feature = "flex", feature = "ndarray"))]
mod cpu;
mod cubecl;
#[cfg(feature = "dispatch")]
mod dispatch;
#[cfg(feature = "fusion")]
mod fusion;
mod verdicts;
