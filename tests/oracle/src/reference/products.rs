//! The loop's product of plain matrices, for tests that need no [`Case`].

use super::semiring::multiply;
use crate::prelude::*;

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (mut sum, mut at, len) = (0.0, 0, left.len());
    while at < len {
        sum += left[at] * right[at];
        at += 1;
    }
    sum
}

/// Some rows, one after another, times a finite matrix.
pub fn push_rows(rows: &[f64], factor: &Matrix) -> Vec<f64> {
    multiply(rows, &factor.entries, factor.size)
}

/// A matrix to the power 2^`squarings`.
pub fn squared(matrix: Matrix, squarings: u32) -> Matrix {
    (0..squarings).fold(matrix, |power, _| product(&[power.clone(), power], Side::Right))
}

/// The product of one factor or more.
pub fn product(factors: &[Matrix], side: Side) -> Matrix {
    fold(factors[0].size, &mut factors.iter(), side)
}

pub fn indexed_product(table: &[Matrix], indices: &[u32], side: Side) -> Matrix {
    fold(table[0].size, &mut indices.iter().map(|&index| &table[index as usize]), side)
}

/// [`indexed_product`] for a table of signed permutations, in d steps a factor.
pub fn permutation_product(table: &[Matrix], indices: &[u32], side: Side) -> Matrix {
    let size = table[0].size;
    let target = |matrix: &Matrix, row| {
        let column = matrix.row(row).iter().position(|&entry| entry != 0.0);
        let column = column.expect("a permutation has an entry in every row");
        (column, matrix.at(row, column))
    };
    let targets: Vec<_> =
        table.iter().flat_map(|matrix| (0..size).map(move |row| target(matrix, row))).collect();
    let mut indices = indices.to_vec();
    if side == Side::Left {
        indices.reverse();
    }

    let mut product = Matrix::filled(size, 0.0);
    for row in 0..size {
        let (mut column, mut sign) = (row, 1.0);
        for &index in &indices {
            let (next, flip) = targets[index as usize * size + column];
            (column, sign) = (next, sign * flip);
        }
        product.set(row, column, sign);
    }
    product
}

fn fold(size: usize, factors: &mut dyn Iterator<Item = &Matrix>, side: Side) -> Matrix {
    let mut product = Matrix::identity(size);
    for factor in factors {
        product.entries = if side == Side::Right {
            push_rows(&product.entries, factor)
        } else {
            push_rows(&factor.entries, &product)
        };
    }
    product
}
