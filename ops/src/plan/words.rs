//! Chooses how many neighbouring factors to multiply out in advance.

use super::Plan;
use crate::{Error, Limits, Problem, Scalar, Tuning};

/// The word length that makes `problem` cheapest, or 1 for no words.
///
/// Words are built in f64 and rounded once; a device with no f64 gets none, because words built in
/// f32 repeat their error. Their length is even for the same reason that a run's is.
pub fn length(problem: &Problem, limits: &Limits, tuning: &Tuning) -> usize {
    let Some(table) = problem.table.filter(|_| limits.f64) else { return 1 };
    let budget = u128::from(tuning.word_bytes.min(limits.buffer_bytes));
    let folding = |word: usize| {
        problem.chains as u128 * (problem.length / word + problem.length % word) as u128
    };
    let candidates = (2..=32).step_by(2).filter_map(|word: usize| {
        let words = table.entries.checked_pow(word as u32)?;
        let built = words as u128 * table.count as u128;
        let fits = (tuning.fewest_words..=tuning.most_words).contains(&words)
            && built * problem.matrix_bytes() <= budget
            && words as u128 * word as u128 * 4 <= u128::from(limits.buffer_bytes);
        fits.then(|| (folding(word) + built * (word * tuning.word_cost) as u128, word))
    });
    candidates.chain([(folding(1), 1)]).min().map_or(1, |(_, word)| word)
}

/// The products that build every word of `word` factors from `problem`'s tables, and their plan.
///
/// # Panics
///
/// If it has no table.
pub fn building(
    problem: &Problem,
    word: usize,
    limits: &Limits,
    tuning: &Tuning,
) -> Result<(Problem, Plan), Error> {
    let table = problem.table.expect("words are built from a table");
    let chains = table.entries.pow(word as u32) * table.count;
    let spelled = Problem { coded: true, ..Problem::new(problem.size, chains, word, Scalar::F64) };
    // A forced shape is for the chain's own type.
    let tuning = Tuning { unit_shape: None, cube_shape: None, later_shape: None, ..*tuning };
    Ok((spelled, Plan::new(&spelled, limits, &tuning)?))
}
