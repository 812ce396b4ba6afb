//! Finds how soon a chain forgets, by folding two rows until they meet.
//!
//! The answer decides only the cost, since every join is checked in any case.

use super::guess::{Guess, allowed_gap};
use super::lanes::Lanes;

/// The rows are first compared after this many steps, and then whenever the count has doubled.
pub const SHORTEST: usize = 8;
/// A chain that remembers more steps than this is taken never to forget.
const LONGEST: usize = 1 << 14;

pub struct Pilot<S> {
    /// The row that was given, after `taken` steps.
    pub state: S,
    pub taken: usize,
    /// The steps in which the chain forgets, if it does.
    pub memory: Option<usize>,
}

impl<S: Guess> Pilot<S> {
    /// Looks for a memory of up to `most` steps, which is from [`SHORTEST`] to a quarter of the
    /// chain. It tries the chain's head, and if that forgets, its middle too.
    pub fn fly(lanes: &Lanes<S>, state: S, most: usize) -> Self {
        let (options, most) = (lanes.walk.options, most.min(LONGEST));
        let head = Self::from(lanes, state, 0, most);
        let memory = head.memory.and_then(|memory| {
            // Two guesses would meet at once under factors that leave a guess as it is.
            let row = S::relative(&head.state.rows(), options);
            Some(Self::from(lanes, row, lanes.walk.steps / 2, most).memory?.max(memory))
        });
        Self { memory, ..head }
    }

    fn from(lanes: &Lanes<S>, state: S, first: usize, most: usize) -> Self {
        let (walk, options) = (&lanes.walk, lanes.walk.options);
        let mut states = [state, S::relative(&S::guess(options), options)];
        // The guess sets out later, because the given row may be the same.
        let origin = first + SHORTEST;
        lanes.advance(&mut states, [first..origin, origin..origin]);
        let (mut taken, mut memory, mut lead) = (origin, None, SHORTEST);
        while memory.is_none() && lead <= most {
            let ends = lanes.finish(&mut states, &[taken..origin + lead, taken..origin + lead]);
            let ratio = S::ratio(walk, &ends[0], &ends[1].after, allowed_gap(lead, options.size));
            (taken, memory, lead) = (origin + lead, ratio.map(|_| lead), 2 * lead);
        }
        let [state, _] = states;
        Self { state, taken, memory }
    }
}
