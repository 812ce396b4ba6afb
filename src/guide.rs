//! Makes doctests of the Rust code in the README and the guide.

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/guide.md")]
mod page {}
