//! The kernel that samples neighbouring factors, and the loss of one pair.

use super::{score, towards_one};
use crate::kernels::common::cancellation::{level, loss};
use crate::kernels::common::prelude::*;

/// The columns that are measured. They lie round the row's own, where the identity has its entry.
const WINDOW: usize = 8;
/// The most pairs that one sample goes through. Those that lose 3 bits each pass any limit by then.
const MOST_PAIRS: usize = 32;

/// Tests one sample in each of the `runs`, from `offset` steps into it, with `slices` units to a
/// sample. Several are a whole cube. Stored factors are `span` steps apart.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn probe_pairs<F: Float, S: Float>(
    source: &Source<S, Const<1>>,
    runs: &RunLayout,
    alarm: &mut Alarm,
    offset: usize,
    #[comptime] span: usize,
    #[comptime] slices: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let job = if comptime!(slices > 1) { CUBE_POS } else { ABSOLUTE_POS };
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, sample) = (job / runs.count, job % runs.count);
    let (origin, size) = (source.origin(chain), comptime!(source.layout.size));
    // Samples that are far apart take rows that are far apart, so that a few meet most blocks.
    let row = (((sample as u32 + 1) * GOLDEN) >> 16) as usize * size / 65_536;
    let mut step = sample * runs.length + offset;
    let end = min(step + comptime!((MOST_PAIRS + 1) * span), runs.steps);
    let mut evidence = 0i32;
    // The units of a sample all find the same losses, so they leave together.
    while step + span < end {
        let pair = Pair {
            first: source.locate(runs, chain, origin, step),
            between: source.locate(runs, chain, origin, step + 1),
            second: source.locate(runs, chain, origin, step + span),
            weighted: comptime!(span > 1),
        };
        evidence += score(pair.loss::<F, S>(source, row, slices));
        step = select(evidence <= 0 || evidence > alarm.limit, end, step + span);
    }
    alarm.cancelled(chain, evidence > alarm.limit);
}

/// Two neighbouring stored factors, and in a Markov chain the weights between them.
#[derive(CubeType)]
struct Pair {
    first: Factor,
    between: Factor,
    second: Factor,
    #[cube(comptime)]
    weighted: bool,
}

#[cube]
impl Pair {
    /// An entry of what multiplies the second factor.
    fn left<F: Float, S: Float>(&self, source: &Source<S, Const<1>>, row: usize, k: usize) -> F {
        let mut entry = source.entry::<F>(&self.first, row, k);
        if comptime!(self.weighted) {
            entry *= source.entry::<F>(&self.between, k, k);
        }
        entry
    }

    /// The loss of a row of the product: how much larger it would be if its terms had random signs,
    /// or how much larger its largest term is.
    fn loss<F: Float, S: Float>(
        &self,
        source: &Source<S, Const<1>>,
        row: usize,
        #[comptime] slices: usize,
    ) -> i32 {
        let size = comptime!(source.layout.size);
        let width = comptime!(size.min(WINDOW));
        let corner = min(row - min(row, comptime!(width / 2)), comptime!(size - width));
        let mut peak = F::new(0.0);
        // The true sums, and then those with random signs.
        let mut sums = Array::<F>::new(2 * width);
        #[unroll]
        for j in 0..width {
            peak = max(peak, F::abs(self.left::<F, S>(source, row, corner + j)));
            sums[j] = F::new(0.0);
            sums[width + j] = F::new(0.0);
        }
        let scale = towards_one::<F>(peak);

        let mut largest = F::new(0.0);
        for k in range_stepped(UNIT_POS as usize % slices, size, slices) {
            let left = times::<F>(self.left::<F, S>(source, row, k), scale);
            let flips = (k as u32 * k as u32 * GOLDEN) >> 31 == 1;
            #[unroll]
            for j in 0..width {
                let term = left * source.entry::<F>(&self.second, k, corner + j);
                largest = max(largest, F::abs(term));
                sums[j] += term;
                sums[width + j] += select(flips, -term, term);
            }
        }
        if comptime!(slices > 1) {
            largest = gather::<F>(&mut sums, largest, comptime!(2 * width), slices);
        }

        let mut result = F::new(0.0);
        #[unroll]
        for j in 0..width {
            result = max(result, F::abs(sums[j]));
            largest = max(largest, F::abs(sums[width + j]));
        }
        loss::<F>(level::<F>(largest), level::<F>(result))
    }
}

/// Replaces each of a unit's `count` sums by the whole cube's, and returns the cube's `largest`.
#[cube]
fn gather<F: Float>(
    sums: &mut Array<F>,
    largest: F,
    #[comptime] count: usize,
    #[comptime] units: usize,
) -> F {
    let mut shared = SharedMemory::<F>::new(comptime!((count + 1) * units));
    // Ends the reads of the last pair's sums.
    sync_cube();
    #[unroll]
    for at in 0..count {
        shared[at * units + UNIT_POS as usize] = sums[at];
        sums[at] = F::new(0.0);
    }
    shared[count * units + UNIT_POS as usize] = largest;
    // Publishes this pair's.
    sync_cube();
    let mut all = largest;
    for unit in 0..units {
        #[unroll]
        for at in 0..count {
            sums[at] += shared[at * units + unit];
        }
        all = max(all, shared[count * units + unit]);
    }
    all
}
