//! Totals, marginals and best paths, against a list of all paths.

use super::draw::*;
use crate::prelude::*;

tests![
    matches_enumeration(SEMIRINGS, SOURCES),
    of_an_impossible_sequence(SEMIRINGS, [5, 37]),
    of_an_impossible_sequence(SEMIRINGS, [(515, Need::FastDispatch)]),
    breaks_ties_from_the_end,
    holds_the_state_past_a_length,
];

fn matches_enumeration(driver: &Driver, algebra: Algebra, source: Source) {
    for spec in all(algebra).into_iter().filter(|spec| spec.source == source && spec.ask.has_end())
    {
        for (scores, length) in [(Scores::FINE, 5), (Scores::WHOLE, 4), (Scores::SPARSE, 3)] {
            let case = scores.padded(algebra, Spec { length, ..spec });
            Expected::enumerated(&case).assert_result(&driver.answer(&case));
        }
    }
}

/// Chain 0 cannot start, 1 cannot pass its middle, 2 and 3 cannot end, and 4 is possible.
fn of_an_impossible_sequence(driver: &Driver, algebra: Algebra, length: usize) {
    for &ask in inferences(algebra) {
        for source in [Source::Markov, Source::Stack] {
            let mut case =
                Scores::FINE.draw(algebra, Spec { length, ..spec(algebra, source, ask) });
            let (argument, width) =
                if source == Source::Stack { (FACTORS, 9) } else { (WEIGHTS, 3) };
            case.float_mut(START).values[..3].fill(NEVER);
            case.float_mut(argument).values[(length + length / 2) * width..][..width].fill(NEVER);
            case.float_mut(END).values[6..12].fill(NEVER);

            let got = driver.train(&case);
            let all_are = |array: &Array, expected: f64| {
                array.values[..array.values.len() / 5 * 4].iter().all(|&value| value == expected)
            };
            let nothing = if ask == Ask::Marginals { 0.0 } else { NEVER };
            assert!(all_are(&got.values, nothing), "{case:?}");
            assert_eq!(got.gradients[argument].is_some(), ask.has_gradients(), "{case:?}");
            for array in got.gradients.iter().flatten().chain(&got.states) {
                assert!(all_are(array, 0.0), "{case:?}: a gradient or a path is not zero");
            }
            Expected::new(&case).assert_result(&got);
        }
    }
}

/// Each factor swaps states 1 and 2, and state 0 is impossible. Of the two best paths, one is lower
/// at the start and the other at the end.
fn breaks_ties_from_the_end(driver: &Driver) {
    let swap = [NEVER, NEVER, NEVER, NEVER, NEVER, 1.0, NEVER, 1.0, NEVER];
    for (length, reversed) in [(1, false), (5, true), (515, false), (515, true)] {
        let spec = spec(MaxPlus, Source::Stack, Ask::BestPath);
        let spec = Spec { length, reversed, ..spec.ragged(&[1]) };
        let mut case = Scores::WHOLE.draw(MaxPlus, spec).with_lengths(&[length as i32]);
        case.float_mut(FACTORS).values = swap.repeat(length);
        [START, END].into_iter().for_each(|argument| case.float_mut(argument).values.fill(0.0));
        let expected = [2, 1].repeat(length / 2 + 1);
        assert_eq!(driver.answer(&case).paths(&case), [expected], "{case:?}");
    }
}

/// The only path is 2, 0, 1, through the first two of four factors.
fn holds_the_state_past_a_length(driver: &Driver) {
    for (reversed, expected) in [(false, [0.0, 1.0, 1.0, 1.0]), (true, [1.0, 0.0, 2.0, 2.0])] {
        for (algebra, ask) in [(MaxPlus, Ask::BestPath), (Log, Ask::Marginals)] {
            let spec = spec(algebra, Source::Stack, ask);
            let spec = Spec { length: 4, reversed, ..spec.ragged(&[1]) };
            let mut case = Scores::WHOLE.draw(algebra, spec);
            let next =
                Matrix::from_fn(3, |from, to| if to == (from + 1) % 3 { 0.0 } else { NEVER });
            case.lengths = Some(Array::ints(&[1], &[2]));
            case.float_mut(FACTORS).values = next.on(spec.side).entries.repeat(4);
            case.float_mut(START).values = vec![NEVER, NEVER, 0.0];
            case.float_mut(END).values.fill(0.0);

            let got = driver.answer(&case);
            if ask == Ask::BestPath {
                assert_eq!(got.states[0].values, [2.0], "{case:?}");
                assert_eq!(got.states[1].values, expected, "{case:?}");
            } else {
                let certain = |at: usize| f64::from(at < 6 && (at % 3) as f64 == expected[at / 3]);
                let expected: Vec<_> = (0..12).map(certain).collect();
                let tolerance = bound::scores(2, 1.0, DType::F32);
                let wrong = first_outside(&got.values.values, &expected, tolerance);
                assert_eq!(wrong, None, "{case:?}");
            }
        }
    }
}
