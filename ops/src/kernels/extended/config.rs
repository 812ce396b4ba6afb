//! The launch shape of the extended kernels, and their constants.

use crate::kernels::common::{PLANE, TILE_UNITS};
use crate::spec::{Error, Limits, Problem, Scalar, Semiring, Step};

/// The extended family's constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ExtendedParams {
    /// The most steps that a repair takes in order with no partial products. That needs one launch,
    /// and a step takes about a microsecond.
    pub loop_steps: usize,
    /// The cubes that fill one multiprocessor.
    pub resident: usize,
    /// The scratch from which a call waits to learn whether it needs a repair, rather than allocate
    /// that much for nothing. A call that large takes far longer than the wait.
    pub waiting_bytes: u64,
    /// A list of `multi_dot` is multiplied only with care if no product has more multiply-adds than this. Each then takes
    /// one launch for the quick arithmetic's three, and by a count of its instructions about as long as those.
    pub small_product: u64,
}

impl Default for ExtendedParams {
    fn default() -> Self {
        Self { loop_steps: 1 << 10, resident: 16, waiting_bytes: 64 << 20, small_product: 1 << 22 }
    }
}

/// One cube holds one row, and its units share the columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ExtendedShape {
    /// The size of a factor.
    pub size: usize,
    pub units: usize,
    pub semiring: Semiring,
    /// The type to compute in.
    pub wide: Scalar,
    /// Whether that has over twice the digits of the type that the quick kernels compute in.
    pub widened: bool,
}

impl ExtendedShape {
    /// The shape in the widest type whose row fits a cube.
    pub(crate) fn choose(problem: &Problem, limits: &Limits) -> Result<Self, Error> {
        let &Problem { size, semiring, scalar, .. } = problem;
        let units = size.next_multiple_of(PLANE).min(TILE_UNITS).min(limits.units);
        let shape = |wide| Self { size, units, semiring, wide, widened: wide != scalar };
        let fits = |shape: &Self| shape.shared_bytes() <= limits.shared_bytes;
        let widest = shape(if limits.f64 { Scalar::F64 } else { scalar });
        let refuse = |what, bytes: usize, limit: usize| {
            Err(Error::TooLarge { what, bytes: bytes as u128, limit: limit as u64 })
        };
        match [widest, shape(scalar)].into_iter().find(fits) {
            Some(shape) if 2 * shape.loops_per_step() <= limits.loops => Ok(shape),
            Some(_) => Err(Error::device("a software adapter cannot repair a chain of this size")),
            None => {
                let bytes = shape(scalar).shared_bytes();
                refuse("row that a repair keeps in shared memory", bytes, limits.shared_bytes)
            }
        }
    }

    /// The columns that one unit takes.
    pub fn columns(&self) -> usize {
        self.size.div_ceil(self.units)
    }

    pub fn is_real(&self) -> bool {
        self.semiring == Semiring::Real
    }

    pub fn is_max_plus(&self) -> bool {
        self.semiring == Semiring::MaxPlus
    }

    /// One step of a state of `rows` rows.
    pub(crate) fn step(&self, rows: usize) -> Step {
        Step::new([rows, self.size], self.wide, self.semiring).extended()
    }

    /// A row with its exponents, and a signal. A backward pass of logarithms adds a ratio and a
    /// pointer for each entry.
    fn shared_bytes(&self) -> usize {
        let backward = if self.is_real() { 0 } else { self.wide.bytes() + 4 };
        self.size * (self.wide.bytes() + 8 + backward) + 64
    }

    /// The most loop iterations that a unit makes for one step. A real step may follow a jump that
    /// was given up, and may go over its terms twice. Logarithms go over theirs up to three times.
    pub(crate) fn loops_per_step(&self) -> usize {
        self.columns() * (self.size + 1) * 3 + 4
    }

    /// How far an entry's terms may cancel in a jump through a partial product.
    ///
    /// A jump errs by about that factor more than the steps that it stands for. f64 has 29 bits more
    /// than f32, so there it then errs by half what the plain loop does. With no wider type, the limit
    /// must be below what a second-order filter reaches: at 18, one errs by 100 times the loop.
    pub(crate) fn cancellation(&self) -> f32 {
        if self.widened { (1u32 << 28) as f32 } else { 8.0 }
    }
}
