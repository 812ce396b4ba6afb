//! Where a fold's factors come from: a stack, or a table and codes, at any strides.

use cubecl::prelude::*;

use super::Quad;
use super::wide::{self, Wide};

/// What a kernel knows about its source when it is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    /// The side of a factor.
    pub size: usize,
    /// Steps name their factors through `codes`.
    pub coded: bool,
    /// The factors are dense, with an exponent for each row.
    pub scaled: bool,
    /// The row and column strides, where the kernel is specialised on them.
    pub strides: Option<(usize, usize)>,
    /// Entries of a column are closer in memory than entries of a row.
    pub by_column: bool,
}

impl Form {
    /// The offset of a factor's entry, given its row-major number.
    fn place(&self, entry: usize) -> usize {
        let (down, across) = self.strides.expect("vectors come with strides");
        entry / self.size * down + entry % self.size * across
    }
}

/// Maps a chain's number to an offset, over any batch axes, innermost first.
#[derive(CubeLaunch, CubeType)]
pub struct Batch {
    /// The number, in the whole batch, of the launch's chain 0.
    pub first: usize,
    pub sizes: Sequence<usize>,
    pub strides: Sequence<usize>,
}

#[cube]
impl Batch {
    pub fn offset(&self, chain: usize) -> usize {
        let inner = comptime!(self.sizes.len() - 1);
        let mut rest = self.first + chain;
        let mut offset = 0usize;
        #[unroll]
        for axis in 0..inner {
            offset += rest % self.sizes[axis] * self.strides[axis];
            rest /= self.sizes[axis];
        }
        offset + rest * self.strides[inner]
    }
}

/// How a pass cuts each chain into runs.
#[derive(CubeLaunch, CubeType)]
pub struct Runs {
    pub chains: usize,
    /// The steps in a chain.
    pub steps: usize,
    /// The steps in every run but the last.
    pub length: usize,
    /// The runs in a chain.
    pub count: usize,
}

/// The factors of a batch of chains. Offsets and strides count scalars.
#[derive(CubeLaunch, CubeType)]
pub struct Source<S: Float, N: Size> {
    pub values: Array<Vector<S, N>>,
    /// One for each row of `values`, if the form is scaled.
    pub exponents: Array<Wide>,
    /// `[chains, steps]`, if the form is coded. A code past the table marks a bad index.
    pub codes: Array<u32>,
    pub batch: Batch,
    pub offset: usize,
    /// The matrices in a table.
    pub entries: u32,
    pub step: usize,
    pub row: usize,
    pub column: usize,
    #[cube(comptime)]
    pub form: Form,
}

#[cube]
impl<S: Float, N: Size> Source<S, N> {
    /// Where a chain's stack or table starts.
    pub fn origin(&self, chain: usize) -> usize {
        self.offset + self.batch.offset(chain)
    }

    /// Where the factor of a step starts, and whether its index was bad. A bad index reads entry 0.
    pub fn locate(&self, runs: &Runs, chain: usize, origin: usize, step: usize) -> (usize, bool) {
        let mut entry = step;
        let mut bad = false;
        if comptime!(self.form.coded) {
            let code = self.codes[chain * runs.steps + step];
            bad = code >= self.entries;
            entry = select(bad, 0u32, code) as usize;
        }
        (origin + entry * self.step, bad)
    }

    /// The exponent of a row of the factor at `base`.
    pub fn exponent(&self, base: usize, row: usize) -> Wide {
        if comptime!(self.form.scaled) {
            self.exponents[base / comptime!(self.form.size) + row]
        } else {
            wide::zero()
        }
    }

    /// Reads the whole factor at `base` into `out`, row-major from `at`. With vectors, the form must
    /// hold the strides.
    pub fn whole<F: Float>(&self, base: usize, out: &mut Array<F>, #[comptime] at: usize) {
        let size = comptime!(self.form.size);
        let width = N::value();
        if comptime!(width == 1) {
            #[unroll]
            for entry in 0..size * size {
                let place = entry / size * self.row + entry % size * self.column;
                out[at + entry] = self.scalar::<F>(base + place);
            }
        } else {
            // Each vector is named once; read lane by lane, it would compile to scalar loads.
            let vectors = comptime!(self.form.place(size * size - 1) / width + 1);
            #[unroll]
            for index in 0..vectors {
                if comptime!((0..size * size).any(|entry| self.form.place(entry) / width == index))
                {
                    let vector = self.values[base / width + index];
                    #[unroll]
                    for entry in 0..size * size {
                        let place = comptime!(self.form.place(entry));
                        if comptime!(place / width == index) {
                            out[at + entry] = F::cast_from(vector[comptime!(place % width)]);
                        }
                    }
                }
            }
        }
    }

    /// The scalar at any offset.
    pub fn scalar<F: Float>(&self, at: usize) -> F {
        let width = N::value();
        if comptime!(width == 1) {
            F::cast_from(self.values[at])
        } else {
            // Indexing a vector at run time would move it out of the registers.
            let vector = self.values[at / width];
            let mut value = vector[0];
            #[unroll]
            for lane in 1..width {
                value = select(at % width == lane, vector[lane], value);
            }
            F::cast_from(value)
        }
    }

    /// Columns `4 × quad ..` of a row of the factor at `base`, and zero outside the factor. With
    /// vectors, columns are adjacent and rows are aligned.
    pub fn quad<F: Float>(&self, base: usize, row: usize, quad: usize) -> Quad<F> {
        let size = comptime!(self.form.size);
        let width = N::value();
        let whole = comptime!(size % 4 == 0);
        let mut value = Quad::<F>::new(F::new(0.0));
        if row < size && quad * 4 < size {
            let start = base + row * self.row;
            if comptime!(width == 4) {
                let vector = self.values[start / 4 + quad];
                #[unroll]
                for lane in 0..4usize {
                    let entry = F::cast_from(vector[lane]);
                    if comptime!(whole) {
                        value[lane] = entry;
                    } else {
                        // A row's padding may hold anything.
                        value[lane] = select(quad * 4 + lane < size, entry, F::new(0.0));
                    }
                }
            } else {
                #[unroll]
                for lane in 0..4usize {
                    if whole || quad * 4 + lane < size {
                        value[lane] = self.scalar::<F>(start + (quad * 4 + lane) * self.column);
                    }
                }
            }
        }
        value
    }
}
