//! The device, and the tensors and buffers on it.

mod arena;
#[cfg(feature = "cuda")]
mod cuda;
mod gpu;
pub mod marks;
mod meter;
mod states;
mod submission;
mod view;

pub use arena::Arena;
pub use gpu::{FLAT_UNITS, Gpu};
pub use marks::Marks;
pub use meter::Meter;
pub use states::{EXTENDED, IDENTITY, PLAIN, RELATIVE, RowBuffer, SCALED, States, ZERO};
pub use view::{Axes, View, Window};
