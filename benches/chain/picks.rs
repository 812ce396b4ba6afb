//! Which parts of a workload's results are read back and checked.

use serde::Serialize;

use crate::job::{Output, Source};
use crate::workload::Workload;

/// About how many entries of each result are checked. Every timed run's are read back.
const ENTRIES: usize = 1 << 18;
/// The most prefixes that are checked.
const PREFIXES: usize = 64;

/// Some rows of a result, which is seen as a matrix whose rows have `width` entries.
#[derive(Serialize)]
pub struct Picks {
    pub width: usize,
    pub rows: Vec<usize>,
    /// The same rows, counted from the start of a picked chain's share. They include the first and
    /// the last. A gradient that is summed over the batch is one share.
    #[serde(skip)]
    pub within: Vec<usize>,
}

impl Picks {
    /// Those of the result, then those of any gradients, in the order of the arguments.
    pub fn all(workload: &Workload) -> Vec<Self> {
        let &Workload { job, size, len, table_len, ref sides, picks: ref chains, .. } = workload;
        let each = |count, width| Self::new(chains, count, width, ENTRIES / width);
        let shared = |count| Self::new(&[0], count, size, ENTRIES / size);
        let (area, steps) = (size * size, workload.result_steps());

        let mut all = vec![match job.output {
            Output::Total | Output::Score | Output::Loss => each(1, 1),
            Output::Path => each(1, len),
            Output::Dot => each(sides[0], sides[len]),
            _ if job.gives_matrices() => {
                Self::new(chains, steps, area, PREFIXES.min(4 * ENTRIES / area))
            }
            _ => each(steps, size),
        }];
        if job.gradient {
            match job.source {
                Source::Stack | Source::List => all.push(each(len * size, size)),
                Source::Table => all.push(shared(table_len * size)),
                Source::Markov => all.extend([shared(size), each(len, size)]),
                Source::Hmm => all.extend([shared(size), shared(table_len)]),
            }
            all.extend(job.has_start().then(|| each(1, size)));
            all.extend((job.output == Output::Affine).then(|| each(len, size)));
        }
        all
    }

    /// About `total` rows of these `chains`, each of which has `count`.
    fn new(chains: &[usize], count: usize, width: usize, total: usize) -> Self {
        let within = spread((total / chains.len()).max(2), count);
        let rows = chains.iter().flat_map(|chain| within.iter().map(move |at| chain * count + at));
        Self { width, rows: rows.collect(), within }
    }

    /// The picked entries of one share.
    pub fn of<T: Copy>(&self, share: &[T]) -> Vec<T> {
        let row = |&at: &usize| &share[at * self.width..][..self.width];
        self.within.iter().flat_map(row).copied().collect()
    }
}

/// Up to `count` evenly spaced positions in `0..len`, with both ends.
pub fn spread(count: usize, len: usize) -> Vec<usize> {
    let count = count.min(len);
    (0..count).map(|pick| pick * (len - 1) / (count - 1).max(1)).collect()
}
