//! Products of different shapes when scratch holds only a few of the batch's items. The entries are
//! small whole numbers, so nothing rounds.

use burn_chain_ops::Upstream;
use burn_chain_ops::multi_dot::{Bracketing, gradients, product};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::rig::Rig;

const ITEMS: usize = 5;

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let test = |(name, sizes): (&str, [usize; 3])| {
        Test::new(format!("multi_dot::{name}_are_exact_in_groups"), move |rig| is_exact(rig, sizes))
    };
    let cases = [("short_sums", [3, 5, 2]), ("sums_in_parts", [3, 70, 2]), ("tiles", [20, 24, 21])];
    let outer = Test::new("multi_dot::a_result_may_fill_a_buffer", a_result_may_fill_a_buffer);
    // So few processors are filled by large tiles, and the larger of them cut the sums in two.
    let large = |processors: usize, sizes| {
        Test::new(format!("multi_dot::large_tiles_on_{processors}_are_exact"), move |mut rig| {
            rig.gpu.limits.processors = Some(processors);
            is_exact(rig, sizes);
        })
    };
    let runs = Test::new("multi_dot::runs_are_exact_both_ways", runs_are_exact);
    let others = [outer, runs, large(1, [129 + 64, 19, 65]), large(5, [67, 261, 66])];
    cases.map(test).into_iter().chain(others).collect()
}

/// Runs go both ways from the narrowest side, for more factors than a launch takes and for fewer. Each factor adds
/// some rows to others. In the second turn, the inner sides are graded far beyond the range of a row.
fn runs_are_exact<R: Runtime>(mut rig: Rig<R>) {
    rig.gpu.limits.units = 128;
    let rng = &mut StdRng::seed_from_u64(0);
    for (lengths, span) in
        [[0, 2], [3, 0], [8, 9], [19, 11]].into_iter().flat_map(|all| [(all, 0), (all, 100)])
    {
        let mut sides: Vec<usize> =
            (0..lengths[0] + lengths[1] + 2).map(|_| rng.random_range(9..=70)).collect();
        // One side is too long for a cube, and ends a run.
        (sides[lengths[0]], sides[lengths[0] + lengths[1] / 10 * 7 + 1]) =
            (2, 128 + lengths[1] / 10);
        let grade = |at: usize, n: usize| {
            if at % 2 == 1 && at + 1 < sides.len() { span * (n as i32 % 3 - 1) } else { 0 }
        };
        let (mut shapes, mut factors) = (Vec::new(), Vec::new());
        let identity = |n: usize| f64::from(n / sides[0] % sides[0] == n % sides[0]);
        let mut wanted: Vec<_> = (0..2 * sides[0] * sides[0]).map(identity).collect();
        for (at, (&terms, &columns)) in sides.iter().zip(&sides[1..]).enumerate() {
            let (items, area) = (2 - at % 3 / 2, terms * columns);
            let mut entry = |_| {
                f64::from(rng.random_ratio(2, terms.max(2) as u32))
                    * [1.0, -1.0][rng.random_range(0..2)]
            };
            let whole: Vec<_> = (0..items * area).map(&mut entry).collect();
            let product = |n: usize| {
                let (row, factor) = (
                    &wanted[n / columns * terms..],
                    &whole[n / columns / sides[0] % items * area..],
                );
                (0..terms).map(|k| row[k] * factor[k * columns + n % columns]).sum::<f64>()
            };
            wanted = (0..2 * sides[0] * columns).map(product).collect();
            let power = |n: usize| grade(at + 1, n % columns) - grade(at, n / columns % terms);
            let graded: Vec<_> =
                whole.iter().enumerate().map(|(n, &x)| libm::scalbn(x, power(n))).collect();
            shapes.push(vec![items, terms, columns]);
            factors.push(rig.padded(&graded, &shapes[at]));
        }
        let got = product(&rig.gpu, &rig.tuning, &Bracketing::new(&shapes), &factors, false);
        assert!(wanted.iter().any(|&x| x != 0.0));
        assert!(rig.download(got.unwrap().values) == wanted, "{sides:?}, graded by {span}");
    }
}

/// Its exponents would not fit if each entry had one, however small the other products are.
fn a_result_may_fill_a_buffer<R: Runtime>(mut rig: Rig<R>) {
    let shapes = [vec![vec![40, 1]], vec![vec![1, 1]; 18], vec![vec![1, 40]]].concat();
    let factors: Vec<_> = shapes.iter().map(|shape| rig.ones(shape)).collect();
    rig.gpu.limits.buffer_bytes = 40 * 40 * 4;
    let out = product(&rig.gpu, &rig.tuning, &Bracketing::new(&shapes), &factors, false);
    assert_eq!(rig.download(out.unwrap().values), [1.0; 40 * 40]);
}

fn is_exact<R: Runtime>(mut rig: Rig<R>, [rows, terms, columns]: [usize; 3]) {
    let mut rng = StdRng::seed_from_u64(terms as u64);
    let shapes = [[rows, terms], [terms, columns], [rows, columns]].map(|[r, c]| vec![ITEMS, r, c]);
    let values: [Vec<f64>; 3] = shapes.each_ref().map(|shape| {
        (0..shape.iter().product()).map(|_| f64::from(rng.random_range(-8..=8))).collect()
    });
    // An entry of the product, or of either gradient, sums the same terms with another of the three left out.
    let mut wanted = values.each_ref().map(|matrices| vec![0.0; matrices.len()]);
    for n in 0..ITEMS * rows * terms * columns {
        let (row, term, column) = (n / columns / terms, n / columns % terms, n % columns);
        let at =
            [n / columns, (row / rows * terms + term) * columns + column, row * columns + column];
        let [left, right, upstream] = [0, 1, 2].map(|matrix| values[matrix][at[matrix]]);
        wanted[0][at[0]] += upstream * right;
        wanted[1][at[1]] += upstream * left;
        wanted[2][at[2]] += left * right;
    }

    let [left, right, upstream] = [0, 1, 2].map(|at| rig.padded(&values[at], &shapes[at]));
    let (bracketing, factors) = (Bracketing::new(&shapes[..2]), [left, right]);
    for (group, small_product) in [(1, 0), (2, 0), (1, u64::MAX)] {
        rig.tuning.extended.small_product = small_product;
        rig.tuning.scratch_bytes = (group * rows * terms * size_of::<f32>()) as u64;
        let got = product(&rig.gpu, &rig.tuning, &bracketing, &factors, false).unwrap().values;
        assert_eq!(rig.download(got), wanted[2], "groups of {group}");

        let upstream = Upstream { values: upstream.clone(), scale: burn_chain_ops::Scale::Plain };
        let got = gradients(&rig.gpu, &rig.tuning, &bracketing, &factors, upstream, &[true; 2]);
        let got = got.unwrap().into_iter().map(|got| rig.download(got.unwrap()));
        assert_eq!(got.collect::<Vec<_>>(), wanted[..2], "groups of {group}");
    }
}
