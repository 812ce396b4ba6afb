//! Where a fold's factors come from: a stack, a table, or a transition and weights, at any strides.
//!
//! A code is a `u32` that names one step's factor, so that folds never read a caller's integers.
//! A code below [`DIAGONAL`] names a stored matrix: a table's entry, a word, or a position in a stack.

use super::prelude::*;

/// This plus a position names that position's diagonal matrix: of weights, or of powers of two.
pub const DIAGONAL: u32 = 1 << 31;
/// The identity, in place of the transition that a Markov chain's factor 0 lacks.
pub const OMITTED: u32 = u32::MAX - 2;
/// The identity, past a chain's length.
pub const UNUSED: u32 = u32::MAX - 1;
/// An index or a length was out of range.
pub const BAD: u32 = u32::MAX;

/// What a kernel knows about its source when it is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SourceLayout {
    /// The size of a factor.
    pub size: usize,
    /// Set if a factor is `[[re, im], [-im, re]]`, or if true `[[re, -im], [im, re]]`, with each
    /// part stored apart. The strides are then a part's.
    pub conjugated: Option<bool>,
    /// Steps name their factors through `codes`.
    pub coded: bool,
    /// Some codes stand for the identity or for a diagonal.
    pub sparse: bool,
    /// The factors are dense, with an exponent for each row.
    pub scaled: bool,
    /// The exponents are steps of their own, diagonal matrices of powers of two, and so the stored
    /// matrices may be read transposed. Such a layout is also coded, sparse and scaled.
    pub exponent_steps: bool,
    /// The row and column strides, where the kernel is specialised on them.
    pub strides: Option<(usize, usize)>,
    /// The factors follow each other with no gaps, and only every fourth starts a vector.
    pub packed: bool,
    /// Entries of a column are closer in memory than entries of a row.
    pub by_column: bool,
}

/// A step's factor.
#[derive(CubeType)]
pub struct Factor {
    /// Where it starts, in the values or in the weights.
    pub base: usize,
    pub code: u32,
}

#[cube]
impl Factor {
    pub fn set(&mut self, other: &Factor) {
        self.base = other.base;
        self.code = other.code;
    }

    /// This factor if `mine`, else `other`.
    pub fn or(&self, mine: bool, other: &Factor) -> Factor {
        let base = select(mine, self.base, other.base);
        Factor { base, code: select(mine, self.code, other.code) }
    }

    /// The stored matrix that its code names, or else 0.
    pub fn entry(&self) -> usize {
        select(self.code < DIAGONAL, self.code, 0u32) as usize
    }

    /// Whether its index or its chain's length was out of range.
    pub fn bad(&self) -> bool {
        self.code == BAD
    }
}

/// The factors of a batch of chains. Offsets and strides count scalars.
#[derive(CubeLaunch, CubeType)]
pub struct Source<S: Float, N: Size> {
    pub values: Array<Vector<S, N>>,
    /// The imaginary parts, if the values are the real ones.
    pub imaginary: Optional<Array<Vector<S, N>>>,
    /// One for each row of `values`, if the layout is scaled.
    pub exponents: Array<Exponent>,
    /// `[chains, steps]`, if the layout is coded.
    pub codes: Array<u32>,
    /// The diagonals of a Markov chain.
    pub weights: Optional<Strided<S>>,
    pub batch: Batch,
    pub offset: usize,
    pub step: isize,
    pub row: usize,
    pub column: usize,
    #[cube(comptime)]
    pub layout: SourceLayout,
}

#[cube]
impl<S: Float, N: Size> Source<S, N> {
    /// Where a chain's stack or table starts.
    pub fn origin(&self, chain: usize) -> usize {
        self.offset + self.batch.offset(chain)
    }

    /// The factor of a step. A bad one reads entry 0, or is the identity.
    pub fn locate(&self, runs: &RunLayout, chain: usize, origin: usize, step: usize) -> Factor {
        let mut entry = step;
        let mut code = 0u32;
        if comptime!(self.layout.coded) {
            code = self.codes[chain * runs.steps + step];
            entry = select(code < DIAGONAL, code, 0u32) as usize;
            if comptime!(self.layout.exponent_steps) {
                entry = select(code < OMITTED, code % DIAGONAL, 0u32) as usize;
            }
        }
        let mut base = origin + along(entry, self.step);
        #[comptime]
        if let Optional::Some(weights) = &self.weights {
            if code >= DIAGONAL {
                base = weights.start(chain, (code - DIAGONAL) as usize);
            }
        }
        Factor { base, code }
    }

    /// The diagonal or the identity that a code names.
    pub fn unstored(&self, chain: usize, code: u32) -> Factor {
        let mut base = 0usize;
        #[comptime]
        if let Optional::Some(weights) = &self.weights {
            base = weights.start(chain, (code - DIAGONAL) as usize);
        }
        Factor { base, code }
    }

    pub fn is_stored(&self, factor: &Factor) -> bool {
        comptime!(!self.layout.sparse) || factor.code < DIAGONAL
    }

    /// An entry on the diagonal of a real factor that is not stored.
    fn diagonal<F: Float>(&self, factor: &Factor, row: usize) -> F {
        if comptime!(self.layout.exponent_steps) {
            F::cast_from(!exponents::is_empty(self.exponent(factor, row)))
        } else {
            self.weight::<F>(factor, row, F::new(1.0))
        }
    }

    /// An entry of a diagonal of weights, in any semiring. The identity's entries are `one`.
    pub fn weight<F: Float>(&self, factor: &Factor, row: usize, one: F) -> F {
        let mut value = one;
        #[comptime]
        if let Optional::Some(weights) = &self.weights {
            if factor.code < OMITTED {
                value = F::cast_from(weights.values[factor.base + row * weights.column]);
            }
        }
        value
    }

    /// Any entry of a factor.
    pub fn entry<F: Float>(&self, factor: &Factor, row: usize, column: usize) -> F {
        let mut value = F::new(0.0);
        if self.is_stored(factor) {
            if comptime!(self.layout.conjugated.is_some()) {
                value = self.complex_entry::<F>(factor.base, row, column)
                    * complex::sign::<F>(row, column, comptime!(self.layout));
            } else {
                value = self.scalar::<F>(factor.base + row * self.row + column * self.column);
            }
        } else if row == column {
            value = self.diagonal::<F>(factor, row);
        }
        value
    }

    /// The exponent of a row of a factor.
    pub fn exponent(&self, factor: &Factor, row: usize) -> Exponent {
        if comptime!(self.layout.exponent_steps) {
            let own = self.exponents[factor.base / comptime!(self.layout.size) + row];
            let diagonal = factor.code >= DIAGONAL && factor.code < OMITTED;
            exponents::pick(diagonal, own, exponents::zero())
        } else if comptime!(self.layout.scaled) {
            self.exponents[factor.base / comptime!(self.layout.size) + row]
        } else {
            exponents::zero()
        }
    }

    /// Reads a whole factor into `out`, row-major from `at`.
    pub fn whole<F: Float>(&self, factor: &Factor, out: &mut Array<F>, #[comptime] at: usize) {
        let size = comptime!(self.layout.size);
        if self.is_stored(factor) {
            if comptime!(self.layout.conjugated.is_some()) {
                self.complex_whole::<F>(factor.base, out, at);
            } else {
                let at_base = (factor.base, self.row, self.column);
                let strides = comptime!(self.layout.strides);
                stored::square::<F, S, N>(&self.values, at_base, out, at, size, strides);
            }
        } else {
            #[unroll]
            for entry in 0..size * size {
                out[at + entry] = F::new(0.0);
            }
            #[unroll]
            for row in 0..size {
                out[at + row * size + row] = self.diagonal::<F>(factor, row);
            }
        }
    }

    /// Reads `count` packed factors from `base` on, which starts a vector. Those from `end` on may
    /// hold anything.
    pub fn packed<F: Float>(
        &self,
        base: usize,
        end: usize,
        out: &mut Array<F>,
        #[comptime] count: usize,
    ) {
        let (size, strides) = (comptime!(self.layout.size), comptime!(self.layout.strides));
        let area = comptime!(size * size);
        #[unroll]
        for index in 0..count * area / 4 {
            let vector = self.values[min(base / 4 + index, (end - 1) / 4)];
            #[unroll]
            for lane in 0..4usize {
                // Dense strides swap an entry's row and column or leave them, so they undo themselves.
                let at = comptime!(index * 4 + lane);
                let to =
                    comptime!(at / area * area + stored::entry_offset(size, strides, at % area));
                out[to] = F::cast_from(vector[lane]);
            }
        }
    }

    /// The stored value at an offset.
    pub fn scalar<F: Float>(&self, at: usize) -> F {
        stored::scalar::<F, S, N>(&self.values, at)
    }

    /// The stored vec4 that is nearest to `vec4` of `row`, with anything in its lanes past the row's
    /// end.
    pub fn nearest_vec4(&self, factor: &Factor, row: usize, vec4: usize) -> Vec4<S> {
        let size = comptime!(self.layout.size);
        let start = factor.base + min(row, size - 1) * self.row;
        let vec4 = min(vec4, comptime!((size - 1) / 4));
        let width = N::value();
        let mut value = Vec4::<S>::empty();
        if comptime!(width == 4) {
            let vector = self.values[start / 4 + vec4];
            #[unroll]
            for lane in 0..4usize {
                value[lane] = vector[lane];
            }
        } else {
            #[unroll]
            for lane in 0..4usize {
                value[lane] =
                    self.scalar::<S>(start + min(vec4 * 4 + lane, size - 1) * self.column);
            }
        }
        value
    }

    /// Columns `4 × vec4 ..` of a row of a factor, and zero outside the factor. With
    /// vectors, columns are adjacent and rows are aligned.
    pub fn vec4<F: Float>(&self, factor: &Factor, row: usize, vec4: usize) -> Vec4<F> {
        let layout = comptime!(self.layout);
        complex::signed::<F>(self.unsigned_vec4::<F>(factor, row, vec4), row, vec4, layout)
    }

    /// Those columns without a complex factor's signs. A prefetch leaves [`complex::signed()`]
    /// until later, since it would wait for the read.
    pub fn unsigned_vec4<F: Float>(&self, factor: &Factor, row: usize, vec4: usize) -> Vec4<F> {
        let size = comptime!(self.layout.size);
        let width = N::value();
        let whole = comptime!(size % 4 == 0);
        let mut value = Vec4::<F>::new(F::new(0.0));
        let inside = row < size && vec4 * 4 < size;
        if comptime!(self.layout.sparse) {
            if inside && !self.is_stored(factor) && row / 4 == vec4 {
                let entry = self.diagonal::<F>(factor, row);
                #[unroll]
                for lane in 0..4usize {
                    value[lane] = select(row % 4 == lane, entry, F::new(0.0));
                }
            }
        }
        if inside && self.is_stored(factor) {
            if comptime!(self.layout.conjugated.is_some()) {
                value = self.complex_vec4::<F>(factor.base, row, vec4);
            } else {
                let start = factor.base + row * self.row;
                if comptime!(width == 4) {
                    let vector = self.values[start / 4 + vec4];
                    #[unroll]
                    for lane in 0..4usize {
                        let entry = F::cast_from(vector[lane]);
                        if comptime!(whole) {
                            value[lane] = entry;
                        } else {
                            // A row's padding may hold anything.
                            value[lane] = select(vec4 * 4 + lane < size, entry, F::new(0.0));
                        }
                    }
                } else {
                    #[unroll]
                    for lane in 0..4usize {
                        if whole || vec4 * 4 + lane < size {
                            value[lane] = self.scalar::<F>(start + (vec4 * 4 + lane) * self.column);
                        }
                    }
                }
            }
        }
        value
    }
}
