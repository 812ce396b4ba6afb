//! Gradients, by the adjoint method, with checkpoints.
//!
//! Nothing is kept from the forward pass. If a real step is y' = y·M + b and a' is the gradient by
//! y', then the gradient by y is a = a'·Mᵀ, that by M is yᵀ·a', and that by b is a'. So the
//! adjoints are a scan from the other end over transposed factors, and each factor's gradient is
//! the contraction of a state with an adjoint. The pass finds the state at the start of each
//! segment, and then takes the segments from the last.
//!
//! | [`BackwardMethod`](plan::BackwardMethod) | Where the contraction happens |
//! |---|---|
//! | [`in_place`] | In the adjoints' tiled fold, over states that wait in the gradient's own memory. |
//! | [`adjoint`] | In a launch of its own ([`terms`]), over a segment's stored states and adjoints. |
//! | [`adjoint`], fused | In the adjoints' staged scan, so that they are never stored. |
//! | [`log`] | After the backward pass of forward-backward, or in place within it. |

mod adjoint;
mod emissions;
mod in_place;
mod log;
mod plan;
mod run;
mod terms;

pub use plan::{BackwardPlan, Wanted};
#[cfg(test)]
pub use terms::Sharing;
