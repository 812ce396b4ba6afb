//! Every tuned constant. `docs/performance.md` plots the sweep of shapes and grids, and says how to
//! time the rest.

use crate::{CubeShape, Limits, TensorShape, UnitShape};

/// The choices that the planner does not derive. Tests shrink them to reach every path with small
/// inputs. They change the bracketing, and so the last bits of a result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tuning {
    /// The largest side that the unit fold takes.
    pub unit_size: usize,
    /// The largest side that the cube fold takes.
    pub cube_size: usize,
    /// The smallest side that tensor cores take: of a stack, which they must read twice, and of a table.
    pub tensor_sizes: [usize; 2],
    /// The uses of each entry of a table that repay splitting it for tensor cores in advance.
    pub split_uses: usize,
    /// The most members in a team of factors up to 4×4. Those of 5×5 have a quarter as many.
    pub team: usize,
    /// The bytes of factors that one member of a team folds.
    pub member_bytes: usize,
    /// The most rounds of a team's scan of a batch that does not fill the device.
    pub team_rounds: usize,
    /// The multiprocessors assumed of a device that does not say.
    pub processors: usize,
    /// The units of the unit fold that fill one multiprocessor.
    pub resident_units: usize,
    /// The cubes of the cube fold that fill one multiprocessor, in place of the estimate.
    pub resident_cubes: Option<usize>,
    /// The shortest run of the unit fold and of cubes of one plane, whose steps take less time than
    /// a launch. It is the radix of the last passes.
    pub unit_run: usize,
    /// The shortest run of larger cubes.
    pub cube_run: usize,
    /// The shortest run of a scan's pass over the factors.
    pub scan_run: usize,
    /// A scan by the unit fold is parallel in time if the device has room for this many runs of
    /// each chain.
    pub unit_spare: usize,
    /// Likewise, for the cube fold.
    pub cube_spare: usize,
    /// A trellis takes a Markov chain of more steps than this only if the device has no room for
    /// `trellis_spare` runs of each chain.
    pub trellis_steps: usize,
    /// See `trellis_steps`.
    pub trellis_spare: usize,
    /// The most crews in a trellis, in place of the planner's.
    pub trellis_crews: Option<usize>,
    /// The most steps that a trellis takes in one launch.
    pub trellis_run: usize,
    /// The longest run of the other folds.
    pub longest_run: usize,
    /// The terms of a gradient that one unit adds up.
    pub block_terms: usize,
    /// The size of the largest scratch buffer.
    pub scratch_bytes: u64,
    /// The size of the largest table of words.
    pub word_bytes: u64,
    /// The fewest words in a table. Fewer would repeat their rounding errors too often.
    pub fewest_words: usize,
    /// The most words in a table.
    pub most_words: usize,
    /// The steps of a fold that one step of building a word, in f64, is taken to cost.
    pub word_cost: usize,
    /// The multiply-adds that a process spends on one kind of product before it autotunes that
    /// kind, on a device that has not been measured.
    pub autotune_work: u64,
    /// The shape of the unit fold, in place of the planner's.
    pub unit_shape: Option<UnitShape>,
    /// The shape of the cube fold's first pass or of the tree's blocks, in place of the planner's.
    pub cube_shape: Option<CubeShape>,
    /// Likewise, of the cube fold's later passes.
    pub later_shape: Option<CubeShape>,
    /// Likewise, of the fold on tensor cores.
    pub tensor_shape: Option<TensorShape>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            unit_size: 8,
            cube_size: 1024,
            tensor_sizes: [64, 32],
            split_uses: 8,
            team: 128,
            member_bytes: 256,
            team_rounds: 8,
            processors: 128,
            resident_units: 2048,
            resident_cubes: None,
            unit_run: 8,
            cube_run: 4,
            scan_run: 32,
            unit_spare: 32,
            cube_spare: 4,
            trellis_steps: 512,
            trellis_spare: 24,
            trellis_crews: None,
            trellis_run: 4096,
            longest_run: 256,
            block_terms: 64,
            scratch_bytes: 256 << 20,
            word_bytes: 1 << 30,
            fewest_words: 1 << 10,
            most_words: 1 << 20,
            word_cost: 4,
            autotune_work: 1 << 40,
            unit_shape: None,
            cube_shape: None,
            later_shape: None,
            tensor_shape: None,
        }
    }
}

/// The units that run in lockstep on the GPUs that the cost model describes.
pub const PLANE: usize = 32;
/// The units in a cube of the kernels whose units share nothing.
pub const FLAT_UNITS: usize = 128;
/// The most units in a cube that multiplies tiles.
pub const TILE_UNITS: usize = 256;
/// The registers of 32 bits in one multiprocessor.
pub const REGISTERS: usize = 1 << 16;
/// The multiply-adds that a multiprocessor issues in the time that one read of shared memory takes.
pub const READ_COST: usize = 10;
/// The instructions that a scheduler could issue while a slab comes from the device's memory.
pub const SLAB_WAIT: usize = 1000;
/// The fewest rows in a strip of a factor above 128×128. The tree is faster than thinner ones.
pub const LEAST_STRIP: usize = 24;
/// The multiply-adds that a tile's inner loop is unrolled to.
pub const STRETCH: usize = 800;
/// The neighbouring bytes that units should write in one instruction. A write costs about the same
/// whether it fills a cache line or not.
pub const WRITE_BYTES: usize = 64;
/// The shared memory past which a cube takes no more strips of logarithms.
pub const LOG_CUBE_BYTES: usize = 24 << 10;
/// An estimate of the registers that a unit of such a strip takes in f32.
pub const LOG_REGISTERS: usize = 96;
/// The longest row of a trellis. A unit keeps a column and a row of the transition in registers.
pub const TRELLIS_BYTES: usize = 256;
/// The loop iterations that one unit may make in one launch. lavapipe silently leaves every loop
/// after 65,535.
pub const LOOP_BUDGET: usize = 60_000;

/// A shape of the cube fold that beats the model's choice on an H100, and how many of its cubes fill a
/// multiprocessor. CUDA offers that card's whole shared memory, and Vulkan 48 KiB of it.
pub fn measured_shape(
    [rows, size]: [usize; 2],
    bytes: usize,
    limits: &Limits,
) -> Option<(CubeShape, usize)> {
    let roomy = limits.shared_bytes > 64 << 10;
    let (tile, groups, [slab, stretch, buffers], cubes) = match (size, bytes, roomy) {
        // The upper half of a complex factor of side 16.
        (32, 4, true) if rows == 16 => ([4, 1], [4, 8], [32, 32, 2], 28),
        _ if rows != size => return None,
        // CUDA's compiler gives this one so few registers that a third cube fits.
        (100, 4, true) => ([4, 5], [25, 5], [10, 10, 2], 3),
        // A second buffer would leave too little cache for the reads that are in flight.
        (997..=1008, 4, true) => ([8, 4], [4, 63], [8, 8, 1], 1),
        (32, 4, false) => ([4, 2], [8, 4], [32, 32, 2], 10),
        (64, 4, false) => ([4, 4], [16, 4], [16, 8, 1], 4),
        (100, 4, false) => ([4, 5], [25, 5], [5, 5, 2], 2),
        (128, 4, false) => ([8, 2], [8, 16], [16, 8, 1], 2),
        _ => return None,
    };
    Some((CubeShape { stretch, buffers, ..CubeShape::new(tile, groups, slab) }, cubes))
}
