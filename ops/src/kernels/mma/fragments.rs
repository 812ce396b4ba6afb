//! A plane's sixteen rows of a running product, in the layout of a tensor core's accumulators.
//!
//! Unit `u` of the plane holds, of each tile of eight columns, columns `2·(u % 4)` and the next in
//! rows `u / 4` and `u / 4 + 8`: one vec4. That is also what it gives a tensor core as the
//! left-hand operand, so no unit ever reads another's entries.

use cubecl::cmma::{MatrixIdent, MmaDefinition};
use half::f16;

use super::MmaShape;
use super::split::{NORM_EXP, Pair, UNDERFLOW, nonzero_key, norm_shift, split};
use crate::kernels::common::prelude::*;
use crate::kernels::common::swings::Swing;

/// A step may leave a row's norm this many powers of two under `2^(2·NORM_EXP)`. The split's error
/// does not shrink with the result: at this limit it may be 24·d·u of it.
const SHORTFALL: i32 = 4;

/// A unit's entries. With several sweeps they are in scratch, in two sets: one is read while the
/// other is written. With one sweep they stay in registers, and pass through scratch only when a
/// run starts and ends, which keeps the code for that short.
#[derive(CubeType)]
pub struct Fragments {
    /// All the tiles; or those for two K-tiles of a factor, which take turns.
    registers: Vec4s<f32>,
    /// Where the set that is being read starts, and the other.
    current: usize,
    spare: usize,
    /// The upper of this unit's rows, and its first column in a tile.
    row: usize,
    column: usize,
    /// For each of the two rows: what its entries are to be multiplied by, and its exponent after that.
    scales: Array<f32>,
    exponents: Array<i32>,
    /// Of the entries written since the last step ended: the sum of squares, and the smallest.
    squares: Array<f32>,
    smallest: Array<u32>,
    /// Each unit's two swings, packed. Registers are too scarce for them.
    swings: SharedMemory<Vector<i32, Const<2>>>,
    /// Whether the run must be done again without tensor cores.
    pub flagged: bool,
    #[cube(comptime)]
    shape: MmaShape,
}

#[cube]
impl Fragments {
    /// For the panel that starts at `first_row`.
    pub fn new(first_row: usize, #[comptime] shape: MmaShape) -> Fragments {
        let (unit, set) = (UNIT_POS as usize, comptime!(shape.all_tiles() * shape.units()));
        let vec4s = comptime!(shape.scratch_vec4s());
        let mut rows = Fragments {
            registers: Array::new(comptime!(shape.held_tiles())),
            current: CUBE_POS * vec4s + unit,
            spare: CUBE_POS * vec4s + comptime!(vec4s - set) + unit,
            row: first_row + unit / 32 * 16 + unit % 32 / 4,
            column: unit % 4 * 2,
            scales: Array::new(2usize),
            exponents: Array::new(2usize),
            squares: Array::new(2usize),
            smallest: Array::new(2usize),
            swings: SharedMemory::new(comptime!(2 * shape.units())),
            flagged: false,
            shape,
        };
        #[unroll]
        for half in 0..2usize {
            rows.exponents[half] = 0i32;
            rows.squares[half] = 0.0f32;
            rows.smallest[half] = u32::MAX;
            rows.keep_swing(half, &Swing::new());
        }
        rows
    }

    fn swing(&self, #[comptime] half: usize) -> Swing {
        let packed = self.swings[comptime!(half * self.shape.units()) + UNIT_POS as usize];
        Swing::unpacked(packed[0], packed[1])
    }

    fn keep_swing(&mut self, #[comptime] half: usize, swing: &Swing) {
        let (heights, rises) = swing.packed();
        let mut packed = Vector::<i32, Const<2>>::new(heights);
        packed[1] = rises;
        self.swings[comptime!(half * self.shape.units()) + UNIT_POS as usize] = packed;
    }

    /// The row and column of a lane of a tile's vec4, and whether the matrix has it.
    fn coordinates(&self, tile: usize, #[comptime] lane: usize) -> (usize, usize, bool) {
        let size = comptime!(self.shape.size);
        let (row, column) = (self.row + lane / 2 * 8, tile * 8 + self.column + lane % 2);
        (row, column, row < size && column < size)
    }

    /// Starts from `factor` times `scale`.
    pub fn load<S: Float, N: Size>(
        &mut self,
        source: &Source<S, N>,
        factor: &Factor,
        scale: f32,
        scratch: &mut Vec4s<f32>,
    ) {
        let shape = comptime!(self.shape);
        for tile in 0..comptime!(shape.all_tiles()) {
            let mut value = Vec4::<f32>::new(0.0f32);
            #[unroll]
            for lane in 0..4usize {
                let (row, column, inside) = self.coordinates(tile, lane);
                if inside {
                    value[lane] = source.entry::<f32>(factor, row, column) * scale;
                }
            }
            self.count(value);
            scratch[self.spare + tile * comptime!(shape.units())] = value;
        }
    }

    /// A tile's vec4 in scratch: of the rows as they stand or, if `fresh`, of those being written.
    /// The last tile stands in for later ones.
    fn get(&self, tile: usize, fresh: bool, scratch: &Vec4s<f32>) -> Vec4<f32> {
        let at = min(tile, comptime!(self.shape.all_tiles() - 1));
        scratch[select(fresh, self.spare, self.current) + at * comptime!(self.shape.units())]
    }

    /// Fills the registers for the first step.
    pub fn begin(&mut self, scratch: &Vec4s<f32>) {
        #[unroll]
        for tile in 0..comptime!(self.shape.held_tiles()) {
            self.registers[tile] = self.get(tile, false, scratch);
        }
    }

    /// Reads the tiles for a factor's `k_tile` over those that a `turn` has used. If it is the next
    /// step's they are `fresh`: they come from sweeps of this step that are done.
    pub fn advance(
        &mut self,
        #[comptime] turn: usize,
        k_tile: usize,
        fresh: bool,
        scratch: &Vec4s<f32>,
    ) {
        let tiles = comptime!(2 * self.shape.depth);
        if comptime!(self.shape.sweeps > 1) {
            #[unroll]
            for tile in 0..tiles {
                self.registers[turn * tiles + tile] =
                    self.get(k_tile * tiles + tile, fresh, scratch);
            }
        }
    }

    /// The two tiles that meet a `band` of sixteen of a factor's rows: the `held`th two in registers.
    pub fn band(&self, band: usize, #[comptime] held: usize) -> Vec4s<f32> {
        let shape = comptime!(self.shape);
        let mut tiles = Vec4s::<f32>::new(2usize);
        #[unroll]
        for half in 0..2usize {
            tiles[half] = self.registers[comptime!((2 * held + half).min(shape.held_tiles() - 1))];
            if comptime!(half == 1 && shape.all_tiles() % 2 == 1) {
                if 2 * band + 1 == comptime!(shape.all_tiles()) {
                    tiles[half] = Vec4::<f32>::new(0.0f32);
                }
            }
        }
        tiles
    }

    /// Adds the terms of two tiles of the rows and a factor's `band`, which is staged from vec4 `at` on. Three
    /// products of split operands stand for one of f32s: high by high, which is exact, and the two
    /// with a low part, which are summed apart.
    pub fn multiply<V: Size>(
        &self,
        left: &Vec4s<f32>,
        stage: &SharedMemory<Vector<f16, V>>,
        band_at: (usize, usize),
        large: &mut Vec4s<f32>,
        small: &mut Vec4s<f32>,
    ) {
        let shape = comptime!(self.shape);
        let core = MmaDefinition::<f16, f16, f32>::new(16usize, 8usize, 16usize);
        let mut high = Array::<Pair<f16>>::new(4usize);
        let mut low = Array::<Pair<f16>>::new(4usize);
        // The whole entry, rounded, meets a low part, so the product of two low parts is kept.
        let mut whole = Array::<Pair<f16>>::new(4usize);
        #[unroll]
        for register in 0..4usize {
            let (value, half) = (left[register / 2], comptime!(register % 2));
            let (upper, lower) = split(value[2 * half], value[2 * half + 1], self.scales[half]);
            high[register] = upper;
            low[register] = lower;
            whole[register] = upper + lower;
        }

        let (band, at) = band_at;
        let (unit, width) = (near(UNIT_POS as usize), V::value());
        let octet = comptime!(8 / width);
        // Rows past the factor's last meet only zeros. They may not have been staged, so the last stands in for them.
        let mut row = unit % 16;
        if comptime!(shape.size % 16 != 0) {
            row = min(row, comptime!(shape.size - 1) - 16 * band);
        }
        let vec4 = at + row * comptime!(shape.pitch()) + unit % 32 / 16 * 2 * shape.tiles;
        let corner = near(vec4 / comptime!(width / 4));
        #[unroll]
        for tile in 0..shape.tiles {
            let line = stage.slice(corner + octet * tile, corner + octet * (tile + 1));
            let parts = core.load_matrix::<_, Const<2>>(&line, MatrixIdent::B, 4usize, true);
            let mut upper = Array::<Pair<f16>>::new(2usize);
            let mut lower = Array::<Pair<f16>>::new(2usize);
            #[unroll]
            for register in 0..2usize {
                upper[register] = parts[register];
                lower[register] = parts[register + 2];
            }
            small[tile] = accumulate(&core, &low, &upper, small[tile]);
            large[tile] = accumulate(&core, &high, &upper, large[tile]);
            small[tile] = accumulate(&core, &whole, &lower, small[tile]);
        }
    }

    /// Adds a tile's entries to their rows' sums of squares.
    fn count(&mut self, value: Vec4<f32>) {
        #[unroll]
        for lane in 0..4usize {
            self.squares[lane / 2] = fma(value[lane], value[lane], self.squares[lane / 2]);
        }
    }

    /// Writes a tile of a step's result, from its two sums. If both are tiny, the entry did not
    /// cancel, and has lost its digits to underflow. So has a zero, unless `exact_zeros` is 1.
    pub fn put(
        &mut self,
        tile: usize,
        sums: (Vec4<f32>, Vec4<f32>),
        exact_zeros: u32,
        #[comptime] overhangs: bool,
        scratch: &mut Vec4s<f32>,
    ) {
        let (large, small) = sums;
        #[unroll]
        for lane in 0..4usize {
            let mut key = nonzero_key(f32::abs(large[lane]) + f32::abs(small[lane]), exact_zeros);
            if overhangs {
                let (_, column, _) = self.coordinates(tile, lane);
                key = select(column < comptime!(self.shape.size), key, u32::MAX);
            }
            self.smallest[lane / 2] = min(self.smallest[lane / 2], key);
        }
        let value = large + small;
        self.count(value);
        if comptime!(self.shape.sweeps == 1) {
            self.registers[tile] = value;
        } else {
            scratch[self.spare + tile * comptime!(self.shape.units())] = value;
        }
    }

    /// Makes the written rows the current ones, with `exponent` added to theirs. Their norms should
    /// be about `2^nominal`, or zero if `exact_zeros` is 1. The step counts towards their swings if it is `watched`.
    pub fn end_step(
        &mut self,
        exponent: i32,
        exact_zeros: u32,
        watched: bool,
        #[comptime] nominal: i32,
    ) {
        #[unroll]
        for half in 0..2usize {
            let mut squared = self.squares[half];
            squared += plane_shuffle_xor(squared, 1u32);
            squared += plane_shuffle_xor(squared, 2u32);
            let weak = (squared != 0.0f32 || exact_zeros == 0)
                && magnitude::<f32>(squared) < comptime!(2 * (nominal - SHORTFALL));
            let underflows =
                self.smallest[half] < nonzero_key(power::<f32>(NORM_EXP + UNDERFLOW), 1u32);
            let exists = self.row + half * 8 < comptime!(self.shape.size);
            self.flagged = self.flagged || (exists && (weak || underflows));
            let shift = norm_shift(squared);
            self.scales[half] = power::<f32>(shift);
            self.exponents[half] += exponent - shift;
            // A run's first factor meets the identity, whose rows are not at the scale of the later ones.
            let rise = exponent - shift + comptime!(if nominal < 0 { NORM_EXP } else { 0 });
            if watched {
                let mut swing = self.swing(half);
                // The packed form has 16 bits for a rise.
                swing.add(clamp(rise, -4096i32, 4096i32), true);
                self.keep_swing(half, &swing);
            }
            self.squares[half] = 0.0f32;
            self.smallest[half] = u32::MAX;
        }
        // cubecl's `let` names a variable again without copying it, so the swap goes by way of a sum.
        let both = self.current + self.spare;
        self.current = both - self.current;
        self.spare = both - self.spare;
    }

    /// Has a probe measure every fold if one of the rows has swung too far.
    pub fn report_swings(&self, alarm: &mut Alarm) {
        #[unroll]
        for half in 0..2usize {
            let exists = self.row + half * 8 < comptime!(self.shape.size);
            if exists && self.swing(half).is_too_wide(alarm) {
                alarm.marks.enlist_all();
            }
        }
    }

    /// Writes the rows to the state at `base_row`.
    pub fn store<O: Float, M: Size>(
        &self,
        carry_out: &mut StateArray<O, M>,
        base_row: usize,
        scratch: &mut Vec4s<f32>,
    ) {
        let shape = comptime!(self.shape);
        if comptime!(shape.sweeps == 1) {
            #[unroll]
            for tile in 0..shape.tiles {
                scratch[self.current + tile * comptime!(shape.units())] = self.registers[tile];
            }
        }
        #[unroll]
        for half in 0..2usize {
            let mut peak = 0.0f32;
            for tile in 0..comptime!(shape.all_tiles()) {
                let value = self.get(tile, false, scratch);
                peak = max(peak, max(f32::abs(value[2 * half]), f32::abs(value[2 * half + 1])));
            }
            peak = max(peak, plane_shuffle_xor(peak, 1u32));
            peak = max(peak, plane_shuffle_xor(peak, 2u32));
            let row = self.row + half * 8;
            if row < shape.size {
                // The four units of a row write the same exponent.
                let scale = self.scales[half];
                let exponent = exponents::offset(exponents::zero(), self.exponents[half]);
                let shift = carry_out.normalise_row::<f32>(base_row + row, peak * scale, exponent);
                for tile in 0..comptime!(shape.all_tiles()) {
                    let value = self.get(tile, false, scratch);
                    #[unroll]
                    for lane in comptime!(2 * half)..comptime!(2 * half + 2) {
                        let (_, column, inside) = self.coordinates(tile, lane);
                        if inside {
                            let at = base_row + row;
                            let entry = shifted::<f32>(value[lane] * scale, shift, 3usize);
                            carry_out.write_one::<f32>(at, column, entry);
                        }
                    }
                }
            }
        }
    }
}

/// `sums + left·right`.
#[cube]
fn accumulate(
    core: &MmaDefinition<f16, f16, f32>,
    left: &Array<Pair<f16>>,
    right: &Array<Pair<f16>>,
    sums: Vec4<f32>,
) -> Vec4<f32> {
    let mut registers = Vec4s::<f32>::new(1usize);
    registers[0] = sums;
    core.execute_inplace(left, right, &mut registers);
    registers[0]
}
