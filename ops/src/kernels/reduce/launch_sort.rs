//! Launches the sort of a table's terms.

use super::ReduceParams;
use super::launch_sums::condition;
use super::order::{SortPassLaunch, count_terms, deal_terms};
use super::peers::{ROUND, digits_below};
use crate::kernels::common::prelude::*;
use crate::spec::count;

/// The terms of some lists, in the order of their codes.
pub struct Sorted {
    pub codes: Handle,
    /// The number of each within its list.
    pub order: Handle,
}

/// A bound on the scratch of a [`sort`], with its result.
pub fn sort_bytes(params: &ReduceParams, [lists, len]: [usize; 2]) -> u128 {
    count(&[16, lists, len]) + count(&[4 * ROUND, lists, params.sort_tiles(len)])
}

/// Sorts so many `lists` of `len` terms by their `codes`, in a table of so many `entries`. It does nothing if
/// there are `marks` and no chain is marked.
pub fn sort<R: Runtime>(
    gpu: &Gpu<R>,
    (params, marks): (&ReduceParams, Option<&Marks>),
    (codes, entries): (&Handle, usize),
    [lists, len]: [usize; 2],
) -> Sorted {
    assert!(codes.size_in_used() >= (4 * lists * len) as u64);
    let (bits, tiles) = (entries.ilog2() + 1, params.sort_tiles(len));
    let width = bits.div_ceil(bits.div_ceil(ROUND.ilog2()));
    let (bins, tile_len) = (1 << width, len.div_ceil(tiles).next_multiple_of(ROUND));
    let counts = gpu.empty(4 * lists * tiles * bins);
    let unsorted = Sorted { codes: codes.clone(), order: codes.clone() };
    (0..bits).step_by(width as usize).fold(unsorted, |from, shift| {
        let [codes, order] = [(); 2].map(|()| gpu.empty(4 * lists * len));
        let grid = || args::cubes(gpu, [lists * tiles, ROUND], [(&codes, 4), (&counts, 4)]);
        let pass =
            || SortPassLaunch::new(lists, len, tiles, tile_len, entries as u32, shift, bins as u32);
        // SAFETY: Spare cubes leave at once. Each other reads within its own list and that list's counts, and writes
        // its own tile's counts. Those add up to the list's length, so the places are a permutation of the list.
        unsafe {
            launch!(count_terms(
                grid(),
                condition(marks),
                array(&from.codes, 4),
                array(&counts, 4),
                pass(),
            ));
            launch!(deal_terms(
                grid(),
                condition(marks),
                array(&from.codes, 4),
                array(&from.order, 4),
                array(&counts, 4),
                array(&codes, 4),
                array(&order, 4),
                pass(),
                digits_below(bins),
            ));
        }
        Sorted { codes, order }
    })
}
