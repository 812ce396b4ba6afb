//! The singular values of `T·D·Q`, which are those of `T·D`, by one-sided Jacobi rotations of its columns.
//!
//! The method finds each to high relative accuracy, however the columns are scaled (Demmel and Veselić, 1992).
//! Each column is held as a unit vector and a length of any size.

use super::decompose::dot;
use super::stratified::Stratified;
use crate::types::host::number::Number;

/// Convergence is quadratic, and takes about ten sweeps.
const MOST_SWEEPS: usize = 64;

struct Column {
    direction: Vec<f64>,
    length: Number<f64>,
}

impl Column {
    fn new(mut direction: Vec<f64>, scale: Number<f64>) -> Self {
        let norm = dot(&direction, &direction).sqrt();
        direction.iter_mut().filter(|_| norm > 0.0).for_each(|x| *x /= norm);
        Self { direction, length: scale.abs() * Number::new(norm, 0) }
    }
}

impl Stratified {
    /// The singular values, from the largest.
    pub fn singular_values(&self) -> Vec<Number<f64>> {
        let size = self.size();
        let entries = |at: usize| self.mixer[at..].iter().step_by(size).copied().collect();
        let mut columns: Vec<_> =
            (0..size).map(|at| Column::new(entries(at), self.scales[at])).collect();
        for _ in 0..MOST_SWEEPS {
            let mut turned = false;
            for first in 0..size {
                let (earlier, later) = columns.split_at_mut(first + 1);
                later.iter_mut().for_each(|other| turned |= rotate(&mut earlier[first], other));
            }
            if !turned {
                break;
            }
        }
        // The last sweep has also put the columns in order.
        columns.iter().map(|column| column.length).collect()
    }
}

/// Makes two columns orthogonal, with the longer first. Returns whether they were not.
fn rotate(long: &mut Column, short: &mut Column) -> bool {
    if long.length.size() < short.length.size() {
        core::mem::swap(long, short);
    }
    let cosine = dot(&long.direction, &short.direction);
    let is_skew = cosine.abs() > long.direction.len() as f64 * f64::EPSILON;
    if !is_skew || short.length.size().is_none() {
        return false;
    }
    // The angle's tangent is `slope × ratio`. The ratio may underflow, which leaves a step of Gram and Schmidt.
    let ratio = (short.length / long.length).over(0);
    let half = (ratio * ratio - 1.0) / (2.0 * cosine);
    let slope = half.signum() / (half.abs() + ratio.hypot(half));
    let gain = 1.0 / (slope * ratio).hypot(1.0);
    for (x, y) in long.direction.iter_mut().zip(&mut short.direction) {
        (*x, *y) = (gain * (*x - slope * ratio * ratio * *y), gain * (*y + slope * *x));
    }
    for column in [long, short] {
        *column = Column::new(core::mem::take(&mut column.direction), column.length);
    }
    true
}
