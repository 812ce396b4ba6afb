//! The product of each chain, as a parallel reduction.
//!
//! Matrix multiplication is associative, so M1·…·Mn is the product of the products of its runs. One
//! pass folds every run into a partial product, and further passes fold those until one is left. A
//! table's factors may first be multiplied out into [`words`].

mod autotune;
mod plan;
mod reducer;
mod run;
mod words;

#[cfg(test)]
pub use autotune::candidates;
pub use plan::ProductPlan;
pub use reducer::{Reducer, on_tensor_cores};
pub use words::WordCache;
