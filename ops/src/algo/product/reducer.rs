//! The choice among the families that turn each run into its product.

use std::fmt;

use cubecl::prelude::*;

use crate::algo::common::{Context, Fold, Runs, Tuning};
use crate::device::States;
use crate::kernels::block::{self, BlockShape};
use crate::kernels::common::{Input, Pass};
use crate::kernels::mma::{self, MmaShape, Presplit};
use crate::kernels::tiled::{self, TiledShape, search};
use crate::kernels::tree;
use crate::spec::{Error, Problem, Semiring, count};

/// The kernels of one pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reducer {
    Fold(Fold),
    Block(BlockShape),
    /// Tensor cores, and then the tiled fold for the runs that they flag.
    Mma {
        shape: MmaShape,
        presplit: Presplit,
        fallback: TiledShape,
    },
    Tree(TiledShape),
}

/// The kernels for the pass over `steps` factors or words and for later passes, and their runs.
pub fn choose(context: Context, steps: usize) -> Result<([Reducer; 2], Runs), Error> {
    let Context { problem, limits, tuning } = context;
    let (mut reducers, mut runs) = by_size(context, steps)?;
    if matches!(reducers[1], Reducer::Fold(Fold::Tiled(_)))
        && problem.size >= tuning.tiled.tree_size
    {
        reducers[1] = Reducer::Tree(tree::shape(problem.size, problem.scalar.bytes(), limits));
        // Every run of a later pass is then a pair.
        (runs.filling[1], runs.shortest[1]) = (runs.room, 2);
    }
    Ok((reducers, runs))
}

fn by_size(context: Context, steps: usize) -> Result<([Reducer; 2], Runs), Error> {
    let Context { problem, limits, tuning } = context;
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let folds = match problem.semiring {
        Semiring::Real => Fold::on_chip(context, problem.folded_rows()),
        _ => Some(Fold::carrying(context, size)?),
    };
    if let Some(chosen) = on_tensor_cores(context, folds) {
        return Ok(chosen);
    }
    let Some(folds) = folds else {
        let shape = tuning.forced.tiled.unwrap_or_else(|| tree::shape(size, bytes, limits));
        return Ok(([Reducer::Tree(shape); 2], Runs::pairs(context)));
    };
    let runs = Runs::new(context, folds, &[]);
    let [Fold::Unit(first), Fold::Unit(later)] = folds else {
        return Ok((folds.map(Reducer::Fold), runs));
    };
    let block = BlockShape::for_reduce(first, bytes, limits, &tuning.block);
    let Some(BlockShape { chunks, .. }) = block.filter(|shape| steps >= 2 * shape.chunks) else {
        return Ok((folds.map(Reducer::Fold), runs));
    };
    // A chunk's length is even, and is whole batches of loads.
    let grain = first.depth.next_multiple_of(2);
    let chunk = (tuning.block.chunk_bytes / (size * size * bytes)).max(tuning.unit.shortest_run);
    let resident = (tuning.unit.resident / chunks).max(1);
    let runs = Runs {
        filling: [first, later].map(|shape| shape.filling(size, resident, limits)),
        shortest: [chunks * grain; 2],
        longest: chunks * chunk.min(runs.longest).next_multiple_of(grain),
        grain: chunks * grain,
        ..runs
    };
    Ok(([first, later].map(|shape| Reducer::Block(BlockShape::new(shape, chunks))), runs))
}

/// Tensor cores for the pass over the factors, if they may take it and a tiled fold can follow them.
fn on_tensor_cores(context: Context, folds: Option<[Fold; 2]>) -> Option<([Reducer; 2], Runs)> {
    let Context { problem, limits, tuning } = context;
    let (size, bytes) = (problem.size, problem.scalar.bytes());
    let shape = MmaShape::choose(problem, tuning.forced.mma, limits, &tuning.mma)?;
    let fallback = match folds {
        Some([_, Fold::Tiled(later)]) => later,
        Some(_) => return None,
        None => search::direct(size, size, bytes, limits),
    };
    let stretch = if problem.word_table().is_some() { tuning.mma.stretch } else { 1 };
    let stretched = &Tuning { longest_run: stretch * tuning.longest_run, ..*tuning };
    let mut runs =
        Runs::new(Context { tuning: stretched, ..context }, [Fold::Tiled(fallback); 2], &[]);
    runs.filling[0] = shape.filling(tuning.forced.resident_cubes, limits);
    runs.room = runs.room.min(runs.budget / (shape.panels() * shape.scratch_vec4s() * 16)).max(2);
    let room = tuning.word_budget(limits).min(limits.pooled_bytes() as usize);
    let presplit = Presplit { uses: tuning.mma.presplit_uses, bytes: room };
    let kernels =
        [Reducer::Mma { shape, presplit, fallback }, Reducer::Fold(Fold::Tiled(fallback))];
    (fallback.fold_bytes(size, bytes) <= limits.shared_bytes).then_some((kernels, runs))
}

impl Reducer {
    /// Writes the product of each run. A fold computes `rows` of its rows.
    pub fn run<R: Runtime>(self, input: &Input<R>, rows: usize, out: &States) {
        match self {
            Self::Fold(fold) => fold.products(input, rows, out),
            Self::Block(shape) => block::reduce(input, shape, out),
            Self::Mma { shape, presplit, fallback } => {
                let flags = mma::fold(input, shape, presplit, out);
                tiled::redo(input, fallback, &flags, out);
            }
            Self::Tree(shape) => tree::multiply_pairs(input, shape, out),
        }
    }

    /// A bound on the split form of a table, or of its words of so many factors.
    pub fn split_bytes(self, problem: &Problem, word: usize) -> u128 {
        let (Self::Mma { shape, presplit, .. }, Some(table)) = (self, problem.word_table()) else {
            return 0;
        };
        let entries = table.entries.pow(word as u32);
        count(&[entries, shape.presplit_bytes()]).min(presplit.bytes as u128)
    }

    /// The steps that one fold of a pass takes in order.
    pub fn fold_length(self, pass: Pass) -> usize {
        if let Self::Block(shape) = self { pass.run / shape.chunks } else { pass.run }
    }

    /// The scratch that one chain of a pass takes besides its partial products.
    pub fn scratch_bytes(&self, problem: &Problem, pass: Pass) -> u128 {
        let (for_each_run, for_each_step) = match self {
            Self::Fold(_) | Self::Block(_) => (0, 0),
            // Each cube keeps its rows and its flags, and each step may have a scale.
            Self::Mma { shape, .. } => {
                (shape.panels() * (16 * shape.scratch_vec4s() + 4 * shape.planes), 8)
            }
            // The rows of its copy of a left factor are padded, and each has a multiplier and a flag.
            Self::Tree(_) => (4 * problem.size * (problem.scalar.bytes() + 1), 0),
        };
        pass.runs() as u128 * for_each_run as u128 + for_each_step * pass.steps as u128
    }
}

impl fmt::Display for Reducer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fold(fold) => fold.fmt(formatter),
            Self::Block(shape) => shape.fmt(formatter),
            Self::Mma { shape, .. } => shape.fmt(formatter),
            Self::Tree(shape) => write!(formatter, "tree {shape}"),
        }
    }
}
