//! `Precision::Fast` has a looser bound on hard chains, but it does not blow up.

use burn_chain::Precision;

use super::draw::Call;
use super::families::{CANCELLING, Family};
use crate::prelude::*;

tests![does_not_blow_up([
    ((10, Need::NoTensorCores), Need::FastDispatch),
    ((64, Need::TensorCores), Need::Gpu),
    ((130, Need::TensorCores), Need::Gpu),
])];

/// A step on tensor cores errs by up to about 24·d·u of its row's norm, where one in `Full` errs by
/// d·u. So a row may be off by so many times the most that `Full` allows any of its entries, but
/// never by half of its largest, unless `Full` may be too.
const LOOSER: f64 = 24.0;

fn does_not_blow_up(driver: &Driver, size: usize) {
    let others = [Family::BlockDiagonal, Family::BesideARow, Family::Stretch];
    for (at, family) in CANCELLING.into_iter().chain(others).enumerate() {
        // Only the stack's kernels are worth a software GPU's time.
        let source = SOURCES[if size > 10 { at % 2 } else { 0 }];
        let call = Call::new(source, Ask::Product, Side::Right).sized(size, 301, DType::F32);
        let full = call.lone().draw(family).tracking(|_| false);
        let case = Case { precision: Precision::Fast, ..full.clone() };
        let Some(got) = driver.unless_refused(&case, driver.try_run(&case)) else { continue };

        let Bounded { expected, errors } = &Yardstick::of(&full).parts[0];
        let largest = |row: &[f64]| row.iter().fold(0.0, |most, x| x.abs().max(most));
        let loosen = |(errors, values): (&[f64], &[f64])| {
            let full = largest(errors);
            vec![(LOOSER * full).min(largest(values) / 2.0).max(full); size]
        };
        let errors =
            errors.chunks(size).zip(expected.values.chunks(size)).flat_map(loosen).collect();
        let bounds = Bounded { expected: expected.clone(), errors };
        bounds.assert_holds(&got.values, "the result", &(family, &case));
    }
}
