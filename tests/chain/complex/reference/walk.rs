//! Every result and its gradient by a plain loop in complex numbers, which never forms a real matrix.
//!
//! A state is one row or d of them. Where factors arrive on the left, it is held transposed. A
//! gradient is that by the real part, plus i times that by the imaginary part.

use super::Number;
use crate::driver::*;

pub struct Walk<'a> {
    case: &'a Case,
    floats: Floats<Vec<Number>>,
}

impl<'a> Walk<'a> {
    pub fn new(case: &'a Case) -> Self {
        let im = case.parts()[1];
        let numbers = |argument: usize| match &case.floats[argument] {
            Some(re) => Number::zip(&re.values, &im.float(argument).values),
            None => Vec::new(),
        };
        Self { case, floats: std::array::from_fn(numbers) }
    }

    /// The walk with each number's size in its place, which bounds the terms of both parts.
    pub fn unsigned(&self) -> Self {
        let sizes = |numbers: &Vec<Number>| -> Vec<Number> {
            numbers.iter().map(|number| Number::new(number.size(), 0.0)).collect()
        };
        Self { case: self.case, floats: self.floats.each_ref().map(sizes) }
    }

    /// The states that the case asks for, chain after chain.
    pub fn forward(&self) -> Vec<Number> {
        let (case, mut result) = (self.case, Vec::new());
        for chain in 0..case.chains() {
            let states = self.states(chain);
            if case.ask.has_steps() {
                result.extend((0..case.length()).flat_map(|at| &states[case.position(at) + 1]));
            } else {
                result.extend(&states[case.length()]);
            }
        }
        result
    }

    /// The gradient of each argument, given that of what [`forward`](Self::forward) returns.
    pub fn backward(&self, upstream: &[Number]) -> Floats<Vec<Number>> {
        let mut sums = self.floats.each_ref().map(|numbers| vec![Number::ZERO; numbers.len()]);
        let share = upstream.len() / self.case.chains().max(1);
        for chain in 0..self.case.chains() {
            self.retrace(chain, &upstream[chain * share..][..share], &mut sums);
        }
        sums
    }

    fn retrace(&self, chain: usize, upstream: &[Number], sums: &mut Floats<Vec<Number>>) {
        let (case, states) = (self.case, self.states(chain));
        let (size, len, every) = (case.size(), states[0].len(), case.ask.has_steps());
        let mut adjoint = if every { vec![Number::ZERO; len] } else { upstream.to_vec() };
        for step in (0..case.length()).rev() {
            let position = case.position(step);
            if every {
                add(&mut adjoint, &upstream[position * len..]);
            }
            if position >= case.used(chain) {
                continue;
            }
            if case.ask == Ask::Affine {
                add(&mut sums[BIAS][self.origin(BIAS, chain) + position * size..], &adjoint);
            }
            let mut before = vec![Number::ZERO; len];
            self.terms(chain, position, len, &mut |from, entry, to| {
                before[from] += adjoint[to] * self.floats[FACTORS][entry].conjugate();
                sums[FACTORS][entry] += adjoint[to] * states[step][from].conjugate();
            });
            adjoint = before;
        }
        if case.ask.has_start() {
            add(&mut sums[START][self.origin(START, chain)..], &adjoint);
        }
    }

    /// The state before any step, and after each.
    fn states(&self, chain: usize) -> Vec<Vec<Number>> {
        let (case, size) = (self.case, self.case.size());
        let mut states = vec![match case.ask.has_start() {
            true => self.floats[START][self.origin(START, chain)..][..size].to_vec(),
            false => Number::zip(&Matrix::identity(size).entries, &vec![0.0; size * size]),
        }];
        for step in 0..case.length() {
            let (position, mut state) = (case.position(step), states[step].clone());
            if position < case.used(chain) {
                state.fill(Number::ZERO);
                self.terms(chain, position, state.len(), &mut |from, entry, to| {
                    state[to] += states[step][from] * self.floats[FACTORS][entry];
                });
                if case.ask == Ask::Affine {
                    add(
                        &mut state,
                        &self.floats[BIAS][self.origin(BIAS, chain) + position * size..],
                    );
                }
            }
            states.push(state);
        }
        states
    }

    /// Tells `visit` where each term of a step lies: in the state before, among the factors, and in
    /// the state after. A state has `len` entries.
    fn terms(
        &self,
        chain: usize,
        position: usize,
        len: usize,
        visit: &mut dyn FnMut(usize, usize, usize),
    ) {
        let (case, size) = (self.case, self.case.size());
        let number = if case.stored_length() == 1 { 0 } else { position };
        let number = case.indices.as_ref().map_or(number, |indices| {
            indices.values[indices.block(1, &case.batch, chain)][number] as usize
        });
        let origin = self.origin(FACTORS, chain) + number * size * size;
        let (down, across) = if case.is_transposed() { (1, size) } else { (size, 1) };
        for from in 0..len {
            let row = from % size;
            for column in 0..size {
                visit(from, origin + row * down + column * across, from - row + column);
            }
        }
    }

    /// Where a chain's part of an argument starts.
    fn origin(&self, argument: usize, chain: usize) -> usize {
        self.case.float(argument).block(self.case.own_axes(argument), &self.case.batch, chain).start
    }
}

fn add(sums: &mut [Number], terms: &[Number]) {
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}
