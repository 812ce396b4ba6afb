//! Symbols, masks and continuing chains, against the loop.

use super::{check, draw};
use crate::prelude::*;
use crate::semirings::draw::inferences;

tests![
    serve_each_kind_of_result(QUICK_AND_BROAD),
    serve_every_call([(Algebra::Real, Need::Cpu), (Log, Need::Cpu), (MaxPlus, Need::Cpu)]),
    serve_long_chains([(3, Need::ManyCalls), (12, Need::Time), (40, Need::Gpu)]),
    pass_gradients_over_a_long_masked_stretch([(Algebra::Real, Need::Cpu), (Log, Need::Cpu)]),
    sum_the_gradient_of_shared_emissions([(3, Need::ManyCalls)]),
    let_one_continuing_factor_serve_every_step([(3, Need::ManyCalls)]),
];

/// The spec with symbols, if it is a Markov chain, and with a mask or as a later chunk, by the bits of `choice`.
fn varied(spec: Spec, choice: usize) -> Spec {
    let [symbols, continuing] = [1, 2].map(|bit| spec.source == Source::Markov && choice & bit > 0);
    Spec { symbols, continuing, masked: choice & 4 > 0 || !(symbols || continuing), ..spec }
}

fn serve_each_kind_of_result(driver: &Driver, breadth: Breadth) {
    let calls = [
        (Log, Source::Markov, Ask::Total, 5),
        (Log, Source::Markov, Ask::Marginals, 5),
        (Algebra::Real, Source::Stack, Ask::Affine, 4),
        (Algebra::Real, Source::Markov, Ask::States, 3),
        (MaxPlus, Source::Markov, Ask::BestPath, 4),
        (Algebra::Real, Source::Table, Ask::Product, 4),
        (Log, Source::Stack, Ask::Prefixes, 4),
        (Log, Source::Markov, Ask::States, 6),
        (Algebra::Real, Source::Markov, Ask::Suffixes, 7),
    ];
    let (quick, broad) = calls.split_at(3);
    for (at, &(algebra, source, ask, choice)) in
        (if breadth == Quick { quick } else { broad }).iter().enumerate()
    {
        let spec = Spec { length: 9, reversed: at % 3 == 1, ..Spec::new(source, ask, Side::Right) };
        check(driver, &spoil_padding(draw(algebra, varied(spec.ragged(&[5]), choice))));
    }
}

fn serve_every_call(driver: &Driver, algebra: Algebra) {
    let asks = match algebra {
        Algebra::Real => results(),
        _ => [&PLAIN[..5], inferences(algebra)].concat(),
    };
    let random = &mut Random::of(&algebra);
    for spec in cross(&SOURCES, &asks) {
        for choice in (1..8).filter(|&choice| spec.source == Source::Markov || choice == 4) {
            let (reversed, lengths) = (random.unit() < 0.5, random.pick(&[None, Some(&[5][..])]));
            let spec =
                Spec { batch: &[5], length: random.pick(&[1, 6]), reversed, lengths, ..spec };
            check(driver, &spoil_padding(draw(algebra, varied(spec, choice))));
        }
    }
}

/// These are cut into runs, and forget their start.
fn serve_long_chains(driver: &Driver, size: usize) {
    let calls = [
        (Algebra::Real, Source::Markov, Ask::ScaledApply(View::LogSum), 3),
        (Algebra::Real, Source::Stack, Ask::ScaledProduct(View::LogAbs), 4),
        (Log, Source::Markov, Ask::Marginals, 5),
        (Log, Source::Markov, Ask::Total, 1),
        (MaxPlus, Source::Markov, Ask::BestPath, 5),
    ];
    for (algebra, source, ask, choice) in calls {
        let length = if ask.has_start() { 6001 } else { 20_001 / size };
        let spec = Spec { size, length, batch: &[1], ..Spec::new(source, ask, Side::Right) };
        check(driver, &draw(algebra, varied(spec, choice)));
    }
}

/// The stretch spans several of the blocks in which the CPU replays a chain's states.
fn pass_gradients_over_a_long_masked_stretch(driver: &Driver, algebra: Algebra) {
    let spec = Spec::new(Source::Table, Ask::Product, Side::Right);
    let mut case = draw(algebra, Spec { size: 32, length: 400, batch: &[1], masked: true, ..spec });
    case.mask.as_mut().expect("it is masked").values[5..395].fill(0.0);
    check(driver, &case);
}

/// The emissions are shared along the first batch axis, the last, both or neither, by several parts' positions.
fn sum_the_gradient_of_shared_emissions(driver: &Driver, size: usize) {
    for emissions in [&[3][..], &[2, 1], &[], &[2, 3]] {
        let spec = Spec::new(Source::Markov, Ask::Total, Side::Right);
        let spec = Spec { size, length: 300, batch: &[2, 3], symbols: true, ..spec };
        let mut case = draw(Log, spec);
        let (shape, own) = ([emissions, &[spec.table_len, size]].concat(), case.float_mut(WEIGHTS));
        own.values.truncate(shape.iter().product());
        own.shape = shape;
        check(driver, &case);
    }
}

fn let_one_continuing_factor_serve_every_step(driver: &Driver, size: usize) {
    for masked in [false, true] {
        let spec = Spec::new(Source::Markov, Ask::Affine, Side::Right);
        check(driver, &Spec { size, repeats: true, continuing: true, masked, ..spec }.draw());
    }
}
