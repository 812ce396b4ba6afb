//! The tiles in shared memory through which movers and walkers pass their work. There are two of each kind, so that one
//! is filled while the other is used. `StagedShape::shared_bytes` adds them up.

use super::StagedShape;
use crate::kernels::common::prelude::*;

/// A unit's chain, and its part in that chain's tiles.
#[derive(CubeType)]
pub struct Seat {
    /// A spare unit has the last chain, and only waits at the barriers.
    pub chain: usize,
    pub is_spare: bool,
    /// Whether it is a walker's twin.
    pub is_twin: bool,
    pub tiles: usize,
    /// The steps of the identity that come before the chain's own. Where there are twins, they make the tiles the
    /// same as those of the pass that left the checkpoints.
    pub lead: usize,
    /// The movers of the chain, and which of them this is.
    team: usize,
    rank: usize,
    /// The chain's first slot in a tile.
    first: usize,
    #[cube(comptime)]
    pub shape: StagedShape,
}

#[cube]
impl Seat {
    pub fn new(
        runs: &RunLayout,
        team: usize,
        #[comptime] twins: bool,
        #[comptime] shape: StagedShape,
    ) -> Seat {
        let (unit, in_cube, span) = (UNIT_POS as usize, shape.movers / team, team * shape.depth);
        let is_twin = twins && unit >= shape.movers + in_cube;
        let walker = unit - shape.movers - select(is_twin, in_cube, 0usize);
        let nth = select(unit < shape.movers, unit / team, walker);
        let (chain, tiles) = (CUBE_POS * in_cube + nth, (runs.steps - 1) / span + 1);
        Seat {
            chain: min(chain, runs.chains - 1),
            is_spare: nth >= in_cube || chain >= runs.chains,
            is_twin,
            tiles,
            lead: (tiles * span - runs.steps) * comptime!(usize::from(twins)),
            team,
            rank: unit % team,
            first: nth * (span + 1),
            shape,
        }
    }

    /// The steps of a chain in one tile.
    pub fn span(&self) -> usize {
        self.team * comptime!(self.shape.depth)
    }

    /// The step at a `place` in a `tile`. One of the lead wraps round, so it too is past the chain's last.
    pub fn step(&self, tile: usize, place: usize) -> usize {
        tile * self.span() - self.lead + place
    }

    /// The chain's first slot in a `tile`.
    pub fn slot(&self, tile: usize) -> usize {
        near(tile % 2 * comptime!(self.shape.slots()) + self.first)
    }

    /// The twin's first slot in a `tile`.
    pub fn twin_slot(&self, tile: usize) -> usize {
        comptime!(2 * self.shape.slots()) + self.slot(tile)
    }

    /// The twin's slot for the step at a `place` in a `tile`.
    pub fn mirror(&self, tile: usize, place: usize) -> usize {
        near(self.twin_slot(tile) + self.span() - 1 - place)
    }

    /// The `nth` of the items that this mover takes, when its team takes them in turn.
    pub fn turn(&self, nth: usize) -> usize {
        near(nth * self.team + self.rank)
    }
}

/// Each step's factor and bias.
#[derive(CubeType)]
pub struct Records<F: Float, K: Size> {
    vectors: SharedMemory<Vector<F, K>>,
    #[cube(comptime)]
    pub adding: bool,
    #[cube(comptime)]
    pub shape: StagedShape,
}

#[cube]
impl<F: Float, K: Size> Records<F, K> {
    pub fn new(
        #[comptime] tiles: usize,
        #[comptime] adding: bool,
        #[comptime] shape: StagedShape,
    ) -> Records<F, K> {
        let vectors = SharedMemory::new(comptime!(tiles * shape.slots() * shape.pitch(adding)));
        Records::<F, K> { vectors, adding, shape }
    }

    /// Stores the `nth` record among some `values`, with its factor `transposed` or not.
    pub fn put(
        &mut self,
        slot: usize,
        values: &Array<F>,
        #[comptime] nth: usize,
        #[comptime] transposed: bool,
    ) {
        let size = comptime!(self.shape.size);
        let (len, width) = (comptime!(self.shape.record(self.adding)), K::value());
        #[unroll]
        for part in 0..comptime!(len.div_ceil(width)) {
            let mut vector = Vector::<F, K>::empty();
            #[unroll]
            for lane in 0..width {
                let at = comptime!((part * width + lane).min(len - 1));
                let from = comptime!(if transposed && at < size * size {
                    at % size * size + at / size
                } else {
                    at
                });
                let value = values[nth * len + from];
                if comptime!(width == 1) {
                    vector = Vector::<F, K>::cast_from(value);
                } else {
                    vector[lane] = value;
                }
            }
            self.vectors[near(slot * comptime!(self.shape.pitch(self.adding))) + part] = vector;
        }
    }

    /// Reads `count` records from a `slot` on.
    pub fn get(&self, slot: usize, #[comptime] count: usize) -> Array<F> {
        let (len, width) = (comptime!(self.shape.record(self.adding)), K::value());
        let pitch = comptime!(self.shape.pitch(self.adding));
        let mut values = Array::<F>::new(comptime!(count * len));
        let first = near(slot * pitch);
        #[unroll]
        for nth in 0..count {
            #[unroll]
            for part in 0..comptime!(len.div_ceil(width)) {
                let vector = self.vectors[first + comptime!(nth * pitch + part)];
                #[unroll]
                for lane in 0..comptime!((len - part * width).min(width)) {
                    let at = comptime!(nth * len + part * width + lane);
                    values[at] =
                        if comptime!(width == 1) { F::cast_from(vector) } else { vector[lane] };
                }
            }
        }
        values
    }
}

/// A row for each slot, which is worth its entries times two to its exponent. If there are no tiles of them,
/// they are not stored.
#[derive(CubeType)]
pub struct Rows<F: Float> {
    entries: SharedMemory<F>,
    pub exponents: SharedMemory<Exponent>,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    kept: bool,
}

#[cube]
impl<F: Float> Rows<F> {
    pub fn new(#[comptime] tiles: usize, #[comptime] shape: StagedShape) -> Rows<F> {
        let (size, slots) = (shape.size, comptime!((tiles * shape.slots()).max(1)));
        let entries = SharedMemory::<F>::new(comptime!(slots * (size | 1)));
        Rows::<F> { entries, exponents: SharedMemory::new(slots), size, kept: comptime!(tiles > 0) }
    }

    /// Stores the `nth` row among some `entries`.
    pub fn put(
        &mut self,
        slot: usize,
        entries: &Array<F>,
        #[comptime] nth: usize,
        exponent: Exponent,
    ) {
        if comptime!(self.kept) {
            let size = comptime!(self.size);
            self.exponents[slot] = exponent;
            #[unroll]
            for column in 0..size {
                self.entries[slot * comptime!(size | 1) + column] = entries[nth * size + column];
            }
        }
    }

    pub fn entry(&self, slot: usize, column: usize) -> F {
        self.entries[slot * comptime!(self.size | 1) + column]
    }
}
