//! The launch shape of the fold on tensor cores.

use std::fmt;

use crate::kernels::common::{PLANE, REGISTERS};
use crate::kernels::tiled::KTileShape;
use crate::spec::{Limits, Problem, Scalar, SourceKind};

/// The constants of the fold on tensor cores. `benches/sweep.txt` has their trials.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MmaParams {
    /// The least size of a stack that it takes. It reads a stack twice, so on an H100 it gains only
    /// 2% on the tiled fold at 64, and 1.3 to 1.5 times from 128 up.
    pub least_stack_size: usize,
    /// The least size of a table that it takes. At 100 it gains 1.64 times.
    pub least_table_size: usize,
    /// The uses of each entry of a table that repay splitting it in advance.
    pub presplit_uses: usize,
    /// The multiply-adds from which a product in full precision waits to learn whether its factors are dense and signed.
    pub flat_work: u64,
    /// The least size of a stack that is tested so, which is one more reading of it.
    pub least_flat_stack: usize,
    /// A table's runs are so many times as long as other folds' are, since their joins take far longer than their steps.
    pub stretch: usize,
    /// The most stages that are on their way to shared memory at once.
    pub lead: usize,
}

impl Default for MmaParams {
    fn default() -> Self {
        Self {
            least_stack_size: 64,
            least_table_size: 32,
            presplit_uses: 8,
            flat_work: 1 << 34,
            least_flat_stack: 256,
            stretch: 4,
            lead: 2,
        }
    }
}

/// A cube has `planes` planes of sixteen rows each. It makes `sweeps` sweeps over them in a step,
/// each for `tiles` tiles of eight columns. Every shape for a size gives the same bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are described above")]
pub struct MmaShape {
    /// The size of a factor.
    pub size: usize,
    pub planes: usize,
    pub sweeps: usize,
    pub tiles: usize,
    /// The bands of sixteen rows of a factor that are in shared memory at once.
    pub depth: usize,
    /// The stages that are asked for in advance, if the factors have been split already.
    pub lead: usize,
}

impl MmaShape {
    /// The shape with at most so many planes and tiles that wastes least.
    pub fn new(size: usize, planes: usize, tiles: usize, depth: usize) -> Self {
        let even = |total: usize, most: usize| total.div_ceil(total.div_ceil(most));
        let (bands, tiles) = (size.div_ceil(16), even(size.div_ceil(8), tiles));
        let sweeps = size.div_ceil(8 * tiles);
        // A step's first two K-tiles of rows are prefetched, from the last step's finished sweeps.
        let depth = if sweeps > 1 { depth.min(tiles * (sweeps - 1) / 4).max(1) } else { depth };
        Self {
            size,
            planes: even(bands, planes),
            sweeps,
            tiles,
            depth: even(bands, depth),
            lead: 1,
        }
    }

    /// The shape for a problem, if tensor cores may take it and would be faster.
    pub(crate) fn choose(
        problem: &Problem,
        forced: Option<Self>,
        limits: &Limits,
        params: &MmaParams,
    ) -> Option<Self> {
        let (size, table) = (problem.size, problem.word_table().is_some());
        let least = if table { params.least_table_size } else { params.least_stack_size };
        // Diagonals would flag most runs to be done again.
        let dense = matches!(problem.source, SourceKind::Stack | SourceKind::Table(_));
        let allowed = problem.fast && limits.tensor_cores && problem.scalar == Scalar::F32;
        if !(allowed && dense && size >= least) {
            return None;
        }
        // A ring's stages pass through no registers, so one may be a whole factor.
        let is_split = problem.word_table().is_some_and(|table| {
            table.count == 1
                && problem.chains.saturating_mul(problem.steps) / table.entries.max(1)
                    >= params.presplit_uses
        });
        let deepest = match size {
            ..=128 if is_split => 8,
            ..=128 => 4,
            _ => 2,
        };
        let shapes = (1..=deepest).rev().map(|depth| Self::new(size, 8, 16, depth));
        let mut shapes = forced.into_iter().chain(shapes);
        let shape = shapes.find(|shape| shape.shared_bytes() <= limits.shared_bytes)?;
        let mut longer = (1..=params.lead).rev().map(|lead| Self { lead, ..shape });
        longer.find(|longer| longer.resident(limits) == shape.resident(limits))
    }

    /// The units in a cube.
    pub fn units(&self) -> usize {
        self.planes * PLANE
    }

    /// The cubes that share a run.
    pub fn panels(&self) -> usize {
        self.size.div_ceil(16 * self.planes)
    }

    /// The tiles across a row.
    pub fn all_tiles(&self) -> usize {
        self.sweeps * self.tiles
    }

    /// The vec4s of scratch that a cube keeps its rows in.
    pub fn scratch_vec4s(&self) -> usize {
        self.sweeps.min(2) * self.all_tiles() * self.units()
    }

    /// The tiles of its rows that a plane has in registers.
    pub(crate) fn held_tiles(&self) -> usize {
        if self.sweeps > 1 { 4 * self.depth } else { self.tiles }
    }

    /// Whether the last sweep's `tile` reaches past the matrix.
    pub(crate) fn overhangs(&self, tile: usize) -> bool {
        8 * (self.all_tiles() - self.tiles + tile + 1) > self.size
    }

    pub(crate) fn k_tile(&self) -> KTileShape {
        KTileShape { rows: 16 * self.depth, width: 2 * self.tiles, units: self.units() }
    }

    /// The K-tiles down a factor.
    pub(crate) fn k_tiles(&self) -> usize {
        self.size.div_ceil(16 * self.depth).next_multiple_of(self.sweeps.min(2))
    }

    /// The K-tiles whose rows are in registers at once, and which are unrolled together.
    pub(crate) fn turns(&self) -> usize {
        if self.sweeps > 1 { 2 } else { self.k_tiles() }
    }

    /// The K-tiles in a factor.
    pub(crate) fn stages(&self) -> usize {
        self.k_tiles() * self.sweeps
    }

    /// The size of a factor that has been split in advance.
    pub fn presplit_bytes(&self) -> usize {
        8 * self.stages() * self.stage_vec4s()
    }

    /// The vec4s of f16 from one staged row to the next: its two parts, and padding that puts eight
    /// rows on different banks.
    pub(crate) fn pitch(&self) -> usize {
        4 * self.tiles + 2
    }

    /// Where a stage that was split in advance has its factor's scale: in its first row's padding.
    pub(crate) fn scale_vec4(&self) -> usize {
        4 * self.tiles
    }

    pub(crate) fn stage_vec4s(&self) -> usize {
        16 * self.depth * self.pitch()
    }

    /// The stages that a [ring](super::ring) has room for.
    pub(crate) fn slots(&self) -> usize {
        2 * self.lead + 1
    }

    /// The shared memory of a cube, with a barrier for each slot, each unit's swings, and room to align them.
    pub fn shared_bytes(&self) -> usize {
        self.slots() * (8 * self.stage_vec4s() + 8) + 16 * self.units() + 256
    }

    /// An estimate of the cubes that one multiprocessor runs at once.
    fn resident(&self, limits: &Limits) -> usize {
        let registers =
            (8 * self.tiles + 4 * (self.held_tiles() + self.k_tile().per_unit()) + 64).min(256);
        (REGISTERS / (registers * self.units()))
            .max(1)
            .min(limits.shared_bytes / self.shared_bytes())
    }

    /// The runs that fill the device.
    pub(crate) fn filling(&self, resident: Option<usize>, limits: &Limits) -> usize {
        (limits.processors() * resident.unwrap_or(self.resident(limits)) / self.panels()).max(1)
    }
}

impl fmt::Display for MmaShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "mma {}x{}x{}", self.planes, self.tiles, self.depth)
    }
}
