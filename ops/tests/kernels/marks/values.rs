//! Chains that only a mark and its repair get right.

use burn_chain_ops::{Factors, Options, Yield};
use cubecl::prelude::*;

use super::factors::{Matrix, ending_in, filter, matrix};
use crate::rig::{Rig, Spec, yielding};
use crate::{Needs, Test};

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    vec![
        Test::new("marks::a_lone_stretch_is_repaired", lone_stretches).needing(Needs::F64),
        Test::new("marks::identities_do_not_outvote_a_stretch", outvoted_stretch),
        Test::new("marks::a_state_that_dies_under_no_bias_is_right", dying_state),
        Test::new("marks::a_wide_row_that_the_loop_holds_is_kept", held_wide_row),
        Test::new("marks::a_repair_keeps_an_absorbed_term", absorbed).needing(Needs::F64),
        Test::new("marks::terms_that_overflow_on_the_way_to_a_sum", overflowing_terms),
    ]
}

/// A few steps of a fourth-order filter, or of a nearly defective factor, lie among identities. They swing no
/// row, and their joins lose no more than those of a random chain of that length may.
fn lone_stretches<R: Runtime>(mut rig: Rig<R>) {
    (rig.gpu.limits.processors, rig.gpu.limits.budget) = (Some(132), None);
    let fourth_order = |radius: f64| {
        let [a, b] = [0.3, 0.6].map(|angle| filter(radius, angle));
        let feedback = [a[0] + b[0], 2.0 * a[2] - a[0] * b[0], (a[0] + b[0]) * a[2], -a[2] * a[2]];
        matrix(4, |i, j| if i == 0 { feedback[j] } else { f64::from(i == j + 1) })
    };
    let defective = [
        [0.901_905_2, 3.453_36, -0.729_662_06, -1.110_764_5],
        [-0.173_091_19, 0.196_694_64, 2.935_06, -1.660_812_6],
        [-0.628_751_3, -1.626_487_4, -1.229_883_9, 0.299_336_7],
        [1.681_893_3, 0.692_228_6, 1.133_130_1, 4.091_284],
    ];
    let cases =
        [(fourth_order(0.9), 10_103), (fourth_order(0.999), 381), (defective.concat(), 30_132)];
    for (factor, at) in cases {
        let factor: Matrix = factor.iter().map(|&entry| f64::from(entry as f32)).collect();
        let mut factors = vec![ending_in(&[], 4); 1 << 15];
        factors[at..at + 24].fill(factor.clone());
        let times = |left: Matrix, _| {
            matrix(4, |i, j| (0..4).map(|k| left[4 * i + k] * factor[4 * k + j]).sum())
        };
        let wanted = (0..24).fold(ending_in(&[], 4), times);
        let found = rig.values(&rig.stack(&factors.concat(), 1, 4));
        let peak = wanted.iter().fold(0.0, |peak, entry| entry.abs().max(peak));
        let is_right = found.iter().zip(&wanted).all(|(x, y)| (x - y).abs() <= 1e-6 * peak);
        assert!(is_right, "at {at}: {found:?} for {wanted:?}");
    }
}

/// Asserts that each state of a scan is as near the truth as is promised, measured by the largest of them once
/// their `decay` is taken out. The `factors` are rounded to f32 first.
fn assert_states<R: Runtime>(
    rig: &Rig<R>,
    factors: &[Matrix],
    start: &[f64],
    decay: f64,
    biased: bool,
) {
    let (size, length, rounded) = (start.len(), factors.len(), |x: f64| f64::from(x as f32));
    let values: Vec<_> = factors.concat().into_iter().map(rounded).collect();
    let looped = |round: &dyn Fn(f64) -> f64| -> Vec<f64> {
        let mut state: Vec<_> = start.iter().copied().map(rounded).collect();
        let step = |factor: &[f64]| {
            let add = |sum: f64, j, k: usize| round(sum + round(state[k] * factor[k * size + j]));
            state = (0..size).map(|j| (0..size).fold(0.0, |sum, k| add(sum, j, k))).collect();
            state.clone()
        };
        values.chunks(size * size).flat_map(step).collect()
    };
    let exact = looped(&|x| x);
    let distance = |states: &[f64]| {
        let gap = |at: usize| (states[at] - exact[at]).abs() / decay.powi((at / size) as i32);
        (0..exact.len()).map(gap).fold(0.0, f64::max)
    };
    let spec = Spec {
        start: Some(rig.floats(start, &[size])),
        bias: biased.then(|| rig.floats(&vec![0.0; length * size], &[1, length, size])),
        ..yielding(rig.stack(&values, 1, size), Yield::Every)
    };
    let peak = distance(&vec![0.0; exact.len()]);
    let allowed =
        (length * size) as f64 / 2f64.powi(24) * peak + 20.0 * distance(&looped(&rounded));
    let error = distance(&rig.values(&spec));
    assert!(error <= allowed, "{error:e} is over {allowed:e} in {}", rig.plan(&spec));
}

fn outvoted_stretch<R: Runtime>(rig: Rig<R>) {
    let mut factors = vec![ending_in(&[], 4); 600];
    factors[200..270].fill(ending_in(&filter(1.0, 0.01), 4));
    assert_states(&rig, &factors, &[1.0, 1.0, 0.056, 0.056], 1.0, false);
}

/// No entry of the partial products reaches 1, but a bias of zero never renews the state.
fn dying_state<R: Runtime>(rig: Rig<R>) {
    assert_states(&rig, &vec![filter(0.7, 0.03).to_vec(); 117], &[1.0, 0.0], 0.7, true);
}

/// Each step shrinks a row of ones by 0.7, and grows any difference within a pair of its entries by 1.5.
fn held_wide_row<R: Runtime>(rig: Rig<R>) {
    for size in [16, 64] {
        let factor = matrix(size, |i, j| [1.1, -0.4].get(i ^ j).copied().unwrap_or(0.0));
        assert_states(&rig, &vec![factor; 150], &vec![1.0; size], 0.7, false);
    }
}

/// In a run's product a tiny term is lost beside a 1, at once or by degrees, and that 1 then cancels exactly. The true
/// state has no such 1.
fn absorbed<R: Runtime>(mut rig: Rig<R>) {
    (rig.tuning.forced.repair, rig.tuning.extended.loop_steps) = (true, 2);
    let [tiny, small] = [-60, -20].map(|power| 2f64.powi(power));
    let at_once = [[1.0, tiny, 1.0, 0.0], [1.0, 1.0, 0.0, 1.0]];
    let average = [1.0, 1.0 - small, 0.0, small];
    for stretch in [&at_once[..], &[[1.0, 1.0 + small, 1.0, 1.0], average, average]] {
        let mut factors = vec![[1.0, 0.0, 0.0, 1.0]; 64];
        let stretch = [stretch, &[[0.0, -1.0, 0.0, 1.0]]].concat();
        factors.splice(9..9 + stretch.len(), stretch);
        let start = Some(rig.floats(&[1.0, -1.0], &[2]));
        assert_eq!(rig.values(&Spec { start, ..rig.stack(&factors.concat(), 1, 2) }), [0.0, tiny]);
    }
}

/// Three chains share one factor. Their terms of its gradient are 2^130, −2^130 and 2^120.
fn overflowing_terms<R: Runtime>(rig: Rig<R>) {
    let factors =
        Factors::Table { table: rig.ones(&[1, 1, 1]), indices: rig.integers(&[0; 3], &[3, 1]) };
    let start = Some(rig.floats(&[2f64.powi(70), -(2f64.powi(70)), 2f64.powi(60)], &[3, 1]));
    let spec = Spec { start, ..Spec::of(factors, Options::new(&[3], 1, 1)) };
    let gradients = rig.gradients(&spec, rig.floats(&[2f64.powi(60); 3], &[3, 1]));
    assert_eq!(rig.download(gradients.matrices.unwrap()), [2f64.powi(120)]);
}
