//! The op among burn's own: `chain_product`, the builder, and what they do to their inputs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::prelude::*;

tests![
    chain_product_sits_between_ordinary_ops,
    chain_product_panics_with_the_text_of_the_error,
    a_product_feeds_another_chain(sized(FAMILIES)),
    the_factors_are_left_as_they_were(sized(FAMILIES), [1, 5]),
    a_cloned_builder_has_its_own_options,
    the_result_is_on_the_device_of_the_factors,
    a_training_loop_takes_a_step(STRATEGIES)
];

fn chain_product_sits_between_ordinary_ops(driver: &Driver) {
    let mut random = Random::new(110);
    let chains = [random.permutations(3, 5), random.permutations(3, 5)];
    let product = driver.op(driver.op(driver.batch(&chains), Op::Times(2.0)), Op::ChainProduct);
    let expected = chains
        .map(|factors| reference::product(&factors, Side::Right).map(|entry| 32.0 * entry + 1.0));
    assert_all_exact(&driver.op(product, Op::Plus(1.0)).matrices(), &expected, &"2x, product, + 1");
}

fn chain_product_panics_with_the_text_of_the_error(driver: &Driver) {
    let oblong = driver.floats(vec![1.0; 24], &[4, 2, 3]);
    let error = Chain::new(oblong.clone()).product(2).err().expect("2×3 factors were accepted");
    let shorthand = AssertUnwindSafe(|| drop(driver.op(oblong, Op::ChainProduct)));
    let payload = catch_unwind(shorthand).expect_err("2×3 factors were accepted");
    let text = payload.downcast_ref::<String>().expect("a panic with a message");
    assert!(text.contains(&error.to_string()), "\"{text}\" does not say \"{error}\"");
    driver.assert_still_works();
}

fn a_product_feeds_another_chain(driver: &Driver, size: usize) {
    let factors = Random::new(111).permutations(size, 6);
    let thirds = driver.op(driver.shaped(&factors, &[3, 2, size, size]), Op::ChainProduct);
    let whole = driver.op(thirds, Op::ChainProduct);
    assert_exact(&whole.matrices()[0], &reference::product(&factors, Side::Right), &size);
}

fn the_factors_are_left_as_they_were(driver: &Driver, size: usize, length: usize) {
    let factors = Random::new(112).permutations(size, length);
    let expected = reference::product(&factors, Side::Right);
    let tensor = driver.stack(&factors);
    let got = scaled_product(Chain::new(tensor.clone()), Side::Right);
    assert_scaled(&got, &ScaledMatrix::plain(&expected), &(size, length));
    assert_all_exact(&tensor.matrices(), &factors, &(size, length));
}

fn a_cloned_builder_has_its_own_options(driver: &Driver) {
    let chain = Chain::new(driver.stack(&abc()));
    let left = chain.clone().side(Side::Left);
    let back = left.clone().side(Side::Right);
    for (chain, side) in [(left, Side::Left), (chain, Side::Right), (back, Side::Right)] {
        assert_exact(&product(chain), &reference::product(&abc(), side), &side);
    }
}

fn the_result_is_on_the_device_of_the_factors(driver: &Driver) {
    let other = driver.elsewhere();
    let got = other.op(other.stack(&abc()), Op::ChainProduct);
    assert!(other.holds(got.clone()));
    assert_exact(&got.matrices()[0], &reference::product(&abc(), Side::Right), &"elsewhere");
    other.sync();
}

/// The factors are the device's own, since `tanh` differs between devices.
fn a_training_loop_takes_a_step(driver: &Driver, checkpointing: Checkpointing) {
    let mixed = (driver.host.backend, checkpointing) == ("dispatch_autodiff", STRATEGIES[1]);
    skip_unless(!mixed, "burn's `inner` keeps the balanced strategy, which new tensors lack");
    let mut case =
        Spec { batch: &[2], ..Spec::new(Source::Stack, Ask::Product, Side::Right) }.draw();
    let [factors, products, validated, mut gradient] =
        driver.tape(checkpointing).training_step(case.float(FACTORS));
    for (gradient, tanh) in gradient.values.iter_mut().zip(&factors.values) {
        *gradient /= 1.0 - tanh * tanh;
    }
    case.floats[FACTORS] = Some(factors);
    case.upstream.values.fill(1.0);
    let expected = Expected::new(&case);
    expected.values.assert_holds(&products, "the products", &case);
    expected.values.assert_holds(&validated, "the inner backend's products", &case);
    let differences = expected.differences().remove(FACTORS).expect("the factors are tracked");
    differences.assert_holds(&gradient, "the gradient", &case);
}
