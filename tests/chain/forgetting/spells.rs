//! Chains that only seem to forget. Each is positive at its head and in its middle, where a pilot
//! looks, and later has a long spell of other factors.

use std::ops::Range;

use crate::prelude::*;

/// The table has this many positive matrices, then as many for each half of the spell.
const KIND: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spell {
    /// The two halves of the states take turns.
    Periodic,
    /// They never mix.
    Blocks,
    /// They are coupled by 1e-20.
    Coupled,
    /// The second fades far out of sight, and then comes back to dominate.
    Faint,
    Permutations,
    /// Each state stays, or moves to the next.
    LeftToRight,
}

pub const SPELLS: [Spell; 6] = [
    Spell::Periodic,
    Spell::Blocks,
    Spell::Coupled,
    Spell::Faint,
    Spell::Permutations,
    Spell::LeftToRight,
];

/// The positions of a spell. It lasts to the end, or else the positive factors come back.
fn positions(length: usize, to_the_end: bool) -> Range<usize> {
    length * 5 / 8..if to_the_end { length } else { length * 7 / 8 }
}

impl Spell {
    /// One chain from a table. In max-plus its scores are halves, so that many paths tie.
    pub fn draw(self, algebra: Algebra, spec: Spec) -> Case {
        let spec = Spec { source: Source::Table, table_len: 3 * KIND, batch: &[1], ..spec };
        let (mut case, size) = (Case { algebra, ..spec.draw() }, spec.size);
        let random = &mut Random::of(&(self, spec));
        for (at, value) in case.float_mut(FACTORS).values.iter_mut().enumerate() {
            let (matrix, row, column) = (at / (size * size), at / size % size, at % size);
            let weight = if matrix < KIND { 1.0 } else { self.weight(matrix, [row, column], size) };
            *value = weight * (0.1 + random.unit());
        }
        let spell = positions(spec.length, matches!(self, Self::Blocks | Self::LeftToRight));
        let indices = &mut case.indices.as_mut().expect("it has a table").values;
        for (position, index) in indices.iter_mut().enumerate() {
            let half = usize::from(position >= spell.start + spell.len() / 2);
            let kind = if spell.contains(&position) { 1 + half } else { 0 };
            *index = (kind * KIND + *index as usize % KIND) as f64;
        }
        let score = |x: f64| match algebra {
            Log => x.ln(),
            MaxPlus => (2.0 * x.ln()).round() / 2.0,
            _ => x,
        };
        for array in case.floats.iter_mut().flatten() {
            *array = array.map(|x| round(score(x), spec.dtype));
        }
        case
    }

    /// What multiplies an entry of one of the spell's matrices.
    fn weight(self, matrix: usize, [row, column]: [usize; 2], size: usize) -> f64 {
        let [from, to] = [row, column].map(|state| 2 * state >= size);
        match self {
            Self::Periodic => f64::from(from != to) * if to { 3.0 } else { 1.0 },
            Self::Coupled if from != to => 1e-20,
            Self::Faint if from && to => [1.0 / 16.0, 32.0][matrix / KIND - 1],
            Self::Blocks | Self::Coupled | Self::Faint => f64::from(from == to),
            Self::Permutations => f64::from(column == (matrix + size - row) % size),
            Self::LeftToRight => f64::from(column == row || column == row + 1),
        }
    }
}
