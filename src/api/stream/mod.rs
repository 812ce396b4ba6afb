//! One chain that is too long for any tensor.

mod block;
mod buffers;
mod index;

use core::fmt;

use burn::tensor::{DType, Int, Tensor};

pub use index::Index;

use crate::api::chain::Chain;
use crate::api::checks;
use crate::api::partial::Partial;
use crate::op::ChainBackend;
use crate::types::tensor::{fixed, float, read_floats};
use crate::types::{ChainError, ChainPlan, Precision, Result, Side};
use buffers::{FactorBuffer, IndexBuffer, index_block};

/// One real chain, fed in pieces, in bounded memory. It has no gradients.
///
/// The stream gathers its pushes into blocks. A GPU works on one block while the next is gathered and
/// uploaded, and the blocks' products are joined on the host in f64. Where a block or its join cancels,
/// the block is done again from the true state, which is logged to the target `burn_chain::repair`. The
/// CPU takes every block from that state. The result's bits do not depend on the sizes of the pushes. With a
/// [`start`](Self::start) it carries one vector in place of the product.
///
/// ```
/// # use burn::{backend::Flex, tensor::Tensor};
/// use burn_chain::ChainStream;
///
/// let table = Tensor::<Flex, 3>::from_data([[[2.]], [[0.25]]], &Default::default());
/// let mut stream = ChainStream::indexed(table)?;
/// for _ in 0..1000 {
///     stream.push_indices(&[0u8, 1, 0, 0])?;
/// }
/// let product = stream.partial()?;
/// assert_eq!((product.mantissa(), product.exponents()), (&[0.5][..], &[1001][..]));
/// # Ok::<(), burn_chain::ChainError>(())
/// ```
pub struct ChainStream<B: ChainBackend> {
    device: B::Device,
    /// Known from the table or the start, or else from the first push.
    dtype: Option<DType>,
    table: Option<Tensor<B, 3>>,
    /// The product of the start, if there is one, and the finished blocks.
    done: Partial,
    /// At most one of the buffers has factors that are not in `done`.
    indices: Option<IndexBuffer<B>>,
    factors: Option<FactorBuffer<B>>,
    /// The side that was last asked for, which differs from `done`'s if that was too late.
    side: Side,
    precision: Precision,
    /// After a device failure some factors are lost, so every later call fails too.
    failure: Option<ChainError>,
}

impl<B: ChainBackend> ChainStream<B> {
    /// A stream of indices into a table of shape `[k, d, d]`. It takes whole factors too.
    ///
    /// # Errors
    ///
    /// If the table is empty, its matrices are not square, or the device lacks its type.
    pub fn indexed(table: Tensor<B, 3>) -> Result<Self> {
        let [entries, rows, columns] = table.dims();
        checks::square("table", rows, columns)?;
        checks::table_len(entries)?;
        let mut stream = Self::new(rows, &table.device())?;
        stream.dtype = Some(stream.admit("table", &table)?);
        stream.table = Some(table);
        Ok(stream)
    }

    /// A stream of factors with `size` rows and columns, whose type is that of the first push.
    /// [`push`](Self::push) has an example.
    ///
    /// # Errors
    ///
    /// If `size` is zero or too large for the device, or the device gets known answers wrong.
    pub fn new(size: usize, device: &B::Device) -> Result<Self> {
        checks::square("size", size, size)?;
        checks::scratch::<B>(device, size, DType::F32)?;
        B::chain_admit(device)?;
        Ok(Self {
            device: device.clone(),
            dtype: None,
            table: None,
            done: Partial::identity(size, Side::Right),
            indices: None,
            factors: None,
            side: Side::Right,
            precision: Precision::Full,
            failure: None,
        })
    }

    /// Sets where each later factor multiplies. Call it before the first push, and before
    /// [`resume`](Self::resume): a change after that makes the following calls fail.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::{ChainStream, Side};
    /// let (a, b) = ([[1., 1.], [0., 1.]], [[1., 0.], [1., 1.]]);
    /// let table = Tensor::<Flex, 3>::from_data([a, b], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?.side(Side::Left);
    /// stream.push_indices(&[0, 1])?;
    ///
    /// // b·a is [[1, 1], [1, 2]], with an exponent for each column.
    /// let product = stream.partial()?;
    /// assert_eq!((product.mantissa(), product.exponents()), (&[0.5, 0.25, 0.5, 0.5][..], &[1, 2][..]));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    #[must_use]
    pub fn side(mut self, side: Side) -> Self {
        if self.indices.is_none() && self.factors.is_none() && self.done.factors() == 0 {
            self.done = self.done.facing(side);
        }
        Self { side, ..self }
    }

    /// Sets whether products may use tensor cores. The default is [`Precision::Full`]. After a push,
    /// it applies from the block that is being gathered, and so to some earlier factors too.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Carries one vector of shape `[d]` through the factors, in place of their product: `v·M1·…·Mn`,
    /// or `Mn·…·M1·v` with [`Side::Left`]. The stream's [`Partial`] is then that vector. A step costs
    /// d² on the CPU. A GPU still forms each block's product, at d³ a step unless the chain forgets.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// // An HMM's transition times each symbol's emissions. Here either symbol is as likely.
    /// let device = Default::default();
    /// let table = Tensor::<Flex, 3>::from_data([[[0.375, 0.125], [0.25, 0.25]]; 2], &device);
    /// let prior = Tensor::from_data([0.25, 0.75], &device);
    ///
    /// let mut stream = ChainStream::indexed(table)?.start(prior)?;
    /// stream.push_indices(&[0u8, 1].repeat(1000))?;
    /// let state = stream.partial()?;
    /// assert_eq!((state.mantissa().len(), state.exponents().len()), (2, 1));
    /// assert!((state.log_sum() - 2000. * 0.5f64.ln()).abs() < 1e-3);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If its size, type or device is not the stream's, or the stream already has factors.
    pub fn start(mut self, start: Tensor<B, 1>) -> Result<Self> {
        let ([found], size, dtype) = (start.dims(), self.done.size(), start.dtype());
        if found != size {
            let expected = format!("[{size}], to suit {size}×{size} factors");
            return Err(ChainError::Shape { argument: "start", found: vec![found], expected });
        }
        self.admit_type("start", &start.device(), dtype)?;
        self.unstarted()?;
        let entries: Vec<f64> = read_floats::<B>(start.into_primitive().tensor())?.iter().collect();
        Ok(Self { done: Partial::vector(&entries, self.side), dtype: Some(dtype), ..self })
    }

    /// Goes on from the product of some earlier factors, as if they had been pushed. Unlike
    /// [`Partial::then`], it stays accurate where the later factors cancel against the earlier ones.
    /// The result agrees with an unbroken stream's to rounding. A vector holds its own start, and
    /// takes the place of any that this stream was given.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let table = Tensor::<Flex, 3>::from_data([[[1., 1.], [1., 1.]], [[2., -1.], [-1., 2.]]], &Default::default());
    /// let mut first = ChainStream::indexed(table.clone())?;
    /// first.push_indices(&[0])?;
    /// let saved = first.partial()?;
    ///
    /// // Each of these factors leaves (1, 1) as it is, although their product is near 3^40.
    /// let mut second = ChainStream::indexed(table)?.resume(&saved)?;
    /// second.push_indices(&[1; 40])?;
    /// let product = second.partial()?;
    /// assert_eq!((product.factors(), product.entries()), (41, saved.entries()));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `from` has another size or side, or is a matrix where the stream carries a vector. If the
    /// stream already has factors.
    pub fn resume(mut self, from: &Partial) -> Result<Self> {
        let size = self.done.size();
        checks::same_size("from", from.size(), size)?;
        checks::same_side("from", from.side(), self.side)?;
        self.unstarted()?;
        if self.done.is_vector() && !from.is_vector() {
            let expected =
                format!("[{size}]: the stream has a start, which a matrix would replace");
            return Err(ChainError::Shape { argument: "from", found: vec![size; 2], expected });
        }
        Ok(Self { done: from.clone(), ..self })
    }

    /// Appends the table's entries at `indices`. Blocks while the device is a whole block behind.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let table = Tensor::<Flex, 3>::from_data([[[2.]], [[3.]]], &Default::default());
    /// let mut stream = ChainStream::indexed(table)?;
    /// stream.push_indices(&[0u8, 1])?;
    /// assert!(stream.push_indices(&[1i64, 2]).is_err());
    /// assert_eq!(stream.partial()?.factors(), 2);
    /// stream.push_indices(&[0])?;
    /// assert_eq!(stream.partial()?.factors(), 3);
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no table or an index is out of range; the push then changes nothing. If the
    /// device fails; the stream is then of no more use.
    pub fn push_indices<I: Index>(&mut self, indices: &[I]) -> Result<()> {
        self.usable()?;
        let table = self.table.clone().ok_or(ChainError::NoTable)?;
        let table_len = table.dims()[0];
        if let Some((position, index)) = I::first_out_of_range(indices, table_len) {
            return Err(ChainError::IndexOutOfRange {
                argument: "indices",
                position: vec![position],
                index,
                table_len,
            });
        }
        if indices.is_empty() {
            return Ok(());
        }
        self.working(|stream| {
            if let Some(other) = &mut stream.factors {
                stream.done = other.settle(&mut stream.done, stream.precision)?;
                stream.factors = None;
            }
            let new = || IndexBuffer::new(table, &stream.done);
            let buffer = stream.indices.get_or_insert_with(new);
            buffer.push(indices, &mut stream.done, stream.precision)
        })
    }

    /// Appends a stack of shape `[n, d, d]`.
    ///
    /// ```
    /// # use burn::{backend::Flex, tensor::Tensor};
    /// # use burn_chain::ChainStream;
    /// let device = Default::default();
    /// let mut stream = ChainStream::<Flex>::new(2, &device)?;
    /// assert_eq!(stream.partial()?.factors(), 0);
    /// for _ in 0..10 {
    ///     stream.push(Tensor::ones([100, 2, 2], &device))?;
    /// }
    /// let product = stream.partial()?;
    /// assert_eq!((product.mantissa(), product.exponents()), (&[0.5; 4][..], &[1000; 2][..]));
    /// # Ok::<(), burn_chain::ChainError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If its size, type or device is not the stream's; the push then changes nothing. If the
    /// device fails; the stream is then of no more use.
    pub fn push(&mut self, factors: Tensor<B, 3>) -> Result<()> {
        self.usable()?;
        let dtype = self.admit("factors", &factors)?;
        if factors.dims()[0] == 0 {
            return Ok(());
        }
        self.dtype = Some(dtype);
        // A tape that no backward pass will free must not keep the blocks.
        let factors = fixed(factors);
        self.working(|stream| {
            // The buffer of indices stays, for its table of words.
            if let (Some(other), None) = (&mut stream.indices, &stream.factors) {
                stream.done = other.settle(&mut stream.done, stream.precision)?;
                other.held.clear();
            }
            let buffer = stream.factors.get_or_insert_with(|| FactorBuffer::new(&factors));
            buffer.push(factors, &mut stream.done, stream.precision)
        })
    }

    /// The product, or the vector, so far. Waits for the device. Asking changes no later result.
    /// [`push_indices`](Self::push_indices) has an example.
    ///
    /// # Errors
    ///
    /// If the device fails, or has failed.
    pub fn partial(&mut self) -> Result<Partial> {
        self.usable()?;
        self.working(|stream| match (&mut stream.factors, &mut stream.indices) {
            (Some(buffer), _) => buffer.settle(&mut stream.done, stream.precision),
            (None, Some(buffer)) => buffer.settle(&mut stream.done, stream.precision),
            (None, None) => Ok(stream.done.clone()),
        })
    }

    /// The plan of the first whole block: of indices if the stream has a table, and else of factors, which
    /// are taken to be f32 until some are pushed. A block of another length has a plan of its own.
    ///
    /// # Errors
    ///
    /// If the device cannot run such a block.
    pub fn plan(&self) -> Result<ChainPlan> {
        // One entry that is never read stands for the whole block.
        let size = self.done.size();
        let chain = if let Some(table) = self.table.clone() {
            let index = Tensor::<B, 1, Int>::empty([1], (&self.device, DType::I32));
            Chain::indexed(table, index.expand([index_block::<B>(&self.done)]))
        } else {
            let dtype = self.dtype.unwrap_or(DType::F32);
            let factor = B::float_empty([1, size, size].into(), &self.device, dtype.into());
            let factor = float::<B, 3>(factor);
            let block = FactorBuffer::new(&factor).block;
            Chain::new(factor.expand([block, size, size]))
        };
        chain.side(self.side).precision(self.precision).block_plan()
    }

    fn usable(&self) -> Result<()> {
        checks::same_side("side", self.side, self.done.side())?;
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Refuses a stream that has factors.
    fn unstarted(&mut self) -> Result<()> {
        match self.partial()?.factors() {
            0 => Ok(()),
            factors => Err(ChainError::StreamStarted { factors }),
        }
    }

    /// Does work that cannot be undone, and remembers its failure.
    fn working<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        work(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Checks that some matrices belong in this stream, and returns their type.
    fn admit(&self, argument: &'static str, matrices: &Tensor<B, 3>) -> Result<DType> {
        let ([_, rows, columns], dtype) = (matrices.dims(), matrices.dtype());
        checks::square(argument, rows, columns)?;
        checks::same_size(argument, rows, self.done.size())?;
        self.admit_type(argument, &matrices.device(), dtype)?;
        Ok(dtype)
    }

    /// Checks that a tensor's device and type are the stream's.
    fn admit_type(&self, argument: &'static str, device: &B::Device, dtype: DType) -> Result<()> {
        checks::same_device::<B>(argument, device, &self.device)?;
        checks::same_type(argument, dtype, self.dtype.unwrap_or(dtype))?;
        checks::supported::<B>(argument, &self.device, dtype)?;
        checks::scratch::<B>(&self.device, self.done.size(), dtype)
    }
}

impl<B: ChainBackend> fmt::Debug for ChainStream<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("ChainStream");
        fields.field("size", &self.done.size()).field("side", &self.side);
        fields.field("precision", &self.precision);
        fields.field("dtype", &self.dtype).field("device", &self.device).finish_non_exhaustive()
    }
}
