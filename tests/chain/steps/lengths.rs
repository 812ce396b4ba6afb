//! Each chain has its own length, and past it nothing is read.

use burn::tensor::DType::{I8, I16, I64, U8, U16, U32, U64};

use crate::prelude::*;

tests![
    hide_nan_and_bad_indices(SOURCES),
    of_a_chain_with_no_batch,
    of_any_integer_type([U32, I64]),
    of_any_integer_type([U8, U64, I16, U16, I8].map(|dtype| (dtype, Need::FastCompiler))),
    out_of_range_give_nan_in_their_chain_when_unchecked,
    leave_a_used_bad_index_to_give_nan_when_unchecked,
];

fn hide_nan_and_bad_indices(driver: &Driver, source: Source) {
    for (at, spec) in cross(&[source], &results()).into_iter().enumerate() {
        for reversed in [false, true] {
            let spec = Spec { reversed, length: 19, ..spec.ragged(&[2, 3]) };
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

/// Each type may compile a kernel or two.
fn of_any_integer_type(driver: &Driver, dtype: DType) {
    assert!(driver.has(U32), "every device has u32");
    let mut case = Spec::new(Source::Table, Ask::States, Side::Right).ragged(&[5]).draw();
    case.lengths.as_mut().unwrap().dtype = dtype;
    driver.check(&case);
}

fn out_of_range_give_nan_in_their_chain_when_unchecked(driver: &Driver) {
    for (at, spec) in alternating(&SOURCES, &results()).into_iter().enumerate() {
        let spec = Spec { reversed: at % 3 == 0, ..spec.ragged(&[2, 3]) };
        let clean = Case { checked: false, ..spec.draw() };
        let mut case = clean.clone();
        for (chain, length) in [(1, 6), (2, -1), (4, i32::MAX)] {
            case.lengths.as_mut().unwrap().values[chain] = length.into();
        }
        driver.check_spoilt(&clean, &case, &[1, 2, 4]);
    }
}

fn leave_a_used_bad_index_to_give_nan_when_unchecked(driver: &Driver) {
    for spec in alternating(&[Source::Table], &results()) {
        let spec = spec.ragged(&[2, 3]);
        let clean = Case { checked: false, ..spec.draw() };
        let mut case = clean.clone();
        // Chain 2 has length 0, so its index is not used.
        for (chain, index) in [(0, 4.0), (1, -1.0), (2, 4.0)] {
            case.indices.as_mut().unwrap().values[chain * spec.length + 2] = index;
        }
        driver.check_spoilt(&clean, &case, &[0, 1]);
    }
}
