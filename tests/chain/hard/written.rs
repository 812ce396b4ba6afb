//! Cases whose factors and right answers are written out.

use crate::prelude::*;

/// One chain from a stack, or from a table if it has indices. Its start and its bias are ones, and
/// its loss is the sum of the result's entries. It takes no gradients.
pub fn chain(ask: Ask, side: Side, factors: &[Matrix], indices: &[u32], dtype: DType) -> Case {
    let size = factors[0].size;
    let length = if indices.is_empty() { factors.len() } else { indices.len() };
    let stored = Array::new(&[1, 1, factors.len(), size, size], flatten(factors), dtype);
    let floats = vec![
        Some(stored.map(|value| round(value, dtype))),
        None,
        ask.has_start().then(|| Array::filled(&[1, 1, size], 1.0, dtype)),
        (ask == Ask::Affine).then(|| Array::filled(&[1, 1, length, size], 1.0, dtype)),
        None,
    ];
    let source = if indices.is_empty() { Source::Stack } else { Source::Table };
    let indices = (source == Source::Table).then(|| widen(indices));
    let indices = indices.map(|values| Array::new(&[1, 1, length], values, DType::I32));
    summed(Case { side, indices, ..Case::new(source, ask, &[1, 1], floats) }).tracking(|_| false)
}

/// A stack in f32, on the right.
pub fn stack(ask: Ask, factors: &[Matrix]) -> Case {
    chain(ask, Side::Right, factors, &[], DType::F32)
}

/// The case with a loss that is the sum of the result's entries.
pub fn summed(case: Case) -> Case {
    Case { upstream: Array::filled(&case.result_shape(), 1.0, case.dtype()), ..case }
}

pub fn from_start(mut case: Case, start: &[f64]) -> Case {
    case.float_mut(START).values = start.into();
    case
}

/// Holds a case to its yardstick, and then passes the answer on, unless it was refused.
#[track_caller]
pub fn check_and(driver: &Driver, case: &Case, then: impl FnOnce(Answer)) {
    let (answer, faults) = driver.compare_with_loop(case);
    assert!(faults.is_empty(), "{case:?}: {}", faults.join("\n"));
    if let Some(answer) = answer {
        then(answer);
    }
}

/// Asserts the last values of a result, each within `relative`, beside the yardstick.
#[track_caller]
pub fn check_ending(driver: &Driver, case: &Case, expected: &[f64], relative: f64) {
    check_and(driver, case, |got| {
        let got = &got.values.values[got.values.values.len() - expected.len()..];
        assert_eq!(first_outside(got, expected, relative), None, "{case:?}: {got:?}");
    });
}
