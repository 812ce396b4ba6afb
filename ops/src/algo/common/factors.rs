//! Turns a segment of some chains into the operand of a pass.

use std::ops::Range;

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Chains, Segment};
use crate::device::Gpu;
use crate::kernels::common::operand::{Diagonals, Operand};
use crate::kernels::indices::{self, Encode};
use crate::spec::Factors;

impl Chains {
    /// The factors of one segment of a group. This launches the kernel that writes their codes, if they
    /// need any.
    pub(crate) fn operand<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        group: &Range<usize>,
        segment: Segment,
    ) -> Operand {
        let (at, codes) = (self.place(segment), self.codes(gpu, group, segment));
        // Codes count a stack's and the weights' positions from the lowest.
        let from = match (&self.factors, &codes) {
            (Factors::Stack(_) | Factors::Complex { .. }, None) => (at.first, at.direction),
            (Factors::Stack(_) | Factors::Complex { .. }, Some(_)) => (at.lowest, 1),
            _ => (0, 1),
        };
        let values = self.window(&self.oriented(), group, from);
        let diagonals = if self.lengths.is_some() { Diagonals::Identity } else { Diagonals::None };
        let plain = Operand { values, imaginary: None, exponents: None, codes, diagonals };
        match (&self.factors, self.diagonal_step()) {
            (Factors::Complex { im, .. }, _) => {
                Operand { imaginary: Some((im.clone(), self.conjugated)), ..plain }
            }
            (Factors::Scaled { exponents, .. }, _) => Operand {
                exponents: Some(exponents.handle.clone()),
                diagonals: Diagonals::Exponents,
                ..plain
            },
            (Factors::Markov { weights, .. }, Some(step)) => {
                let weights = self.window(weights, group, (at.lowest, 1));
                Operand { diagonals: Diagonals::Weights(weights, step), ..plain }
            }
            _ => plain,
        }
    }

    /// The codes of one segment of a group, unless each step simply takes the next matrix.
    pub(crate) fn codes<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        group: &Range<usize>,
        segment: Segment,
    ) -> Option<Handle> {
        let at = self.place(segment);
        let window = |view| self.window(view, group, (at.first, at.direction));
        let indices = match &self.factors {
            Factors::Table { table, indices } => Some((window(indices), table.axis(3).0)),
            Factors::Stack(_) | Factors::Complex { .. } if self.lengths.is_none() => return None,
            _ => None,
        };
        let what = Encode {
            indices,
            lengths: self
                .lengths
                .as_ref()
                .map(|lengths| (window(lengths), self.options.length + 1)),
            chains: group.len(),
            steps: segment.steps,
            word: segment.word,
            lowest: at.lowest,
            reversed: self.options.reversed,
            diagonal_step: self.diagonal_step(),
            scaled: matches!(self.factors, Factors::Scaled { .. }),
        };
        Some(indices::encode(gpu, &what))
    }
}
