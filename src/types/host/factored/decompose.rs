//! The LQ decomposition of a matrix whose rows have scales, by Householder's reflections.
//!
//! Each step takes the longest row that remains, scale included, so the triangle's entries stay below its
//! diagonal's. It reflects that row onto its own largest entry, so a small column is never swamped by a large one
//! (Powell and Reid, 1969), and a row or a column of zeros stays exactly zero.

use core::ops::{Add, Div, Mul, Sub};

use super::stratified::{Stratified, greatest, product, swap_rows};
use crate::types::host::float::Float;
use crate::types::host::number::Number;

/// How many sums a core can add side by side.
const LANES: usize = 4;
/// An entry of the triangle is left out if its exponent is below this, since subnormal arithmetic is slow.
const FAINTEST: i64 = -1000;

/// An entry: a plain number, or one with an exponent of its own.
pub trait Entry:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn of(value: f64) -> Self;
    fn number(self) -> Number<f64>;
    fn plain(self) -> f64;
    /// A key that orders entries by magnitude.
    fn key(self) -> impl PartialOrd;
}

impl Entry for f64 {
    fn of(value: f64) -> Self {
        value
    }

    fn number(self) -> Number<f64> {
        Number::new(self, 0)
    }

    fn plain(self) -> f64 {
        self
    }

    fn key(self) -> impl PartialOrd {
        self.abs()
    }
}

impl Entry for Number<f64> {
    fn of(value: f64) -> Self {
        Self::new(value, 0)
    }

    fn number(self) -> Self {
        self
    }

    fn plain(self) -> f64 {
        self.over(0)
    }

    fn key(self) -> impl PartialOrd {
        self.size()
    }
}

/// Stratifies `T·D·middle`, where `T` and `D` are those of `early`. It also gives the least magnitude on the
/// diagonal of `middle`'s triangle.
pub fn decompose<E: Entry>(early: &Stratified, mut middle: Vec<E>) -> (Stratified, f64) {
    let (size, mut flips) = (early.size(), [early.flips[0], false]);
    let mut scales = early.scales.clone();
    let mut lines: Vec<_> = (0..size).map(Line::new).collect();
    // Each step's reflection has a row here, of zeros if there was nothing to reflect.
    let mut normals = vec![E::of(0.0); size * size];
    for step in 0..size {
        // What remains of a row never grows, so it is measured again only if it may be the longest.
        let mut row = step;
        for other in step..size {
            if other == step || lines[other].square > lines[row].square {
                let (rest, scale) = (&middle[other * size..][step..size], scales[other]);
                lines[other].square = (dot(rest, rest).number() * scale * scale).size();
                row = if lines[other].square > lines[row].square { other } else { row };
            }
        }
        swap_rows(&mut middle, size, step, row);
        scales.swap(step, row);
        lines.swap(step, row);

        let column = greatest(step..size, |column| middle[step * size + column].key());
        let (earlier, later) = normals.split_at_mut(step * size);
        for rows in [earlier, &mut middle[step * size..]] {
            rows.chunks_exact_mut(size).for_each(|row| row.swap(step, column));
        }
        lines[step].swapped = column;

        let (first, others) = middle[step * size..].split_at_mut(size);
        let reflects = first[step + 1..].iter().any(|x| x.key() > E::of(0.0).key());
        if reflects {
            let (normal, pivot) = (&mut later[..size], first[step]);
            normal.iter_mut().zip(&*first).skip(step).for_each(|(y, &x)| *y = x / pivot);
            let length = dot(&normal[step..], &normal[step..]).plain().sqrt();
            (normal[step], first[step]) = (E::of(1.0 + length), pivot * E::of(-length));
            lines[step].gain = 1.0 / (length * (1.0 + length));
            reflect(others, normal, lines[step].gain, step);
        }
        flips = [flips[0] ^ (row != step), flips[1] ^ (column != step) ^ reflects];
    }

    let mut triangle = vec![0.0; size * size];
    for (row, entries) in middle.chunks_exact(size).enumerate() {
        let out = &mut triangle[lines[row].origin * size..][..size];
        for ((out, entry), pivot) in out.iter_mut().zip(entries).zip(&scales[..row]) {
            let (entry, scale) = (entry.number(), scales[row]);
            let exponent = entry.exponent + scale.exponent - pivot.exponent;
            let ratio = entry.mantissa * scale.mantissa / pivot.mantissa;
            // Below a pivot of zero, every row is zero or has a scale of zero.
            if exponent > FAINTEST && ratio.abs() > 0.0 && pivot.mantissa != 0.0 {
                *out = ratio.shifted(exponent as i32);
            }
        }
        out[row] = 1.0;
        scales[row] = scales[row] * entries[row].number();
    }
    let least =
        middle.iter().step_by(size + 1).map(|x| x.plain().abs()).fold(f64::INFINITY, f64::min);
    let basis = basis(&normals.into_iter().map(E::plain).collect::<Vec<_>>(), &lines);
    (Stratified { mixer: product(&early.mixer, &triangle), scales, basis, flips }, least)
}

/// A row, and then the step whose pivot it is.
struct Line {
    origin: usize,
    /// A bound on the square of what remains of the row, scale included.
    square: Option<(i64, f64)>,
    /// The column that was swapped with the step's own.
    swapped: usize,
    /// Two over the square of the reflection's normal.
    gain: f64,
}

impl Line {
    fn new(origin: usize) -> Self {
        Self { origin, square: Some((i64::MAX, 1.0)), swapped: origin, gain: 0.0 }
    }
}

/// The orthogonal matrix that undoes the reflections and the swaps of columns. Taken from the last, each
/// reflection meets only the rows from its step on.
fn basis(normals: &[f64], lines: &[Line]) -> Vec<f64> {
    let (size, mut basis) = (lines.len(), vec![0.0; normals.len()]);
    for (step, line) in lines.iter().enumerate().rev() {
        basis[step * (size + 1)] = 1.0;
        reflect(&mut basis[step * size..], &normals[step * size..][..size], line.gain, step);
    }
    for (step, line) in lines.iter().enumerate().rev() {
        basis.chunks_exact_mut(size).for_each(|row| row.swap(step, line.swapped));
    }
    basis
}

/// Reflects some `rows` in a `normal` that has only zeros before column `step`.
#[inline]
fn reflect<E: Entry>(rows: &mut [E], normal: &[E], gain: f64, step: usize) {
    // A few of those zeros fill the lanes.
    let first = normal.len().saturating_sub((normal.len() - step).next_multiple_of(LANES));
    for row in rows.chunks_exact_mut(normal.len()).map(|row| &mut row[first..]) {
        let share = dot(row, &normal[first..]) * E::of(gain);
        row.iter_mut().zip(&normal[first..]).for_each(|(x, &y)| *x = *x - share * y);
    }
}

/// The terms go to several sums in turn, which a core can add side by side.
#[inline]
pub fn dot<E: Entry>(left: &[E], right: &[E]) -> E {
    let ((lefts, left), (rights, right)) = (left.as_chunks::<LANES>(), right.as_chunks::<LANES>());
    let mut sums = [E::of(0.0); LANES];
    for (x, y) in lefts.iter().zip(rights) {
        sums = core::array::from_fn(|lane| sums[lane] + x[lane] * y[lane]);
    }
    let most = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    left.iter().zip(right).fold(most, |sum, (&x, &y)| sum + x * y)
}
