//! Long chains that forget their start, or seem to, which the CPU cuts into runs that start from a
//! guess. Each is just long enough for that.

mod spells;

use crate::hard::written::{chain, from_start};
use crate::prelude::*;
use crate::semirings::draw::Scores;
use spells::SPELLS;

const CPU: [(DType, Need); 1] = [(DType::F32, Need::Cpu)];

tests![
    give_each_real_result(CPU),
    give_each_result_of_scores(CPU),
    of_small_factors(CPU),
    with_signs_are_as_good_as_the_loop(CPU),
    only_in_seeming([(Algebra::Real, Need::Cpu), (Log, Need::Cpu), (MaxPlus, Need::Cpu)]),
    only_in_seeming_as_a_product(CPU),
    keep_a_nearly_even_state(CPU),
    do_not_forget_a_nan(CPU),
    of_whole_numbers_are_exact([(DType::F64, Need::Cpu)]),
    keep_far_scores([(DType::F64, Need::Cpu)]),
];

const LIKELIHOOD: Ask = Ask::ScaledApply(View::LogAbs);
const PRODUCT: Ask = Ask::ScaledProduct(View::LogAbs);

fn long(driver: &Driver, source: Source, ask: Ask, dtype: DType) -> Spec {
    skip_unless(driver.host.backend == "flex" || driver.host.long, "`flex` runs the same code");
    let (size, length) = if ask.has_start() { (16, 3501) } else { (9, 2401) };
    Spec { size, length, dtype, batch: &[1], ..Spec::new(source, ask, Side::Right) }
}

fn backwards(spec: Spec) -> Spec {
    Spec { side: Side::Left, reversed: true, ..spec }
}

fn give_each_real_result(driver: &Driver, dtype: DType) {
    let long = |source, ask| long(driver, source, ask, dtype);
    for spec in [
        long(Source::Stack, Ask::Apply),
        backwards(long(Source::Table, LIKELIHOOD)),
        Spec { dtype: DType::F64, ..long(Source::Markov, LIKELIHOOD) },
        backwards(long(Source::Markov, Ask::States)),
        Spec { length: 7001, ..long(Source::Table, Ask::States) }.ragged(&[1]),
        backwards(long(Source::Table, Ask::Product)),
        long(Source::Markov, PRODUCT),
        Spec { dtype: DType::F64, length: 4001, ..long(Source::Table, PRODUCT) },
    ] {
        driver.check_values(&spec.draw());
    }
    // A recurrence forgets only if its factors shrink the state.
    let mut affine = Spec { repeats: true, ..long(Source::Stack, Ask::Affine) }.draw();
    *affine.float_mut(FACTORS) = affine.float(FACTORS).map(|x| x / 2.0);
    driver.check_values(&affine);
}

fn give_each_result_of_scores(driver: &Driver, dtype: DType) {
    let long = |source, ask| long(driver, source, ask, dtype);
    let ragged = |spec| Spec { length: 7001, ..spec }.ragged(&[1]);
    let mild = Scores { reach: 0.125, holes: 0.0, ..Scores::FINE };
    for (algebra, scores, spec) in [
        (Log, Scores::FINE, backwards(long(Source::Markov, Ask::Apply))),
        (Log, Scores::WIDE, long(Source::Markov, Ask::Total)),
        (Log, mild, long(Source::Table, Ask::Product)),
        (Log, Scores::FINE, long(Source::Markov, Ask::States)),
        (Log, Scores::FINE, backwards(ragged(long(Source::Markov, Ask::Marginals)))),
        (Log, Scores::WIDE, long(Source::Table, Ask::Marginals)),
        (MaxPlus, Scores::WHOLE, ragged(long(Source::Markov, Ask::BestPath))),
        (MaxPlus, Scores::WHOLE, backwards(long(Source::Table, Ask::BestPath))),
    ] {
        driver.check_values(&scores.draw(algebra, spec));
    }
    // The reference is a loop in f64 too, so it is good enough only while its scores stay small.
    let spec = Spec { dtype: DType::F64, ..long(Source::Table, Ask::TotalF64) };
    let mut total = Scores::FINE.draw(Log, spec);
    *total.float_mut(FACTORS) = total.float(FACTORS).map(|x| x - 4.5);
    driver.check_values(&total);
}

/// These are not grouped by symbol.
fn of_small_factors(driver: &Driver, dtype: DType) {
    let small = |ask| Spec { size: 2, length: 20_001, ..long(driver, Source::Table, ask, dtype) };
    driver.check_values(&small(LIKELIHOOD).draw());
    driver.check_values(&small(PRODUCT).draw());
    driver.check_values(&Scores::WHOLE.draw(MaxPlus, small(Ask::BestPath)));
}

fn with_signs_are_as_good_as_the_loop(driver: &Driver, dtype: DType) {
    let spec = long(driver, Source::Stack, LIKELIHOOD, dtype);
    let spec = Spec { size: 3, length: 17_001, fill: Fill::Signed, ..spec };
    let (_, faults) = driver.compare_with_loop(&spec.draw().tracking(|_| false));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Reports every spell that goes wrong.
fn check_spells(driver: &Driver, algebra: Algebra, spec: Spec) {
    let faults = SPELLS.into_iter().filter_map(|spell| {
        let case = spell.draw(algebra, spec);
        let (expected, got) = (Expected::new(&case), driver.answer(&case));
        let strays = spec.ask == Ask::BestPath && got.paths(&case) != expected.paths;
        let fault = expected.values.fault(&got.values, "the result");
        Some(format!("{spell:?}: {}", fault.or(strays.then(|| "it is not the best path".into()))?))
    });
    let faults: Vec<_> = faults.collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn only_in_seeming(driver: &Driver, algebra: Algebra) {
    let ask = match algebra {
        Log => Ask::Marginals,
        MaxPlus => Ask::BestPath,
        _ => LIKELIHOOD,
    };
    check_spells(driver, algebra, long(driver, Source::Table, ask, DType::F32));
}

fn only_in_seeming_as_a_product(driver: &Driver, dtype: DType) {
    check_spells(driver, Algebra::Real, long(driver, Source::Table, PRODUCT, dtype));
}

/// Shifts keep a start whose entries differ by a few roundings, and the last factor leaves only those differences.
fn keep_a_nearly_even_state(driver: &Driver, dtype: DType) {
    let spec @ Spec { size, length, .. } = long(driver, Source::Table, Ask::Apply, dtype);
    let shift = |less: f64| {
        Matrix::from_fn(size, |from, to| {
            f64::from(to == (from + 1) % size) - less * f64::from(to == from)
        })
    };
    let indices: Vec<_> = (1..=length).map(|count| u32::from(count == length)).collect();
    let start: Vec<_> = (0..size).map(|at| two_to(21) + f64::from(at == 0)).collect();
    let case = chain(spec.ask, spec.side, &[shift(0.0), shift(1.0)], &indices, dtype);
    let expected =
        (0..size).map(|at| f64::from(at == length % size) - f64::from(at == (length - 1) % size));
    assert_eq!(
        driver.answer(&from_start(case, &start)).values.values,
        expected.collect::<Vec<_>>()
    );
}

fn do_not_forget_a_nan(driver: &Driver, dtype: DType) {
    let long = |ask| long(driver, Source::Markov, ask, dtype);
    let total = Scores::FINE.draw(Log, long(Ask::Total));
    for mut case in [long(Ask::Apply).draw(), long(Ask::Product).draw(), total] {
        let weights = &mut case.float_mut(WEIGHTS).values;
        let at = weights.len() * 3 / 4;
        weights[at] = f64::NAN;
        assert!(driver.answer(&case).values.values.iter().all(|x| x.is_nan()), "{case:?}");
    }
}

/// An automaton of 49 states, all of which merge. A guess counts 49 where the true state counts 1,
/// and `49 × (1 / 49)` is not 1 in f64.
fn of_whole_numbers_are_exact(driver: &Driver, dtype: DType) {
    let size = 49;
    let spec = Spec { size, length: 601, ..long(driver, Source::Table, Ask::Apply, dtype) };
    let mut case = Spec { fill: Fill::Integers, ..spec }.draw();
    let moves = |symbol| Matrix::from_fn(size, |from, to| f64::from(to == from / 4 + symbol));
    case.float_mut(FACTORS).values = flatten(&[0, 12, 24, 36].map(moves));
    case.float_mut(START).values = Matrix::identity(size).row(0).into();
    driver.check_values(&case);
}

/// Now and then one state gains 2^40, and leads nowhere. A loop's sums stay exact in all the others.
fn keep_far_scores(driver: &Driver, dtype: DType) {
    let spec = long(driver, Source::Markov, Ask::BestPath, dtype);
    let mut case = Scores { holes: 0.0, ..Scores::FINE }.draw(MaxPlus, spec);
    case.float_mut(FACTORS).values[..spec.size].fill(NEVER);
    for step in (spec.length * 5 / 8..spec.length * 7 / 8).step_by(50) {
        case.float_mut(WEIGHTS).values[step * spec.size] = two_to(40);
    }
    let expected = Expected::new(&case).values.expected.values;
    assert_same_bits(&driver.answer(&case).values.values, &expected, &case);
}
