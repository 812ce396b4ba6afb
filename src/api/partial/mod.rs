//! The product of part of a chain, on the host.

mod complex;
mod exact;
pub(crate) mod join;
mod logs;
mod loss;
#[cfg(feature = "mpi")]
mod ranks;
mod stored;

use burn::tensor::{DType, get_device_settings};

pub use complex::ComplexPartial;

use crate::api::scaled::Scaled;
use crate::op::ChainBackend;
use crate::types::host::number::Number;
use crate::types::host::{Extended, scaled};
use crate::types::{Side, accumulator};

/// The product of a stretch of a chain, held on the host in f64 with exponents of its own. It keeps
/// every entry, however far below the others it lies. After a stream's
/// [`start`](crate::ChainStream::start) it is a vector: one row, or one column with [`Side::Left`].
///
/// A stream goes on from it with [`resume`](crate::ChainStream::resume), and stretches that were
/// multiplied apart join with [`then`](Self::then). A `Partial` can be stored with any serde format,
/// and comes back bit for bit.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::{ChainStream, Partial, Side};
///
/// let table = Tensor::<Flex, 3>::from_data([[[1., 1.], [1., 0.]]], &Default::default());
/// let mut stream = ChainStream::indexed(table)?;
/// stream.push_indices(&[0; 5])?;
/// let saved = serde_json::to_string(&stream.partial()?)?;
///
/// let five: Partial = serde_json::from_str(&saved)?;
/// let ten = five.then(&five)?;
/// assert_eq!((ten.factors(), ten.size(), ten.side()), (10, 2, Side::Right));
/// assert_eq!(ten.mantissa()[0] * 2f64.powi(ten.exponents()[0] as i32), 89.0);
///
/// let plain = ten.to_scaled::<Flex>(&Default::default()).to_tensor();
/// assert_eq!(plain.into_data().to_vec::<f32>().unwrap(), [89., 55., 55., 34.]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, serde::Serialize)]
#[serde(into = "stored::Stored")]
pub struct Partial {
    factors: u64,
    side: Side,
    computed_in: ComputedIn,
    mantissa: Vec<f64>,
    exponents: Vec<i64>,
    /// The entries that are too small for a normal f64 in `mantissa`, by rising offset in it.
    faint: Vec<(usize, Number<f64>)>,
}

/// The type that a stretch was multiplied in. That of two stretches together is the lesser.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ComputedIn {
    F32,
    /// There were no factors, or the stored form did not say.
    Unknown,
    F64,
}

impl ComputedIn {
    const ALL: [Self; 3] = [Self::F32, Self::Unknown, Self::F64];

    /// The type that factors of `dtype` are multiplied in.
    pub fn of(dtype: DType) -> Self {
        if accumulator(dtype) == DType::F64 { Self::F64 } else { Self::F32 }
    }
}

/// Products are equal if their counts, sides and entries are, whatever they were computed in.
impl PartialEq for Partial {
    fn eq(&self, other: &Self) -> bool {
        (self.factors, self.side, &self.mantissa, &self.exponents, &self.faint)
            == (other.factors, other.side, &other.mantissa, &other.exponents, &other.faint)
    }
}

impl Partial {
    /// Makes a product of rows that are transposed on the left.
    fn new(rows: &Extended<f64>, factors: u64, side: Side, computed_in: ComputedIn) -> Self {
        let (view, size) = (rows.to_rows(), rows.size);
        let offsets = (0..rows.mantissas.len()).map(|at| oriented(at, rows.rows(), side));
        let is_faint = |at: usize| {
            let below = |own: i64| own.saturating_sub(view.exponents[at / size]);
            rows.at(at).scale().is_some_and(|own| below(own) < f64::MIN_EXP.into())
        };
        let faint = offsets.clone().enumerate().filter(|&(_, at)| is_faint(at));
        let faint = faint.map(|(offset, at)| (offset, rows.at(at))).collect();
        let mantissa = offsets.map(|at| view.values[at]).collect();
        Self { factors, side, computed_in, mantissa, exponents: view.exponents, faint }
    }

    /// The product of no factors.
    pub(crate) fn identity(size: usize, side: Side) -> Self {
        Self::new(&Extended::identity(size), 0, side, ComputedIn::Unknown)
    }

    /// A vector that has met no factors.
    pub(crate) fn vector(entries: &[f64], side: Side) -> Self {
        let row = Extended::from_plain(entries, 0, entries.len());
        Self::new(&row, 0, side, ComputedIn::Unknown)
    }

    /// Sets the side on which an identity or a vector will meet its factors. The layout of neither
    /// depends on that.
    pub(crate) fn facing(self, side: Side) -> Self {
        debug_assert_eq!(self.factors, 0);
        Self { side, ..self }
    }

    /// Whether it has fewer rows than a factor. At size 1 a vector is a matrix too, and counts as one.
    pub(crate) fn is_vector(&self) -> bool {
        self.exponents.len() < self.size()
    }

    /// Whether it is the product of no factors, with no start.
    pub(crate) fn is_identity(&self) -> bool {
        self.factors == 0 && !self.is_vector() && *self == Self::identity(self.size(), self.side)
    }

    /// The offset in `mantissa` of each entry of the rows, which are transposed on the left.
    fn offsets(&self) -> impl Iterator<Item = usize> {
        (0..self.mantissa.len()).map(|at| oriented(at, self.exponents.len(), self.side))
    }

    /// The power of two that multiplies the mantissa at an offset.
    fn exponent_at(&self, offset: usize) -> i64 {
        self.exponents[oriented(offset, self.exponents.len(), self.side) / self.size()]
    }

    /// Every entry in full, row-major.
    fn numbers(&self) -> Vec<Number<f64>> {
        let by_row = |(at, &mantissa)| Number::new(mantissa, self.exponent_at(at));
        let mut numbers: Vec<_> = self.mantissa.iter().enumerate().map(by_row).collect();
        self.faint.iter().for_each(|&(at, number)| numbers[at] = number);
        numbers
    }

    /// Every entry in full, transposed on the left.
    pub(crate) fn rows(&self) -> Extended<f64> {
        let numbers = self.numbers();
        Extended::from_numbers(self.offsets().map(|at| numbers[at]), self.size())
    }

    /// The number of factors in the product.
    pub fn factors(&self) -> u64 {
        self.factors
    }

    /// The rows, and the columns, of the matrix; or the entries of the vector.
    pub fn size(&self) -> usize {
        self.mantissa.len() / self.exponents.len()
    }

    /// Where each later factor multiplied.
    pub fn side(&self) -> Side {
        self.side
    }

    /// The mantissas, row-major. The largest magnitude of each row (each column, with
    /// [`Side::Left`]) is in `[0.5, 1)`, unless it is all zero. An entry below 2^-1022 of that
    /// largest loses digits here, or is zero; [`entries`](Self::entries) has it in full.
    pub fn mantissa(&self) -> &[f64] {
        &self.mantissa
    }

    /// The power of two that multiplies each row (each column, with [`Side::Left`]). A vector has
    /// only one.
    pub fn exponents(&self) -> &[i64] {
        &self.exponents
    }

    /// Each entry's own mantissa and power of two, row-major. A mantissa's magnitude is in
    /// `[0.5, 1)`, or else it is zero or not finite and its exponent is 0.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let table = Tensor::<Flex, 3>::from_data([[[1., 1.], [0., 1.]], [[2., 0.], [0., 0.5]]], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?;
    /// stream.push_indices(&[0])?;
    /// stream.push_indices(&[1; 1000])?;
    ///
    /// // The first row is (2^1000, 2^-1000).
    /// let product = stream.partial()?;
    /// assert_eq!(product.mantissa()[..2], [0.5, 0.0]);
    /// assert_eq!(product.entries()[..2], [(0.5, 1001), (0.5, -999)]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn entries(&self) -> Vec<(f64, i64)> {
        self.numbers().into_iter().map(|x| (x.mantissa, x.exponent)).collect()
    }

    /// The product on a device. It is in f64 if it was computed in f64 and the device has that type, and
    /// otherwise in the device's default float type. A vector has shape `[1, d]`, or `[d, 1]` with
    /// [`Side::Left`]. [`Partial`] has an example.
    pub fn to_scaled<B: ChainBackend>(&self, device: &B::Device) -> Scaled<B, 2> {
        let is_f64 = self.computed_in == ComputedIn::F64 && B::chain_supports(device, DType::F64);
        let dtype =
            if is_f64 { DType::F64 } else { get_device_settings::<B>(device).float_dtype.into() };
        let rows = self.rows();
        let shape = vec![rows.rows(), self.size()];
        let results = scaled::rounded_outputs(rows, shape, dtype).map(
            |floats| B::float_from_data(floats, device),
            |ints| B::int_from_data(ints, device),
        );
        Scaled::of(results, Some(self.side), dtype)
    }
}

/// A row-major offset in a square matrix or a single row, or on the left that of the same entry in
/// its transpose.
fn oriented(at: usize, rows: usize, side: Side) -> usize {
    match side {
        Side::Right => at,
        Side::Left => at % rows * rows + at / rows,
    }
}
