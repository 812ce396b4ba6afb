//! The kernels, in a folder for each family. None uses float atomics, only cubes that share a [`board`](common::board)
//! wait on each other, and only those for tensor cores use plane operations. The words unit, plane and cube
//! are cubecl's, for CUDA's thread, warp and thread block.
//!
//! There is one primitive, the fold: `y ← y·M` for each factor `M` of a run of neighbouring steps.
//! It starts from a carry-in, may emit its states on the way, and ends in a carry-out. A family's
//! `config` has its launch shape, its cost and its constants, and needs no device. Its `launch` has
//! a function for each kernel. Those and [`common::args`] are the only unsafe code in this folder.
//!
//! A loop has one way out, and no `terminate!` is inside a second `if` at run time. Otherwise cubecl
//! writes SPIR-V that is not valid. There it also drops all but the first of several atomic stores of one
//! value with no branch between them, whatever their cells, so those are written as swaps.
//!
//! | Family | Job | Built on |
//! |---|---|---|
//! | [`unit`](mod@unit) | The fold of small factors, with rows in a unit's registers. | |
//! | [`block`] | A cube-wide reduce or scan of a long run of small factors. | `unit` |
//! | [`staged`] | The plain loop over many small vectors, with their steps staged in shared memory. | `unit`, `block` |
//! | [`tiled`] | The fold of larger factors, with a panel of rows in shared memory. | |
//! | [`spread`] | The fold of a vector through large factors, with many cubes to a step. | `reduce` |
//! | [`tree`] | Pairwise products, where rows do not stay on the chip. | `tiled` |
//! | [`mma`] | The fold on tensor cores. | `tiled` |
//! | [`grouped`] | One step of many rows through a table, as a matrix product for each symbol. | `indices`, `log` |
//! | [`joins`] | Compares the runs of a scan that start from a guess, and hands their states on. | `log` |
//! | [`log`] | The fold in log space and max-plus, and its backward passes. | |
//! | [`hmm`] | The forward-backward algorithm for one vector through a Markov chain. | `log` |
//! | [`trellis`] | Forward-backward and Viterbi for Markov chains of few states, with a unit for each row. | `indices`, `log` |
//! | [`reduce`] | The sums that make gradients of states and adjoints. | `log` |
//! | [`probe`] | Finds neighbouring factors that keep cancelling, in a sample of the pairs. | |
//! | [`extended`] | The fold and the gradients of chains that the others marked, with an exponent for each entry. | `log`, `reduce` |
//! | [`qr`] | The fold that keeps every direction, by orthogonalising its rows between blocks of factors. | |
//! | [`square`] | The products in f64 that raise a matrix to a power. | |
//! | [`gemm`] | Scaled products of matrices of any shapes. | `extended`, `tiled` |
//! | [`indices`] | Codes from a caller's integers, and tables of words. | |
//! | [`convert`] | Copies between a caller's tensors and scaled states. | |
//! | [`health`] | Tries a device on known answers. | `log` |

// cubecl evaluates both sides of `&&`, so a nested `if` is not the same as a collapsed one.
#![allow(clippy::collapsible_if)]

pub mod block;
pub mod common;
pub mod convert;
pub mod extended;
pub mod gemm;
pub mod grouped;
pub mod health;
pub mod hmm;
pub mod indices;
pub mod joins;
pub mod log;
pub mod mma;
pub mod probe;
pub mod qr;
pub mod reduce;
pub mod spread;
pub mod square;
pub mod staged;
pub mod tiled;
pub mod tree;
pub mod trellis;
pub mod unit;
