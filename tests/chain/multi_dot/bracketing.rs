//! Which neighbours are multiplied first shows in how a product is rounded.

use super::draw::*;
use crate::prelude::*;

tests![
    of_the_textbook_list_is_the_cheapest,
    of_equal_squares_is_a_chains,
    of_a_long_list([(131, Need::Nothing), (1000, Need::ManyCalls), (10_000, Need::ManyCalls)]),
    of_a_long_list_has_gradients([(131, Need::FastDispatch)]),
    of_a_long_list_has_gradients([(1000, Need::ManyCalls), (10_000, Need::ManyCalls)])
];

/// ((A1 (A2 A3)) ((A4 A5) A6)) takes 15,125 multiplications, and every other takes more.
fn of_the_textbook_list_is_the_cheapest(driver: &Driver) {
    let mut list = Shapes::new(&[30, 35, 15, 5, 10, 20, 25]).draw();
    driver.check_values(&list);
    // With one entry in each row, no sum rounds, and so the order of its terms does not show.
    for factor in list.floats.iter_mut().flatten() {
        let width = factor.axis(1);
        for (at, value) in factor.values.iter_mut().enumerate() {
            if at % width != at / width % width {
                *value = 0.0;
            }
        }
    }
    let cost = std::cell::Cell::new(0);
    let times = |left: Array, right: Array| {
        cost.set(cost.get() + left.values.len() * right.axis(1));
        driver.run(&of_factors(vec![left, right], None))
    };
    let [a, b, c, d, e, f] = std::array::from_fn(|at| list.float(at).clone());
    let cheapest = times(times(a, times(b, c)), times(times(d, e), f));
    assert_eq!(cost.get(), 15_125);

    let got = driver.run(&list);
    assert_same_bits(&got.values, &cheapest.values, &list);
    let in_turn = list.floats.iter().flatten().cloned().reduce(times).expect("six factors");
    assert!(got.values != in_turn.values, "the rounding does not show the bracketing");
    driver.check_values(&list);
}

fn of_equal_squares_is_a_chains(driver: &Driver) {
    let turns = [(None, Ask::Product), (Some(View::Mantissa), Ask::ScaledProduct(View::Mantissa))];
    for (view, ask) in turns {
        let list = Shapes { batches: &[[1, 2]], view, ..Shapes::new(&[3; 12]) }.draw();
        let mut case = Spec { length: 11, ..Spec::new(Source::Stack, ask, Side::Right) }.draw();
        let factor = |at: usize| &list.float(at % 11).values[at / 11 * 9..][..9];
        case.float_mut(FACTORS).values = (0..22).flat_map(factor).copied().collect();
        assert_same_bits(&driver.run(&list).values, &driver.run(&case).values, &list);
        driver.check(&list);
    }
    driver.check(&Shapes::new(&[3; 6]).draw());
}

/// Factors that multiply exactly. Each has a signed permutation in its corner, so the product
/// depends on every one.
fn exact_list(driver: &Driver, factors: usize) -> Case {
    // Unoptimised, a GPU backend takes minutes over the launches of the longest list.
    let slow = !driver.host.is_cpu() && cfg!(debug_assertions);
    skip_unless(factors <= 1000 || !slow || driver.host.long, RELEASE);
    let sizes: Vec<_> = (0..=factors).map(|at| [3, 4, 3, 5][at % 4]).collect();
    let mut list = Shapes { fill: Fill::Integers, ..Shapes::new(&sizes) }.draw();
    let corners = Random::new(1).permutations(3, factors);
    for (factor, corner) in list.floats.iter_mut().flatten().zip(corners) {
        let columns = factor.axis(1);
        for (row, values) in factor.values.chunks_mut(columns).take(3).enumerate() {
            values.fill(0.0);
            values[..3].copy_from_slice(corner.row(row));
        }
    }
    list
}

/// Past 128 factors the bracketing is a heuristic's.
fn of_a_long_list(driver: &Driver, factors: usize) {
    driver.check_values(&exact_list(driver, factors));
}

fn of_a_long_list_has_gradients(driver: &Driver, factors: usize) {
    skip_unless(
        factors < 1000 || driver.host.backend != "dispatch_autodiff",
        "too long for burn's gradients",
    );
    driver.check(&exact_list(driver, factors).tracking(|at| factors <= 1000 || at % 1111 == 0));
}
