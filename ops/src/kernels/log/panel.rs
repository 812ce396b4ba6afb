//! Rows of logarithms on the chip, with the factor that they are about to meet.

use cubecl::prelude::*;

use super::LogShape;
use super::factors::{factor_vec4, inside_factor};
use super::numbers::{exp, never, plus_offset, to_offset, trimmed, whole_part};
use super::unit_map::{Seat, zeros};
use crate::device::PLAIN;
use crate::kernels::common::scaling::magnitude;
use crate::kernels::common::{Exponent, Factor, Source, StateArray, Vec4, exponents, near};
use crate::spec::Semiring;

/// An entry of 2^this or more in magnitude is taken for a mask, and not for its factor's level.
const MASK: i32 = 16;
/// The entries of a factor's diagonal whose largest is the guess at its level.
const GUESSES: usize = 3;

/// [`LogShape::shared_bytes`] adds up its shared memory.
#[derive(CubeType)]
pub struct Panel<F: Float> {
    /// The tile. Entries outside the state are −∞.
    pub values: Array<Vec4<F>>,
    offsets: Array<Exponent>,
    /// Whether each of the tile's rows had nothing but −∞ when it last settled.
    dead: Array<bool>,
    /// The panel's rows, and their exponentials.
    pub logs: SharedMemory<Vec4<F>>,
    pub weights: SharedMemory<Vec4<F>>,
    /// The factor as the product takes it, if the shape is staged.
    stage: SharedMemory<Vec4<F>>,
    /// Two banks, with each tile's largest entry of each row.
    peaks: SharedMemory<F>,
    /// What this unit has read of the next factor: a few entries of its diagonal, and one piece.
    guesses: Array<F>,
    piece: Array<Vec4<F>>,
    /// One more than where the staged factor starts, or zero.
    staged: usize,
    /// The guess at that factor's level.
    pub level: F,
    #[cube(comptime)]
    shape: LogShape,
}

#[cube]
impl<F: Float> Panel<F> {
    pub fn new(#[comptime] shape: LogShape) -> Panel<F> {
        let states = comptime!(shape.jobs * shape.state_pitch());
        let logs = comptime!(shape.semiring == Semiring::Log);
        Panel::<F> {
            values: zeros::<F>(shape.tile),
            offsets: Array::new(shape.tile),
            dead: Array::new(shape.tile),
            logs: SharedMemory::new(states),
            weights: SharedMemory::new(comptime!(if logs { states } else { 1 })),
            stage: SharedMemory::new(comptime!(shape.jobs * shape.stage_pitch())),
            peaks: SharedMemory::new_aligned(comptime!(2 * shape.jobs * shape.peaks()), 16usize),
            guesses: Array::new(GUESSES),
            piece: Array::new(4usize),
            staged: 0usize,
            level: F::new(0.0),
            shape,
        }
    }

    /// Takes a slot's rows, or the identity's if the slots have no buffer.
    pub fn load<M: Size>(&mut self, seat: &Seat, slots: &StateArray<F, M>, slot: usize) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            let row = min(seat.first_row + i, comptime!(self.shape.rows - 1));
            self.values[i] = seat.logs::<F, M>(slots, slot, i);
            self.offsets[i] =
                exponents::or_zero(slots.exponent(slots.first_row(seat.chain, slot) + row));
        }
    }

    /// Takes the rows that a fold left in a slot, without their offsets.
    pub fn resume<M: Size>(&mut self, seat: &Seat, slots: &StateArray<F, M>, slot: usize) {
        let shape = comptime!(self.shape);
        #[unroll]
        for i in 0..shape.tile {
            let row = min(seat.first_row + i, comptime!(shape.rows - 1));
            let value = slots.get::<F>(slots.first_row(seat.chain, slot) + row, seat.vec4);
            self.values[i] = trimmed::<F>(value, seat.vec4, seat.has_row(i), shape.size);
            self.offsets[i] = exponents::zero();
        }
    }

    /// Writes the rows, which have settled.
    pub fn store<O: Float, M: Size>(&self, seat: &Seat, slots: &mut StateArray<O, M>, slot: usize) {
        #[unroll]
        for i in 0..comptime!(self.shape.tile) {
            if seat.has_row(i) {
                let row = slots.first_row(seat.chain, slot) + seat.first_row + i;
                let kept =
                    exponents::pick(slots.content == PLAIN, self.offsets[i], exponents::zero());
                slots.write::<F>(row, seat.vec4, plus_offset::<F>(self.values[i], kept));
                if seat.vec4 == 0 {
                    slots.note(
                        row,
                        exponents::pick(self.dead[i], exponents::empty(), self.offsets[i]),
                    );
                }
            }
        }
    }

    /// Adds `addend` to each row, and moves the whole part of its largest entry into its offset.
    /// That part leaves the addend first, so a large addend does not round the row.
    ///
    /// All units take part. A barrier must come between two uses of one `bank`.
    pub fn settle(&mut self, seat: &Seat, addend: Vec4<F>, busy: bool, #[comptime] bank: usize) {
        let shape = comptime!(self.shape);
        let (tile, vec4s) = (shape.tile, comptime!(shape.vec4s()));
        let first = (bank * shape.jobs + seat.panel) * comptime!(shape.peaks());
        let line = near(first + seat.group * comptime!(vec4s * tile));
        let mut peaks = Array::<F>::new(tile);
        #[unroll]
        for i in 0..tile {
            let sum = self.values[i] + addend;
            peaks[i] = max(max(sum[0], sum[1]), max(sum[2], sum[3]));
            if comptime!(vec4s > 1) && busy {
                self.peaks[line + seat.vec4 * tile + i] = peaks[i];
            }
        }
        seat.sync();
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
                self.dead[i] = peaks[i] == never::<F>();
            }
        }
    }

    /// Takes in the offsets of a partial product's rows, as a diagonal factor that comes before it.
    /// All units take part.
    pub fn absorb<S: Float, N: Size>(
        &mut self,
        seat: &Seat,
        source: &Source<S, N>,
        factor: &Factor,
        busy: bool,
    ) {
        let size = comptime!(self.shape.size);
        let mut addend = Vec4::<F>::new(F::new(0.0));
        if busy {
            let mut top = exponents::empty();
            for row in 0..size {
                top = exponents::larger(top, source.exponent(factor, row));
            }
            let base = exponents::or_zero(top);
            #[unroll]
            for lane in 0..comptime!(size.min(4)) {
                let own = source.exponent(factor, min(seat.vec4 * 4 + lane, size - 1));
                let gap = plus_offset::<F>(
                    Vec4::<F>::new(F::new(0.0)),
                    exponents::add(own, exponents::minus(base)),
                );
                addend[lane] = select(exponents::is_empty(own), never::<F>(), gap[0]);
            }
            #[unroll]
            for i in 0..comptime!(self.shape.tile) {
                self.offsets[i] = exponents::add(self.offsets[i], base);
            }
        }
        self.settle(seat, addend, busy, 1usize);
    }

    /// A vec4 of the factor as the product takes it.
    fn prepared(&self, value: Vec4<F>) -> Vec4<F> {
        if comptime!(self.shape.semiring == Semiring::Log) {
            exp::<F>(value - Vec4::<F>::new(self.level))
        } else {
            value
        }
    }

    /// The same, of row `4 × band + k`, from wherever is nearest.
    pub fn operand<S: Float, N: Size>(
        &self,
        seat: &Seat,
        source: &Source<S, N>,
        factor: &Factor,
        band: usize,
        #[comptime] k: usize,
        vec4: usize,
    ) -> Vec4<F> {
        if comptime!(self.shape.staged) {
            self.stage[seat.in_band(band, k, vec4, comptime!(self.shape.stage_pitch()))]
        } else {
            self.prepared(factor_vec4::<F, S, N>(source, factor, band * 4 + k, vec4))
        }
    }

    /// Starts to read the factor that will be shared next, and does not wait for it.
    pub fn request<S: Float, N: Size>(
        &mut self,
        seat: &Seat,
        source: &Source<S, N>,
        factor: &Factor,
    ) {
        let shape = comptime!(self.shape);
        let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
        if source.is_stored(factor) && self.staged != factor.base + 1 {
            if comptime!(shape.semiring == Semiring::Log && !source.layout.scaled) {
                #[unroll]
                for guess in 0..GUESSES {
                    let at = comptime!(guess * (size - 1) / (GUESSES - 1)).runtime();
                    self.guesses[guess] = source.entry::<F>(factor, at, at);
                }
            }
            if comptime!(shape.reads_ahead()) && seat.lane < vec4s * vec4s {
                #[unroll]
                for k in 0..comptime!(size.min(4)) {
                    let value = source.nearest_vec4(factor, seat.group * 4 + k, seat.vec4);
                    self.piece[k] = Vec4::<F>::cast_from(value);
                }
            }
        }
    }

    /// Puts the rows and the stored factor that was requested where the panel's units can read them,
    /// after a barrier.
    pub fn share<S: Float, N: Size>(
        &mut self,
        seat: &Seat,
        source: &Source<S, N>,
        factor: &Factor,
    ) {
        let shape = comptime!(self.shape);
        let (size, vec4s) = (shape.size, comptime!(shape.vec4s()));
        let (logs, pitch) =
            (comptime!(shape.semiring == Semiring::Log), comptime!(shape.stage_pitch()));
        if self.staged != factor.base + 1 {
            self.staged = factor.base + 1;
            if comptime!(logs && !source.layout.scaled) {
                let mut largest = never::<F>();
                #[unroll]
                for guess in 0..GUESSES {
                    largest = max(largest, self.guesses[guess]);
                }
                self.level = select(magnitude::<F>(largest) < MASK, largest, F::new(0.0));
            }
            if comptime!(shape.reads_ahead()) {
                if seat.lane < vec4s * vec4s {
                    #[unroll]
                    for k in 0..comptime!(size.min(4)) {
                        let row = seat.group * 4 + k;
                        let value = inside_factor::<F>(self.piece[k], row, seat.vec4, size);
                        self.stage[seat.place(row, seat.vec4, pitch)] = self.prepared(value);
                    }
                }
            } else if comptime!(shape.staged) {
                let pieces = select(seat.lane < shape.lanes, comptime!(vec4s * vec4s), 0usize);
                for piece in range_stepped(seat.lane, pieces, shape.lanes) {
                    #[unroll]
                    for k in 0..comptime!(size.min(4)) {
                        let (row, vec4) = (piece / vec4s * 4 + k, piece % vec4s);
                        let value = factor_vec4::<F, S, N>(source, factor, row, vec4);
                        self.stage[seat.place(row, vec4, pitch)] = self.prepared(value);
                    }
                }
            }
        }
        if seat.owner {
            #[unroll]
            for i in 0..shape.tile {
                self.logs[seat.at(i, seat.vec4)] = self.values[i];
                if logs {
                    self.weights[seat.at(i, seat.vec4)] = exp::<F>(self.values[i]);
                }
            }
        }
    }
}
