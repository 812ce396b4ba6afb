//! Chains on which multiplying the factors together loses what a plain loop keeps: to cancellation,
//! to one exponent for a row, or to one offset for a row of logarithms.
//!
//! Each is held to a [`Yardstick`]. `Dispatch`'s own autodiff may refuse one, but may not be wrong.

mod batches;
mod cancellation;
mod draw;
mod families;
mod far;
mod fast;
pub mod filters;
mod gradients;
mod held;
mod lists;
mod logged;
mod range;
mod seeded;
mod self_checks;
pub mod written;

use std::fmt::Debug;

use crate::prelude::*;
pub use written::check_and;

/// Holds each case to its yardstick, and reports all that fail, each with its label.
#[track_caller]
fn check_all<L: Debug>(driver: &Driver, cases: impl IntoIterator<Item = (L, Case)>) {
    let (mut count, mut failures) = (0, Vec::new());
    for (label, case) in cases {
        let (_, faults) = driver.compare_with_loop(&case);
        let Case { algebra, source, ask, side, reversed, .. } = case;
        let (factors, length, ragged) =
            (case.float(FACTORS), case.length(), case.lengths.is_some());
        let call = format!("{algebra:?} {source:?} {ask:?} {side:?}, {factors:?}, n = {length}");
        let call = format!("{label:?}, {call}, reversed: {reversed}, lengths: {ragged}");
        failures.extend(faults.into_iter().map(|fault| format!("{call}: {fault}")));
        count += 1;
    }
    assert!(count > 0 && failures.is_empty(), "of {count} cases:\n{}", failures.join("\n"));
}
