//! Some neighbouring chains of a batch, on a device: their windows, their factors and their scratch.

use cubecl::ir::ElemType;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Chains, Segment};
use crate::device::{Gpu, Marks, States, View, Window};
use crate::kernels::common::{Diagonals, Operand, Positions};
use crate::kernels::indices::{self, Encode};
use crate::spec::{Factors, OPENING};

/// The `len` chains of a batch from the `first` on, which are taken at once.
pub struct Group<'a, R: Runtime> {
    pub gpu: &'a Gpu<R>,
    pub chains: &'a Chains,
    /// Those of the whole batch.
    pub marks: &'a Marks,
    pub first: usize,
    pub len: usize,
}

impl<'a, R: Runtime> Group<'a, R> {
    /// The whole batch.
    pub fn all(gpu: &'a Gpu<R>, chains: &'a Chains, marks: &'a Marks) -> Self {
        Self { gpu, chains, marks, first: 0, len: chains.options.chains() }
    }

    /// Splits these chains into groups of at most `most`.
    pub fn split(&self, most: usize) -> impl Iterator<Item = Self> + use<'a, R> {
        let (whole, first, len) = (Self { ..*self }, self.first, self.len);
        let group = move |at| Self { first: first + at, len: most.min(len - at), ..whole };
        (0..len).step_by(most).map(group)
    }

    /// The marks of these chains.
    pub fn own_marks(&self) -> Marks {
        self.marks.chains_from(self.first)
    }

    /// One of the chains' tensors, or a gradient with aligned axes, from a position on in a direction.
    pub fn window<T: Copy + Into<ElemType>>(
        &self,
        view: &View<T>,
        from: (usize, isize),
    ) -> Window<T> {
        Window::new(view, &self.chains.options.batch, self.first, from)
    }

    /// Of the whole batch's states, with a slot for each position, those that a segment visits.
    pub fn slots(&self, states: &States, segment: Segment) -> States {
        let (position, direction) = self.chains.first_position(segment);
        states.chains_from(self.first).slots_from(position, direction)
    }

    pub fn positions(&self, Segment { steps, .. }: Segment) -> Positions {
        Positions::new(self.len, steps, self.chains.steps_per_factor())
    }

    /// The factors of a segment. This launches the kernel that writes their codes, if they need any.
    pub fn operand(&self, segment: Segment) -> Operand {
        let (chains, codes) = (self.chains, self.codes(segment));
        // Codes count a stack's and the weights' positions from the lowest.
        let lowest = (chains.lowest_position(segment), 1);
        let from = match (chains.is_stack(), &codes) {
            (true, None) => chains.first_position(segment),
            (true, Some(_)) => lowest,
            (false, _) => (0, 1),
        };
        let values = self.window(&chains.oriented(), from);
        let diagonals = if chains.is_ragged() { Diagonals::Identity } else { Diagonals::None };
        let marks = self.own_marks();
        let mut operand = Operand {
            values,
            imaginary: None,
            exponents: None,
            codes,
            diagonals,
            split_room: None,
            marks,
        };
        match (&chains.factors, chains.diagonal_step()) {
            (Factors::Complex { im, .. }, _) => {
                operand.imaginary = Some((im.clone(), chains.conjugated))
            }
            (Factors::Scaled { exponents, .. }, _) => {
                operand.exponents = Some(exponents.handle.clone());
                operand.diagonals = Diagonals::Exponents;
            }
            (Factors::Markov { weights, symbols, .. }, Some(step)) => {
                let from = if symbols.is_some() { (0, 1) } else { lowest };
                operand.diagonals = Diagonals::Weights(self.window(weights, from), step);
            }
            _ => {}
        }
        operand
    }

    /// The codes of a segment, unless each step simply takes the next matrix.
    fn codes(&self, segment: Segment) -> Option<Handle> {
        let chains = self.chains;
        let window = |view, end| (self.window(view, chains.first_position(segment)), end);
        let indices = match &chains.factors {
            Factors::Table { table, indices }
            | Factors::Markov { weights: table, symbols: Some(indices), .. } => {
                Some(window(indices, table.axis(3).0))
            }
            _ if chains.is_stack() && !chains.is_ragged() => return None,
            _ => None,
        };
        let what = Encode {
            indices,
            lengths: chains.lengths.as_ref().map(|all| window(all, chains.options.length + 1)),
            mask: chains.mask.as_ref().map(|mask| window(mask, OPENING as usize + 1)),
            chains: self.len,
            steps: segment.steps,
            word: segment.word,
            lowest: chains.lowest_position(segment),
            reversed: chains.options.reversed,
            continuing: chains.options.continuing,
            diagonal_step: chains.diagonal_step(),
            scaled: matches!(chains.factors, Factors::Scaled { .. }),
        };
        Some(indices::encode(self.gpu, &what))
    }
}
