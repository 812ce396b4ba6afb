//! Products by a plain f64 loop, which shares nothing with the library or with burn.
//!
//! The two inner loops count by hand: unoptimised, that is several times faster than an iterator.

use burn_chain::Side;

use super::Matrix;

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (mut sum, mut at, len) = (0.0, 0, left.len());
    while at < len {
        sum += left[at] * right[at];
        at += 1;
    }
    sum
}

pub fn add_multiple(sum: &mut [f64], weight: f64, row: &[f64]) {
    let (mut at, len) = (0, sum.len());
    while at < len {
        sum[at] += weight * row[at];
        at += 1;
    }
}

/// Some rows, one after another, times a finite matrix. Zeros in the rows cost nothing.
pub fn push_rows(rows: &[f64], factor: &Matrix) -> Vec<f64> {
    let size = factor.size;
    let mut result = vec![0.0; rows.len()];
    for (at, &weight) in rows.iter().enumerate() {
        if weight != 0.0 {
            let inner = at % size;
            add_multiple(&mut result[at - inner..at - inner + size], weight, factor.row(inner));
        }
    }
    result
}

/// The product of one factor or more.
pub fn product(factors: &[Matrix], side: Side) -> Matrix {
    multiply(factors[0].size, &mut factors.iter(), side)
}

pub fn indexed_product(table: &[Matrix], indices: &[u32], side: Side) -> Matrix {
    multiply(table[0].size, &mut indices.iter().map(|&index| &table[index as usize]), side)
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

fn multiply(size: usize, factors: &mut dyn Iterator<Item = &Matrix>, side: Side) -> Matrix {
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
