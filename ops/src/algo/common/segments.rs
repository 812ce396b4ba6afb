//! Cuts a chain into segments, and bounds the scratch that they take.

/// A stretch of every chain that is finished before the next begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment {
    /// The steps that come before it, were there no words.
    pub start: usize,
    pub steps: usize,
    /// The factors in each of its steps: 1, or the length of a word.
    pub word: usize,
}

/// `steps` steps of `word` factors from `start` on, in segments of at most `longest`.
pub fn segments(
    start: usize,
    steps: usize,
    word: usize,
    longest: usize,
) -> impl DoubleEndedIterator<Item = Segment> {
    let segment =
        move |done| Segment { start: start + done * word, steps: longest.min(steps - done), word };
    (0..steps).step_by(longest).map(segment)
}

/// The distinct sizes of the pieces of `whole`, when they are at most `most`.
pub fn pieces(whole: usize, most: usize) -> impl Iterator<Item = usize> {
    [most.min(whole), whole % most].into_iter().filter(|&piece| piece > 0)
}

/// The most scratch that any group takes in a segment of any of these `lengths`, given what `each`
/// of its chains takes. A last, smaller group or segment is cut more finely, and so may take the
/// most.
pub fn peak(
    [chains, group]: [usize; 2],
    lengths: impl Iterator<Item = usize>,
    each: impl Fn(usize, usize) -> u128,
) -> u128 {
    let cases = lengths.flat_map(|steps| pieces(chains, group).map(move |count| (count, steps)));
    cases.map(|(count, steps)| count as u128 * each(count, steps)).max().unwrap_or(0)
}
