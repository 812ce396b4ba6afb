//! Sorts the terms of each table by their codes: a merge sort with a launch for each level.
//!
//! A term's place in the merged run is the count of the terms that come before it in each of the runs that are
//! merged. So every unit finds its own by bisection, and terms with one code keep their order.

use super::sums::is_wanted;
use crate::kernels::common::prelude::*;

/// The runs that one level merges. A launch costs more than a short sort does, so the levels are few.
pub const WAYS: usize = 16;

/// Merges sorted runs of `run` terms, within each list of `len`. Runs of one term are not read `from` anywhere.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn merge_terms(
    marks: &Optional<Marked>,
    codes: &Array<u32>,
    from: &Array<u32>,
    to: &mut Array<u32>,
    lists: usize,
    len: usize,
    run: usize,
) {
    if ABSOLUTE_POS >= lists * len || !is_wanted(marks) {
        terminate!();
    }
    let own = ABSOLUTE_POS % len;
    let (base, first) = (ABSOLUTE_POS - own, own / run / WAYS * WAYS * run);
    let term = select(run == 1, own, from[ABSOLUTE_POS] as usize);
    let code = codes[base + term];

    let mut counts = Array::<usize>::new(WAYS);
    #[unroll]
    for way in 0..WAYS {
        counts[way] = 0usize;
    }
    // The bisections go in step, so that their reads overlap.
    let mut stride = run;
    while stride > 0 {
        #[unroll]
        for way in 0..WAYS {
            let count = counts[way] + stride;
            let wanted = first + way * run + count - 1;
            let place = min(wanted, len - 1);
            let other = select(run == 1, place, from[base + place] as usize);
            let other_code = codes[base + other];
            let before = other_code < code || (other_code == code && other < term);
            counts[way] = select(before && count <= run && wanted < len, count, counts[way]);
        }
        stride /= 2;
    }
    let mut place = base + first;
    #[unroll]
    for way in 0..WAYS {
        place += counts[way];
    }
    to[place] = term as u32;
}
