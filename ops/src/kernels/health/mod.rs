//! The kernels that show whether a device can be trusted: one works out some known [`answers`], and
//! one [stamps](mod@stamp) a receipt for work that is done.

mod answers;
#[allow(unsafe_code)]
mod launch;
mod stamp;

pub use launch::*;
