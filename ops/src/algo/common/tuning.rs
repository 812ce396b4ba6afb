//! The constants that algorithms share, with each family's own.

use super::{ForcedRuns, ForgetParams};
use crate::kernels::block::BlockParams;
use crate::kernels::extended::ExtendedParams;
use crate::kernels::grouped::GroupedShape;
use crate::kernels::hmm::HmmParams;
use crate::kernels::mma::{MmaParams, MmaShape};
use crate::kernels::reduce::ReduceParams;
use crate::kernels::staged::StagedParams;
use crate::kernels::tiled::{TiledParams, TiledShape};
use crate::kernels::trellis::TrellisParams;
use crate::kernels::unit::{UnitParams, UnitShape};
use crate::spec::{Limits, Problem};

/// All that a plan depends on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub problem: &'a Problem,
    pub limits: &'a Limits,
    pub tuning: &'a Tuning,
}

/// The choices that the planner does not derive. They change the bracketing, and so the last bits
/// of a result. Tests shrink them to reach every path with small inputs, and `ops/benches/shapes`
/// times them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each family's constants are described in its `config`")]
pub struct Tuning {
    pub unit: UnitParams,
    pub block: BlockParams,
    pub staged: StagedParams,
    pub tiled: TiledParams,
    pub mma: MmaParams,
    pub hmm: HmmParams,
    pub trellis: TrellisParams,
    pub extended: ExtendedParams,
    pub reduce: ReduceParams,
    pub forget: ForgetParams,
    /// The longest run of a fold.
    pub longest_run: usize,
    /// The shortest run of a scan's pass over small factors.
    pub scan_run: usize,
    /// The runs of each chain that the device must have room for, for a scan by the unit fold to be
    /// parallel in time.
    pub unit_spare: usize,
    /// The runs of each chain that it must have room for, for any other scan to be parallel in time.
    pub cube_spare: usize,
    /// The launches that take as long as the levels and the probes of a scan that is parallel in time. With 0, a vector's
    /// slices and spread steps are never weighed against it.
    pub scan_launches: u64,
    /// The size of the largest scratch buffer.
    pub scratch_bytes: u64,
    /// The size of the largest table of words.
    pub word_bytes: u64,
    /// The fewest words in a table. Fewer would repeat their rounding errors too often.
    pub fewest_words: usize,
    /// The most words in a table.
    pub most_words: usize,
    /// The steps of a fold that one step of building a word is taken to cost, where f64 is fast.
    pub word_cost: usize,
    /// The multiply-adds that a process spends on one kind of product before it autotunes that kind.
    pub autotune_work: u64,
    pub forced: Forced,
}

/// Choices that a test or a benchmark makes in the planner's place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Forced {
    /// The shape of the unit fold.
    pub unit: Option<UnitShape>,
    /// The shape of the tiled fold's first pass, or of the tree.
    pub tiled: Option<TiledShape>,
    /// The shape of the tiled fold's later passes.
    pub later: Option<TiledShape>,
    /// The shape of the fold on tensor cores.
    pub mma: Option<MmaShape>,
    /// The shape of a grouped step.
    pub grouped: Option<GroupedShape>,
    /// The runs that start from a guess.
    pub runs: Option<ForcedRuns>,
    /// The most plane groups in a cube of the HMM kernels.
    pub hmm_groups: Option<usize>,
    /// The cubes that fill one multiprocessor.
    pub resident_cubes: Option<usize>,
    /// Whether every scan that can take spread steps, or strips of logarithms, does.
    pub spread: bool,
    /// Whether the quick kernels are left out, and every chain is repaired.
    pub repair: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            unit: UnitParams::default(),
            block: BlockParams::default(),
            staged: StagedParams::default(),
            tiled: TiledParams::default(),
            mma: MmaParams::default(),
            hmm: HmmParams::default(),
            trellis: TrellisParams::default(),
            extended: ExtendedParams::default(),
            reduce: ReduceParams::default(),
            forget: ForgetParams::default(),
            longest_run: 256,
            scan_run: 32,
            unit_spare: 32,
            cube_spare: 4,
            scan_launches: 20,
            scratch_bytes: 256 << 20,
            word_bytes: 1 << 30,
            fewest_words: 1 << 10,
            most_words: 1 << 20,
            word_cost: 4,
            autotune_work: 1 << 40,
            forced: Forced::default(),
        }
    }
}

impl Tuning {
    /// The size of the largest scratch buffer on a device.
    pub(crate) fn scratch_budget(&self, limits: &Limits) -> usize {
        self.scratch_bytes.min(limits.pooled_bytes()) as usize
    }

    /// The size of the largest table of words on a device. On CUDA it is an eighth of a small card.
    pub(crate) fn word_budget(&self, limits: &Limits) -> usize {
        self.word_bytes.min(limits.buffer_bytes / 2) as usize
    }
}
