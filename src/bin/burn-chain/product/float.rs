//! The types that `--dtype` names, which the flags, the input and the output share.

use clap::ValueEnum;

/// A type to compute in.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Float {
    F32,
    F64,
}
