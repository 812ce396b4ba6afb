//! Every family of hard chains, through every result and gradient.
//!
//! A trial keeps to one size and type and goes through the families, so that its kernels are
//! compiled once.

use super::check_all;
use super::draw::{Call, LOG_APPLY, LOG_PRODUCT};
use super::families::{Family, HIDDEN, families};
use crate::prelude::*;

tests![
    in_a_few_calls(0..4),
    in_a_product_of_tiles([(10, Need::FastDispatch)]),
    in_a_complex_product([(2, Need::FastDispatch)]),
    in_a_stretch_that_meets_few_joins([(2, Need::FastDispatch), timed(10)]),
    in_every_call([2, 3, 4, 5, 8, 10, 17].map(timed), TYPES),
    of_large_factors([33, 64, 130].map(|size| (size, Need::Power)), TYPES),
    of_long_chains([2, 3, 4, 10].map(timed), TYPES),
    of_inverse_pairs_at_every_offset([(3, Need::FastDispatch), timed(2), timed(17)]),
    in_words_of_two([(3, Need::FastDispatch)]),
    in_longer_words([2, 4, 9].map(|size| (size, Need::Power)), TYPES),
];

const TYPES: [DType; 2] = [DType::F32, DType::F64];

const fn timed(size: usize) -> (usize, Need) {
    (size, Need::Time)
}

/// Each call with each family.
fn check_families(driver: &Driver, calls: &[Call]) {
    let cases = |&call: &Call| families(call.spec.size).into_iter().map(move |x| labelled(call, x));
    check_all(driver, calls.iter().flat_map(cases));
}

/// A call's case in a family, whose loss leaves out the logarithms that a plain loop cannot resolve.
///
/// Inverse pairs multiply to the identity, so the entries off its diagonal are nothing but rounding.
/// Their logarithms have the gradient `1 / P`, whose error has so heavy a tail that one plain loop is
/// often far outside the yardstick of the others. The bound of such a logarithm is infinite, since
/// the yardstick cannot tell its entry from zero.
fn labelled(call: Call, family: Family) -> (Family, Case) {
    let mut case = call.draw(family);
    if family == Family::InversePairs && case.ask == LOG_PRODUCT {
        let yardstick = Yardstick::of(&case.tracking(|_| false));
        let weights = case.upstream.values.iter_mut().zip(&yardstick.parts[0].errors);
        weights.filter(|(_, error)| error.is_infinite()).for_each(|(weight, _)| *weight = 0.0);
    }
    (family, case)
}

/// Every source on both sides, and every kind of result. The first four reuse the kernels of other
/// tests.
fn few() -> [Call; 7] {
    let ask = |spec: Spec| if spec.ask.is_scaled() { LOG_APPLY } else { spec.ask };
    cover().map(|spec| Call::new(spec.source, ask(spec), spec.side))
}

fn complex(source: Source, ask: Ask, side: Side) -> Call {
    Call { algebra: Algebra::Complex, ..Call::new(source, ask, side) }
}

/// Gives the calls a size, and in turn a direction, lengths and a number of chains.
fn varied(calls: Vec<Call>, size: usize, dtype: DType) -> Vec<Call> {
    let vary = |(at, call): (usize, Call)| {
        let work = if call.spec.ask.has_start() { size.pow(2) } else { size.pow(3) };
        let mut call = call.sized(size, (2_000_000 / work).clamp(68, 600) | 1, dtype);
        (call.spec.reversed, call.ragged) = (at % 5 == 2, at % 4 == 1);
        if at % 4 == 3 || (work > 100_000 && !call.ragged) { call.lone() } else { call }
    };
    calls.into_iter().enumerate().map(vary).collect()
}

fn in_a_few_calls(driver: &Driver, number: usize) {
    check_families(driver, &[few()[number]]);
}

/// The CPU cuts the longer chains into runs.
fn in_a_product_of_tiles(driver: &Driver, size: usize) {
    let draw =
        |family: Family, length| few()[3].sized(size, length, DType::F32).lone().draw(family);
    let long = [Family::MovingPoles, Family::BlockDiagonal].into_iter().chain(HIDDEN);
    let long = long.map(|family| (family, draw(family, 601).tracking(|_| false)));
    let short =
        [Family::InversePairs, Family::Triangular].map(|family| (family, draw(family, 101)));
    check_all(driver, long.chain(short));
}

fn in_a_complex_product(driver: &Driver, size: usize) {
    let call = complex(Source::Stack, LOG_PRODUCT, Side::Left).sized(size, 201, DType::F32);
    check_families(driver, &[Call { ragged: true, ..call }]);
}

/// The cancelling steps are so few that only a search of the factors tells them from chance.
fn in_a_stretch_that_meets_few_joins(driver: &Driver, size: usize) {
    let call = Call { chains: 9, ..Call::new(Source::Stack, LOG_APPLY, Side::Right) };
    let case = |length| ((), call.sized(size, length, DType::F32).draw(Family::Stretch));
    check_all(driver, [301, 601].map(case));
}

fn in_every_call(driver: &Driver, size: usize, dtype: DType) {
    let tensors = [Ask::ScaledProduct(View::Tensor), Ask::ScaledApply(View::Tensor)];
    let scaled = [LOG_PRODUCT, LOG_APPLY, Ask::ScaledApply(View::LogSum)];
    let asks = [&PLAIN[..], &tensors, &scaled].concat();
    let real = alternating(&SOURCES, &asks).into_iter().map(|x| Call::new(x.source, x.ask, x.side));
    let turn = |(at, &ask): (usize, &Ask)| complex(SOURCES[at % 2], ask, SIDES[at / 2 % 2]);
    let calls = real.chain(asks.iter().enumerate().map(turn)).collect();
    check_families(driver, &varied(calls, size, dtype));
}

/// Each call takes a third of the families.
fn of_large_factors(driver: &Driver, size: usize, dtype: DType) {
    skip_unless(driver.host.backend != "dispatch_autodiff", "ordinary ops would take minutes");
    let others = [
        Call::new(Source::Table, LOG_PRODUCT, Side::Left),
        complex(Source::Stack, LOG_APPLY, Side::Right),
    ];
    let calls = varied([&few()[..], &others].concat(), size, dtype);
    let cases = |(at, call): (usize, Call)| {
        families(size).into_iter().skip(at % 3).step_by(3).map(move |x| labelled(call, x))
    };
    check_all(driver, calls.into_iter().enumerate().flat_map(cases));
}

/// So long that the CPU cuts even small factors into runs, that a GPU joins runs in several passes,
/// and that an alarm which averages over the joins would miss a short stretch.
fn of_long_chains(driver: &Driver, size: usize, dtype: DType) {
    let calls = [
        Call::new(Source::Stack, LOG_PRODUCT, Side::Right),
        Call::new(Source::Stack, Ask::Affine, Side::Left),
        Call::new(Source::Table, Ask::Prefixes, Side::Left),
        Call::new(Source::Markov, LOG_APPLY, Side::Right),
    ];
    let length = (100_000 / size.pow(2)).max(2000) | 1;
    check_families(driver, &calls.map(|call| call.sized(size, length, dtype).lone()));
}

/// The chains of a batch have from 0 to 8 identities before their pairs.
fn of_inverse_pairs_at_every_offset(driver: &Driver, size: usize) {
    let calls = [few()[1], few()[3]].map(|call| Call { chains: 9, ..call });
    let case = |call: Call| ((), call.sized(size, 201, DType::F32).draw(Family::InversePairs));
    check_all(driver, calls.map(case));
}

/// One chain from a table, whose result alone is checked, since gradients use no words.
fn of_words(call: Call, table_len: usize, family: Family) -> (Family, Case) {
    let call = Call { spec: Spec { table_len, ..call.spec }, ..call.lone() };
    (family, call.draw(family).tracking(|_| false))
}

/// The shortest chain that pays for a table of words.
fn in_words_of_two(driver: &Driver, size: usize) {
    let call = Call::new(Source::Table, LOG_PRODUCT, Side::Right).sized(size, 16_501, DType::F32);
    check_all(driver, [Family::InversePairs, Family::Graded].map(|x| of_words(call, 32, x)));
}

/// Words of four factors and of six, with a tail that fills no word.
fn in_longer_words(driver: &Driver, size: usize, dtype: DType) {
    let calls = [(LOG_PRODUCT, Side::Left, 6, 40_003), (LOG_APPLY, Side::Right, 4, 131_075)];
    let cases = calls.into_iter().flat_map(|(ask, side, table_len, length)| {
        let call = Call::new(Source::Table, ask, side).sized(size, length, dtype);
        families(size).into_iter().map(move |family| of_words(call, table_len, family))
    });
    check_all(driver, cases);
}
