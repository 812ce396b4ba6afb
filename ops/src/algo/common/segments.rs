//! Cuts a chain into segments, and bounds the work and the scratch that they take.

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

/// What one launch may take of a batch, and what it needs.
#[derive(Clone, Copy)]
pub struct Launch {
    /// The most steps, of all its chains together.
    pub steps: usize,
    /// The runs that fill the device.
    pub filling: usize,
    /// Whether one chain can be cut into that many runs. If not, it takes as many chains.
    pub cuts: bool,
}

impl Launch {
    /// Shrinks a group and a segment of chains of `length` steps until they fit. The group gives way
    /// first, since each segment costs a join or a checkpoint. Neither goes below two steps of one chain.
    pub fn fit(self, length: usize, [group, segment]: [usize; 2]) -> [usize; 2] {
        let length = length.min(segment).max(2);
        if group.saturating_mul(length) <= self.steps {
            return [group, segment];
        }
        let whole = self.steps / length;
        let wanted = match whole / self.filling {
            // Each chain gets as many runs as the others.
            0 if self.cuts => self.filling / self.filling.div_ceil(whole.max(1)),
            waves => waves.max(1) * self.filling,
        };
        let group = group.min(wanted).min(self.steps / 2).max(1);
        // Four factors of any size are whole vectors, so every segment is aligned alike.
        let room = self.steps / group;
        [group, if room >= length { segment } else { (room / 4 * 4).max(2) }]
    }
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
