//! The op among burn's own: `chain_product`, the builder, and what they do to their inputs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn_chain::ChainExt;

use crate::support::*;

tests![
    chain_product_sits_between_ordinary_ops,
    chain_product_panics_with_the_text_of_the_error,
    a_product_feeds_another_chain,
    the_factors_are_left_as_they_were,
    a_cloned_builder_has_its_own_options,
    the_result_is_on_the_device_of_the_factors,
    chains_run_on_several_threads_at_once,
];

fn chain_product_sits_between_ordinary_ops<B: ChainBackend>(rig: &Rig<B>) {
    let mut random = Random::new(110);
    let chains = [random.permutations(3, 5), random.permutations(3, 5)];
    let product: Tensor<B, 3> = rig.batch(&chains).mul_scalar(2.0).chain_product();
    let expected = chains
        .map(|factors| reference::product(&factors, Side::Right).map(|entry| 32.0 * entry + 1.0));
    assert_all_exact(&matrices(product.add_scalar(1.0)), &expected, &"2x, product, + 1");
}

fn chain_product_panics_with_the_text_of_the_error<B: ChainBackend>(rig: &Rig<B>) {
    let oblong = rig.floats(vec![1.0; 24], [4, 2, 3], DType::F32);
    let Err(error) = Chain::new(oblong.clone()).product::<2>() else {
        panic!("2×3 factors were accepted");
    };
    let shorthand = AssertUnwindSafe(|| {
        let _: Tensor<B, 2> = oblong.chain_product();
    });
    let payload = catch_unwind(shorthand).expect_err("2×3 factors were accepted");
    let text = payload.downcast_ref::<String>().expect("a panic with a message");
    assert!(text.contains(&error.to_string()), "\"{text}\" does not say \"{error}\"");
    rig.assert_still_works();
}

fn a_product_feeds_another_chain<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let factors = Random::new(111).permutations(size, 6);
        let thirds: Tensor<B, 3> = rig.shaped(&factors, [3, 2, size, size]).chain_product();
        let whole: Tensor<B, 2> = thirds.chain_product();
        assert_exact(&matrices(whole)[0], &reference::product(&factors, Side::Right), &size);
    }
}

fn the_factors_are_left_as_they_were<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        for length in [1, 5] {
            let factors = Random::new(112).permutations(size, length);
            let expected = reference::product(&factors, Side::Right);
            let tensor = rig.stack(&factors);
            let got = scaled_product(Chain::new(tensor.clone()), Side::Right);
            assert_wide(&got, &Wide::plain(&expected), &(size, length));
            assert_all_exact(&matrices(tensor), &factors, &(size, length));
        }
    }
}

fn a_cloned_builder_has_its_own_options<B: ChainBackend>(rig: &Rig<B>) {
    let chain = Chain::new(rig.stack(&abc()));
    let left = chain.clone().side(Side::Left);
    let back = left.clone().side(Side::Right);
    for (chain, side) in [(left, Side::Left), (chain, Side::Right), (back, Side::Right)] {
        assert_exact(&product(chain), &reference::product(&abc(), side), &side);
    }
}

fn the_result_is_on_the_device_of_the_factors<B: ChainBackend>(rig: &Rig<B>) -> Outcome {
    let other = rig.elsewhere()?;
    let got: Tensor<B, 2> = other.stack(&abc()).chain_product();
    assert_eq!(got.device(), other.device);
    assert_exact(&matrices(got)[0], &reference::product(&abc(), Side::Right), &"elsewhere");
    B::sync(&other.device).unwrap();
    Ok(())
}

fn chains_run_on_several_threads_at_once<B: ChainBackend>(rig: &Rig<B>) {
    let work = |seed| {
        let factors = Random::new(seed).permutations(17, 33);
        let expected = reference::product(&factors, Side::Right);
        for _ in 0..4 {
            assert_exact(&product(rig.chain(&factors, Side::Right)), &expected, &seed);
        }
        B::sync(&rig.device).unwrap();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| work(113));
        work(114);
    });
}
