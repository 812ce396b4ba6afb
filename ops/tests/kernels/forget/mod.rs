//! Runs that start from a guess, and the grouped kernels that take them.

mod chain;
mod deceptive;
mod scans;
mod sources;
mod stacks;
mod stream;

use burn_chain_ops::{Budget, Chains, Factors, ForcedRuns, GroupedShape, Limits, RANGE, Scalar};
use burn_chain_ops::{View, Yield, guess_entry, run};
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;

use crate::rig::Rig;
use crate::{Needs, Test};
use chain::{Chain, table};

/// Positive factors forget within this lead, in f32.
const RUNS: ForcedRuns = ForcedRuns { lead: 14, length: 10, patience: usize::MAX, checked: true };

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    let mut tests = vec![
        Test::new("forget::deceptive_vectors", deceptive::are_repaired_and_need_the_check),
        Test::new("forget::deceptive_products", deceptive::are_right_as_products),
        Test::new(
            "forget::deceptive_chains_fall_back",
            deceptive::fall_back_if_repairs_take_too_long,
        ),
        Test::new("forget::a_nearly_even_state", deceptive::keep_a_nearly_even_state),
        Test::new("forget::every_length", every_length),
        Test::new("forget::signed_factors_with_short_leads", signed_factors),
        Test::new("forget::bits_do_not_depend_on_the_shape", bits_repeat),
        Test::new("forget::extreme_factors_stay_in_range", extreme_factors),
        Test::new("forget::a_lost_entry_is_marked", lost_entry),
        Test::new("forget::nan_and_bad_indices_stay_in_their_chains", nan_and_bad_indices),
        Test::new("forget::zero_states", zero_states),
        Test::new("forget::narrow_indices", narrow_indices),
        Test::new("forget::a_small_budget_and_little_scratch", small_budget),
        Test::new("forget::the_pilot_chooses", pilot),
        Test::new("forget::a_large_batch_makes_no_guess", large_batch),
        Test::new("forget::a_streams_blocks_grow_and_shrink", stream::blocks_grow_and_shrink),
        Test::new("forget::a_block_goes_up_in_pieces", stream::a_block_goes_up_in_pieces),
    ];
    tests.extend(sources::tests());
    tests.extend(scans::tests());
    tests.extend(stacks::tests());
    for size in [1, 3, 8, 37, 100, 301, 517] {
        tests.push(Test::new(format!("forget::size_{size}_f32"), move |rig| of_size(rig, size)));
    }
    for size in [5, 100] {
        let wide = move |rig| of_size(Rig { scalar: Scalar::F64, ..rig }, size);
        tests.push(Test::new(format!("forget::size_{size}_f64"), wide).needing(Needs::F64));
    }
    tests
}

fn force<R: Runtime>(rig: &mut Rig<R>, runs: ForcedRuns) {
    rig.tuning.forced.runs = Some(runs);
}

fn positive(size: usize, counts: [usize; 2]) -> Chain {
    Chain::new(table([3, size], |_, x| x / size as f64), size, counts)
}

/// Vectors from either side and either end, scaled and plain, and products.
fn of_size<R: Runtime>(mut rig: Rig<R>, size: usize) {
    let lead = 4 * rig.scalar.bytes();
    force(&mut rig, ForcedRuns { lead, ..RUNS });
    let mut chain = positive(size, [2, 61]).started();
    for (transposed, reversed) in [(false, false), (true, false), (false, true)] {
        (chain.options.transposed, chain.options.reversed) = (transposed, reversed);
        assert_eq!(chain.check(&rig).guesses.unwrap().repaired, 0);
    }
    chain.options.result = Yield::Last;
    chain.check(&rig);
    if size <= 100 {
        assert_eq!(positive(size, [1, 50]).check(&rig).guesses.unwrap().repaired, 0);
    }
}

/// A short lead makes joins fail, so the last run is repaired at each of its lengths.
fn every_length<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 2, length: 4, ..RUNS });
    for length in 1..=19 {
        let guesses = positive(6, [2, length]).started().check(&rig).guesses;
        assert_eq!(guesses.is_some_and(|guesses| guesses.repaired > 0), length > 6);
    }
}

fn signed_factors<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 100, length: 100, ..RUNS });
    let chain = Chain::new(table([9, 6], |_, x| x - 1.0), 6, [1, 2000]);
    for chain in [chain.clone().started(), chain] {
        let guesses = chain.check(&rig).guesses.unwrap();
        assert!(guesses.runs == 19 && guesses.repaired > 0, "{guesses:?}");
    }
}

/// Each symbol has several tiles of lanes, which land in them as the atomics fall.
fn bits_repeat<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 3, length: 6, ..RUNS });
    let chain = positive(22, [1, 3000]).started();
    let first = chain.check(&rig).rows;
    let shapes = [([1, 1], 4, 1), ([2, 4], 6, 4), ([3, 2], 5, 6)];
    let shapes =
        shapes.map(|(sums, groups, depth)| Some(GroupedShape::new(22, sums, groups, depth)));
    let spread = shapes.into_iter().zip([1, 5, 4]).map(|(shape, strip)| Some(shape?.spread(strip)));
    for shape in [None].into_iter().chain(shapes).chain(spread) {
        rig.tuning.forced.grouped = shape;
        assert_eq!(chain.call(&rig).rows, first, "{shape:?}");
    }
}

fn extreme_factors<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    let entries = table([3, 6], |[symbol, ..], x| x * [1e38, 1e-37, 1.0][symbol]);
    let outcome = Chain::new(entries, 6, [2, 80]).started().check(&rig);
    assert!(outcome.guesses.is_some() && outcome.reasons == 0);
}

/// A block falls out of one exponent's reach, and comes back: over many steps, and within one factor.
fn lost_entry<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    for (scales, half) in [([1.0, 1e-3], 30), ([1e38, 1e-30], 1)] {
        let entry = |[symbol, i, j]: [usize; 3], x: f64| {
            if i / 3 == j / 3 { x * scales[(symbol + i / 3) % 2] } else { 0.0 }
        };
        let mut chain = Chain::new(table([2, 6], entry), 6, [1, 60]).started();
        chain.indices = (0..60).map(|at| at / half % 2).collect();
        let outcome = chain.check(&rig);
        assert!(outcome.guesses.is_some() && outcome.reasons & RANGE != 0);
    }
}

/// They are met in a first run, in a middle one and in a last, and where each chain is one run.
fn nan_and_bad_indices<R: Runtime>(mut rig: Rig<R>) {
    let mut sound = positive(6, [2, 60]).started();
    sound.table.extend([f64::NAN].iter().chain(&[1.0; 35]));
    let second = Chain { indices: sound.indices[60..].to_vec(), ..sound.clone() };
    for runs in [RUNS, ForcedRuns { length: 60, ..RUNS }] {
        force(&mut rig, runs);
        for (position, index) in [(0, 3), (30, 3), (59, 3), (0, -1), (30, 4), (59, 4)] {
            let mut chain = sound.clone();
            chain.indices[position] = index;
            let rows = chain.call(&rig).rows;
            assert!(rows[0].0.iter().any(|x| x.is_nan()), "{index} at {position}");
            assert!(second.error(&rows[1..].to_vec(), rig.scalar) <= 1.0, "{index} at {position}");
        }
    }
}

/// A factor of zeros ends the true state. One whose columns are at right angles to the guess ends only that.
fn zero_states<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, RUNS);
    let balanced = table([1, 6], |[_, i, j], _| {
        let (next, entry) = ((j + 1) % 6, |column| guess_entry(column) as f64);
        f64::from(i == j) * entry(next) - f64::from(i == next) * entry(j)
    });
    for (matrix, survives) in [(vec![0.0; 36], false), (balanced, true)] {
        let mut chain = positive(6, [1, 60]).started();
        chain.table.extend(matrix);
        chain.indices[20] = 3;
        let outcome = chain.check(&rig);
        assert!(outcome.guesses.is_some());
        assert_eq!(outcome.rows[0].0.iter().any(|&x| x != 0.0), survives);
    }
}

/// Both routes read indices of 8 and 16 bits, on a device that has no such types too.
fn narrow_indices<R: Runtime>(mut rig: Rig<R>) {
    let chain = positive(6, [1, 61]);
    for runs in [Some(RUNS), None] {
        rig.tuning.forced.runs = runs;
        let mut spec = chain.upload(&rig);
        let wanted = rig.scaled(&spec);
        for (kind, bytes) in [(UIntKind::U8, 1), (UIntKind::U16, 2)] {
            let narrow =
                chain.indices.iter().flat_map(|at| at.to_le_bytes().into_iter().take(bytes));
            let handle = rig
                .gpu
                .client
                .create_from_slice(&narrow.chain(vec![9; 3 * bytes]).collect::<Vec<_>>());
            let Factors::Table { indices, .. } = &mut spec.factors else { unreachable!() };
            *indices = View::dense(handle, &[1, 61], ElemType::UInt(kind));
            assert_eq!(rig.scaled(&spec), wanted);
        }
    }
}

/// The batch goes in several groups, each sorted a few steps at a time on a grid of three axes.
fn small_budget<R: Runtime>(mut rig: Rig<R>) {
    force(&mut rig, ForcedRuns { lead: 4, ..RUNS });
    let budget = Some(Budget { work: 1 << 16, ..Budget::MODEST });
    rig.gpu.limits = Limits { grid: [3, 2, 65_535], budget, ..Limits::PORTABLE };
    rig.tuning.scratch_bytes = 1 << 12;
    rig.tuning.forced.grouped = Some(GroupedShape::new(6, [2, 1], 4, 1));
    let guesses = positive(6, [7, 150]).started().check(&rig).guesses.unwrap();
    assert!(guesses.runs < 7 * 15 && guesses.repaired > 0, "{guesses:?}");
}

/// Makes a short chain of 128×128 factors worth a pilot. Such cheap launches would favour spread steps, so it has none.
fn price_launches_low<R: Runtime>(rig: &mut Rig<R>) {
    let params = &mut rig.tuning.forget;
    (params.launch_cost, params.pilot_share, params.least_gain) = (1, 4, 1);
    (rig.tuning.most_words, rig.tuning.scan_launches) = (0, 0);
    rig.tuning.forced.grouped = Some(GroupedShape::new(128, [1, 1], 4, 1));
}

fn pilot<R: Runtime>(mut rig: Rig<R>) {
    price_launches_low(&mut rig);
    let lead = |entry: fn([usize; 3], f64) -> f64| {
        let chain = Chain::new(table([2, 128], entry), 128, [1, 3000]).started();
        rig.assert_plans(&chain.upload(&rig), "runs from a guess");
        chain.check(&rig).guesses.map(|guesses| guesses.lead)
    };
    assert_eq!(lead(|_, x| x), Some(16));
    // Two rows start 128 entries apart, and each step leaves 0.8 of that. A join needs about 80 steps.
    let sticky = lead(|[_, i, j], x| 0.8 * f64::from(i == j) + 0.2 * x / 128.0);
    assert!(sticky.is_some_and(|lead| (80..120).contains(&lead)), "{sticky:?}");
    assert_eq!(lead(|[symbol, i, j], _| f64::from(j == (3 * i + symbol) % 128)), None);
}

/// Permutations never forget, and need not. The call reads nothing back, so it also works with no meter.
fn large_batch<R: Runtime>(mut rig: Rig<R>) {
    rig.tuning.forget.launch_cost = 1;
    let entries = table([3, 32], |[symbol, i, j], x| x * f64::from(j == (3 * i + symbol) % 32));
    let chain = Chain::new(entries, 32, [700, 9]).started();
    let spec = chain.upload(&rig);
    rig.assert_plans(&spec, "whole chains by grouped");
    let outcome = chain.check(&rig);
    let unmetered = run(&rig.gpu, &rig.tuning, &Chains::new(spec)).unwrap().values;
    let values: Vec<_> = outcome.rows.into_iter().flat_map(|(row, _)| row).collect();
    assert!(outcome.guesses.unwrap().runs == 700 && rig.download(unmetered) == values);
}
