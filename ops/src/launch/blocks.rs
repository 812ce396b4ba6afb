//! Dense blocks of rows on the device: scratch and results.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::operand::{Operand, Window};
use super::{Engine, View};
use crate::Scalar;
use crate::kernels::slots::{PLAIN, SCALED};

/// A job's states, dense, one chain after another.
#[derive(Debug, Clone)]
pub struct Product {
    /// `[chains, states, rows, d]`.
    pub values: Handle,
    /// The type of the values.
    pub scalar: Scalar,
    /// `[chains, states, rows, 2]` in [`crate::exponent`]'s form, unless the values are plain. For a
    /// path, `[chains, 1 + n]` states.
    pub exponents: Option<Handle>,
}

/// The host's side of a kernel's [`Slots`](crate::kernels::slots::Slots), whose fields these are.
#[derive(Debug, Clone)]
pub(super) struct Blocks {
    pub buffers: Product,
    pub rows: usize,
    pub size: usize,
    pub first: usize,
    pub per_chain: usize,
    pub stride: isize,
    pub content: u32,
}

impl Blocks {
    /// `per_chain` blocks of `[rows, size]` for each chain.
    pub fn new(buffers: Product, per_chain: usize, [rows, size]: [usize; 2]) -> Self {
        let content = if buffers.exponents.is_some() { SCALED } else { PLAIN };
        Self { buffers, rows, size, first: 0, per_chain, stride: 1, content }
    }

    /// The same blocks, from a later chain on.
    pub fn chains_from(&self, chain: usize) -> Self {
        Self { first: self.first + chain * self.per_chain, ..self.clone() }
    }

    /// Each chain's blocks from `slot` on, `stride` apart.
    pub fn walk(&self, slot: usize, stride: isize) -> Self {
        Self { first: self.first + slot, stride, ..self.clone() }
    }

    /// The upper half of the rows of each block.
    pub fn upper_halves(&self) -> Self {
        let (first, per_chain, stride) = (2 * self.first, 2 * self.per_chain, 2 * self.stride);
        Self { rows: self.rows / 2, first, per_chain, stride, ..self.clone() }
    }

    /// The scaled matrices of `chains` chains, as the factors of another pass.
    pub fn into_operand(self, chains: usize) -> Operand {
        let Product { values, scalar, exponents } = self.buffers;
        let view = View::dense(values, &[chains, self.per_chain, self.size, self.size], scalar);
        let values = Window::new(&view, 3, &[chains], 0, (0, 1));
        Operand {
            values,
            imaginary: None,
            exponents,
            codes: None,
            weights: None,
            diagonal: 0,
            sparse: false,
        }
    }
}

impl<R: Runtime> Engine<R> {
    /// Room for `rows` rows of `size`.
    pub(super) fn allocate(
        &self,
        rows: usize,
        size: usize,
        scalar: Scalar,
        scaled: bool,
    ) -> Product {
        let values = self.client.empty(rows * size * scalar.bytes());
        Product { values, scalar, exponents: scaled.then(|| self.client.empty(rows * 8)) }
    }

    /// Room for `per_chain` scaled blocks of `shape` for each of `chains`.
    pub(super) fn scratch(
        &self,
        chains: usize,
        per_chain: usize,
        shape: [usize; 2],
        scalar: Scalar,
    ) -> Blocks {
        Blocks::new(
            self.allocate(chains * per_chain * shape[0], shape[1], scalar, true),
            per_chain,
            shape,
        )
    }

    /// Blocks that read as `content` and hold nothing.
    pub(super) fn constant(&self, content: u32, shape: [usize; 2], scalar: Scalar) -> Blocks {
        Blocks { content, ..Blocks::new(self.allocate(1, 4, scalar, false), 0, shape) }
    }
}
