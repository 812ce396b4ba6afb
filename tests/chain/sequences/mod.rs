//! What HMMs and CRFs ask of a chain besides its total: symbols, masks, chunks, filtering and sampling.

mod chunks;
mod filtering;
mod refusals;
mod sampling;
mod sources;

use crate::prelude::*;
use crate::semirings::draw::Scores;

/// A case in any algebra but the complex.
fn draw(algebra: Algebra, spec: Spec) -> Case {
    match algebra {
        Algebra::Real => spec.draw(),
        _ => Scores::FINE.draw(algebra, spec),
    }
}

/// Checks the result, and the gradients unless the backend lacks them and says so.
#[track_caller]
fn check(driver: &Driver, case: &Case) {
    if driver.host.backend == "dispatch_autodiff" && case.takes_gradients() {
        driver.check_values(case);
        return assert_refused(driver.try_train(case), is!(Unrepairable), &["use one `Autodiff`"]);
    }
    if case.takes_gradients() { driver.check(case) } else { driver.check_values(case) }
}

/// One HMM in f32, from the logarithms of its parameters, with a start and an end that leave every state free.
fn hmm(ask: Ask, transition: &Matrix, emissions: &[f64], symbols: &[u32]) -> Case {
    let size = transition.size;
    let logs = |shape: &[usize], values: &[f64]| {
        Some(Array::new(shape, values.to_vec(), DType::F32).map(|x| round(x.ln(), DType::F32)))
    };
    let (matrices, rows) = ([size, size], [emissions.len() / size, size]);
    let free = || logs(&[1, size], &vec![1.0; size]);
    let end = free().filter(|_| ask.has_end());
    let floats =
        vec![logs(&matrices, &transition.entries), logs(&rows, emissions), free(), None, end];
    let indices = Some(Array::new(&[symbols.len()], widen(symbols), DType::I32));
    Case { algebra: Log, indices, ..Case::new(Source::Markov, ask, &[1], floats) }
}
