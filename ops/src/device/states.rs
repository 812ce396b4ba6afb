//! Dense buffers of rows, which hold scratch and results.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::Gpu;
use crate::spec::Scalar;

/// Each row has an exponent.
pub const SCALED: u32 = 0;
/// The rows hold true values. Such states are only written.
pub const PLAIN: u32 = 1;
/// There is no buffer, and every row reads as zero.
pub const ZERO: u32 = 2;
/// There is no buffer, and every state reads as the identity.
pub const IDENTITY: u32 = 3;
/// The rows hold logarithms, each less an offset that is not kept.
pub const RELATIVE: u32 = 4;
/// Each entry has an exponent of its own.
pub const EXTENDED: u32 = 5;

/// Rows of one size, one after another.
#[derive(Debug, Clone)]
pub struct RowBuffer {
    pub values: Handle,
    pub scalar: Scalar,
    /// In [`exponent`](crate::spec::exponent)'s form: one for each row, or in [`EXTENDED`] states one
    /// for each entry. Plain values have none.
    pub exponents: Option<Handle>,
}

impl RowBuffer {
    /// Room for `rows` rows of `size` values, each with an exponent.
    pub fn scaled<R: Runtime>(gpu: &Gpu<R>, [rows, size]: [usize; 2], scalar: Scalar) -> Self {
        Self {
            values: gpu.floats(rows * size, scalar),
            scalar,
            exponents: Some(gpu.empty(rows * 8)),
        }
    }

    pub fn plain(values: &Handle, scalar: Scalar) -> Self {
        Self { values: values.clone(), scalar, exponents: None }
    }
}

/// States of `rows × size` values, in numbered slots for each chain. Slot `s` of chain `c` is state
/// `first + c × per_chain + s × stride` of the buffer.
#[derive(Debug, Clone)]
pub struct States {
    pub buffer: RowBuffer,
    pub rows: usize,
    pub size: usize,
    pub first: usize,
    pub per_chain: usize,
    pub stride: isize,
    /// One of [`SCALED`], [`PLAIN`], [`ZERO`], [`IDENTITY`], [`RELATIVE`] and [`EXTENDED`].
    pub content: u32,
}

impl States {
    /// Divides a buffer into `per_chain` states for each chain.
    pub fn new(buffer: RowBuffer, per_chain: usize, [rows, size]: [usize; 2]) -> Self {
        let content = if buffer.exponents.is_some() { SCALED } else { PLAIN };
        Self { buffer, rows, size, first: 0, per_chain, stride: 1, content }
    }

    /// Room for `slots` scaled states of each of `chains` chains.
    pub fn scratch<R: Runtime>(
        gpu: &Gpu<R>,
        [chains, slots]: [usize; 2],
        [rows, size]: [usize; 2],
        scalar: Scalar,
    ) -> Self {
        Self::new(
            RowBuffer::scaled(gpu, [chains * slots * rows, size], scalar),
            slots,
            [rows, size],
        )
    }

    /// Room for `slots` [`PLAIN`] states of each of `chains` chains.
    pub fn plain<R: Runtime>(
        gpu: &Gpu<R>,
        [chains, slots]: [usize; 2],
        [rows, size]: [usize; 2],
        scalar: Scalar,
    ) -> Self {
        let values = gpu.floats(chains * slots * rows * size, scalar);
        Self::new(RowBuffer::plain(&values, scalar), slots, [rows, size])
    }

    /// Room for `slots` [`EXTENDED`] states of each of `chains` chains.
    pub fn extended<R: Runtime>(
        gpu: &Gpu<R>,
        [chains, slots]: [usize; 2],
        [rows, size]: [usize; 2],
        scalar: Scalar,
    ) -> Self {
        let buffer = RowBuffer::scaled(gpu, [chains * slots * rows * size, 1], scalar);
        Self { content: EXTENDED, ..Self::new(buffer, slots, [rows, size]) }
    }

    /// States that hold nothing and read as their `content`, [`ZERO`] or [`IDENTITY`].
    pub fn constant<R: Runtime>(gpu: &Gpu<R>, content: u32, shape: [usize; 2]) -> Self {
        let stand_in = RowBuffer::plain(&gpu.floats(4, Scalar::F64), Scalar::F64);
        Self { content, ..Self::new(stand_in, 0, shape) }
    }

    /// A view of these states that starts at a later `chain`.
    pub fn chains_from(&self, chain: usize) -> Self {
        Self { first: self.first + chain * self.per_chain, ..self.clone() }
    }

    /// Each chain's states from `slot` on, `stride` apart.
    pub fn slots_from(&self, slot: usize, stride: isize) -> Self {
        Self { first: self.first + slot, stride, ..self.clone() }
    }

    /// The same states without each chain's first so many `slots`.
    pub fn skipping(&self, slots: usize) -> Self {
        Self { first: self.first.wrapping_add_signed(slots as isize * self.stride), ..self.clone() }
    }

    /// The upper half of the rows of each state.
    pub fn upper_halves(&self) -> Self {
        let (first, per_chain, stride) = (2 * self.first, 2 * self.per_chain, 2 * self.stride);
        Self { rows: self.rows / 2, first, per_chain, stride, ..self.clone() }
    }

    /// The first row of each state.
    pub fn first_rows(&self) -> Self {
        let (first, per_chain) = (self.rows * self.first, self.rows * self.per_chain);
        Self { rows: 1, first, per_chain, stride: self.rows as isize * self.stride, ..self.clone() }
    }

    /// The widest vector that divides a row.
    pub fn width(&self) -> usize {
        1 << self.size.trailing_zeros().min(2)
    }

    /// The values, and the size of one.
    pub fn items(&self) -> (&Handle, usize) {
        (&self.buffer.values, self.buffer.scalar.bytes())
    }

    /// Whether the first `slots` slots of the first `chains` chains lie within the buffer.
    pub fn hold(&self, [chains, slots]: [usize; 2]) -> bool {
        let span = (slots as isize - 1) * self.stride;
        let states = self.first + (chains - 1) * self.per_chain + span.max(0) as usize + 1;
        let covers =
            |buffer: &Handle, row| buffer.size_in_used() >= (states * self.rows * row) as u64;
        let pairs = if self.content == EXTENDED { self.size } else { 1 };
        let inside = self.first.checked_add_signed(span).is_some()
            && covers(&self.buffer.values, self.size * self.buffer.scalar.bytes())
            && self.buffer.exponents.iter().all(|exponents| covers(exponents, 8 * pairs));
        inside || matches!(self.content, ZERO | IDENTITY)
    }
}
