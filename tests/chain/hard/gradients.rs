//! Gradients that are right only if the result and the backward pass share their rounding errors.

use super::draw::{Call, LOG_PRODUCT};
use super::families::Family::{FixedPoles, NearlyDefective, Stretch};
use super::written::summed;
use crate::prelude::*;

tests![
    of_a_long_chain([(8, Need::Cpu), (20, Need::Cpu)]),
    of_a_short_chain([(4, Need::FastDispatch)])
];

/// The CPU has two ways to multiply at the first size, and would cut the second size's chains into runs.
fn of_a_long_chain(driver: &Driver, size: usize) {
    check_last_identity(driver, size, 201);
}

/// A GPU replays it in order, and would cut its product into runs.
fn of_a_short_chain(driver: &Driver, size: usize) {
    check_last_identity(driver, size, 21);
}

/// The loss is the sum of `ln |P|` over the entries, and the last factor is the identity. Its diagonal
/// entry j scales column j of P, so its gradient is the sum of `P / P` down that column: the number
/// of entries that are not zero. A plain loop gets that right however wrong its P is.
fn check_last_identity(driver: &Driver, size: usize, length: usize) {
    let call = Call::new(Source::Stack, LOG_PRODUCT, Side::Right).sized(size, length, DType::F32);
    let last = (call.spec.length - 1) * size * size;
    for family in [FixedPoles, NearlyDefective, Stretch] {
        let mut case = summed(call.lone().draw(family));
        case.float_mut(FACTORS).values[last..].copy_from_slice(&Matrix::identity(size).entries);
        let Some(got) = driver.unless_refused(&case, driver.try_train(&case)) else { continue };
        for (column, &entry) in got.gradient(FACTORS)[last..].iter().step_by(size + 1).enumerate() {
            let logarithms = got.values.values[column..].iter().step_by(size);
            let count = logarithms.filter(|x| x.is_finite()).count() as f64;
            assert_near(entry, count, count * bound::linear(1, size, DType::F32), &(family, &case));
        }
    }
}
