//! An end that does not suit gets an error that names it, and the other checks still apply.

use super::draw::*;
use super::reference::check;
use crate::driver::*;

driven![
    an_end_of_another_size,
    an_end_that_does_not_broadcast,
    an_end_of_another_type,
    ends_with_too_few_batch_axes,
    a_length_or_an_index_out_of_range,
];

/// One case of each result that takes an end.
fn cases(source: Source) -> Vec<Case> {
    let own = |semiring| {
        let draw = move |&ask| Scores::FINE.draw(semiring, spec(semiring, source, ask));
        inferences(semiring).iter().map(draw)
    };
    SEMIRINGS.into_iter().flat_map(own).map(|case| case.under(Checkpointing::None)).collect()
}

fn reshaped(mut case: Case, arguments: &[usize], shape: &[usize]) -> Case {
    for &argument in arguments {
        case.floats[argument] = Some(Array::filled(shape, 0.0, DType::F32));
    }
    case
}

fn an_end_of_another_size(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::Shape { .. });
    for case in cases(Source::Markov) {
        for shape in [[5, 4], [5, 1]] {
            let phrases = [&format!("`end` has shape {shape:?}"), "[..b, 3]"];
            driver.check_refusal(&reshaped(case.clone(), &[END], &shape), fits, &phrases);
        }
        check(driver, &case);
    }
}

fn an_end_that_does_not_broadcast(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::Broadcast { .. });
    for case in cases(Source::Stack) {
        driver.check_refusal(
            &reshaped(case, &[END], &[2, 3]),
            fits,
            &["`factors` [5]", "`end` [2]"],
        );
    }
}

fn an_end_of_another_type(driver: &Driver) -> Outcome {
    let dtype = if driver.needs_type(DType::F64).is_ok() { DType::F64 } else { DType::F16 };
    driver.needs_type(dtype)?;
    let fits = |error: &_| matches!(error, ChainError::MixedTypes { .. });
    for mut case in cases(Source::Table) {
        case.float_mut(END).dtype = dtype;
        let found = format!("`end` has type {}", dtype.name());
        driver.check_refusal(&case, fits, &[&found, "expected f32"]);
    }
    Ok(())
}

/// The result takes its rank from theirs.
fn ends_with_too_few_batch_axes(driver: &Driver) {
    let fits = |error: &_| matches!(error, ChainError::ResultRank { .. });
    for case in cases(Source::Markov) {
        let shape = if case.ask == Ask::Marginals { "[5, 5, 3]" } else { "[5, 1]" };
        driver.check_refusal(&reshaped(case, &[START, END], &[3]), fits, &[shape]);
    }
}

fn a_length_or_an_index_out_of_range(driver: &Driver) {
    for mut case in cases(Source::Table) {
        case.indices.as_mut().unwrap().values[7] = 4.0;
        let fits = |error: &_| matches!(error, ChainError::IndexOutOfRange { .. });
        driver.check_refusal(&case, fits, &["holds 4 ", "[1, 2]"]);
        case.lengths.as_mut().unwrap().values[3] = 6.0;
        let fits = |error: &_| matches!(error, ChainError::LengthOutOfRange { .. });
        driver.check_refusal(&case, fits, &["holds 6 ", "[3]"]);
    }
}
