//! What a call should give, by one plain loop that shares nothing with the library or with burn.
//!
//! A [`Lattice`] lays one chain of a case out as a graph. The loop in `recurrence` sums over its
//! paths in any [`Semiring`], forwards for the result and backwards for the gradients. [`Expected`]
//! adds the views of a scaled result and the tolerances. For hard chains, a [`Yardstick`] runs the
//! same loop in more digits and in fewer. The loop is itself checked against a list of all paths and
//! against finite differences.

mod algebras;
mod digits;
pub mod enumeration;
mod expected;
mod lattice;
mod products;
mod recurrence;
mod semiring;
mod tolerance;
mod view;
mod wide;
mod yardstick;

pub use expected::Expected;
pub use lattice::Lattice;
pub use products::*;
pub use recurrence::{Arithmetic, has_ties};
pub use semiring::{Semiring, add_multiple, identity, multiply};
pub use tolerance::drift;
pub use yardstick::Yardstick;
