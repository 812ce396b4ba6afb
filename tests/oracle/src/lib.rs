//! Describes a call as plain data, and says what it should give.
//!
//! The tests spend most of their own time in these loops. They are a crate of their own so that they are
//! optimised in every profile, while the tests, which instantiate burn for each backend, are not.

pub mod case;
pub mod reference;
pub mod support;

/// What each file here, and each file of tests, imports.
pub mod prelude {
    pub use crate::case::*;
    pub use crate::reference::{self, Expected, Yardstick};
    pub use crate::support::*;
}
