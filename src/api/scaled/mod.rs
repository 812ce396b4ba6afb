//! Results that carry their own exponents.

mod complex;
mod exponents;

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Int, Shape, Tensor};
use burn_chain_ops::{Entries, exponent};

use crate::op::{ChainBackend, Results, read_exponents};
use crate::types::Side;
use crate::types::tensor::{float, log_abs};
pub use complex::ScaledComplex;
use exponents::Exponents;

/// Matrices or vectors that carry their own powers of two. The exponents are 64-bit integers, so the
/// values can be far outside the range of their float type.
///
/// [`to_tensor`](Self::to_tensor) and [`log_abs`](Self::log_abs) see every entry, however far it lies
/// from the others, and so do their gradients. The other methods see each row as
/// `mantissa × 2^exponent`, in which an entry below 2^-126 of the row's largest (2^-1022 in f64) may
/// be zero.
///
/// With [`Side::Left`], read "column" for "row" throughout. A vector is one row, on either side.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::Chain;
///
/// let factor = Tensor::<Flex, 3>::from_data([[[1024., 0.], [0., 0.5]]], &Default::default());
/// let product = Chain::new(factor.expand([1000, 2, 2])).scaled_product::<2>()?;
///
/// assert_eq!(product.mantissa().into_data().to_vec::<f32>().unwrap(), [0.5, 0., 0., 0.5]);
/// assert_eq!(product.exponents(), [10_001, -999]);
/// assert_eq!(product.to_tensor().into_data().to_vec::<f32>().unwrap(), [f32::INFINITY, 0., 0., 0.]);
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Scaled<B: ChainBackend, const D: usize> {
    /// In the type that it was computed in, and transposed on the left, so that it is scaled by row.
    rows: Tensor<B, D>,
    /// A pair in place of each row, in the kernels' form.
    stored: Tensor<B, D, Int>,
    /// The result's entries, with an exponent for each. A backend leaves them out only if the rows
    /// lose nothing.
    entries: Option<Entries<FloatTensor<B>, IntTensor<B>>>,
    /// None for vectors.
    side: Option<Side>,
    /// The type of every tensor that is returned.
    dtype: DType,
    /// The rows keep their own exponents even so, so that their logarithms lose nothing.
    common: bool,
}

impl<B: ChainBackend, const D: usize> Scaled<B, D> {
    pub(crate) fn of(results: Results<B>, side: Option<Side>, dtype: DType) -> Self {
        let stored = Tensor::from_primitive(results.exponents.expect("it is scaled"));
        Self {
            rows: float(results.values),
            stored,
            entries: results.entries,
            side,
            dtype,
            common: false,
        }
    }

    /// The mantissas. Each row's largest magnitude is in `[0.5, 1)`, or the row is zero.
    pub fn mantissa(&self) -> Tensor<B, D> {
        self.present(self.size(), || {
            let (rows, exponents) = self.by_row();
            let rows = if self.common { exponents.below_largest().apply(rows) } else { rows };
            // Rounding to half precision must not reach 1.
            let below_one = match self.dtype {
                DType::F16 => 1.0 - 0.5 * half::f16::EPSILON.to_f64(),
                DType::BF16 => 1.0 - 0.5 * half::bf16::EPSILON.to_f64(),
                _ => return rows,
            };
            let size = rows.clone().abs();
            let close = size.clone().greater_elem(below_one).bool_and(size.lower_elem(1.0));
            rows.clone().mask_where(close, rows * below_one)
        })
    }

    /// The exponents, exactly: one for each row, in the order of the batch. A row of zeros has 0.
    /// Waits for the device.
    ///
    /// # Panics
    ///
    /// If the device has failed, with the text of the error.
    pub fn exponents(&self) -> Vec<i64> {
        if self.is_empty() {
            return Vec::new();
        }
        let stored = read_exponents::<B>(self.stored.clone().into_primitive());
        let stored = stored.unwrap_or_else(|error| panic!("{error}"));
        let mut exponents: Vec<_> =
            stored.as_chunks().0.iter().map(|&pair| exponent::join(pair)).collect();
        if self.common {
            for matrix in exponents.chunks_mut(self.rows.dims()[D - 2]) {
                let largest = matrix.iter().copied().max().flatten();
                matrix.fill(largest);
            }
        }
        exponents.into_iter().map(|exponent| exponent.unwrap_or(0)).collect()
    }

    /// Puts every row of a matrix at the largest row's exponent, so that entries of
    /// different rows compare. The mantissas of much smaller rows become zero.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factors = Tensor::<Flex, 3>::from_data([[[8., -6.], [0., 1.]]], &Default::default());
    /// let product = Chain::new(factors).scaled_product::<2>()?.common_scale();
    /// assert_eq!(product.mantissa().into_data().to_vec::<f32>().unwrap(), [0.5, -0.375, 0., 0.0625]);
    /// assert_eq!(product.exponents(), [4, 4]);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    #[must_use]
    pub fn common_scale(self) -> Self {
        Self { common: self.side.is_some(), ..self }
    }

    /// The plain values, which may overflow or underflow.
    pub fn to_tensor(&self) -> Tensor<B, D> {
        self.present(self.size(), || match &self.entries {
            Some(entries) => float(entries.plain.clone()),
            None => self.by_row().1.apply(self.rows.clone()),
        })
    }

    /// `ln |value|`, entry by entry.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let factor = Tensor::<Flex, 3>::from_data([[[-0.1, 1.], [0., 10.]]], &Default::default());
    /// let product = Chain::new(factor.expand([101, 2, 2])).scaled_product::<2>()?;
    ///
    /// // The first entry is -1e-101, and the one beside it is about 1e100.
    /// let first = product.log_abs().slice([0..1, 0..1]).into_scalar();
    /// assert!((first + 101. * 10f32.ln()).abs() < 1e-3);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn log_abs(&self) -> Tensor<B, D> {
        self.present(self.size(), || {
            let (mantissas, exponents) = self.by_entry();
            exponents.add_to_log(log_abs(mantissas))
        })
    }

    /// `ln |sum|` of each row. The summed axis keeps size 1.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::Chain;
    /// let device = Default::default();
    /// let chain = Chain::new(Tensor::<Flex, 3>::ones([1000, 4, 4], &device));
    ///
    /// // Each of the four entries is 4^1000.
    /// let vector = chain.scaled_apply(Tensor::<Flex, 1>::ones([4], &device))?;
    /// assert_eq!(vector.mantissa().into_data().to_vec::<f32>().unwrap(), [0.5; 4]);
    /// assert_eq!(vector.exponents(), [2001]);
    /// assert!((vector.log_sum().into_scalar() - 1001. * 4f32.ln()).abs() < 1e-2);
    /// assert!((vector.log_norm().into_scalar() - 1000.5 * 4f32.ln()).abs() < 1e-2);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    pub fn log_sum(&self) -> Tensor<B, D> {
        self.present(1, || {
            let (rows, exponents) = self.by_row();
            exponents.add_to_log(log_abs(row_sums(rows)))
        })
    }

    /// `ln` of each row's 2-norm. The summed axis keeps size 1.
    /// [`log_sum`](Self::log_sum) has an example.
    pub fn log_norm(&self) -> Tensor<B, D> {
        self.present(1, || {
            let (rows, exponents) = self.by_row();
            exponents.add_to_log(log_abs(row_sums(rows.clone() * rows)) * 0.5)
        })
    }

    pub(crate) fn side(&self) -> Option<Side> {
        self.side
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    /// Mantissas that hold every entry of the rows, and a stored exponent for each.
    ///
    /// A zero has no exponent of its own, and the gradient by it is in range only at its row's scale. So it is
    /// taken from the rows.
    pub(crate) fn into_entries(self) -> (FloatTensor<B>, IntTensor<B>) {
        let (dims, device) = (self.rows.dims(), self.rows.device());
        let pairs: Shape = [&dims[..], &[2]].concat().into();
        if self.is_empty() {
            return (
                self.rows.into_primitive().tensor(),
                B::int_empty(pairs, &device, DType::I32.into()),
            );
        }
        let by_row =
            B::int_reshape(self.stored.into_primitive(), [&dims[..D - 1], &[1, 2]].concat().into());
        let by_row = B::int_expand(by_row, pairs.clone());
        let Some(Entries { mantissas, exponents, .. }) = self.entries else {
            return (self.rows.into_primitive().tensor(), by_row);
        };
        let zero = Exponents::<B, D>::of_entries(exponents.clone()).into_zeros();
        let start = float::<B, D>(mantissas).mask_fill(zero.clone(), 0.0)
            + self.rows.mask_fill(zero.clone().bool_not(), 0.0);
        let zero = B::bool_reshape(zero.into_primitive(), [&dims[..], &[1]].concat().into());
        (
            start.into_primitive().tensor(),
            B::int_mask_where(exponents, B::bool_expand(zero, pairs), by_row),
        )
    }

    fn size(&self) -> usize {
        self.rows.dims()[D - 1]
    }

    fn is_empty(&self) -> bool {
        self.rows.dims().contains(&0)
    }

    /// The rows' mantissas, and an exponent for each row.
    fn by_row(&self) -> (Tensor<B, D>, Exponents<B, D>) {
        (self.rows.clone(), Exponents::of_rows(self.stored.clone()))
    }

    /// Mantissas that hold every entry, and an exponent for each.
    fn by_entry(&self) -> (Tensor<B, D>, Exponents<B, D>) {
        let Some(Entries { mantissas, exponents, .. }) = self.entries.clone() else {
            return (self.rows.clone(), self.by_row().1.expand(self.rows.shape()));
        };
        (float(mantissas), Exponents::of_entries(exponents))
    }

    /// What `compute` gives, `width` entries for each row, as the caller is to see it.
    fn present(&self, width: usize, compute: impl FnOnce() -> Tensor<B, D>) -> Tensor<B, D> {
        let result = if self.is_empty() {
            // Several of burn's ops panic on an empty tensor.
            let mut shape = self.rows.dims();
            shape[D - 1] = width;
            Tensor::empty(shape, (&self.rows.device(), self.dtype))
        } else {
            compute().cast(self.dtype)
        };
        self.side.unwrap_or_default().orient(result)
    }
}

fn row_sums<B: ChainBackend, const D: usize>(rows: Tensor<B, D>) -> Tensor<B, D> {
    float(B::chain_row_sums(rows.into_primitive().tensor()))
}
