//! One chain of a request, as the steps that a state takes through it.
//!
//! A step is a visit to a position below the chain's length, counted in the order of the visits. No
//! other position is ever read.

use super::Arguments;
use super::state::{Factor, State};
use super::strided::{Lane, Strided};
use crate::host::float::Float;
use crate::request::Options;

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
    /// Whether the length is in range.
    pub valid: bool,
    /// As the state meets them, so transposed if the request is.
    factors: Lane<'a>,
    /// How many matrices `factors` has.
    entries: usize,
    indices: Option<Lane<'a>>,
    weights: Option<Lane<'a>>,
    start: Option<Lane<'a>>,
    bias: Option<Lane<'a>>,
    end: Option<Lane<'a>>,
    /// The matrix that was read last, and which it is. A transition is read only once.
    matrix: Vec<T>,
    held: Option<(Option<usize>, Direction)>,
    row: Vec<T>,
}

impl<'a, T: Float> Walk<'a, T> {
    pub fn new(arguments: &'a Arguments<'a>, chain: usize) -> Self {
        let Arguments { factors, indices, weights, lengths, start, bias, end, options } = arguments;
        let lane = |tensor: &'a Option<Strided<'a>>, inner| {
            tensor.as_ref().map(|tensor| tensor.lane(inner, &options.batch, chain))
        };
        let steps = lengths.as_ref().map_or(Some(options.length), |lengths| {
            let length = lengths.integer(lengths.origin(0, &options.batch, chain));
            usize::try_from(length).ok().filter(|&length| length <= options.length)
        });
        let matrices = factors.lane(arguments.factor_axes(), &options.batch, chain);
        Self {
            options,
            steps: steps.unwrap_or(0),
            valid: steps.is_some(),
            factors: if options.transposed { matrices.transposed() } else { matrices },
            entries: if weights.is_some() { 1 } else { factors.axis(3).0 },
            indices: lane(indices, 1),
            weights: lane(weights, 2),
            start: lane(start, 1),
            bias: lane(bias, 2),
            end: lane(end, 1),
            matrix: Vec::new(),
            held: None,
            row: Vec::new(),
        }
    }

    pub fn is_markov(&self) -> bool {
        self.weights.is_some()
    }

    /// The state before any step.
    pub fn initial<S: State<Entry = T>>(&self) -> S {
        let size = self.options.size;
        let rows = if self.start.is_some() { 1 } else { size };
        let mut values = vec![T::from_elem(S::ZERO); rows * size];
        match self.start {
            _ if !self.valid => values.fill(T::nan()),
            Some(start) => start.read(0, &mut values),
            None => values.iter_mut().step_by(size + 1).for_each(|x| *x = T::from_elem(S::ONE)),
        }
        S::of(values, self.options)
    }

    /// The column that the last state meets.
    pub fn end(&mut self) -> &[T] {
        self.row(self.end.expect("only a request with an end asks for it"), 0)
    }

    pub fn position(&self, step: usize) -> usize {
        if self.options.reversed { self.steps - 1 - step } else { step }
    }

    /// The stages of the factor at a position, in the order that the state meets them.
    pub fn stages(&self, position: usize) -> &'static [Stage] {
        match self.weights {
            None => &[Stage::Matrix],
            Some(_) if position == 0 => &[Stage::Weights],
            Some(_) if self.options.transposed => &[Stage::Weights, Stage::Matrix],
            Some(_) => &[Stage::Matrix, Stage::Weights],
        }
    }

    /// Which of the factors a position uses. None if its index is out of range.
    pub fn entry(&self, position: usize) -> Option<usize> {
        let Some(indices) = &self.indices else {
            return Some(if self.entries == 1 { 0 } else { position });
        };
        usize::try_from(indices.integer(position)).ok().filter(|&entry| entry < self.entries)
    }

    /// The matrix at a position. An index out of range gives NaN.
    pub fn factor(&mut self, position: usize, direction: Direction) -> Factor<'_, T> {
        let entry = self.entry(position);
        if self.held != Some((entry, direction)) {
            self.held = Some((entry, direction));
            self.matrix.resize(self.options.size.pow(2), T::zero());
            match (entry, direction) {
                (Some(entry), Direction::Forward) => self.factors.read(entry, &mut self.matrix),
                (Some(entry), _) => self.factors.transposed().read(entry, &mut self.matrix),
                (None, _) => self.matrix.fill(T::nan()),
            }
        }
        let recurs = self.indices.is_some() || self.entries == 1;
        Factor { entries: &self.matrix, key: entry.filter(|_| recurs) }
    }

    /// Multiplies rows by one stage of the factor at a position.
    pub fn cross(
        &mut self,
        rows: &mut impl State<Entry = T>,
        position: usize,
        stage: Stage,
        way: Direction,
    ) {
        match (stage, self.weights) {
            (Stage::Weights, Some(weights)) => rows.weigh(self.row(weights, position)),
            _ => rows.step(self.factor(position, way)),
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
        if let Some(bias) = self.bias {
            state.add(self.row(bias, position));
        }
    }

    /// Takes several steps.
    pub fn traverse(
        &mut self,
        state: &mut impl State<Entry = T>,
        steps: impl Iterator<Item = usize>,
    ) {
        steps.for_each(|step| self.advance(state, step, |_| ()));
    }

    fn row(&mut self, lane: Lane, position: usize) -> &[T] {
        self.row.resize(self.options.size, T::zero());
        lane.read(position, &mut self.row);
        &self.row
    }
}
