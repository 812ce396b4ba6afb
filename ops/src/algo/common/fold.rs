//! The choice among the families that can carry any state through a run.

use std::fmt;

use cubecl::prelude::*;

use super::Context;
use crate::device::States;
use crate::kernels::common::{Carry, Input};
use crate::kernels::convert;
use crate::kernels::log::{self, LogShape};
use crate::kernels::tiled::{self, TiledShape, search};
use crate::kernels::unit::{self, UnitShape};
use crate::spec::{Error, Semiring};

/// A family of folds, and its launch shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fold {
    Unit(UnitShape),
    Tiled(TiledShape),
    Log(LogShape),
}

impl Fold {
    /// The real folds that keep `rows` rows on the chip with each factor staged, if any do: one for the
    /// factors, and one for the few partial products, whose steps should end soon.
    pub fn on_chip(context: Context, rows: usize) -> Option<[Self; 2]> {
        let Context { problem, limits, tuning } = context;
        let (size, bytes, forced) = (problem.size, problem.scalar.bytes(), &tuning.forced);
        if size <= tuning.unit.largest_size {
            let first = forced.unit.unwrap_or(UnitShape::choose(size, rows, bytes));
            let first = UnitShape { rows: first.rows.min(rows), ..first };
            return Some([first, UnitShape { depth: first.depth.min(2), ..first }].map(Self::Unit));
        }
        if size > tuning.tiled.largest_size || 2 * rows < size {
            return None;
        }
        let [first, later] = search::fold_shapes(size, rows, bytes, limits);
        Some([forced.tiled.or(first)?, forced.later.or(later).or(forced.tiled)?].map(Self::Tiled))
    }

    /// The folds that carry `rows` rows through the factors and through partial products, in any
    /// semiring and at any size whose rows fit the device.
    pub fn carrying(context: Context, rows: usize) -> Result<[Self; 2], Error> {
        let Context { problem, limits, .. } = context;
        if problem.semiring != Semiring::Real {
            let (shape, forced) =
                (LogShape::choose(problem, rows, limits)?, context.tuning.forced.spread);
            return Ok([Self::Log(shape.with_strips(problem, limits, forced)); 2]);
        }
        if let Some(folds) = Self::on_chip(context, rows) {
            return Ok(folds);
        }
        let (size, bytes) = (problem.size, problem.scalar.bytes());
        let sliced = (rows == 1).then(|| search::sliced([1, size], bytes, limits)).flatten();
        let shape = sliced.unwrap_or_else(|| search::direct(size, rows, bytes, limits));
        let (bytes, limit) = (shape.fold_bytes(size, bytes) as u128, limits.shared_bytes as u64);
        let refusal =
            Error::TooLarge { what: "row that a scan keeps in shared memory", bytes, limit };
        if bytes <= limit.into() { Ok([Self::Tiled(shape); 2]) } else { Err(refusal) }
    }

    /// The runs of `rows` rows that fill the device.
    pub fn filling(&self, Context { problem, limits, tuning }: Context, rows: usize) -> usize {
        let bytes = problem.scalar.bytes();
        let (estimate, height) = match self {
            Self::Unit(shape) => return shape.filling(rows, tuning.unit.resident, limits),
            Self::Tiled(shape) => (shape.resident(problem.size, bytes, limits), shape.height()),
            Self::Log(shape) => (shape.resident(bytes, limits), shape.height()),
        };
        let resident = tuning.forced.resident_cubes.unwrap_or(estimate);
        (limits.processors() * resident / rows.div_ceil(height)).max(1)
    }

    /// Whether all the units of a cube share the step of one vector, or of one thin panel.
    pub fn is_sliced(&self) -> bool {
        matches!(
            self,
            Self::Log(LogShape { slices: 2.., .. }) | Self::Tiled(TiledShape { slices: 2.., .. })
        )
    }

    /// The most loop iterations that a unit makes in one step.
    pub fn loops_per_step(&self, size: usize) -> usize {
        match self {
            Self::Unit(_) => unit::LOOPS_PER_STEP,
            Self::Tiled(shape) => shape.loops_per_step(size),
            Self::Log(shape) => shape.loops_per_step(),
        }
    }

    /// Folds every run of a pass. Only real folds take `biases`.
    pub fn run<R: Runtime>(self, input: &Input<R>, carry: Carry, biases: Option<&States>) {
        match (self, biases) {
            (Self::Unit(shape), _) => unit::fold(input, shape, carry, biases),
            (Self::Tiled(shape), _) => tiled::fold(input, shape, carry, biases),
            (Self::Log(shape), None) => log::fold(input, shape, carry),
            (Self::Log(_), Some(_)) => panic!("a fold of logarithms takes no biases"),
        }
    }

    /// Writes each run's product, computing `rows` of its rows: all, or half of a complex one's.
    pub fn products<R: Runtime>(self, input: &Input<R>, rows: usize, out: &States) {
        if rows == out.rows {
            return self.run(input, Carry::products(out), None);
        }
        assert!(input.factors.imaginary.is_some() && 2 * rows == out.rows);
        self.run(input, Carry::products(&out.upper_halves()), None);
        convert::complete(input.gpu, input.pass.by_run(), out);
    }
}

impl fmt::Display for Fold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(shape) => shape.fmt(formatter),
            Self::Tiled(shape) => write!(formatter, "tiled {shape}"),
            Self::Log(shape) => shape.fmt(formatter),
        }
    }
}
