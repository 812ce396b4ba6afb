//! What f16 cannot hold, `Precision::Fast` must notice and do again.

use super::{Fast, LAYOUTS, fast};
use crate::prelude::*;

tests![
    rows_far_apart_keep_their_scales(LAYOUTS, SIDES),
    extreme_factors_meet(LAYOUTS),
    a_tiny_entry_may_come_to_dominate(LAYOUTS),
    a_zero_row_does_not_set_the_scale(LAYOUTS),
    nan_stays_in_its_chain(LAYOUTS),
    an_unchecked_bad_index_gives_nan(LAYOUTS),
];

fn rows_far_apart_keep_their_scales(driver: &Driver, size: usize, side: Side) {
    let shifts: Vec<_> = (0..size).map(|row| [60, -60][row % 2]).collect();
    let scales: Vec<_> = shifts.iter().map(|&shift| two_to(shift)).collect();
    let totals: Vec<_> = shifts.iter().map(|shift| 10 * shift).collect();
    let factors = vec![Matrix::diagonal(&scales); 10];
    let got = scaled_product(fast(driver, &factors, side), side);
    assert_scaled(&got, &ScaledMatrix::new(&Matrix::identity(size), &totals), &(size, side));
}

fn extreme_factors_meet(driver: &Driver, size: usize) {
    let [tiny, huge] = [7.5e-31, 3e38].map(|entry| round(entry, DType::F32));
    let expected = Matrix::filled(size, size as f64 * tiny * huge);
    for pair in [[tiny, huge], [huge, tiny]] {
        let got = product(fast(driver, &pair.map(|x| Matrix::filled(size, x)), Side::Right));
        assert_entries(&got, &expected, bound::linear(2, size, DType::F32), &(size, pair));
    }
}

/// Row 0 is (1, 2^-100), and a later factor leaves only its second entry. Identities put the two
/// factors in one run, in neighbouring runs, and far apart.
fn a_tiny_entry_may_come_to_dominate(driver: &Driver, size: usize) {
    let early = Matrix::new([[1.0, two_to(-100)], [0.0, 1.0]]).embedded(size);
    let late = Matrix::diagonal(&[0.0, two_to(100)]).embedded(size);
    let expected = reference::product(&[early.clone(), late.clone()], Side::Right);
    for (first, second) in [(0, 1), (1, 2), (3, 4), (2, 17)] {
        let mut factors = vec![Matrix::identity(size); 19];
        (factors[first], factors[second]) = (early.clone(), late.clone());
        let got = product(fast(driver, &factors, Side::Right));
        assert_exact(&got, &expected, &(size, first, second));
    }
}

fn a_zero_row_does_not_set_the_scale(driver: &Driver, size: usize) {
    let mut shrink = Matrix::diagonal(&vec![two_to(-100); size]);
    shrink.set(0, 0, 0.0);
    let mut factors = vec![Matrix::from_fn(size, |row, _| f64::from(row != 1))];
    factors.resize(12, shrink);

    let ones = Matrix::from_fn(size, |row, column| f64::from(row != 1 && column > 0));
    let got = scaled_product(fast(driver, &factors, Side::Right), Side::Right);
    assert_scaled(&got, &ScaledMatrix::new(&ones, &vec![-1100; size]), &size);
}

fn nan_stays_in_its_chain(driver: &Driver, size: usize) {
    let clean = Random::new(130).permutations(size, 9);
    let expected = reference::product(&clean, Side::Right);
    for at in [0, 5, 8] {
        let mut chains = vec![clean.clone(); 3];
        chains[1][at].set(size - 1, 1, f64::NAN);
        let got = products(Chain::new(driver.batch(&chains)).precision(Fast));
        assert!(got[1].has_nan(), "size {size}, factor {at}");
        assert_exact(&got[0], &expected, &(size, at));
        assert_exact(&got[2], &expected, &(size, at));
    }
}

fn an_unchecked_bad_index_gives_nan(driver: &Driver, size: usize) {
    let (table, good) = Random::new(131).table(size, 64);
    let expected = reference::indexed_product(&table, &good, Side::Right);
    for at in [0, 1, 5, 38, 63] {
        let mut indices = good.repeat(2);
        indices[at] = 4;
        let chain = Chain::indexed(driver.stack(&table), driver.indices(&indices, &[2, 64]));
        let got = products(chain.unchecked().precision(Fast));
        assert!(got[0].has_nan(), "size {size}, position {at}");
        assert_exact(&got[1], &expected, &(size, at));
    }
}
