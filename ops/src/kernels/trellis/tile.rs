//! A few positions of each of a cube's runs, in shared memory.

use super::{TrellisMap, TrellisShape};
use crate::kernels::common::prelude::*;
use crate::kernels::indices::Integers;
use crate::kernels::log::numbers::is_nan;
use crate::spec::{ABSENT, OPENING};

/// The role of a position that takes the transition and then its weights. One that is [`OMITTED`] takes only
/// the weights, one that is [`UNUSED`] takes nothing, and one that is [`BAD`] spoils its chain.
pub const MOVING: u32 = 0;

/// What a caller says of each position.
#[derive(CubeLaunch, CubeType)]
pub struct Sequences<F: Float, I: Int, L: Int> {
    /// A row for each position, or for each symbol.
    pub weights: Strided<F>,
    pub symbols: Optional<Integers<I>>,
    pub lengths: Optional<Integers<L>>,
    pub mask: Optional<Integers<i32>>,
    /// The role of position 0, unless the mask or the length gives it another.
    pub first_role: u32,
}

#[cube]
impl<F: Float, I: Int, L: Int> Sequences<F, I, L> {
    /// A position's role, if its symbol and its weights are good.
    fn role(&self, chain: usize, position: usize) -> u32 {
        let mut role = select(position == 0, self.first_role, MOVING);
        #[comptime]
        if let Optional::Some(mask) = &self.mask {
            let (given, _) = mask.get(chain, position);
            role = select(given == ABSENT, UNUSED, select(given == OPENING, OMITTED, role));
        }
        #[comptime]
        if let Optional::Some(lengths) = &self.lengths {
            let (length, inside) = lengths.get(chain, 0usize);
            role = select(inside, select(position < length as usize, role, UNUSED), BAD);
        }
        role
    }
}

/// Whether a logarithm is NaN or +∞, either of which makes its chain's result NaN.
#[cube]
pub fn spoils<F: Float>(x: F) -> bool {
    is_nan::<F>(x) || (!is_finite::<F>(x) && x > F::new(0.0))
}

/// A row and a role for each position. A barrier must come before and after each fetch, in which all units take part.
#[derive(CubeType)]
pub struct Tile<F: Float> {
    pub rows: SharedMemory<F>,
    pub roles: SharedMemory<u32>,
}

#[cube]
impl<F: Float> Tile<F> {
    pub fn new(#[comptime] shape: TrellisShape) -> Tile<F> {
        Tile::<F> {
            rows: SharedMemory::new(comptime!(shape.runs * shape.pitch(shape.size))),
            roles: SharedMemory::new(comptime!(shape.runs * shape.pitch(1))),
        }
    }

    /// Finds the roles of a tile, and if it is `weighted` takes the weights as its rows.
    pub fn fetch<I: Int, L: Int>(
        &mut self,
        map: &TrellisMap,
        sequences: &Sequences<F, I, L>,
        tile: usize,
        #[comptime] weighted: bool,
    ) {
        let (shape, size) = (comptime!(map.shape), comptime!(map.shape.size));
        let turns = comptime!(shape.turns(1));
        let mut roles = Array::<u32>::new(turns);
        let mut weights = Array::<F>::new(comptime!(turns * size));
        #[unroll]
        for turn in 0..turns {
            let item = map.item(tile, turn, 1usize);
            let role = sequences.role(item.chain, item.offset);
            let mut good = true;
            if weighted {
                let mut entry = item.offset;
                #[comptime]
                if let Optional::Some(symbols) = &sequences.symbols {
                    let (symbol, inside) = symbols.get(item.chain, item.offset);
                    entry = select(inside, symbol, 0u32) as usize;
                    good = inside;
                }
                let start = sequences.weights.start(item.chain, entry);
                #[unroll]
                for state in 0..size {
                    let weight = sequences.weights.values[start + state * sequences.weights.column];
                    good = good && !spoils::<F>(weight);
                    weights[turn * size + state] = weight;
                }
            }
            roles[turn] = select(good || role == UNUSED, role, BAD);
        }
        #[unroll]
        for turn in 0..turns {
            let item = map.item(tile, turn, 1usize);
            if item.fits {
                self.roles[item.place * comptime!(shape.pitch(1)) + item.within] = roles[turn];
                if weighted {
                    let first =
                        near(item.place * comptime!(shape.pitch(size)) + item.within * size);
                    #[unroll]
                    for state in 0..size {
                        self.rows[first + state] = weights[turn * size + state];
                    }
                }
            }
        }
    }

    /// The row of this unit's `nth` position, with zeros past its end.
    pub fn get(&self, map: &TrellisMap, nth: usize) -> Vec4s<F> {
        let (size, vec4s) = (comptime!(map.shape.size), comptime!(map.shape.vec4s()));
        let (first, mut row) = (map.at(nth, size), Vec4s::<F>::new(vec4s));
        #[unroll]
        for vec4 in 0..vec4s {
            let mut value = Vec4::<F>::new(F::new(0.0));
            #[unroll]
            for lane in 0..comptime!((size - 4 * vec4).min(4)) {
                value[lane] = self.rows[first + comptime!(4 * vec4 + lane)];
            }
            row[vec4] = value;
        }
        row
    }

    /// Replaces that row.
    pub fn set(&mut self, map: &TrellisMap, nth: usize, row: &Vec4s<F>) {
        let size = comptime!(map.shape.size);
        let first = map.at(nth, size);
        #[unroll]
        for state in 0..size {
            self.rows[first + state] = entry::<F>(row, state);
        }
    }
}

/// One entry of a row in registers.
#[cube]
pub fn entry<F: Numeric>(row: &Array<Vec4<F>>, #[comptime] state: usize) -> F {
    row[comptime!(state / 4)][comptime!(state % 4)]
}
