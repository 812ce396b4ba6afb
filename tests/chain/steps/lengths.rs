//! Each chain has its own length, and past it nothing is read.

use crate::driver::*;

driven![
    hide_nan_and_bad_indices(Source::Stack),
    hide_nan_and_bad_indices(Source::Table),
    hide_nan_and_bad_indices(Source::Markov),
    of_a_chain_with_no_batch,
    of_any_integer_type,
    out_of_range_give_nan_in_their_chain_when_unchecked,
    leave_a_used_bad_index_to_give_nan_when_unchecked,
];

fn hide_nan_and_bad_indices(driver: &Driver, source: Source) {
    for (at, spec) in cross(&[source], &results()).into_iter().enumerate() {
        for reversed in [false, true] {
            let spec =
                Spec { reversed, length: 19, batch: &[2, 3], lengths: Some(&[2, 3]), ..spec };
            let checked = reversed == (at % 2 == 0);
            driver.check(&Case { checked, ..spoil_padding(spec.draw()) });
        }
    }
}

fn of_a_chain_with_no_batch(driver: &Driver) {
    for spec in alternating(&SOURCES, &PLAIN) {
        driver.check(&spoil_padding(Spec { batch: &[], lengths: Some(&[1]), ..spec }.draw()));
    }
}

fn of_any_integer_type(driver: &Driver) {
    use DType::{I8, I16, I64, U8, U16, U32, U64};
    let types: Vec<_> = [U32, I64, U8, U64, I16, U16, I8]
        .into_iter()
        .filter(|&dtype| driver.needs_type(dtype).is_ok())
        .collect();
    assert!(types.contains(&U32), "every device has u32");
    let spec = Spec::new(Source::Table, Ask::States, Side::Right);
    // Each type may compile a kernel or two.
    for &dtype in types.iter().take(if driver.host.is_software_gpu() { 2 } else { types.len() }) {
        let mut case = Spec { batch: &[5], lengths: Some(&[5]), ..spec }.draw();
        case.lengths.as_mut().unwrap().dtype = dtype;
        driver.check(&case);
    }
}

fn out_of_range_give_nan_in_their_chain_when_unchecked(driver: &Driver) {
    for (at, spec) in alternating(&SOURCES, &results()).into_iter().enumerate() {
        let spec = Spec { reversed: at % 3 == 0, batch: &[2, 3], lengths: Some(&[2, 3]), ..spec };
        let clean = Case { checked: false, ..spec.draw() };
        let mut case = clean.clone();
        for (chain, length) in [(1, 6), (2, -1), (4, i32::MAX)] {
            case.lengths.as_mut().unwrap().values[chain] = length.into();
        }
        assert_only_spoilt(driver, &clean, &case, &[1, 2, 4]);
    }
}

fn leave_a_used_bad_index_to_give_nan_when_unchecked(driver: &Driver) {
    for spec in alternating(&[Source::Table], &results()) {
        let spec = Spec { batch: &[2, 3], lengths: Some(&[2, 3]), ..spec };
        let clean = Case { checked: false, ..spec.draw() };
        let mut case = clean.clone();
        // Chain 2 has length 0, so its index is not used.
        for (chain, index) in [(0, 4.0), (1, -1.0), (2, 4.0)] {
            case.indices.as_mut().unwrap().values[chain * spec.length + 2] = index;
        }
        assert_only_spoilt(driver, &clean, &case, &[0, 1]);
    }
}

/// The `spoilt` chains hold NaN. The others have the values and gradients of `clean`.
#[track_caller]
fn assert_only_spoilt(driver: &Driver, clean: &Case, case: &Case, spoilt: &[usize]) {
    let (reference, got) = (Reference::new(clean), driver.train(case));
    reference.values().assert_spoilt(&got.values, spoilt, "the result", case);
    for (argument, expected) in reference.gradients().iter().enumerate() {
        if let Some(expected) = expected {
            let got = got.gradients[argument].as_ref().expect("a gradient");
            expected.assert_holds_but_for(got, spoilt, NAMES[argument], case);
        }
    }
}
