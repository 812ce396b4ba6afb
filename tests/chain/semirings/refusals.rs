//! An end that does not suit gets an error that names it, and the other checks still apply.

use super::draw::*;
use crate::prelude::*;

tests![
    an_end_of_another_size,
    an_end_that_does_not_broadcast,
    an_end_of_another_type([DType::F64, DType::F16]),
    ends_with_too_few_batch_axes,
    a_length_or_an_index_out_of_range,
];

/// One case of each result that takes an end.
fn cases(source: Source) -> Vec<Case> {
    let own = |algebra| {
        let draw = move |&ask| Scores::FINE.draw(algebra, spec(algebra, source, ask));
        inferences(algebra).iter().map(draw)
    };
    SEMIRINGS.into_iter().flat_map(own).map(|case| case.under(Checkpointing::None)).collect()
}

fn an_end_of_another_size(driver: &Driver) {
    for case in cases(Source::Markov) {
        for shape in [[5, 4], [5, 1]] {
            let phrases = [&format!("`end` has shape {shape:?}"), "[..b, 3]"];
            driver.check_refusal(&case.clone().reshaped(END, &shape), is!(Shape), &phrases);
        }
        driver.check(&case);
    }
}

fn an_end_that_does_not_broadcast(driver: &Driver) {
    for case in cases(Source::Stack) {
        let phrases = ["`factors` [5]", "`end` [2]"];
        driver.check_refusal(&case.reshaped(END, &[2, 3]), is!(Broadcast), &phrases);
    }
}

fn an_end_of_another_type(driver: &Driver, dtype: DType) {
    for mut case in cases(Source::Table) {
        case.float_mut(END).dtype = dtype;
        let found = format!("`end` has type {}", dtype.name());
        driver.check_refusal(&case, is!(MixedTypes), &[&found, "expected f32"]);
    }
}

/// The result takes its rank from theirs.
fn ends_with_too_few_batch_axes(driver: &Driver) {
    for case in cases(Source::Markov) {
        let shape = if case.ask == Ask::Marginals { "[5, 5, 3]" } else { "[5, 1]" };
        let case = case.reshaped(START, &[3]).reshaped(END, &[3]);
        driver.check_refusal(&case, is!(ResultRank), &[shape]);
    }
}

fn a_length_or_an_index_out_of_range(driver: &Driver) {
    cases(Source::Table).into_iter().for_each(|case| driver.check_out_of_range(case));
}
