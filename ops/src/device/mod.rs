//! The device, and the tensors and buffers on it.

mod arena;
mod checked;
#[cfg(feature = "cuda")]
mod cuda;
mod gpu;
pub mod marks;
mod meter;
mod panics;
mod receipt;
mod states;
mod submission;
mod view;

pub use arena::Arena;
pub use gpu::{FLAT_UNITS, Gpu, NoRoom};
pub use marks::Marks;
pub use meter::{Guesses, Meter};
pub use panics::{awaited, caught};
pub use receipt::Receipt;
pub use states::{EXTENDED, IDENTITY, PLAIN, RELATIVE, RowBuffer, SCALED, States, ZERO};
pub use view::{Axes, View, Window};
