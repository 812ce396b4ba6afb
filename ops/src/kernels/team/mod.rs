//! The shapes of the fold in which a cube's units share a long run of small factors.

pub mod fold;
pub mod gradients;
pub mod scan;
pub mod shelf;
