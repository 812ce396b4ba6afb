//! The serial scan of a few large matrix states, in thin panels. Rows never mix, so each panel has a cube, whose slices
//! share its step. That is half the arithmetic of a reduce-then-scan, but every cube reads every factor.

use super::serial::Serial;
use super::{ScanMethod, ScanPlan};
use crate::algo::common::{Context, Fold, Route};
use crate::kernels::tiled::search;
use crate::spec::{Scalar, Semiring, SourceKind, count};

/// The rows in a panel. A unit has the registers for no more.
const HEIGHT: usize = 8;
/// The fewest slices that read a transposed factor's sectors whole.
const LEAST_SLICES: usize = 8;
/// What an entry of a factor costs each multiprocessor, and what it costs the cache for each cube that reads it.
const ENTRY_COST: usize = 15;
const CACHE_COST: usize = 21;
/// What the barriers, the scaling and the stores of a step cost each multiprocessor.
const STEP_COST: usize = 3 << 18;
/// A reduce-then-scan multiplies twice, and its panels of large factors run at half the rate that costs are counted in.
const PRODUCTS: u128 = 4;

impl ScanPlan {
    /// The serial scan in thin panels, if every state comes sooner by that than by this plan.
    pub(crate) fn or_in_panels(self, context: Context) -> Self {
        let Context { problem, limits, tuning } = context;
        let (size, bytes, processors) = (problem.size, problem.scalar.bytes(), limits.processors());
        let serves = (self.rows == size && size >= tuning.tiled.thin_size)
            && (problem.semiring == Semiring::Real && problem.scalar == Scalar::F32)
            && matches!(problem.source, SourceKind::Stack | SourceKind::Table(_))
            && matches!(self.method, ScanMethod::ReduceThenScan(_));
        let shape = serves.then(|| search::sliced([HEIGHT, size], bytes, limits)).flatten();
        let reads_columns =
            |&shape: &_| search::down_columns(shape, size, bytes, limits).slices >= LEAST_SLICES;
        let Some(shape) = shape.filter(reads_columns) else { return self };

        let cubes = self.group * size.div_ceil(HEIGHT);
        let entry = (ENTRY_COST * processors).max(CACHE_COST * cubes);
        let step = count(&[entry, size, size]) + count(&[STEP_COST, processors]);
        let products = Route::Products { word: 1 }.cost(context, [self.group, problem.steps]);
        let other = PRODUCTS * products + super::spread::levels(context);
        if cubes > processors || problem.steps as u128 * step > other {
            return self;
        }
        let fold = Fold::Tiled(shape);
        let longest = limits.launch_loops() / fold.loops_per_step(size) / 2 * 2;
        let (method, segment) = (
            ScanMethod::Serial(Serial::new(fold, problem, size)),
            self.segment.min(longest.max(2)),
        );
        Self { method, segment, piece: segment, ..self }
    }
}
