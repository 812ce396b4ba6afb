//! What a walk asks of the rows that it pushes through a chain, whatever their semiring.

use std::ops::Range;

use burn_chain_ops::Options;

use super::walk::Walk;
use crate::cpu::repairs::Repairs;
use crate::types::host::Float;

/// A square matrix, row-major.
#[derive(Clone, Copy)]
pub struct Factor<'a, T> {
    pub entries: &'a [T],
    /// Which of its chain's matrices it is, if the chain may use it again.
    pub key: Option<usize>,
}

/// Rows that each carry a scale, or one for each entry while that would lose something, and
/// the scratch for their steps.
pub trait State: Sized + Send {
    type Entry: Float;
    type Scale: Copy;
    /// The rows alone.
    type Product: Send + Sync;

    /// The semiring's zero and one.
    const ZERO: f64;
    const ONE: f64;

    /// Makes a state of plain rows.
    fn of(values: Vec<Self::Entry>, options: &Options) -> Self;

    /// Makes a state of the first factor of a run, which is its own product.
    fn of_factor(values: Vec<Self::Entry>, options: &Options) -> Self {
        Self::of(values, options)
    }

    fn resume(product: &Self::Product, options: &Options) -> Self;

    /// The state after each of some runs, which follow one another from the first step of a chain
    /// that has no start. Each is as accurate as a plain loop's.
    fn after_runs(walk: &Walk<Self::Entry>, runs: &[Range<usize>])
    -> (Vec<Self::Product>, Repairs);

    /// The number of entries in all the rows.
    fn entries(&self) -> usize;

    /// What these rows have needed so far, beyond their usual arithmetic.
    fn repairs(&self) -> Repairs;

    /// Pushes a copy of the rows.
    fn save(&self, stack: &mut Stack<Self>);

    /// Pops the rows that were saved last.
    fn restore(&mut self, stack: &mut Stack<Self>);

    /// Writes the plain values of as many rows as `out` holds, which may overflow or underflow.
    fn write<U: Float>(&self, out: &mut [U]);

    /// Multiplies by a square matrix.
    fn step(&mut self, factor: Factor<Self::Entry>);

    /// Takes the first of some steps by a loop that is compiled for these rows, if there is one, and
    /// returns how many it took. They give the bits that they would give one at a time.
    fn unrolled(&mut self, _: &Walk<Self::Entry>, _steps: Range<usize>, _: Sink<Self>) -> usize {
        0
    }

    /// Multiplies by `diag(weights)`.
    fn weigh(&mut self, weights: &[Self::Entry]);

    /// Multiplies by `diag(2^exponents)`.
    fn scale(&mut self, _exponents: impl Iterator<Item = i64> + Clone) {
        unreachable!("only real chains have exponents")
    }

    /// Adds plain rows.
    fn add(&mut self, _addends: &[Self::Entry]) {
        unreachable!("only real chains have a bias")
    }
}

/// What an [unrolled](State::unrolled) loop keeps of the states on its way.
pub enum Sink<'a, S: State> {
    Nothing,
    /// The plain values after each step, in a result that spans just the positions of all the steps.
    Results(&'a mut [S::Entry]),
    /// The rows before each stage.
    Tape(&'a mut Stack<S>),
}

/// Turns a state into one position's entries of a result.
pub type Write<S, O> = fn(&S, &mut [O]);

/// Copies of a state, last in, first out.
pub struct Stack<S: State> {
    pub values: Vec<S::Entry>,
    pub scales: Vec<S::Scale>,
}

impl<S: State> Stack<S> {
    pub fn new() -> Self {
        Self { values: Vec::new(), scales: Vec::new() }
    }
}

/// Fills `out` from the top of a stack.
pub fn pop_into<E: Copy>(stack: &mut Vec<E>, out: &mut [E]) {
    let rest = stack.len() - out.len();
    out.copy_from_slice(&stack[rest..]);
    stack.truncate(rest);
}
