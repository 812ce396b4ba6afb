//! Symbols, masks and counts that do not suit.

use super::hmm;
use crate::prelude::*;

tests![name_their_argument, of_a_symbol_become_nan_when_unchecked];

fn two_states(symbols: &[u32]) -> Case {
    hmm(Ask::Total, &Matrix::new([[0.9, 0.1], [0.2, 0.8]]), &[0.9, 0.1, 0.1, 0.9], symbols)
}

fn name_their_argument(driver: &Driver) {
    let case = two_states(&[0, 0, 1, 1]);
    let refused = |case: Case, fits: Fits, phrases: &[&str]| {
        assert_refused(driver.try_run(&case), fits, phrases)
    };
    refused(two_states(&[0, 2, 1]), is!(IndexOutOfRange), &["`symbols` holds 2 at position [1]"]);
    refused(case.clone().reshaped(WEIGHTS, &[2, 3]), is!(Shape), &["`emissions`", "[2, 3]"]);
    refused(case.clone().reshaped(WEIGHTS, &[0, 2]), is!(Shape), &["`emissions`", "[0, 2]"]);
    let mask = Some(Array::ints(&[3], &[1, 0, 1]));
    refused(Case { mask, ..case.clone() }, is!(Shape), &["`mask` has shape [3]", "[..b, 4]"]);
    refused(Case { ask: Ask::Samples(0, 1), ..case.clone() }, is!(NoSamples), &["`count` is 0"]);

    // A mask excuses a symbol only in the chains that leave it out.
    let mask = Some(Array::ints(&[2, 3], &[1, 0, 1, 1, 1, 0]));
    refused(Case { mask, ..two_states(&[0, 2, 1]) }, is!(IndexOutOfRange), &["position [1]"]);

    let stack = Spec::new(Source::Stack, Ask::Apply, Side::Right).draw();
    refused(Case { continuing: true, ..stack.clone() }, is!(NotMarkov), &["`continuing`"]);
    refused(stack.reshaped(START, &[3]), is!(ResultRank), &["expected rank 3", "`start`"]);

    // A mask for each sequence must not go to the heads.
    let heads =
        Spec { batch: &[2, 2], length: 3, ..Spec::new(Source::Stack, Ask::Product, Side::Right) };
    let mask = Some(Array::ints(&[2, 3], &[1, 0, 1, 1, 1, 0]));
    refused(
        Case { mask, ..heads.draw() },
        is!(Shape),
        &["`mask` has shape [2, 3]", "[2, 1, 3] or [1, 2, 3]"],
    );

    // The known likelihood is that of a uniform start, which weighs each state by a half.
    assert_near(driver.run(&case).values[0] - 2f64.ln(), -3.33864, 1e-5, &"the log-likelihood");
}

fn of_a_symbol_become_nan_when_unchecked(driver: &Driver) {
    for symbols in [[2, 0, 1], [0, 1, 1 << 30]] {
        assert!(driver.run(&Case { checked: false, ..two_states(&symbols) }).values[0].is_nan());
    }
}
