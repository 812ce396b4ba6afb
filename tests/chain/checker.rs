//! The checker and the references are right, and notice a wrong product.

use crate::support::*;

pub const TESTS: &[(&str, fn())] = &[
    ("checker::notices_two_swapped_factors", notices_two_swapped_factors),
    ("checker::notices_a_dropped_factor", notices_a_dropped_factor),
    ("checker::notices_nan_and_infinity", notices_nan_and_infinity),
    ("checker::the_references_agree", the_references_agree),
];

fn notices_two_swapped_factors() {
    for size in [2, 3, 17] {
        let length = affordable_length(size);
        let mut factors = Random::new(1).orthogonal(size, length, DType::F32);
        let right = reference::product(&factors, Side::Right);
        // Rotations of the plane commute, so take a pair that does not.
        let differ = |pair: &[Matrix]| {
            let [one, other] = SIDES.map(|side| reference::product(pair, side));
            !within_norm(&one, &other, 0.5)
        };
        let at = factors.windows(2).position(differ).unwrap();
        factors.swap(at, at + 1);
        let wrong = reference::product(&factors, Side::Right);

        let bound = bound::linear(length, size, DType::F32);
        assert!(within_norm(&right.rounded(DType::F32), &right, bound));
        assert!(!within_norm(&wrong, &right, bound));
        assert!(first_outside(&wrong.entries, &right.entries, bound).is_some());
    }
}

fn notices_a_dropped_factor() {
    let length = affordable_length(3);
    let mut factors = Random::new(2).positive(3, length, DType::F32);
    let right = reference::product(&factors, Side::Right);
    factors.remove(length / 2);
    let wrong = reference::product(&factors, Side::Right);

    let bound = bound::linear(length, 3, DType::F32);
    assert!(first_outside(&wrong.entries, &right.entries, bound).is_some());
}

fn notices_nan_and_infinity() {
    let right = Matrix::identity(2);
    for bad in [f64::NAN, f64::INFINITY] {
        for at in 0..4 {
            let mut wrong = right.clone();
            wrong.entries[at] = bad;
            assert_eq!(first_outside(&wrong.entries, &right.entries, 1.0), Some(at));
            assert_eq!(first_outside(&right.entries, &wrong.entries, 1.0), Some(at));
            assert!(!within_norm(&wrong, &right, 1.0));
        }
    }
}

fn the_references_agree() {
    let right = Matrix::new([[2.0, 2.0], [1.0, 2.0]]);
    let left = Matrix::new([[1.0, 1.0], [2.0, 4.0]]);
    assert_eq!(SIDES.map(|side| reference::product(&abc(), side)), [right, left]);

    let mut random = Random::new(3);
    let (table, indices) = (random.permutations(8, 5), random.indices(5, 40));
    for side in SIDES {
        let quick = reference::permutation_product(&table, &indices, side);
        assert_exact(&quick, &reference::indexed_product(&table, &indices, side), &side);
    }
}
