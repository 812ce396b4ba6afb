//! Taking a stream's state through one block of factors.
//!
//! On a device a block is multiplied from the identity, so that it need not wait for the state. Where
//! the block's factors cancel, or the state times their product does, the product errs as a plain loop
//! from the state would not. The state's rows then go through the block's factors themselves.
//!
//! A backend with no queue to keep full takes each block from the true state.

use core::ops::Range;

use burn::tensor::{DType, Tensor, TensorData};
use burn_chain_ops::{ChainSpec, Factors, Indices, Options, Yield};

use crate::api::partial::join::{rescaled, times};
use crate::api::partial::{ComputedIn, Partial};
use crate::op::{ChainBackend, Finished, Running, Spec};
use crate::types::host::Extended;
use crate::types::host::matmul::identity;
use crate::types::host::number::extent;
use crate::types::host::rational::{is_rational, may_cancel};
use crate::types::{Precision, REPAIR_LOG, Result, Side, accumulator};

/// A join may lose this many bits beyond the `√d` that random signs cost. Its error is then within
/// about eight times the block's own. Second-order filters lose 3 to 6 bits, orthogonal factors
/// none, and random ones more than this in one join of about twenty.
const MOST_LOST_BITS: f64 = 3.0;
/// A join whose terms do not cancel at all may seem to lose this many bits.
const NO_LOSS: f64 = 1.0 / (1 << 20) as f64;
/// After a block of more factors than this, a join may lose a bit more for each time that they are quadrupled. The
/// joins within the block have shown that its chain does not keep cancelling, and some lost far more by chance.
const LONG: usize = 1 << 14;
/// The most factors that a cut is moved by. A random chain of size 100 forgets a chance
/// cancellation in a few hundred.
const MOST_MOVED: usize = 1023;
/// A cut is moved by at most one part in this many of its block.
const MOVED_SHARE: usize = 8;
/// A block of so few factors may be one fold, in which a device does not look for cancellation.
const UNCHECKED: usize = 8;
/// The op's exponents are sure to reach an entry this many bits below its row's largest.
const MOST_DEPTH: u64 = 1 << 56;

/// A block's factors, which are kept until its product has been joined.
pub struct Block<B: ChainBackend> {
    /// The factors, or their table.
    pub matrices: Tensor<B, 3>,
    pub indices: Option<Indices>,
    pub side: Side,
    pub precision: Precision,
}

impl<B: ChainBackend> Block<B> {
    fn len(&self) -> usize {
        self.indices.as_ref().map_or(self.matrices.dims()[0], Indices::len)
    }

    /// Starts on the block's product.
    pub fn start(&self) -> Result<Running> {
        B::chain_block(self.spec(0..self.len()))
    }

    /// `done` followed by this block, whose `product` is transposed on the left.
    pub fn join(&self, done: &Partial, product: Finished) -> Result<Partial> {
        if done.is_identity() {
            return self.advance(done, &product.rows);
        }
        let state = done.rows();
        if product.cancelled {
            log::info!(
                target: REPAIR_LOG,
                "repaired 1 chain for cancellation: a stream's block of {} factors cancels, so it is \
                 done again from the true state",
                self.len(),
            );
        }
        let is_doubtful = product.cancelled || self.len() <= UNCHECKED;
        let rows = match is_doubtful && depth(&state) <= MOST_DEPTH {
            true => self.fold(&state, 0..self.len())?,
            false => self.after(&state, &product.rows)?,
        };
        self.advance(done, &rows)
    }

    /// `done` followed by this block, as one call from the true state.
    pub fn apply(&self, done: &Partial) -> Result<Partial> {
        let state = done.rows();
        if done.is_identity() || depth(&state) > MOST_DEPTH {
            return self.join(done, self.start()?()?);
        }
        let rows = match done.is_vector() || !self.is_plain(&state) {
            true => self.fold(&state, 0..self.len())?,
            false => self.led_by(&state)?,
        };
        self.advance(done, &rows)
    }

    /// Whether each entry of a state is a normal float, once its row's exponent is taken out.
    fn is_plain(&self, state: &Extended<f64>) -> bool {
        let is_double = accumulator(self.matrices.dtype()) == DType::F64;
        depth(state) <= if is_double { f64::MIN_EXP } else { f32::MIN_EXP }.unsigned_abs().into()
    }

    /// The product of a plain, square `state` and this block. The state becomes a first factor, and the identity a
    /// second, so that the runs still cut the block at even positions.
    fn led_by(&self, state: &Extended<f64>) -> Result<Extended<f64>> {
        let (size, tops) = (state.size, state.to_rows().exponents);
        let rows: Vec<f64> = rescaled(state, |row| -i128::from(tops[row]))?.plain().collect();
        let place =
            |at: usize| if self.side == Side::Left { at % size * size + at / size } else { at };
        let values = (0..size * size).map(|at| rows[place(at)]).chain(identity(size)).collect();

        let (dtype, device) = (accumulator(self.matrices.dtype()), self.matrices.device());
        let lead = Tensor::from_data(TensorData::new(values, [2, size, size]), (&device, dtype));
        let matrices = Tensor::cat(vec![lead, self.matrices.clone().cast(dtype)], 0);
        // The longer table may need wider indices.
        let moved = |indices: &Indices| {
            let own = indices.widened(0..indices.len()).into_iter().map(|index| index as u32 + 2);
            Indices::U32((0..2).chain(own).collect())
        };
        let led = Self { matrices, indices: self.indices.as_ref().map(moved), ..*self };
        rescaled(&led.start()?()?.rows, |row| tops[row].into())
    }

    fn advance(&self, done: &Partial, rows: &Extended<f64>) -> Result<Partial> {
        done.advanced(rows, self.len() as u64, ComputedIn::of(self.matrices.dtype()))
    }

    /// The rows of `state` after this block.
    fn after(&self, state: &Extended<f64>, product: &Extended<f64>) -> Result<Extended<f64>> {
        let length = self.len();
        let most = MOST_LOST_BITS + (state.size as f64 * length.div_ceil(LONG) as f64).log2() / 2.0;
        let joined = times(state, product)?;
        if joined.lost_bits <= allowed(state, product, most) {
            return Ok(joined.product);
        }
        log::info!(
            target: REPAIR_LOG,
            "repaired 1 chain for cancellation: a stream's join lost {:.1} bits, so its block of \
             {length} factors is done again from the true state",
            joined.lost_bits,
        );
        if length < MOVED_SHARE {
            return self.fold(state, 0..length);
        }
        // Most such joins are only an unlucky cut, and a product is much quicker than a fold. So the
        // cut is moved first, and by an odd count, to take it from between a factor and its inverse.
        let cut = (length / MOVED_SHARE).min(MOST_MOVED) | 1;
        let state = self.fold(state, 0..cut)?;
        let rest = B::chain_block(self.spec(cut..length))?()?;
        let joined = times(&state, &rest.rows)?;
        let holds = joined.lost_bits <= allowed(&state, &rest.rows, most) && !rest.cancelled;
        if holds { Ok(joined.product) } else { self.fold(&state, cut..length) }
    }

    /// Takes each row of `state` through some of the factors, as a batch of vectors.
    fn fold(&self, state: &Extended<f64>, positions: Range<usize>) -> Result<Extended<f64>> {
        let (rows, size, device) = (state.rows(), state.size, self.matrices.device());
        // A device's exponents have fewer bits than the host's, so each row's own stays here.
        let tops = state.to_rows().exponents;
        let start = rescaled(state, |row| -i128::from(tops[row]))?;
        // A start has the factors' type, and a state must not be rounded to half precision.
        let dtype = accumulator(self.matrices.dtype());
        let widened = |matrices| B::float_cast(matrices, dtype.into());
        let mut spec = self.spec(positions);
        if dtype != self.matrices.dtype() {
            spec = spec.map(widened, |indices| indices);
        }
        // A start whose entries are all normal floats needs no exponents, and so is an ordinary call.
        let values = if self.is_plain(state) {
            start.plain().collect()
        } else {
            let exponents = TensorData::new(start.stored_exponents().collect(), [rows, size, 2]);
            spec.start_exponents = Some(B::int_from_data(exponents, &device));
            start.mantissas
        };
        let values = TensorData::new(values, [rows, size]).convert_dtype(dtype);
        spec.start = Some(B::float_from_data(values, &device));
        spec.options = Options { batch: vec![rows], fast: false, ..spec.options };
        rescaled(&B::chain_block(spec)?()?.rows, |row| tops[row].into())
    }

    /// The scaled product of one or more of the factors.
    fn spec(&self, positions: Range<usize>) -> Spec<B> {
        let (matrices, length) = (self.matrices.clone().into_primitive().tensor(), positions.len());
        let factors = match &self.indices {
            Some(indices) => {
                let indices = TensorData::new(indices.widened(positions), [length]);
                let indices = B::int_from_data(indices, &self.matrices.device());
                Factors::Table { table: matrices, indices }
            }
            None if length == self.len() => Factors::Stack(matrices),
            None => Factors::Stack(B::chain_narrow(matrices, 0, positions)),
        };
        let (transposed, fast) = (self.side == Side::Left, self.precision == Precision::Fast);
        let product = Options::new(&[], length, self.matrices.dims()[2]);
        ChainSpec::of(factors, Options { transposed, fast, result: Yield::Scaled, ..product })
    }
}

/// The bits that `state · product` may lose: the `most`, unless the loop may keep one of the state's rows exactly.
fn allowed(state: &Extended<f64>, product: &Extended<f64>, most: f64) -> f64 {
    let is_kept = |row| is_rational(state.row(row));
    if may_cancel(state, product) && (0..state.rows()).any(is_kept) { NO_LOSS } else { most }
}

/// The most bits by which an entry's exponent lies below the largest in its row.
fn depth(state: &Extended<f64>) -> u64 {
    let extents = (0..state.rows()).filter_map(|row| extent(state.row(row)));
    extents.map(|(least, greatest)| greatest.abs_diff(least)).max().unwrap_or(0)
}
