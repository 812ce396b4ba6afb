//! Only a plain result need be within its type's range, and a scaled one not even that.

use super::draw::Shapes;
use crate::prelude::*;

tests![
    every_view_of_a_scaled_result,
    a_result_far_out_of_range,
    a_result_past_the_range_of_f64,
    partial_products_that_come_back_into_range,
    each_row_keeps_its_own_scale,
    extreme_factors_meet,
];

fn shifted(mut list: Case, shifts: &[i64]) -> Case {
    for (factor, &shift) in list.floats.iter_mut().flatten().zip(shifts.iter().cycle()) {
        factor.values.iter_mut().for_each(|value| *value *= two_to(shift));
    }
    list
}

fn every_view_of_a_scaled_result(driver: &Driver) {
    for view in VIEWS {
        driver.check(&Shapes::scaled(&[2, 5, 3, 4], view).draw());
    }
    driver.check(&Shapes::scaled(&[2, 4], View::Mantissa).draw());
}

/// The gradients of mantissas and of logarithms are still in range.
fn a_result_far_out_of_range(driver: &Driver) {
    for (view, shift) in [(View::Mantissa, 90), (View::Mantissa, -90), (View::LogSum, -90)] {
        driver.check(&shifted(Shapes::scaled(&[2, 5, 3, 2, 4], view).draw(), &[shift]));
    }
    // A plain result saturates, and is not NaN.
    for shift in [90, -90] {
        driver.check_values(&shifted(Shapes::new(&[2, 5, 3, 4]).draw(), &[shift]));
    }
}

/// A power of two changes no bit of a mantissa.
fn a_result_past_the_range_of_f64(driver: &Driver) {
    let list = Shapes::scaled(&[2, 3].repeat(7), View::Mantissa).draw();
    let plain = driver.answer(&list);
    for shift in [100, -100] {
        let got = driver.answer(&shifted(list.clone(), &[shift]));
        assert_same_bits(&got.values.values, &plain.values.values, &shift);
        let moved: Vec<_> = plain.exponents.iter().map(|exponent| exponent + 13 * shift).collect();
        assert_eq!(got.exponents, moved);
    }
    driver.check_values(&list);
}

/// The cheapest bracketing runs from the vector, past 2^240 or 2^-240 and back.
fn partial_products_that_come_back_into_range(driver: &Driver) {
    for sign in [1, -1] {
        let shifts = [80, 80, 80, -80, -80, -80].map(|shift| sign * shift);
        driver.check(&shifted(Shapes::new(&[1, 5, 3, 4, 5, 3, 4]).draw(), &shifts));
    }
}

/// The rows of each factor are 2^200 apart. The first two are diagonal, so those of the product
/// are 2^600 apart.
fn each_row_keeps_its_own_scale(driver: &Driver) {
    let shapes = Shapes { batches: &[[1, 1]], ..Shapes::scaled(&[2, 2, 2, 4], View::Mantissa) };
    let mut list = shapes.draw();
    list.float_mut(0).values = Matrix::diagonal(&[two_to(100), two_to(-100)]).entries;
    list.floats[1] = list.floats[0].clone();
    for (at, value) in list.float_mut(2).values.iter_mut().enumerate() {
        *value *= two_to(if at < 4 { 100 } else { -100 });
    }
    driver.check_values(&list);
}

fn extreme_factors_meet(driver: &Driver) {
    for entries in [[7.5e-31, 3e38], [3e38, 7.5e-31]] {
        let mut list = Shapes::new(&[3, 4, 5]).draw();
        for (factor, entry) in list.floats.iter_mut().flatten().zip(entries) {
            factor.values.fill(round(entry, DType::F32));
        }
        // Storing each factor in f32 rounds it once.
        let tolerance = bound::linear(1, 4, DType::F32) + 2.0 * bound::roundoff(DType::F32);
        let got = driver.run(&list).values;
        assert_eq!(first_outside(&got, &[9e8; 15], tolerance), None, "{got:?}");
    }
}
