//! The host's side of a kernel's source and sink.

use cubecl::server::Handle;

use super::chains::{Axes, View};
use crate::Scalar;
use crate::kernels::source::Form;

/// The unit fold is specialised on strides up to this, which covers dense and padded rows.
const SMALL_STRIDE: usize = 16;

/// The factors that a pass reads.
#[derive(Debug, Clone)]
pub(super) struct Operand {
    /// `[..b, n or k, d, d]`; dense if there are exponents.
    pub values: View<Scalar>,
    pub exponents: Option<Handle>,
    /// `[chains, steps]`.
    pub codes: Option<Handle>,
    pub batch: Axes,
    /// The number, in the whole batch, of the pass's chain 0.
    pub first_chain: usize,
    /// The position, in a stack, of the pass's step 0.
    pub first_step: usize,
}

impl Operand {
    pub fn size(&self) -> usize {
        self.values.axis(1).0
    }

    /// The vector width to read with, and what the kernel may assume. With `whole_factor`, a
    /// factor is read as one flat block, at any small strides; otherwise row by row.
    pub fn form(&self, whole_factor: bool) -> (usize, Form) {
        let [(size, column), (_, row), (_, step)] = [1, 2, 3].map(|n| self.values.axis(n));
        let aligned = step % 4 == 0
            && self.batch.0.iter().all(|(_, stride)| stride % 4 == 0)
            && self.values.extent().next_multiple_of(4) <= self.values.capacity();
        let suited = match whole_factor {
            true => size > 1 && row.max(column) <= SMALL_STRIDE,
            false => column == 1 && row % 4 == 0,
        };
        let vectors = aligned && suited;
        let form = Form {
            size,
            coded: self.codes.is_some(),
            scaled: self.exponents.is_some(),
            strides: (vectors && whole_factor).then_some((row, column)),
            by_column: !whole_factor && !vectors && row < column,
        };
        (if vectors { 4 } else { 1 }, form)
    }
}

/// Dense matrices that a pass writes: run `r` of chain `c` goes to matrix `first + c × slots + r`.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub values: Handle,
    /// None for plain values.
    pub exponents: Option<Handle>,
    pub scalar: Scalar,
    pub size: usize,
    pub first: usize,
    pub slots: usize,
}

impl Target {
    /// The same buffers, from `matrices` further on.
    pub fn skip(&self, matrices: usize) -> Self {
        Self { first: self.first + matrices, ..self.clone() }
    }

    /// What was written to `chains` chains, as the factors of another pass.
    pub fn into_operand(self, chains: usize) -> Operand {
        let values =
            View::dense(self.values, &[chains, self.slots, self.size, self.size], self.scalar);
        let batch = values.batch_axes(3, &[chains]);
        Operand {
            values,
            exponents: self.exponents,
            codes: None,
            batch,
            first_chain: 0,
            first_step: 0,
        }
    }
}
