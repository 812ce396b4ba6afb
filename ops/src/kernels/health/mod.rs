//! Shows whether a device can be trusted, by working out some known [`answers`].

mod answers;
#[allow(unsafe_code)]
mod launch;

pub use launch::wrong_answers;
