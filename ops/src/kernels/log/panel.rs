//! Rows of logarithms on the chip, with the factor that they are about to meet.
//!
//! A pivot is a number that is subtracted from logarithms before their exponentials are taken, as
//! in the logsumexp trick. A factor's pivot is a guess, so that the factor is read only once.

use super::numbers::{exp, neg_inf, plus_offset, to_offset, trimmed, whole_part};
use super::{LogMap, LogShape, far};
use crate::kernels::common::prelude::*;

/// An entry of 2^this or more in magnitude is taken for a mask, and not for its factor's pivot.
const MASK: i32 = 16;
/// The entries of a factor's diagonal whose largest is its pivot.
pub const GUESSES: usize = 3;
/// An f32 holds every whole number up to this.
const EXACT: f32 = (1u32 << f32::MANTISSA_DIGITS) as f32;

/// A unit's tile, and its panel's shared memory, which [`LogShape::shared_bytes`] adds up.
#[derive(CubeType)]
pub struct Panel<F: Float> {
    /// The tile. Entries outside the state are −∞.
    pub values: Vec4s<F>,
    pub offsets: Array<Exponent>,
    /// Whether an entry of the tile has lost digits by lying too [`far`] behind its offset.
    pub has_far: bool,
    /// Whether each of the tile's rows had nothing but −∞ when it was last recentred.
    dead: Array<bool>,
    /// The panel's rows, and their exponentials.
    pub logs: SharedMemory<Vec4<F>>,
    pub exps: SharedMemory<Vec4<F>>,
    /// The factor as the product takes it, if the shape is staged.
    stage: SharedMemory<Vec4<F>>,
    /// What each unit has summed, if the shape has [slices](super::slices).
    pub parts: SharedMemory<Vec4<F>>,
    /// Two banks, with each tile's largest entry of each row.
    peaks: SharedMemory<F>,
    /// What this unit has read of the next factor: a few entries of its diagonal, and one piece.
    guesses: Array<F>,
    piece: Vec4s<F>,
    /// One more than where the staged factor starts, or zero.
    staged: usize,
    /// That factor's pivot.
    pub pivot: F,
}

#[cube]
impl<F: Float> Panel<F> {
    pub fn new(#[comptime] shape: LogShape) -> Panel<F> {
        let states = comptime!(shape.jobs * shape.state_pitch());
        let logs = comptime!(shape.semiring == Semiring::Log);
        Panel::<F> {
            values: zeros::<F>(shape.tile),
            offsets: Array::new(shape.tile),
            has_far: false,
            dead: Array::new(shape.tile),
            logs: SharedMemory::new(states),
            exps: SharedMemory::new(comptime!(if logs { states } else { 1 })),
            stage: SharedMemory::new(comptime!(shape.jobs * shape.stage_pitch())),
            parts: SharedMemory::new(comptime!(shape.parts().max(1))),
            peaks: SharedMemory::new_aligned(comptime!(2 * shape.jobs * shape.peaks()), 16usize),
            guesses: Array::new(GUESSES),
            piece: Array::new(4usize),
            staged: 0usize,
            pivot: F::new(0.0),
        }
    }

    /// Takes a slot's rows, or the identity's if the slots have no buffer.
    pub fn load<M: Size>(&mut self, map: &LogMap, slots: &StateArray<F, M>, slot: usize) {
        #[unroll]
        for i in 0..comptime!(map.shape.tile) {
            let nearest = min(map.first_row + i, comptime!(map.shape.rows - 1));
            let (row, size) = (map.first_row + i, comptime!(map.shape.size));
            let mut value = Vec4::<F>::new(F::new(0.0));
            if slots.content == SCALED {
                value = slots.get_any::<F>(slots.first_row(map.chain, slot), row, map.vec4);
            } else {
                #[unroll]
                for lane in 0..4usize {
                    let diagonal = map.vec4 * 4 + lane == row;
                    value[lane] = select(diagonal, F::new(0.0), neg_inf::<F>());
                }
            }
            self.values[i] = trimmed::<F>(value, map.vec4, map.has_row(i), size);
            self.offsets[i] =
                exponents::or_zero(slots.exponent(slots.first_row(map.chain, slot) + nearest));
        }
    }

    /// Takes the rows that a fold left in a slot, without their offsets.
    pub fn resume<M: Size>(&mut self, map: &LogMap, slots: &StateArray<F, M>, slot: usize) {
        let shape = comptime!(map.shape);
        #[unroll]
        for i in 0..shape.tile {
            let row = min(map.first_row + i, comptime!(shape.rows - 1));
            let value = slots.get::<F>(slots.first_row(map.chain, slot) + row, map.vec4);
            self.values[i] = trimmed::<F>(value, map.vec4, map.has_row(i), shape.size);
            self.offsets[i] = exponents::zero();
        }
    }

    /// Writes the rows, which have been recentred.
    pub fn store<O: Float, M: Size>(&self, map: &LogMap, out: &mut StateArray<O, M>, slot: usize) {
        #[unroll]
        for i in 0..comptime!(map.shape.tile) {
            if map.has_row(i) {
                let row = out.first_row(map.chain, slot) + map.first_row + i;
                let kept =
                    exponents::pick(out.content == PLAIN, self.offsets[i], exponents::zero());
                out.write::<F>(row, map.vec4, plus_offset::<F>(self.values[i], kept));
                if map.vec4 == 0 {
                    let offset = exponents::pick(self.dead[i], exponents::empty(), self.offsets[i]);
                    out.set_exponent(row, offset);
                }
            }
        }
    }

    /// Adds `addend` to each row, and moves the whole part of its largest entry into its offset.
    /// That part leaves the addend first, so a large addend does not round the row.
    ///
    /// All units take part. A barrier must come between two uses of one `bank`.
    pub fn recentre(&mut self, map: &LogMap, addend: Vec4<F>, busy: bool, #[comptime] bank: usize) {
        let shape = comptime!(map.shape);
        let (tile, vec4s) = (shape.tile, comptime!(shape.vec4s()));
        let first = (bank * shape.jobs + map.panel) * comptime!(shape.peaks());
        let line = near(first + map.group * comptime!(vec4s * tile));
        let mut peaks = Array::<F>::new(tile);
        #[unroll]
        for i in 0..tile {
            let sum = self.values[i] + addend;
            peaks[i] = max(max(sum[0], sum[1]), max(sum[2], sum[3]));
            if comptime!(vec4s > 1) && busy {
                self.peaks[line + map.vec4 * tile + i] = peaks[i];
            }
        }
        // Publishes the peaks.
        map.sync();
        if busy {
            if comptime!(vec4s > 1) {
                for vec4 in 0..vec4s {
                    #[unroll]
                    for i in 0..tile {
                        peaks[i] = max(peaks[i], self.peaks[line + vec4 * tile + i]);
                    }
                }
            }
            #[unroll]
            for i in 0..tile {
                let whole = whole_part::<F>(peaks[i]);
                self.values[i] += addend - Vec4::<F>::new(whole);
                self.offsets[i] = exponents::add(self.offsets[i], to_offset::<F>(whole));
                self.dead[i] = peaks[i] == neg_inf::<F>();
                if far::is_leap::<F>(peaks[i]) {
                    let (row, level) = (self.values[i], far::level_of::<F>(self.offsets[i]));
                    #[unroll]
                    for lane in 0..comptime!(shape.size.min(4)) {
                        self.has_far =
                            self.has_far || far::is_stranded::<F>(row[lane], level, peaks[i]);
                    }
                }
            }
        }
    }

    /// Takes in the offsets of a partial product's rows, as a diagonal factor that comes before it.
    /// All units take part.
    pub fn align_exponents<S: Float, N: Size>(
        &mut self,
        map: &LogMap,
        source: &Source<S, N>,
        factor: &Factor,
        busy: bool,
    ) {
        let size = comptime!(map.shape.size);
        let mut addend = Vec4::<F>::new(F::new(0.0));
        if busy {
            let mut largest = exponents::empty();
            for row in 0..size {
                largest = exponents::larger(largest, source.exponent(factor, row));
            }
            let base = exponents::or_zero(largest);
            #[unroll]
            for lane in 0..comptime!(size.min(4)) {
                let own = source.exponent(factor, min(map.vec4 * 4 + lane, size - 1));
                let zero = Vec4::<F>::new(F::new(0.0));
                let gap = plus_offset::<F>(zero, exponents::add(own, exponents::minus(base)));
                addend[lane] = select(exponents::is_empty(own), neg_inf::<F>(), gap[0]);
            }
            #[unroll]
            for i in 0..comptime!(map.shape.tile) {
                self.offsets[i] = exponents::add(self.offsets[i], base);
            }
            self.watch_gaps(map, addend);
        }
        self.recentre(map, addend, busy, 1usize);
    }

    /// Notes the entries that the `gaps` between a partial product's offsets expose, if those were
    /// rounded. The largest may be that of a row which the state does not use, and leave no trace.
    fn watch_gaps(&mut self, map: &LogMap, gaps: Vec4<F>) {
        let bytes = F::type_size();
        if comptime!(bytes == 4) && vec4_peak::<F>(gaps) > F::new(EXACT) {
            #[unroll]
            for i in 0..comptime!(map.shape.tile) {
                let (row, level) = (self.values[i] + gaps, far::level_of::<F>(self.offsets[i]));
                #[unroll]
                for lane in 0..comptime!(map.shape.size.min(4)) {
                    let rounded = gaps[lane] < F::new(comptime!(-EXACT));
                    self.has_far =
                        self.has_far || (rounded && far::is_exposed::<F>(row[lane], level));
                }
            }
        }
    }

    /// A vec4 of the factor as the product takes it: in log space, the exponentials less the pivot.
    fn prepared(&self, map: &LogMap, value: Vec4<F>) -> Vec4<F> {
        if comptime!(map.shape.semiring == Semiring::Log) {
            exp::<F>(value - Vec4::<F>::new(self.pivot))
        } else {
            value
        }
    }

    /// A prepared vec4 of the factor's row `4 × band + k`, from shared memory if it is staged.
    pub fn operand<S: Float, N: Size>(
        &self,
        map: &LogMap,
        source: &Source<S, N>,
        factor: &Factor,
        band: usize,
        #[comptime] k: usize,
        vec4: usize,
    ) -> Vec4<F> {
        if comptime!(map.shape.staged) {
            self.stage[map.in_stage(band, k, vec4)]
        } else {
            self.prepared(map, factor_vec4::<F, S, N>(source, factor, band * 4 + k, vec4))
        }
    }

    /// Starts to read the next factor, and does not wait for it.
    pub fn fetch<S: Float, N: Size>(&mut self, map: &LogMap, source: &Source<S, N>, next: &Factor) {
        let shape = comptime!(map.shape);
        let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
        if source.is_stored(next) && self.staged != next.base + 1 {
            if comptime!(shape.semiring == Semiring::Log && !source.layout.scaled) {
                guess::<F, S, N>(source, next, &mut self.guesses);
            }
            if comptime!(shape.prefetches()) && map.unit < vec4s * vec4s {
                #[unroll]
                for k in 0..comptime!(size.min(4)) {
                    let value = source.nearest_vec4(next, map.group * 4 + k, map.vec4);
                    self.piece[k] = Vec4::<F>::cast_from(value);
                }
            }
        }
    }

    /// Stores the rows and the prefetched factor in shared memory. The panel's units can read them
    /// after a barrier.
    pub fn stage<S: Float, N: Size>(&mut self, map: &LogMap, source: &Source<S, N>, next: &Factor) {
        let shape = comptime!(map.shape);
        let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
        let logs = comptime!(shape.semiring == Semiring::Log);
        let pitch = comptime!(shape.stage_pitch());
        if self.staged != next.base + 1 {
            self.staged = next.base + 1;
            if comptime!(logs && !source.layout.scaled) {
                self.pivot = pivot_of::<F>(&self.guesses);
            }
            if comptime!(shape.prefetches()) {
                if map.unit < vec4s * vec4s {
                    #[unroll]
                    for k in 0..comptime!(size.min(4)) {
                        let row = map.group * 4 + k;
                        let piece = self.piece[k];
                        let inside = comptime!(size.is_multiple_of(4)) || row < size;
                        let value = trimmed::<F>(piece, map.vec4, inside, size);
                        self.stage[map.offset(row, map.vec4, pitch)] = self.prepared(map, value);
                    }
                }
            } else if comptime!(shape.staged) {
                let pieces = select(map.unit < shape.panel_units, comptime!(vec4s * vec4s), 0usize);
                for piece in range_stepped(map.unit, pieces, shape.panel_units) {
                    #[unroll]
                    for k in 0..comptime!(size.min(4)) {
                        let (row, vec4) = (piece / vec4s * 4 + k, piece % vec4s);
                        let value = factor_vec4::<F, S, N>(source, next, row, vec4);
                        self.stage[map.offset(row, vec4, pitch)] = self.prepared(map, value);
                    }
                }
            }
        }
        if map.has_tile {
            #[unroll]
            for i in 0..shape.tile {
                self.logs[map.at(i, map.vec4)] = self.values[i];
                if logs {
                    self.exps[map.at(i, map.vec4)] = exp::<F>(self.values[i]);
                }
            }
        }
    }
}

/// Reads the entries of a factor that its pivot is guessed from.
#[cube]
pub fn guess<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    guesses: &mut Array<F>,
) {
    #[unroll]
    for nth in 0..GUESSES {
        let at = comptime!(nth * (source.layout.size - 1) / (GUESSES - 1)).runtime();
        guesses[nth] = source.entry::<F>(factor, at, at);
    }
}

/// The pivot that those entries give.
#[cube]
pub fn pivot_of<F: Float>(guesses: &Array<F>) -> F {
    let mut largest = neg_inf::<F>();
    #[unroll]
    for nth in 0..GUESSES {
        largest = max(largest, guesses[nth]);
    }
    select(magnitude::<F>(largest) < MASK, largest, F::new(0.0))
}

/// A vec4 of a row of a stored factor, with −∞ outside the factor.
#[cube]
pub fn factor_vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    row: usize,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(source.layout.size);
    let value = Vec4::<F>::cast_from(source.nearest_vec4(factor, row, vec4));
    trimmed::<F>(value, vec4, comptime!(size.is_multiple_of(4)) || row < size, size)
}

/// A vec4 of the diagonal of a factor that is not stored. The identity's entries are 0.
#[cube]
pub fn diagonal_vec4<F: Float, S: Float, N: Size>(
    source: &Source<S, N>,
    factor: &Factor,
    vec4: usize,
) -> Vec4<F> {
    let size = comptime!(source.layout.size);
    let mut value = Vec4::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        value[lane] = source.weight::<F>(factor, min(vec4 * 4 + lane, size - 1), F::new(0.0));
    }
    value
}
