//! What the algorithms share.
//!
//! A batch is taken in groups of chains, and each chain in segments, so that scratch and the work of a
//! launch are bounded. A pass cuts a segment into runs that fill the device, and a [`Fold`] takes each
//! run in order.

mod adjoint;
mod chains;
mod fold;
mod forgetting;
mod group;
mod route;
mod runs;
mod segments;
mod tuning;

pub use adjoint::{SegmentAdjoints, Upstream};
pub use chains::Chains;
pub use fold::Fold;
pub use forgetting::{ForcedRuns, ForgetParams, JOIN_LAUNCHES, allowed_gap};
pub use group::Group;
pub use route::{READ_COST, Route, STACK_COST};
pub use runs::Runs;
pub use segments::{Launch, Segment, peak, pieces, segments};
pub use tuning::{Context, Forced, Tuning};
