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
    cases.map(test).into_iter().chain([outer]).collect()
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
