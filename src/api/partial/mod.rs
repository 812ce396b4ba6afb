//! The product of part of a chain, on the host.

#[cfg(feature = "mpi")]
mod ranks;
mod stored;

use burn::tensor::{DType, TensorData, get_device_settings};
use burn_chain_ops::Outputs;

use crate::api::checks;
use crate::api::scaled::Scaled;
use crate::op::ChainBackend;
use crate::types::host::ScaledRows;
use crate::types::{ChainError, Result, Side, accumulator};

/// The product of a stretch of a chain, held on the host in f64 with an exponent for each row.
///
/// Stretches that were multiplied at different times or places join with [`then`](Self::then). A
/// `Partial` can be stored with any serde format, and comes back bit for bit.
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
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "stored::Stored", try_from = "stored::Stored")]
pub struct Partial {
    factors: u64,
    side: Side,
    mantissa: Vec<f64>,
    exponents: Vec<i64>,
}

impl Partial {
    /// Makes a product of rows that are transposed on the left.
    pub(crate) fn new(rows: ScaledRows<f64>, factors: u64, side: Side) -> Self {
        let mantissa = oriented(&rows.values, rows.size(), side);
        Self { factors, side, mantissa, exponents: rows.exponents }
    }

    /// The product of no factors.
    pub(crate) fn identity(size: usize, side: Side) -> Self {
        let mantissa = (0..size * size).map(|at| if at % (size + 1) == 0 { 0.5 } else { 0.0 });
        Self { factors: 0, side, mantissa: mantissa.collect(), exponents: vec![1; size] }
    }

    fn rows(&self) -> ScaledRows<f64> {
        ScaledRows {
            values: oriented(&self.mantissa, self.size(), self.side),
            exponents: self.exponents.clone(),
        }
    }

    /// The number of factors in the product.
    pub fn factors(&self) -> u64 {
        self.factors
    }

    /// The rows, and the columns, of the matrix.
    pub fn size(&self) -> usize {
        self.exponents.len()
    }

    /// Where each later factor multiplied.
    pub fn side(&self) -> Side {
        self.side
    }

    /// The mantissas, row-major. The largest magnitude of each row (each column, with
    /// [`Side::Left`]) is in `[0.5, 1)`, unless it is all zero.
    pub fn mantissa(&self) -> &[f64] {
        &self.mantissa
    }

    /// The power of two that multiplies each row (each column, with [`Side::Left`]).
    pub fn exponents(&self) -> &[i64] {
        &self.exponents
    }

    /// The product of this stretch followed by `later`, computed in f64.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let (a, b) = ([[1., 1.], [0., 1.]], [[1., 0.], [1., 1.]]);
    /// let table = Tensor::<Flex, 3>::from_data([a, b], &Default::default());
    /// let stretch = |indices: &[u8]| {
    ///     let mut stream = ChainStream::indexed(table.clone())?;
    ///     stream.push_indices(indices)?;
    ///     stream.partial()
    /// };
    /// assert_eq!(stretch(&[0, 0])?.then(&stretch(&[1])?)?, stretch(&[0, 0, 1])?);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `later` has another size or side, or a count or exponent would pass 64 bits.
    pub fn then(&self, later: &Partial) -> Result<Partial> {
        checks::same_size("later", later.size(), self.size())?;
        checks::same_side("later", later.side, self.side)?;
        if self.factors == 0 || later.factors == 0 {
            return Ok(if self.factors == 0 { later } else { self }.clone());
        }
        let factors = self
            .factors
            .checked_add(later.factors)
            .ok_or(ChainError::Overflow { what: "count of factors" })?;
        let rows =
            self.rows().times(&later.rows()).ok_or(ChainError::Overflow { what: "exponent" })?;
        Ok(Self::new(rows, factors, self.side))
    }

    /// The product on a device, rounded to that device's default float type.
    /// [`Partial`] has an example.
    pub fn to_scaled<B: ChainBackend>(&self, device: &B::Device) -> Scaled<B, 2> {
        let (size, dtype) =
            (self.size(), DType::from(get_device_settings::<B>(device).float_dtype));
        let mut rows = self.rows();
        if dtype != DType::F64 {
            // Rounding may carry a row's largest entry up to 1.
            let rounded = rows.values.iter().map(|&x| f64::from(x as f32)).collect();
            let exponents = rows.exponents.iter().map(|&exponent| exponent.min(i64::MAX - 1));
            rows = ScaledRows::new(rounded, exponents);
        }
        let stored = TensorData::new(rows.stored_exponents().collect(), [size, 2]);
        let values = TensorData::new(rows.values, [size, size]).convert_dtype(accumulator(dtype));
        let results = Outputs { values, exponents: Some(stored), path: None }.map(
            |values| B::float_from_data(values, device),
            |ints| B::int_from_data(ints, device),
        );
        Scaled::of(results, Some(self.side), dtype)
    }
}

/// A square matrix, transposed on the left.
fn oriented(values: &[f64], size: usize, side: Side) -> Vec<f64> {
    match side {
        Side::Right => values.to_vec(),
        Side::Left => (0..values.len()).map(|at| values[at % size * size + at / size]).collect(),
    }
}
