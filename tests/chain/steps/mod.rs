//! Every source, result and option, forwards and backwards.
//!
//! On a software GPU each size, type, source, side and kind of result compiles its own kernels. So
//! there only d = 3 in f32 meets every combination, and other sizes and types keep to [`cover`].
//!
//! [`cover`]: burn_chain_oracle::case::cover

mod broadcasts;
mod cases;
mod dispatch_refusals;
mod entries;
mod gradients;
mod lengths;
mod long_chains;
mod range;
mod refusals;
mod results;
mod sizes;
