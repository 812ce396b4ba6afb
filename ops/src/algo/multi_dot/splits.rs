//! Where to split each stretch of factors.
//!
//! The sides `r_0 … r_n` are the corners of a polygon, and a bracketing cuts it into triangles: that
//! with corners `i < j < k` multiplies the factors `i..j` by the factors `j..k`.

use std::collections::HashMap;

use crate::spec::count;

/// The `j` of each triangle, by its `(i, k)`.
pub type Splits = HashMap<(usize, usize), usize>;

/// The splits with the fewest multiplications, by the textbook recurrence, in cubic time.
pub fn exact(sides: &[usize], batches: &[&[usize]]) -> Splits {
    let corners = sides.len();
    // Each stretch's cost is kept both above and below the diagonal, so that both halves are read along rows.
    let (mut least, mut best) = (vec![0u64; corners * corners], vec![0; corners * corners]);
    for i in (0..corners - 1).rev() {
        let mut batch = batches[i].to_vec();
        for k in i + 2..corners {
            batch.iter_mut().zip(batches[k - 1]).for_each(|(all, &len)| *all = len.max(*all));
            let entries = count(&batch).saturating_mul(count(&[sides[i], sides[k]]));
            let entries = u64::try_from(entries).unwrap_or(u64::MAX);
            let cost = |j: usize| {
                let halves = least[i * corners + j].saturating_add(least[k * corners + j]);
                (halves.saturating_add(entries.saturating_mul(sides[j] as u64)), j)
            };
            let (cost, j) = (i + 1..k)
                .map(cost)
                .min_by_key(|&(cost, _)| cost)
                .expect("there is a corner between");
            (least[i * corners + k], least[k * corners + i], best[i * corners + k]) =
                (cost, cost, j);
        }
    }
    let (mut splits, mut pending) = (Splits::new(), vec![(0, corners - 1)]);
    while let Some((i, k)) = pending.pop() {
        if k > i + 1 {
            let j = best[i * corners + k];
            splits.insert((i, k), j);
            pending.extend([(i, j), (j, k)]);
        }
    }
    splits
}

/// Splits that first multiply out the factors between neighbouring `bounds`, and then those
/// products, each by [`sweep`].
pub fn near(sides: &[usize], bounds: &[usize]) -> Splits {
    let mut splits = Splits::new();
    for run in bounds.windows(2) {
        sweep(sides, (run[0]..=run[1]).collect(), &mut splits);
    }
    sweep(sides, bounds.to_vec(), &mut splits);
    splits
}

/// Cuts up the polygon of some corners by Hu and Shing's linear-time heuristic, whose cost is within
/// 15.5% of the least. It knows nothing of batches.
fn sweep(sides: &[usize], mut corners: Vec<usize>, splits: &mut Splits) {
    let mut cut = |mut triangle: [usize; 3]| {
        triangle.sort_unstable();
        splits.insert((triangle[0], triangle[2]), triangle[1]);
    };
    let smallest = (0..corners.len()).min_by_key(|&at| sides[corners[at]]);
    corners.rotate_left(smallest.expect("a polygon has corners"));
    let (hub, inverse) = (corners[0], |corner: usize| 1.0 / sides[corner] as f64);

    // A corner is cut off where that is cheaper than joining it to the smallest, as the rest are.
    let mut kept = Vec::new();
    for &next in &corners[1..] {
        while let [.., before, last] = kept[..]
            && inverse(hub) + inverse(last) < inverse(before) + inverse(next)
        {
            cut([before, last, next]);
            kept.pop();
        }
        kept.push(next);
    }
    kept.windows(2).for_each(|pair| cut([hub, pair[0], pair[1]]));
}
