//! What every kernel and launch may use without naming it: cubecl's prelude, this folder's items,
//! and the plain types of the device and the spec. A file imports other families' items by name.

pub use cubecl::prelude::*;
pub use cubecl::server::Handle;

pub(crate) use super::args::{array, launch};
pub use super::fences::*;
pub use super::scaling::*;
pub use super::*;
pub use crate::device::{
    Arena, Axes, EXTENDED, FLAT_UNITS, Gpu, IDENTITY, Marks, PLAIN, RowBuffer, SCALED, States,
    View, Window, ZERO,
};
pub use crate::spec::{Error, MOST_ENTRIES, Scalar, Semiring, Step};
