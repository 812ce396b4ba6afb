//! What goes into a backward pass, and what it finds on the way. An adjoint is the gradient by a state.

use cubecl::server::Handle;

use super::Segment;
use crate::device::{States, View};
use crate::kernels::common::Operand;
use crate::spec::{self, Scalar};

/// The gradient by a result, on a device. Any exponents have no gaps.
pub type Upstream = spec::Upstream<View<Scalar>, Handle>;

/// What the backward pass found in one segment of a group, with a slot for each forward step.
pub struct SegmentAdjoints {
    pub segment: Segment,
    /// The state before each step, if any gradient needs it.
    pub states: Option<States>,
    /// The adjoint of the state after each step.
    pub adjoints: States,
    pub codes: Option<Handle>,
    /// For logarithms: the factors, and the normaliser or the back-pointer of each entry after each
    /// step.
    pub softmax: Option<(Operand, States)>,
}
