//! Which neighbours are multiplied first shows in how a product is rounded.

use super::draw::Shapes;
use super::reference::*;
use crate::driver::*;

driven![
    of_the_textbook_list_is_the_cheapest,
    of_equal_squares_is_a_chains,
    of_a_long_list,
    of_ten_thousand_factors,
];

/// ((A1 (A2 A3)) ((A4 A5) A6)) takes 15,125 multiplications, and every other takes more.
fn of_the_textbook_list_is_the_cheapest(driver: &Driver) {
    let list = Shapes::new(&[30, 35, 15, 5, 10, 20, 25]).draw();
    let cost = std::cell::Cell::new(0);
    let times = |left: Array, right: Array| {
        cost.set(cost.get() + left.values.len() * right.axis(1));
        multiplied(driver, &List { factors: vec![left, right], ..list.clone() }).values
    };
    let [a, b, c, d, e, f]: [Array; 6] = list.factors.clone().try_into().unwrap();
    let cheapest = times(times(a, times(b, c)), times(times(d, e), f));
    assert_eq!(cost.get(), 15_125);

    let got = multiplied(driver, &list).values;
    assert_same_bits(&got.values, &cheapest.values, &list);
    let in_turn = list.factors.iter().cloned().reduce(times).expect("six factors");
    assert!(got.values != in_turn.values, "the rounding does not show the bracketing");
    check_values(driver, &list);
}

fn of_equal_squares_is_a_chains(driver: &Driver) {
    let turns = [(None, Ask::Product), (Some(View::Mantissa), Ask::ScaledProduct(View::Mantissa))];
    for (view, ask) in turns {
        let list = Shapes { batches: &[[1, 2]], view, ..Shapes::new(&[3; 12]) }.draw();
        let mut case = Spec { length: 11, ..Spec::new(Source::Stack, ask, Side::Right) }.draw();
        let item = |item: usize| {
            list.factors.iter().flat_map(move |factor| &factor.values[item * 9..][..9]).copied()
        };
        case.float_mut(FACTORS).values = item(0).chain(item(1)).collect();
        assert_same_bits(
            &multiplied(driver, &list).values.values,
            &driver.run(&case).values,
            &list,
        );
        check(driver, &list);
    }
    check(driver, &Shapes::new(&[3; 6]).draw());
}

/// Factors that multiply exactly. Each has a signed permutation in its corner, so the product
/// depends on every one.
fn exact_list(factors: usize) -> List {
    let sides: Vec<_> = (0..=factors).map(|at| [3, 4, 3, 5][at % 4]).collect();
    let mut list = Shapes { fill: Fill::Integers, ..Shapes::new(&sides) }.draw();
    for (factor, corner) in list.factors.iter_mut().zip(Random::new(1).permutations(3, factors)) {
        let columns = factor.axis(1);
        for (row, values) in factor.values.chunks_mut(columns).take(3).enumerate() {
            values.fill(0.0);
            values[..3].copy_from_slice(corner.row(row));
        }
    }
    list
}

/// Past 128 factors the bracketing is a heuristic's.
fn of_a_long_list(driver: &Driver) {
    let list = exact_list(131);
    if driver.host.is_slow_dispatch() { check_values(driver, &list) } else { check(driver, &list) }
}

fn of_ten_thousand_factors(driver: &Driver) -> Outcome {
    needs(!driver.host.is_slow_dispatch(), "needs --release on Dispatch")?;
    needs(!driver.host.is_software_gpu(), "needs a real GPU and BURN_CHAIN_GPU=1")?;
    let mut list = exact_list(10_000);
    list.tracked = (0..10_000).map(|at| at % 1111 == 0).collect();
    if driver.host.runtime == "dispatch" {
        check_values(driver, &list)
    } else {
        check(driver, &list)
    }
    Ok(())
}
