//! Where to split each stretch of factors.
//!
//! The sides `r_0 … r_n` are the corners of a polygon, and a bracketing cuts it into triangles: that
//! with corners `i < j < k` multiplies the factors `i..j` by the factors `j..k`.

use std::collections::HashMap;

/// The `j` of each triangle, by its `(i, k)`.
pub type Splits = HashMap<(usize, usize), usize>;

/// The costs that are compared at once, so that the compiler can use vectors.
const LANES: usize = 4;

/// The splits with the fewest multiplications, by the textbook recurrence, in cubic time. Costs are counted in f64,
/// which is exact for any that a device could pay.
pub fn exact(sides: &[usize], batches: &[&[usize]]) -> Splits {
    let (corners, sides) = (sides.len(), sides.iter().map(|&side| side as f64).collect::<Vec<_>>());
    // Each stretch's cost is kept both above and below the diagonal, so that both halves are read along rows.
    let (mut least, mut entries) = (vec![0.0; corners * corners], vec![0.0; corners * corners]);
    for i in (0..corners - 1).rev() {
        let mut batch = batches[i].to_vec();
        for k in i + 2..corners {
            batch.iter_mut().zip(batches[k - 1]).for_each(|(all, &len)| *all = len.max(*all));
            let own = batch.iter().fold(sides[i] * sides[k], |count, &len| count * len as f64);
            let [left, right] = [i, k].map(|row| &least[row * corners..][i + 1..k]);
            let cost = cheapest([left, right, &sides[i + 1..k]], own);
            (least[i * corners + k], least[k * corners + i], entries[i * corners + k]) =
                (cost, cost, own);
        }
    }
    let (mut splits, mut pending) = (Splits::new(), vec![(0, corners - 1)]);
    while let Some((i, k)) = pending.pop() {
        let cost = |j: usize| {
            least[i * corners + j] + least[k * corners + j] + sides[j] * entries[i * corners + k]
        };
        if let Some(j) = (i + 1..k).min_by(|&a, &b| cost(a).total_cmp(&cost(b))) {
            splits.insert((i, k), j);
            pending.extend([(i, j), (j, k)]);
        }
    }
    splits
}

/// The least cost of a product of so many `entries`, given the costs of its halves and the side between them at each
/// split.
fn cheapest(splits: [&[f64]; 3], entries: f64) -> f64 {
    let mut least = [f64::INFINITY; LANES];
    let mut compare = |[left, right, sides]: [&[f64]; 3]| {
        for (lane, side) in sides.iter().enumerate() {
            let cost = left[lane] + right[lane] + side * entries;
            least[lane] = if cost < least[lane] { cost } else { least[lane] };
        }
    };
    let [left, right, sides] = splits.map(<[f64]>::as_chunks::<LANES>);
    for ((left, right), sides) in left.0.iter().zip(right.0).zip(sides.0) {
        compare([left, right, sides]);
    }
    compare([left.1, right.1, sides.1]);
    least.into_iter().fold(f64::INFINITY, f64::min)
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
