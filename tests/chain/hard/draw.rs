//! Puts the chains of a family into a case of any source, side and direction.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::families::{Family, Pattern};
use crate::prelude::*;

pub const LOG_PRODUCT: Ask = Ask::ScaledProduct(View::LogAbs);
pub const LOG_APPLY: Ask = Ask::ScaledApply(View::LogAbs);

/// A call, but for the family of its factors.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub algebra: Algebra,
    pub spec: Spec,
    pub chains: usize,
    /// The first chain has about half of the length, the second all of it, and a third none.
    pub ragged: bool,
}

impl Call {
    /// Two real chains of 201 factors of 3×3.
    pub fn new(source: Source, ask: Ask, side: Side) -> Self {
        let spec = Spec { length: 201, table_len: 8, ..Spec::new(source, ask, side) };
        let spec = Spec { fill: Fill::Signed, ..spec };
        Self { algebra: Algebra::Real, spec, chains: 2, ragged: false }
    }

    pub fn sized(self, size: usize, length: usize, dtype: DType) -> Self {
        Self { spec: Spec { size, length, dtype, ..self.spec }, ..self }
    }

    pub fn lone(self) -> Self {
        Self { chains: 1, ragged: false, ..self }
    }

    pub fn draw(self, family: Family) -> Case {
        self.draw_each(&[family])
    }

    /// The chains take the families in turn.
    pub fn draw_each(self, families: &[Family]) -> Case {
        static BATCHES: [[usize; 2]; 4] = [[1, 1], [1, 2], [1, 3], [1, 9]];
        let batch = BATCHES.iter().find(|batch| batch[1] == self.chains).expect("a listed batch");
        let is_complex = self.algebra == Algebra::Complex;
        // The driver takes a scaled complex result of rank 3 alone.
        let one_axis = is_complex && !matches!(self.spec.ask, Ask::ScaledApply(_));
        let batch = &batch[usize::from(one_axis)..];
        let spec = Spec { batch, lengths: self.ragged.then_some(batch), ..self.spec };

        let mut case = if is_complex { crate::complex::draw::draw(spec) } else { spec.draw() };
        for (chain, &family) in families.iter().cycle().take(self.chains).enumerate() {
            let random = &mut Random::of(&(spec, family, chain));
            let pattern = family.pattern(spec, chain, random);
            plant(&mut case, chain, &pattern, random);
            if let (Family::BesideAStart, Some(start)) = (family, &mut case.floats[START]) {
                let first = start.block(1, batch, chain).start;
                start.values[first] *= two_to(30);
            }
        }
        if spec.size > 20 && !spec.ask.has_start() {
            keep_three_rows_of_the_loss(&mut case);
        }
        if self.ragged { spoil_padding(case) } else { case }
    }
}

/// Overwrites one chain's factors. Each kind of factor takes a sign, so that no two neighbouring
/// steps need be alike. In a complex chain it takes a phase, and so does each state.
fn plant(case: &mut Case, chain: usize, pattern: &Pattern, random: &mut Random) {
    let (size, length, source) = (case.size(), case.length(), case.source);
    let (side, is_complex) =
        (SIDES[usize::from(case.is_transposed())], case.algebra == Algebra::Complex);
    let mut turn = || Complex64::cis(if is_complex { TAU * random.unit() } else { 0.0 });
    let phases: Vec<_> = (0..size).map(|_| turn()).collect();
    let sign = |kind: usize| [1.0, 1.0, -1.0][kind % 3];
    let turns: Vec<_> = (0..pattern.matrices.len()).map(|kind| sign(kind) * turn()).collect();
    let kinds: Vec<_> = (0..length).map(|at| pattern.order[case.position(at)]).collect();

    if source == Source::Markov {
        let weights = |&kind: &usize| pattern.gains[kind].iter().map(move |gain| sign(kind) * gain);
        overwrite(case, FACTORS, chain, pattern.matrices[0].on(side).entries);
        return overwrite(case, WEIGHTS, chain, kinds.iter().flat_map(weights).collect());
    }
    for part in 0..=usize::from(is_complex) {
        let factor = |kind: usize| {
            let entry = |row: usize, column: usize| {
                let turn = turns[kind] * phases[column] * phases[row].conj();
                let plain = pattern.matrices[kind].at(row, column) * pattern.gains[kind][column];
                plain * [turn.re, turn.im][part]
            };
            Matrix::from_fn(size, entry).on(side)
        };
        let mut factors: Vec<_> = (0..turns.len()).map(factor).collect();
        if source == Source::Stack {
            factors = kinds.iter().map(|&kind| factors[kind].clone()).collect();
        }
        overwrite(case, part * IMAGINARY + FACTORS, chain, flatten(&factors));
    }
    if let Some(indices) = &mut case.indices {
        let block = indices.block(1, &case.batch, chain);
        indices.values[block].iter_mut().zip(kinds).for_each(|(index, kind)| *index = kind as f64);
    }
}

fn overwrite(case: &mut Case, argument: usize, chain: usize, values: Vec<f64>) {
    let block = case.float(argument).block(case.own_axes(argument), &case.batch, chain);
    let (dtype, stored) = (case.dtype(), &mut case.float_mut(argument).values[block]);
    assert_eq!(stored.len(), values.len(), "the values of argument {argument}");
    stored.iter_mut().zip(values).for_each(|(stored, value)| *stored = round(value, dtype));
}

/// The loop skips the rows that have no gradient, which makes large matrices affordable.
fn keep_three_rows_of_the_loss(case: &mut Case) {
    let size = case.size();
    let kept = |at: usize| [0, 1, size - 1].contains(&(at / size % size));
    let kept = case.orient((0..case.upstream.values.len()).map(kept).collect());
    for upstream in [&mut case.upstream].into_iter().chain(&mut case.imaginary_upstream) {
        upstream.values.iter_mut().zip(&kept).for_each(|(value, &kept)| *value *= f64::from(kept));
    }
}
