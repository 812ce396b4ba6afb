//! One chain of a batch, as the steps that a state takes through it.
//!
//! There is a step for each position below the chain's length, and steps are counted in the order in
//! which they are taken. No other position is ever read. A step that a mask leaves out has no stages.

use std::ops::Range;

use burn_chain_ops::{ABSENT, ChainSpec, Factors, KEPT, OPENING, Options};

use super::HostSpec;
use super::state::{Factor, Sink, State};
use crate::cpu::strided::{Sequence, Strided};
use crate::types::host::Float;

/// One multiplication of a step. A Markov factor has two, which are never multiplied out.
#[derive(Debug, Clone, Copy)]
pub enum Stage {
    Matrix,
    Weights,
}

/// Which way rows cross a stage. Backward, they meet its transpose.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Clone)]
pub struct Walk<'a, T> {
    pub options: &'a Options,
    /// The chain's length, or 0 if that is out of range.
    pub steps: usize,
    /// The rows of a result. A complex matrix's state has twice as many, whose lower half says nothing new.
    pub rows: usize,
    /// Whether the length is in range.
    pub valid: bool,
    pub(super) factors: Factors<Sequence<'a>>,
    /// How many matrices `factors` has.
    pub(super) entries: usize,
    /// How many rows a Markov chain's weights have.
    weight_rows: usize,
    pub(super) mask: Option<Sequence<'a>>,
    start: Option<Sequence<'a>>,
    start_exponents: Option<Sequence<'a>>,
    pub(super) bias: Option<Sequence<'a>>,
    end: Option<Sequence<'a>>,
    /// The matrix that was read last, and which it is. A transition is read only once.
    matrix: Vec<T>,
    held: Option<(Option<usize>, Direction)>,
    row: Vec<T>,
    /// What is done to each entry as it is read, if anything.
    pub(super) change: Option<fn(T) -> T>,
}

/// How many of the axes of a source's matrices are not batch axes.
pub fn matrix_axes<F>(factors: &Factors<F>) -> usize {
    if matches!(factors, Factors::Markov { .. }) { 2 } else { 3 }
}

impl<'a, T: Float> Walk<'a, T> {
    pub fn new(spec: &'a HostSpec<'a>, chain: usize) -> Self {
        let ChainSpec { factors, lengths, mask, start, start_exponents, bias, end, options } = spec;
        let own = |tensor: &'a Strided<'a>, inner| tensor.sequence(inner, &options.batch, chain);
        let steps = lengths.as_ref().map_or(Some(options.length), |lengths| {
            let length = lengths.integer(lengths.origin(0, &options.batch, chain));
            usize::try_from(length).ok().filter(|&length| length <= options.length)
        });
        let axes = matrix_axes(factors);
        let int_axes = match factors {
            Factors::Table { .. } | Factors::Markov { .. } => 1,
            _ => 3,
        };
        Self {
            options,
            steps: steps.unwrap_or(0),
            rows: spec.rows(),
            valid: steps.is_some(),
            // A Markov chain's weights have two axes of their own, as its transition does.
            factors: factors.as_ref().map(|floats| own(floats, axes), |ints| own(ints, int_axes)),
            entries: if axes == 2 { 1 } else { factors.matrices().axis(3).0 },
            weight_rows: spec.floats().weights.map_or(0, |weights| weights.axis(2).0),
            mask: mask.as_ref().map(|mask| own(mask, 1)),
            start: start.as_ref().map(|start| own(start, 1)),
            start_exponents: start_exponents.as_ref().map(|exponents| own(exponents, 2)),
            bias: bias.as_ref().map(|bias| own(bias, 2)),
            end: end.as_ref().map(|end| own(end, 1)),
            matrix: Vec::new(),
            held: None,
            row: Vec::new(),
            change: None,
        }
    }

    /// The chain whose factors, weights and biases are the magnitudes of this one's.
    pub fn magnitudes(&self) -> Self {
        // Exponentials have no signs.
        Self { change: self.change.or(Some(T::abs)), held: None, ..self.clone() }
    }

    /// The real chain that a chain in log space stands for.
    pub fn exponentials(&self) -> Self {
        Self { change: Some(T::exp), held: None, ..self.clone() }
    }

    /// Whether every entry of the start, the stored matrices and the weights passes a test.
    pub fn all(&self, test: impl Fn(T) -> bool) -> bool {
        let size = self.options.size;
        let passes = |items: &Sequence, count: usize, width: usize| {
            let mut values = vec![T::zero(); width];
            (0..count).all(|item| {
                items.read(item, &mut values);
                values.iter().fold(true, |all, &x| all & test(x))
            })
        };
        let weights = match &self.factors {
            Factors::Markov { weights, symbols: None, .. } => Some((weights, self.steps)),
            Factors::Markov { weights, .. } => Some((weights, self.weight_rows)),
            _ => None,
        };
        let matrices = match &self.factors {
            Factors::Complex { .. } => {
                unreachable!("complex factors are neither tracked nor logarithms")
            }
            factors => factors.matrices(),
        };
        passes(matrices, self.entries, size * size)
            && self.start.is_none_or(|start| passes(&start, 1, size))
            && weights.is_none_or(|(weights, rows)| passes(weights, rows, size))
    }

    /// Whether a matrix or a weight of some steps has a negative entry. If not, nothing cancels.
    pub fn has_signs(&mut self, mut steps: impl Iterator<Item = usize>) -> bool {
        let is_signed = |values: &[T]| values.iter().fold(false, |any, &x| any | (x < T::zero()));
        steps.any(|step| {
            let position = self.position(step);
            is_signed(self.weights(position))
                || is_signed(self.factor(position, Direction::Forward).entries)
        })
    }

    pub fn has_start(&self) -> bool {
        self.start.is_some()
    }

    pub fn has_bias(&self) -> bool {
        self.bias.is_some()
    }

    /// How many matrices the chain has, if it uses them again and again, as they are stored.
    pub fn recurring(&self) -> Option<usize> {
        match self.factors {
            Factors::Table { .. } => Some(self.entries),
            Factors::Scaled { .. } => None,
            _ => (self.entries == 1).then_some(1),
        }
    }

    /// Whether the step at a position is its stored matrix and no more: no diagonal of weights or of powers of
    /// two meets that, and no mask leaves it out.
    #[inline(always)]
    pub fn is_plain(&self, position: usize) -> bool {
        matches!(self.factors, Factors::Stack(_) | Factors::Table { .. } | Factors::Complex { .. })
            && self.keeps(position)
    }

    /// Whether no mask leaves a position out.
    #[inline(always)]
    pub fn keeps(&self, position: usize) -> bool {
        self.role(position) != ABSENT
    }

    #[inline(always)]
    fn role(&self, position: usize) -> u32 {
        self.mask.map_or(KEPT, |mask| mask.integer(position) as u32)
    }

    /// The exponents of the start's entries, if it has any.
    pub fn start_exponents(&self) -> Option<impl Iterator<Item = i64> + Clone + use<'a, T>> {
        let exponents = self.start_exponents?;
        Some((0..self.options.size).map(move |column| exponents.exponent(0, column)))
    }

    /// The state before any step.
    pub fn initial<S: State<Entry = T>>(&self) -> S {
        let size = self.options.size;
        let rows = if self.start.is_some() { 1 } else { size };
        let mut values = vec![T::from_elem(S::ZERO); rows * size];
        match self.start {
            _ if !self.valid => values.fill(T::nan()),
            Some(start) => {
                start.read(0, &mut values);
                apply(self.change, &mut values);
            }
            None => values.iter_mut().step_by(size + 1).for_each(|x| *x = T::from_elem(S::ONE)),
        }
        let mut state = S::of(values, self.options);
        if let Some(exponents) = self.start_exponents() {
            state.scale(exponents);
        }
        state
    }

    /// The row that the chain starts in, without any exponents.
    pub fn start(&mut self) -> &[T] {
        self.row(self.start.expect("only a chain with a start asks for it"), 0)
    }

    /// The column that the last state meets.
    pub fn end(&mut self) -> &[T] {
        self.row(self.end.expect("only a chain with an end asks for it"), 0)
    }

    #[inline(always)]
    pub fn position(&self, step: usize) -> usize {
        if self.options.reversed { self.steps - 1 - step } else { step }
    }

    /// The stages of the factor at a position, in the order that the state meets them.
    #[inline(always)]
    pub fn stages(&self, position: usize) -> &'static [Stage] {
        let role = self.role(position);
        let opens = role == OPENING || (position == 0 && !self.options.continuing);
        match self.factors {
            _ if role == ABSENT => &[],
            Factors::Markov { .. } if opens => &[Stage::Weights],
            Factors::Markov { .. } if self.options.transposed => &[Stage::Weights, Stage::Matrix],
            Factors::Markov { .. } => &[Stage::Matrix, Stage::Weights],
            _ => &[Stage::Matrix],
        }
    }

    /// Which of the factors a position uses. None if its index is out of range.
    #[inline(always)]
    pub fn entry(&self, position: usize) -> Option<usize> {
        let Factors::Table { indices, .. } = &self.factors else {
            return Some(if self.entries == 1 { 0 } else { position });
        };
        usize::try_from(indices.integer(position)).ok().filter(|&entry| entry < self.entries)
    }

    /// How many symbols an HMM has.
    pub fn symbols(&self) -> Option<usize> {
        matches!(self.factors, Factors::Markov { symbols: Some(_), .. }).then_some(self.weight_rows)
    }

    /// Which row of a Markov chain's weights a position uses. None if its symbol is out of range.
    #[inline(always)]
    pub fn weight_row(&self, position: usize) -> Option<usize> {
        let Factors::Markov { symbols: Some(symbols), .. } = &self.factors else {
            return Some(position);
        };
        usize::try_from(symbols.integer(position)).ok().filter(|&row| row < self.weight_rows)
    }

    /// The weights at a position, of which only a Markov chain has any. A symbol out of range gives NaN.
    pub fn weights(&mut self, position: usize) -> &[T] {
        match (&self.factors, self.weight_row(position)) {
            (&Factors::Markov { weights, .. }, Some(row)) => self.row(weights, row),
            (Factors::Markov { .. }, None) => {
                self.row = vec![T::nan(); self.options.size];
                &self.row
            }
            _ => &[],
        }
    }

    /// The exponents of the rows of the factor at a position, if the factors are scaled.
    pub fn exponents(
        &self,
        position: usize,
    ) -> Option<impl Iterator<Item = i64> + Clone + use<'a, T>> {
        let Factors::Scaled { exponents, .. } = self.factors else { return None };
        let entry = self.entry(position)?;
        Some((0..self.options.size).map(move |row| exponents.exponent(entry, row)))
    }

    /// The matrix at a position, as the rows meet it. An index out of range gives NaN.
    pub fn factor(&mut self, position: usize, direction: Direction) -> Factor<'_, T> {
        let entry = self.entry(position);
        if self.held != Some((entry, direction)) {
            self.held = Some((entry, direction));
            self.matrix.resize(self.options.size.pow(2), T::zero());
            match (entry, self.matrices(direction)) {
                (Some(entry), (matrices, None)) => matrices.read(entry, &mut self.matrix),
                (Some(entry), (re, Some(im))) => self.read_real_form([re, im], entry),
                (None, _) => self.matrix.fill(T::nan()),
            }
            apply(self.change, &mut self.matrix);
        }
        let recurs = matches!(self.factors, Factors::Table { .. }) || self.entries == 1;
        Factor { entries: &self.matrix, key: entry.filter(|_| recurs) }
    }

    /// The matrices as rows that go this way meet them, and their imaginary parts if they have any.
    pub fn matrices(&self, way: Direction) -> (Sequence<'a>, Option<Sequence<'a>>) {
        let met =
            |stored: Sequence<'a>| if self.transposes(way) { stored.transposed() } else { stored };
        let imaginary =
            if let Factors::Complex { im, .. } = self.factors { Some(met(im)) } else { None };
        (met(*self.factors.matrices()), imaginary)
    }

    /// Reads a complex factor as the real matrix `[[re, im], [−im, re]]`.
    fn read_real_form(&mut self, [re, im]: [Sequence; 2], entry: usize) {
        let (size, half) = (self.options.size, self.options.size / 2);
        self.row.resize(2 * half * half, T::zero());
        let (reals, imaginaries) = self.row.split_at_mut(half * half);
        re.read(entry, reals);
        im.read(entry, imaginaries);
        let (upper, lower) = self.matrix.split_at_mut(half * size);
        let outs = upper.chunks_exact_mut(size).zip(lower.chunks_exact_mut(size));
        for ((upper, lower), (re, im)) in outs.zip(reals.chunks(half).zip(imaginaries.chunks(half)))
        {
            upper[..half].copy_from_slice(re);
            upper[half..].copy_from_slice(im);
            lower.iter_mut().zip(im).for_each(|(out, &x)| *out = -x);
            lower[half..].copy_from_slice(re);
        }
    }

    /// Multiplies rows by one stage of the factor at a position.
    pub fn cross(
        &mut self,
        rows: &mut impl State<Entry = T>,
        position: usize,
        stage: Stage,
        way: Direction,
    ) {
        if let Stage::Weights = stage {
            return rows.weigh(self.weights(position));
        }
        // A scaled factor is `D·M` for a diagonal `D` of powers of two, and its transpose is `Mᵀ·D`.
        let mut exponents = self.exponents(position);
        if let Some(exponents) = exponents.take_if(|_| !self.transposes(way)) {
            rows.scale(exponents);
        }
        rows.step(self.factor(position, way));
        if let Some(exponents) = exponents {
            rows.scale(exponents);
        }
    }

    /// Takes a step, and shows `watch` the state before each of its stages.
    pub fn advance<S: State<Entry = T>>(
        &mut self,
        state: &mut S,
        step: usize,
        mut watch: impl FnMut(&mut S),
    ) {
        let position = self.position(step);
        for &stage in self.stages(position) {
            watch(state);
            self.cross(state, position, stage, Direction::Forward);
        }
        self.add_bias(state, position);
    }

    /// Ends the step at a position.
    pub fn add_bias(&mut self, state: &mut impl State<Entry = T>, position: usize) {
        if let Some(bias) = self.bias.filter(|_| self.keeps(position)) {
            state.add(self.row(bias, position));
        }
    }

    /// Takes several steps.
    pub fn traverse(&mut self, state: &mut impl State<Entry = T>, mut steps: Range<usize>) {
        while let Some(step) = steps.nth(state.unrolled(self, steps.clone(), Sink::Nothing)) {
            self.advance(state, step, |_| ());
        }
    }

    /// Whether rows that go this way meet the transposes of the stored matrices.
    fn transposes(&self, way: Direction) -> bool {
        self.options.transposed != (way == Direction::Backward)
    }

    fn row(&mut self, rows: Sequence, position: usize) -> &[T] {
        self.row.resize(self.options.size, T::zero());
        rows.read(position, &mut self.row);
        apply(self.change, &mut self.row);
        &self.row
    }
}

#[inline]
fn apply<T: Copy>(change: Option<fn(T) -> T>, values: &mut [T]) {
    if let Some(change) = change {
        values.iter_mut().for_each(|x| *x = change(*x));
    }
}
