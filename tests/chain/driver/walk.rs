//! Every result and its gradient by a plain f64 loop, one step at a time.
//!
//! A state is one row or d of them. Where factors arrive on the left, it is held transposed.

use std::ops::Range;

use super::{Ask, BIAS, Case, FACTORS, Floats, START, Source, WEIGHTS};
use crate::support::Matrix;
use crate::support::reference::{add_multiple, push_rows};

/// The states that the case asks for, chain after chain.
pub fn forward(case: &Case) -> Vec<f64> {
    let mut result = Vec::new();
    for chain in 0..case.chains() {
        let walk = Walk::new(case, chain);
        let states = walk.states();
        if case.ask.has_steps() {
            for position in 0..walk.length {
                result.extend_from_slice(&states[case.position(position) + 1]);
            }
        } else {
            result.extend_from_slice(&states[walk.length]);
        }
    }
    result
}

/// The gradient of each argument, given that of what [`forward`] returns.
pub fn backward(case: &Case, upstream: &[f64]) -> Floats<Vec<f64>> {
    let mut sums = case
        .floats
        .each_ref()
        .map(|array| array.as_ref().map_or(Vec::new(), |array| vec![0.0; array.values.len()]));
    let share = upstream.len() / case.chains().max(1);
    for chain in 0..case.chains() {
        Walk::new(case, chain).backward(&upstream[chain * share..][..share], &mut sums);
    }
    sums
}

/// One chain of a case.
struct Walk<'a> {
    case: &'a Case,
    size: usize,
    length: usize,
    used: usize,
    /// This chain's part of each argument, and where that starts.
    floats: Floats<&'a [f64]>,
    offsets: Floats<usize>,
    indices: &'a [f64],
}

impl<'a> Walk<'a> {
    fn new(case: &'a Case, chain: usize) -> Self {
        let (mut floats, mut offsets): (Floats<&[f64]>, _) = ([&[]; 5], [0; 5]);
        for (argument, array) in case.floats.iter().enumerate() {
            if let Some(array) = array {
                let block = array.block(case.own_axes(argument), &case.batch, chain);
                offsets[argument] = block.start;
                floats[argument] = &array.values[block];
            }
        }
        let indices = match &case.indices {
            Some(indices) => &indices.values[indices.block(1, &case.batch, chain)],
            None => &[],
        };
        let (size, length, used) = (case.size(), case.length(), case.used(chain));
        Self { case, size, length, used, floats, offsets, indices }
    }

    /// The number of the factor at a position.
    fn number(&self, position: usize) -> usize {
        if self.case.stored_length() == 1 { 0 } else { position }
    }

    fn row(&self, position: usize) -> Range<usize> {
        position * self.size..(position + 1) * self.size
    }

    /// Where a factor lies in the stack or the table.
    fn place(&self, number: usize) -> Range<usize> {
        let entry = self.indices.get(number).map_or(number, |&index| index as usize);
        entry * self.size * self.size..(entry + 1) * self.size * self.size
    }

    fn factor(&self, position: usize, transposed: bool) -> Matrix {
        let (size, number, stored) = (self.size, self.number(position), self.floats[FACTORS]);
        let factor = if self.case.source() == Source::Markov {
            let weights = &self.floats[WEIGHTS][self.row(number)];
            match number {
                0 => Matrix::diagonal(weights),
                _ => Matrix::from_fn(size, |row, column| {
                    stored[row * size + column] * weights[column]
                }),
            }
        } else {
            Matrix { size, entries: stored[self.place(number)].to_vec() }
        };
        if transposed { factor.transposed() } else { factor }
    }

    /// The state before any step, and after each.
    fn states(&self) -> Vec<Vec<f64>> {
        let mut states = vec![match self.floats[START] {
            [] => Matrix::identity(self.size).entries,
            start => start.to_vec(),
        }];
        for step in 0..self.length {
            let position = self.case.position(step);
            if position >= self.used {
                states.push(states[step].clone());
                continue;
            }
            let mut state =
                push_rows(&states[step], &self.factor(position, self.case.is_transposed()));
            if self.case.ask == Ask::Affine {
                add_multiple(&mut state, 1.0, &self.floats[BIAS][self.row(position)]);
            }
            states.push(state);
        }
        states
    }

    fn backward(&self, upstream: &[f64], sums: &mut Floats<Vec<f64>>) {
        let (size, states, transposed) = (self.size, self.states(), self.case.is_transposed());
        let (len, every) = (states[0].len(), self.case.ask.has_steps());
        let mut adjoint = if every { vec![0.0; len] } else { upstream.to_vec() };
        for step in (0..self.length).rev() {
            let position = self.case.position(step);
            if every {
                add_multiple(&mut adjoint, 1.0, &upstream[position * len..][..len]);
            }
            if position >= self.used {
                continue;
            }
            if self.case.ask == Ask::Affine {
                add_multiple(
                    &mut sums[BIAS][self.offsets[BIAS]..][self.row(position)],
                    1.0,
                    &adjoint,
                );
            }
            let (left, right) =
                if transposed { (&adjoint, &states[step]) } else { (&states[step], &adjoint) };
            let mut gradient = vec![0.0; size * size];
            for (at, &weight) in left.iter().enumerate() {
                if weight != 0.0 {
                    add_multiple(
                        &mut gradient[self.row(at % size)],
                        weight,
                        &right[self.row(at / size)],
                    );
                }
            }
            self.credit(self.number(position), &gradient, sums);
            adjoint = push_rows(&adjoint, &self.factor(position, !transposed));
        }
        if self.case.ask.has_start() {
            add_multiple(&mut sums[START][self.offsets[START]..][..size], 1.0, &adjoint);
        }
    }

    /// Adds a factor's gradient to those of the arguments that it was made from.
    fn credit(&self, number: usize, gradient: &[f64], sums: &mut Floats<Vec<f64>>) {
        if self.case.source() != Source::Markov {
            return add_multiple(
                &mut sums[FACTORS][self.offsets[FACTORS]..][self.place(number)],
                1.0,
                gradient,
            );
        }
        for (at, &gradient) in gradient.iter().enumerate() {
            let (row, column) = (at / self.size, at % self.size);
            let weight = number * self.size + column;
            if number > 0 {
                sums[FACTORS][self.offsets[FACTORS] + at] +=
                    gradient * self.floats[WEIGHTS][weight];
                sums[WEIGHTS][self.offsets[WEIGHTS] + weight] +=
                    gradient * self.floats[FACTORS][at];
            } else if row == column {
                sums[WEIGHTS][self.offsets[WEIGHTS] + weight] += gradient;
            }
        }
    }
}
