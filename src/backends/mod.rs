//! [`ChainBackend`](crate::ChainBackend), for each of burn's backends.

mod cubecl;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "fusion")]
mod fusion;
