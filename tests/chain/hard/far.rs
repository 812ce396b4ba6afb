//! Log space and max-plus, where one state runs far ahead and the others decide the answer.

use super::check_all;
use super::written::{check_ending, from_start, stack};
use crate::prelude::*;
use crate::semirings::draw::{SEMIRINGS, Scores, all, few};

tests![
    a_slow_state_beside_a_fast_one(SEMIRINGS),
    in_a_few_calls(SEMIRINGS),
    in_every_call(SEMIRINGS, [2, 3, 20].map(|size| (size, Need::Time)), [DType::F32, DType::F64]),
    on_every_side(
        SEMIRINGS,
        [DType::F32, DType::F64].map(|dtype| ((dtype, Need::Cpu), Need::Time))
    ),
    of_many_states(SEMIRINGS, [(70, Need::Power)], [DType::F32, DType::F64]),
];

/// How the first state, which gains about 10,000 a step, is joined to the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leader {
    /// Not at all.
    Apart,
    /// Paths can enter it, so forward messages lie far behind.
    Sink,
    /// Paths can leave it, so backward messages lie far behind.
    Source,
    /// A sink that falls back in the second half of the chain, so the last state hides it.
    Returning,
}

const LEADERS: [Leader; 4] = [Leader::Apart, Leader::Sink, Leader::Source, Leader::Returning];

impl Leader {
    /// Two chains with lengths, whose totals and losses leave the first state out.
    pub fn draw(self, algebra: Algebra, spec: Spec) -> Case {
        let Spec { size, length, dtype, source, .. } = spec;
        let grain = if dtype == DType::F64 { two_to(-50) } else { Scores::FINE.grain };
        let scores = Scores { grain, holes: 0.0, ties: true, ..Scores::FINE };
        let mut case = scores.draw(algebra, spec.ragged(&[2]));

        let (stride, across) = if case.is_transposed() { (size, 1) } else { (1, size) };
        for factor in case.float_mut(FACTORS).values.chunks_mut(size * size) {
            for other in 1..size {
                if self != Self::Source {
                    factor[other * stride] = NEVER;
                }
                if matches!(self, Self::Apart | Self::Source) {
                    factor[other * across] = NEVER;
                }
            }
        }

        // A table's last two entries are those of the second half.
        let late: Vec<_> = (0..length).map(|at| case.position(at) >= length / 2).collect();
        for (at, index) in case.indices.iter_mut().flat_map(|x| &mut x.values).enumerate() {
            *index = *index % 2.0 + 2.0 * f64::from(late[at % length]);
        }
        let (argument, period) =
            if source == Source::Markov { (WEIGHTS, size) } else { (FACTORS, size * size) };
        for (at, score) in case.float_mut(argument).values.iter_mut().step_by(period).enumerate() {
            let late = if source == Source::Table { at % 4 >= 2 } else { late[at % length] };
            let lead = if late && self == Self::Returning { -2e4 } else { 1e4 };
            *score = round(*score + lead, dtype);
        }

        if let Some(closed) = &mut case.floats[if self == Self::Source { START } else { END }] {
            closed.values.iter_mut().step_by(size).for_each(|score| *score = NEVER);
        }
        for (at, weight) in case.upstream.values.iter_mut().enumerate() {
            let in_first_row = !spec.ask.has_start() && at / size % size == 0;
            if !spec.ask.has_end() && (at % size == 0 || in_first_row) {
                *weight = 0.0;
            }
        }
        // A small table repeats its sums, so its best paths tie.
        let has_ties = (algebra, source) == (MaxPlus, Source::Table);
        spoil_padding(case).tracking(|_| !has_ties)
    }
}

fn check_leaders(driver: &Driver, algebra: Algebra, specs: impl Iterator<Item = Spec>) {
    let cases = |spec| LEADERS.into_iter().map(move |leader| (leader, leader.draw(algebra, spec)));
    check_all(driver, specs.flat_map(cases));
}

fn a_slow_state_beside_a_fast_one(driver: &Driver, algebra: Algebra) {
    let factors = vec![Matrix::new([[1e4, NEVER], [NEVER, 0.01]]); 64];
    for ask in [Ask::Apply, Ask::States] {
        let case = Case { algebra, ..from_start(stack(ask, &factors), &[0.0; 2]) };
        check_ending(driver, &case, &[64e4, 0.64], bound::linear(64, 2, DType::F32));
    }
}

/// A total or a best path, a product, states, and in log space marginals.
fn in_a_few_calls(driver: &Driver, algebra: Algebra) {
    let chosen = |(at, spec): (usize, Spec)| (at < 3 || spec.ask == Ask::Marginals).then_some(spec);
    let specs = few(algebra).into_iter().enumerate().filter_map(chosen);
    check_leaders(driver, algebra, specs.map(|spec| Spec { length: 131, ..spec }));
}

/// The longer chains are cut into runs.
fn in_every_call(driver: &Driver, algebra: Algebra, size: usize, dtype: DType) {
    let lengths = |spec: Spec| {
        let long = (size < 20 || spec.ask.has_start()).then_some(1027);
        [131].into_iter().chain(long).map(move |length| Spec { size, length, dtype, ..spec })
    };
    check_leaders(driver, algebra, few(algebra).into_iter().flat_map(lengths));
}

fn on_every_side(driver: &Driver, algebra: Algebra, dtype: DType) {
    let sized = |spec: Spec| Spec { length: 67, dtype, ..spec };
    check_leaders(driver, algebra, all(algebra).into_iter().map(sized));
}

fn of_many_states(driver: &Driver, algebra: Algebra, size: usize, dtype: DType) {
    let length = |spec: Spec| if spec.ask.has_start() { 131 } else { 19 };
    let sized = |spec: Spec| Spec { size, length: length(spec), dtype, ..spec };
    check_leaders(driver, algebra, few(algebra).into_iter().map(sized));
}
