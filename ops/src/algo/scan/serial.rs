//! The serial scan, which is the plain loop: one fold takes each chain through a whole segment, in
//! order.

use cubecl::prelude::*;

use crate::algo::common::Fold;
use crate::device::States;
use crate::kernels::common::{Carry, Input};
use crate::kernels::tiled::{self, TiledShape};
use crate::spec::Problem;

/// The fold that carries a state through each run of a pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Serial {
    pub fold: Fold,
    pub emitter: Emitter,
}

/// What takes the fold's place where states are emitted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emitter {
    States(Fold),
    /// The states are adjoints, and their slots hold the forward states, which become the factors'
    /// gradients, transposed or not.
    Gradients(TiledShape, bool),
}

impl Serial {
    /// The scans by some `folds`: one of the factors, and one of partial products.
    pub fn both(folds: [Fold; 2], problem: &Problem, rows: usize) -> [Self; 2] {
        let [first, later] = folds.map(|fold| Self::new(fold, problem, rows));
        // A unit with only one of a matrix's rows would often see a join's column cancel by chance.
        let emitter = if rows > 1 { Emitter::States(later.fold) } else { later.emitter };
        [first, Self { emitter, ..later }]
    }

    pub fn new(fold: Fold, problem: &Problem, rows: usize) -> Self {
        let emitting = match fold {
            Fold::Unit(shape) => Fold::Unit(shape.emitting(rows, problem.scalar.bytes())),
            other => other,
        };
        Self { fold, emitter: Emitter::States(emitting) }
    }

    pub fn run<R: Runtime>(&self, input: &Input<R>, carry: Carry, biases: Option<&States>) {
        match self.emitter {
            _ if carry.emit.is_none() => self.fold.run(input, carry, biases),
            Emitter::States(fold) => fold.run(input, carry, biases),
            Emitter::Gradients(shape, transposed) => {
                tiled::fold_gradients(input, (shape, transposed), carry, biases);
            }
        }
    }
}
