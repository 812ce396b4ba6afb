//! Gradients that are right only if the result and the backward pass share their rounding errors.

use super::draw::{LOG_APPLY, LOG_PRODUCT};
use super::filters::{block_diagonal, butter};
use super::written::chain;
use crate::prelude::*;

// The CPU has two ways to multiply at the first size, and cuts the second chain into runs.
tests![of_logarithms_by_a_last_identity([(8, Need::Cpu), (20, Need::Cpu)])];

/// The loss is the sum of `ln |P|` over the entries, and the last factor is the identity. Its diagonal
/// entry j scales column j of P, so its gradient is the sum of `P / P` down that column. A plain loop
/// gets that right however wrong its P is.
fn of_logarithms_by_a_last_identity(driver: &Driver, size: usize) {
    let mut factors = vec![block_diagonal(&vec![butter(4, 0.02); size / 4]); 150];
    factors.push(Matrix::identity(size));
    // A column of the product has four entries that are not zero.
    for (ask, expected) in [(LOG_PRODUCT, 4.0), (LOG_APPLY, 1.0)] {
        let case = chain(ask, Side::Right, &factors, &[], DType::F32).tracking(|at| at == FACTORS);
        let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) else { continue };
        let last = &got.gradient(FACTORS)[(factors.len() - 1) * size * size..];
        for &entry in last.iter().step_by(size + 1) {
            assert_near(entry, expected, expected * bound::linear(1, size, DType::F32), &case);
        }
    }
}
