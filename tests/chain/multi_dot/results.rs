//! The product and its gradients, for every shape, layout and type of the factors.

use super::draw::Shapes;
use super::reference::*;
use crate::driver::*;

driven![
    of_small_lists,
    of_blocks,
    of_long_sums,
    of_large_factors,
    of_batches_that_broadcast,
    of_batches_past_the_grid_limit,
    of_transposed_views,
    of_an_axis_of_length_0,
    in_type(DType::F64),
    in_type(DType::F16),
    are_accumulated_in_f32,
    are_not_rounded_to_tf32,
    keep_a_nan_in_its_item,
    are_repeatable,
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
    for sides in lists {
        check(driver, &Shapes::new(sides).draw());
    }
}

/// On a GPU these fill blocks of 64 × 64, with some over, and slabs of 16 terms.
fn of_blocks(driver: &Driver) {
    check(driver, &Shapes::new(&[65, 17, 67]).draw());
    check(driver, &Shapes { batches: &[[2, 1], [2, 3]], ..Shapes::new(&[9, 33, 17]) }.draw());
}

/// Entries of ±1 and ±2. Their sums are exact, so one lost term in a million shows.
fn whole(sides: &[usize]) -> List {
    let (mut list, random) = (Shapes::new(sides).draw(), &mut Random::new(1));
    for array in list.factors.iter_mut().chain([&mut list.upstream]) {
        array.values.fill_with(|| [-2.0, -1.0, 1.0, 2.0][(4.0 * random.unit()) as usize]);
    }
    list
}

/// Sums that are dealt out in parts, and rows that are scaled in pieces.
fn of_long_sums(driver: &Driver) {
    for sides in [[1, 9001, 1], [2, 1100, 3], [9, 530, 17]] {
        check(driver, &whole(&sides));
    }
}

fn of_large_factors(driver: &Driver) -> Outcome {
    driver.host.needs_power()?;
    let positive = |sides| Shapes { fill: Fill::Positive, ..Shapes::new(sides) };
    check(driver, &positive(&[300, 1025, 130, 513, 70]).draw());
    check(driver, &whole(&[1, 300_001, 2]));
    check(driver, &Shapes { batches: &[[1, 1], [5, 7]], ..positive(&[100, 129, 64, 101]) }.draw());
    Ok(())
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
        check(driver, &Shapes { batches, ..Shapes::new(&[2, 5, 3, 4]) }.draw());
    }
    // Squares of different batches are no stack.
    check(driver, &Shapes { batches: turns[3], ..Shapes::new(&[3; 4]) }.draw());
}

fn of_batches_past_the_grid_limit(driver: &Driver) -> Outcome {
    driver.host.needs_power()?;
    for (sides, items) in [([1, 2, 3], 250_000), ([9, 2, 17], 65_537)] {
        let batches = &[[1, items]];
        check_values(
            driver,
            &Shapes { batches, fill: Fill::Integers, ..Shapes::new(&sides) }.draw(),
        );
    }
    Ok(())
}

fn of_transposed_views(driver: &Driver) {
    for batches in [&[][..], &[[2, 1], [1, 3]]] {
        let list = Shapes { batches, ..Shapes::new(&[2, 11, 3, 9]) }.draw();
        check(driver, &List { feed: Feed::Transposed, ..list });
    }
}

/// The result is empty, or its sums have no terms.
fn of_an_axis_of_length_0(driver: &Driver) {
    let turns =
        [([0, 3, 2], [1, 2]), ([2, 0, 3], [1, 2]), ([2, 3, 0], [1, 2]), ([2, 3, 4], [0, 2])];
    for (sides, batch) in turns {
        for view in [None, Some(View::Mantissa)] {
            let list = Shapes { batches: &[batch], view, ..Shapes::new(&sides) }.draw();
            let ListAnswer { values, exponents, .. } = multiplied(driver, &list);
            assert_eq!(values.shape, [batch[0], batch[1], sides[0], sides[2]], "{list:?}");
            assert!(values.values.iter().all(|&value| value == 0.0), "{list:?}");
            if view.is_some() && !values.values.is_empty() {
                assert_eq!(exponents, [0; 4], "{list:?}");
            }
        }
    }
}

fn in_type(driver: &Driver, dtype: DType) -> Outcome {
    driver.needs_type(dtype)?;
    let shapes = Shapes {
        batches: &[[1, 1], [1, 2]],
        fill: Fill::Positive,
        dtype,
        ..Shapes::new(&[2, 5, 3, 4])
    };
    check(driver, &shapes.draw());
    if !driver.host.is_software_gpu() {
        check(driver, &Shapes { view: Some(View::Mantissa), ..shapes }.draw());
        check_values(driver, &Shapes { sides: &[9, 40, 17], ..shapes }.draw());
    }
    Ok(())
}

/// In f16 the first product is infinite, and a running sum of ones stops at 2048.
fn are_accumulated_in_f32(driver: &Driver) -> Outcome {
    driver.needs_type(DType::F16)?;
    let mut list = Shapes { dtype: DType::F16, ..Shapes::new(&[1, 3000, 1, 2]) }.draw();
    for (factor, value) in list.factors.iter_mut().zip([64.0, 64.0, two_to(-12)]) {
        factor.values.fill(value);
    }
    assert_eq!(multiplied(driver, &list).values.values, [3000.0; 2]);
    Ok(())
}

/// TF32 rounds 1 + 2^-12 to 1.
fn are_not_rounded_to_tf32(driver: &Driver) {
    let mut list = Shapes::new(&[32, 16, 48]).draw();
    list.factors[0].values.fill(1.0 + two_to(-12));
    list.factors[1].values.fill(1.0);
    assert_eq!(multiplied(driver, &list).values.values, [16.0 + two_to(-8); 32 * 48]);
}

/// Also where all that the NaN meets is zero.
fn keep_a_nan_in_its_item(driver: &Driver) {
    for (spoilt, zeroed) in [(0, None), (1, None), (2, None), (2, Some(1)), (0, Some(2))] {
        let mut list = Shapes { batches: &[[1, 3]], ..Shapes::new(&[2, 5, 3, 4]) }.draw();
        if let Some(zeroed) = zeroed {
            let block = list.factors[zeroed].block(2, &[1, 3], 1);
            list.factors[zeroed].values[block].fill(0.0);
        }
        let expected = Expected::new(&list).values;
        let middle = list.factors[spoilt].values.len() / 2;
        list.factors[spoilt].values[middle] = f64::NAN;

        let mut got = multiplied(driver, &list).values;
        assert!(got.values[8..16].iter().any(|value| value.is_nan()), "{spoilt}, {zeroed:?}");
        got.values[8..16].copy_from_slice(&expected.expected.values[8..16]);
        expected.assert_holds(&got, "the other items", &(spoilt, zeroed));
    }
}

fn are_repeatable(driver: &Driver) {
    let list = Shapes { batches: &[[3, 5], [1, 1]], ..Shapes::new(&[3, 70, 5, 4]) }.draw();
    let [first, again] = [Checkpointing::None, Checkpointing::Balanced].map(|checkpointing| {
        let got = trained(driver, &List { checkpointing, ..list.clone() });
        let arrays = got.gradients.into_iter().flatten().chain([got.values]);
        arrays.flat_map(|array| array.values).collect::<Vec<_>>()
    });
    assert!(first.iter().all(|value| value.is_finite()));
    assert_same_bits(&again, &first, &list);
}
