//! Seeded calls in which every choice is drawn, to meet the combinations that no other test lists.
//!
//! The factors are well conditioned. A failure prints its case, and the arguments are the seed.

use crate::multi_dot::draw::Shapes;
use crate::prelude::*;
use crate::semirings::draw::{Scores, inferences};

tests![
    of_a_chain(ALGEBRAS, [DType::F32], [2], [0]),
    of_a_chain(ALGEBRAS, TYPES, [(6, Need::ManyCalls)], 1..3),
    of_a_chain(ALGEBRAS, TYPES, [(40, Need::Cpu)], 3..5),
    of_a_list([DType::F32], [8]),
    of_a_list(TYPES, [(40, Need::ManyCalls)]),
];

const ALGEBRAS: [Algebra; 4] = [Algebra::Real, Algebra::Complex, Log, MaxPlus];
const TYPES: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

fn of_a_chain(driver: &Driver, algebra: Algebra, dtype: DType, calls: usize, round: usize) {
    let random = &mut Random::of(&(algebra, dtype, round));
    for _ in 0..calls {
        let spec = spec(random, algebra, dtype);
        let case = match algebra {
            Algebra::Real => spec.draw(),
            Algebra::Complex => crate::complex::draw::draw(spec),
            _ => Scores { ties: true, ..Scores::FINE }.draw(algebra, spec),
        };
        // Shared arguments have no padding of a chain's own.
        check(driver, random, if spec.axes.is_none() { spoil_padding(case) } else { case });
    }
}

fn of_a_list(driver: &Driver, dtype: DType, calls: usize) {
    let random = &mut Random::of(&(dtype, calls));
    for _ in 0..calls {
        let count = random.pick(&[2, 3, 4, 7]);
        let sizes: Vec<_> = (0..count).map(|_| random.pick(&[1, 2, 3, 9, 17, 33])).collect();
        let batches = [(); 3].map(|()| random.pick(&[[1, 1], [2, 1], [1, 3], [2, 3]]));
        let view = random.pick(&[None, Some(())]).map(|()| random.pick(&VIEWS));
        let shapes = Shapes { sizes: &sizes, batches: &batches, view, fill: Fill::Positive, dtype };
        check(driver, random, shapes.draw());
    }
}

/// Draws whether gradients are taken, and of which arguments.
fn check(driver: &Driver, random: &mut Random, case: Case) {
    let (tracked, checked) = (random.indices(4, case.floats.len()), random.pick(&[true, false]));
    let case = Case { checked, ..case.tracking(|argument| tracked[argument] > 0) };
    let wanted = case.floats.iter().zip(&case.tracked).any(|(array, &on)| on && array.is_some());
    // No rule says which of several best paths a gradient follows, unless it is a returned path.
    let tied = case.algebra == MaxPlus && case.ask != Ask::BestPath && reference::has_ties(&case);
    if wanted && !tied { driver.check(&case) } else { driver.check_values(&case) }
}

fn spec(random: &mut Random, algebra: Algebra, dtype: DType) -> Spec {
    let (sources, asks) = match algebra {
        Algebra::Real => (&SOURCES[..], [&PLAIN[..], &PLAIN, &views()].concat()),
        Algebra::Complex => (&SOURCES[..2], [&PLAIN[..], &PLAIN, &views()].concat()),
        _ => (&SOURCES[..], [&PLAIN[..5], inferences(algebra)].concat()),
    };
    let mut spec = Spec::new(random.pick(sources), random.pick(&asks), random.pick(&SIDES));
    spec.size = random.pick(&[1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24]);
    // A long chain would leave a half type's range, loosen the bounds of complex factors, and in
    // f64 log space show the reference's own rounding.
    let short =
        dtype.size() == 2 || algebra == Algebra::Complex || (algebra, dtype) == (Log, DType::F64);
    let most = if short { 12 } else { (60_000 / spec.size.pow(3)).min(600) };
    spec.length = (random.unit().powi(2) * (most + 1) as f64) as usize;
    spec.batch = match (algebra, spec.ask) {
        // The driver takes these ranks of a scaled complex result.
        (Algebra::Complex, Ask::ScaledProduct(_)) => &[3],
        (Algebra::Complex, Ask::ScaledApply(_)) => &[1, 3],
        (_, Ask::ScaledApply(_)) => random.pick(&[&[3][..], &[2, 2]]),
        _ => random.pick(&[&[][..], &[1], &[3], &[2, 2]]),
    };
    let own = spec.batch;
    spec.lengths = random.pick(&[None, Some(if own.is_empty() { &[1] } else { own })]);
    spec.axes = random.pick(&[None, None, Some([&[], own, own, own])]);
    // A stack that the chains share leaves it to the other arguments to give the batch.
    spec.axes.take_if(|_| spec.source == Source::Stack && !spec.ask.has_start());
    Spec { reversed: random.pick(&[false, true]), dtype, ..spec }
}
