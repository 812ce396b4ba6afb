//! The product and its gradients, for every shape, layout and type of the factors.

use super::draw::Shapes;
use crate::prelude::*;

tests![
    of_small_lists,
    of_blocks,
    of_long_sums,
    of_large_factors,
    of_batches_that_broadcast,
    of_batches_past_the_grid_limit,
    of_transposed_views,
    of_an_axis_of_length_0,
    in_type([DType::F64, DType::F16], QUICK_AND_BROAD),
    are_accumulated_in_f32,
    are_not_rounded_to_tf32,
    keep_a_nan_in_its_item,
    are_repeatable,
    of_expanded_and_sliced_views,
    gradients_reach_only_the_tracked_factors,
    gradients_add_up_where_a_tensor_is_two_factors(STRATEGIES),
    gradients_do_not_divide_by_an_input(0..3)
];

/// One factor, vectors at either end, and an outer product.
fn of_small_lists(driver: &Driver) {
    let lists: [&[usize]; 7] = [
        &[3, 2],
        &[1, 1],
        &[2, 3, 4],
        &[1, 5, 3, 7],
        &[6, 2, 5, 1],
        &[4, 1, 5],
        &[3, 7, 2, 9, 1, 4],
    ];
    for sizes in lists {
        driver.check(&Shapes::new(sizes).draw());
    }
}

/// On a GPU these fill blocks of 64 × 64, with some over, and K-tiles of 16 terms.
fn of_blocks(driver: &Driver) {
    driver.check(&Shapes::new(&[65, 17, 67]).draw());
    driver.check(&Shapes { batches: &[[2, 1], [2, 3]], ..Shapes::new(&[9, 33, 17]) }.draw());
}

/// Entries of ±1 and ±2. Their sums are exact, so one lost term in a million shows.
fn whole(sizes: &[usize]) -> Case {
    let (mut list, random) = (Shapes::new(sizes).draw(), &mut Random::new(1));
    for array in list.floats.iter_mut().flatten().chain([&mut list.upstream]) {
        array.values.fill_with(|| [-2.0, -1.0, 1.0, 2.0][(4.0 * random.unit()) as usize]);
    }
    list
}

/// Sums that are dealt out in parts, and rows that are scaled in pieces.
fn of_long_sums(driver: &Driver) {
    for sizes in [[1, 9001, 1], [2, 1100, 3], [9, 530, 17]] {
        driver.check(&whole(&sizes));
    }
}

fn of_large_factors(driver: &Driver) {
    driver.needs(Need::Power);
    let positive = |sizes| Shapes { fill: Fill::Positive, ..Shapes::new(sizes) };
    driver.check(&positive(&[300, 1025, 130, 513, 70]).draw());
    driver.check(&whole(&[1, 300_001, 2]));
    driver.check(&Shapes { batches: &[[1, 1], [5, 7]], ..positive(&[100, 129, 64, 101]) }.draw());
}

/// A gradient is summed over the items that share its factor.
fn of_batches_that_broadcast(driver: &Driver) {
    let turns: [&[_]; 5] = [
        &[[2, 3]],
        &[[2, 3], [1, 1], [1, 1]],
        &[[1, 1], [1, 1], [2, 3]],
        &[[2, 1], [1, 1], [1, 3]],
        &[[1, 3], [2, 3], [2, 1]],
    ];
    for batches in turns {
        driver.check(&Shapes { batches, ..Shapes::new(&[2, 5, 3, 4]) }.draw());
    }
    // Squares of different batches are no stack.
    driver.check(&Shapes { batches: turns[3], ..Shapes::new(&[3; 4]) }.draw());
}

fn of_batches_past_the_grid_limit(driver: &Driver) {
    driver.needs(Need::Power);
    for (sizes, items) in [([1, 2, 3], 250_000), ([9, 2, 17], 65_537)] {
        let shapes = Shapes { batches: &[[1, items]], fill: Fill::Integers, ..Shapes::new(&sizes) };
        driver.check_values(&shapes.draw());
    }
}

fn of_transposed_views(driver: &Driver) {
    for batches in [&[][..], &[[2, 1], [1, 3]]] {
        let list = Shapes { batches, ..Shapes::new(&[2, 11, 3, 9]) }.draw();
        driver.check(&Case { feeds: [Feed::Transposed; 2], ..list });
    }
}

/// The result is empty, or its sums have no terms.
fn of_an_axis_of_length_0(driver: &Driver) {
    let turns =
        [([0, 3, 2], [1, 2]), ([2, 0, 3], [1, 2]), ([2, 3, 0], [1, 2]), ([2, 3, 4], [0, 2])];
    for (sizes, batch) in turns {
        for view in [None, Some(View::Mantissa)] {
            let list = Shapes { batches: &[batch], view, ..Shapes::new(&sizes) }.draw();
            let Answer { values, exponents, .. } = driver.answer(&list);
            assert_eq!(values.shape, [batch[0], batch[1], sizes[0], sizes[2]], "{list:?}");
            assert!(values.values.iter().all(|&value| value == 0.0), "{list:?}");
            if view.is_some() && !values.values.is_empty() {
                assert_eq!(exponents, [0; 4], "{list:?}");
            }
        }
    }
}

fn in_type(driver: &Driver, dtype: DType, breadth: Breadth) {
    let shapes = Shapes {
        batches: &[[1, 1], [1, 2]],
        fill: Fill::Positive,
        dtype,
        ..Shapes::new(&[2, 5, 3, 4])
    };
    driver.check(&shapes.draw());
    if breadth == Broad {
        driver.check(&Shapes { view: Some(View::Mantissa), ..shapes }.draw());
        driver.check_values(&Shapes { sizes: &[9, 40, 17], ..shapes }.draw());
    }
}

/// In f16 the first product is infinite, and a running sum of ones stops at 2048.
fn are_accumulated_in_f32(driver: &Driver) {
    driver.needs(Need::Type(DType::F16));
    let mut list = Shapes { dtype: DType::F16, ..Shapes::new(&[1, 3000, 1, 2]) }.draw();
    for (factor, value) in list.floats.iter_mut().flatten().zip([64.0, 64.0, two_to(-12)]) {
        factor.values.fill(value);
    }
    assert_eq!(driver.run(&list).values, [3000.0; 2]);
}

/// TF32 rounds 1 + 2^-12 to 1.
fn are_not_rounded_to_tf32(driver: &Driver) {
    let mut list = Shapes::new(&[32, 16, 48]).draw();
    list.float_mut(0).values.fill(1.0 + two_to(-12));
    list.float_mut(1).values.fill(1.0);
    assert_eq!(driver.run(&list).values, [16.0 + two_to(-8); 32 * 48]);
}

/// Also where all that the NaN meets is zero.
fn keep_a_nan_in_its_item(driver: &Driver) {
    for (spoilt, zeroed) in [(0, None), (1, None), (2, None), (2, Some(1)), (0, Some(2))] {
        let mut list = Shapes { batches: &[[1, 3]], ..Shapes::new(&[2, 5, 3, 4]) }.draw();
        if let Some(zeroed) = zeroed {
            let block = list.float(zeroed).block(2, &[1, 3], 1);
            list.float_mut(zeroed).values[block].fill(0.0);
        }
        let expected = Expected::new(&list).values;
        let middle = list.float(spoilt).values.len() / 2;
        list.float_mut(spoilt).values[middle] = f64::NAN;
        expected.assert_spoilt(&driver.run(&list), &[1], "the result", &list);
    }
}

fn are_repeatable(driver: &Driver) {
    let shapes = Shapes { batches: &[[3, 5], [1, 1]], ..Shapes::new(&[3, 70, 5, 4]) };
    driver.check_repeatable(&shapes.draw());
}

/// A row that is repeated, and a slice with NaN beside it.
fn of_expanded_and_sliced_views(driver: &Driver) {
    let repeated = driver.op(driver.floats(vec![1.0, 2.0], &[1, 2]), Op::Expand(&[3, 2]));
    let padded = driver.floats(vec![f64::NAN, 3.0, 4.0, f64::NAN, 5.0, 6.0], &[2, 3]);
    let sliced = driver.op(padded, Op::Slice(&[0..2, 1..3]));
    let got = driver.multi_dot(vec![repeated, sliced], false).unwrap();
    assert_eq!(got.tensor().values(), [13.0, 16.0].repeat(3));
}

fn gradients_reach_only_the_tracked_factors(driver: &Driver) {
    // The second list takes the chain's path.
    for sizes in [[2, 5, 3, 4, 2], [3; 5]] {
        let list = Shapes { batches: &[[1, 2]], ..Shapes::new(&sizes) }.draw();
        for (mask, checkpointing) in [
            (0b0001, Checkpointing::None),
            (0b0100, Checkpointing::Balanced),
            (0b1010, Checkpointing::Balanced),
        ] {
            let list = list.tracking(|at| mask >> at & 1 == 1);
            driver.check(&Case { checkpointing, feeds: [Feed::Negated; 2], ..list });
        }
    }
}

fn gradients_add_up_where_a_tensor_is_two_factors(driver: &Driver, checkpointing: Checkpointing) {
    let mut list = Shapes::new(&[2, 3, 2, 3]).draw();
    list.floats[2] = list.floats[0].clone();
    driver.check(&Case { twins: Some([0, 2]), ..list.clone() }.under(checkpointing));
}

/// A factor of zeros gets a gradient, and leaves the others none.
fn gradients_do_not_divide_by_an_input(driver: &Driver, zeroed: usize) {
    for view in [None, Some(View::Tensor)] {
        let mut list = Shapes { view, ..Shapes::scaled(&[2, 5, 3, 4], View::Tensor) }.draw();
        list.float_mut(zeroed).values.fill(0.0);
        driver.check(&list);
    }
}
