//! Scans and gradients in every semiring, with runs, segments, groups and panels shrunk so that small
//! inputs cross their boundaries. Real inputs are signed permutations and small integers, so nothing rounds.

use burn_chain_ops::{Grads, Options, Semiring, UnitShape, Yield};
use cubecl::prelude::*;
use rand::prelude::*;

use crate::Test;
use crate::exact::Monomial;
use crate::reference::{Case, Source};
use crate::rig::{Family, Rig, Spec, yielding};

/// What a state is, and whether a bias joins it or an end follows it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Matrix,
    Vector,
    Affine,
    Ended,
}

/// The kernels that carry a state: a real family, a layout of the log fold, or the HMM's.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kernels {
    By(Family),
    Staged,
    Whole,
    Panels,
    Unstaged,
    /// A vector's slices, with the factor staged or not.
    Sliced(bool),
    /// It has so many plane groups.
    Hmm(usize),
    /// The repair alone, in f64 or in the factors' type.
    Extended(bool),
    /// A contraction over sorted terms, as a repair or not.
    Sorted(bool),
    /// A contraction in tiles.
    Tiles,
    /// A vector's spread steps.
    Spread,
    /// A matrix in thin panels.
    Thin,
}

/// A test fixes these, the size, whether factors are transposed, and whether chains have lengths.
type Setting = (Semiring, Kernels, usize, Source, State, Yield, bool, bool);

/// A batch, a length, and the largest score if the factors are logarithms.
type Shape = ([usize; 2], usize, i32);

/// The powers of two on the start and the bias, and on the upstream gradient, that put results and
/// gradients near the ends of the range. Each real shape is tried once more with one of them.
const FAR: [[i32; 2]; 5] = [[-100, 0], [0, -100], [-50, -50], [90, 0], [-100, 90]];

pub fn tests<R: Runtime>() -> Vec<Test<R>> {
    use Yield::{Every, Last, Marginals, Path};
    use {Family::*, Kernels::*, Semiring::*, Source::*, State::*};
    let settings = [
        (Real, By(Unit), 2, Stack, Matrix, Every, false, false),
        (Real, By(Unit), 2, Table, Affine, Every, true, true),
        (Real, By(Unit), 2, Markov, Affine, Every, false, true),
        (Real, By(Unit), 2, Markov, Vector, Last, true, true),
        (Real, By(Unit), 2, Repeated, Affine, Every, false, true),
        (Real, By(Unit), 2, Scaled, Vector, Last, true, false),
        (Real, By(Block), 3, Stack, Affine, Every, false, false),
        (Real, By(Block), 2, Stack, Affine, Every, true, true),
        (Real, By(Block), 2, Markov, Affine, Every, true, true),
        (Real, By(Block), 2, Table, Vector, Last, false, true),
        (Real, By(Block), 2, Scaled, Affine, Every, false, true),
        (Real, Staged, 1, Stack, Matrix, Every, false, false),
        (Real, Staged, 2, Markov, Affine, Every, true, true),
        (Real, Staged, 3, Stack, Affine, Last, true, true),
        (Real, Staged, 4, Stack, Vector, Last, false, false),
        (Real, Staged, 9, Table, Vector, Every, false, true),
        (Real, By(Tiled), 6, Stack, Matrix, Last, false, false),
        (Real, By(Tiled), 6, Stack, Matrix, Every, true, true),
        (Real, By(Tiled), 6, Markov, Affine, Every, true, true),
        (Real, By(Tiled), 6, Scaled, Matrix, Every, true, true),
        (Real, By(Tree), 6, Table, Matrix, Every, false, false),
        (Real, By(Tree), 6, Stack, Vector, Last, false, false),
        (Real, By(Tree), 6, Scaled, Matrix, Last, false, false),
        (Real, By(Tiled), 21, Table, Affine, Every, true, true),
        (Real, By(Tiled), 70, Scaled, Vector, Last, false, true),
        (Real, Spread, 6, Stack, Vector, Last, false, false),
        (Real, Spread, 33, Table, Affine, Every, true, true),
        (Real, Thin, 42, Table, Matrix, Every, false, true),
        (Log, Whole, 3, Markov, Ended, Marginals, false, true),
        (Log, Whole, 3, Table, Matrix, Every, true, true),
        (Log, Whole, 6, Stack, Matrix, Last, true, true),
        (Log, Whole, 6, Markov, Ended, Last, true, true),
        (Log, Panels, 9, Markov, Matrix, Every, false, true),
        (Log, Unstaged, 13, Stack, Vector, Every, false, true),
        (Log, Sliced(true), 66, Markov, Ended, Last, true, true),
        (Log, Sliced(false), 67, Markov, Ended, Marginals, false, true),
        (Log, Sliced(false), 65, Table, Vector, Every, true, true),
        (MaxPlus, Sliced(false), 70, Markov, Ended, Path, true, true),
        (Log, Hmm(1), 5, Markov, Ended, Marginals, true, true),
        (Log, Hmm(4), 5, Markov, Ended, Last, false, true),
        (Log, Hmm(2), 7, Markov, Vector, Every, true, true),
        (Log, Hmm(2), 35, Markov, Vector, Every, false, true),
        (MaxPlus, Whole, 3, Markov, Ended, Path, false, true),
        (MaxPlus, Panels, 9, Stack, Matrix, Every, true, true),
        (Real, Extended(true), 2, Markov, Affine, Every, true, true),
        (Real, Extended(true), 3, Stack, Matrix, Every, false, false),
        (Real, Extended(false), 3, Table, Matrix, Last, true, true),
        (Real, Extended(false), 2, Scaled, Vector, Last, false, true),
        (Real, Extended(true), 2, Scaled, Matrix, Last, true, false),
        (Log, Extended(true), 3, Markov, Ended, Marginals, false, true),
        (Log, Extended(false), 3, Markov, Ended, Last, true, true),
        (Log, Extended(true), 3, Table, Matrix, Every, true, true),
        (MaxPlus, Extended(true), 3, Markov, Ended, Path, false, true),
        (Real, Sorted(false), 2, Table, Affine, Every, true, true),
        (Real, Sorted(false), 2, Scaled, Vector, Last, true, false),
        (Real, Sorted(true), 2, Table, Vector, Last, false, true),
        (Log, Sorted(false), 3, Table, Ended, Last, true, true),
        (Log, Sorted(true), 3, Table, Matrix, Every, true, true),
        (Real, Tiles, 6, Table, Matrix, Every, false, false),
        (Real, Tiles, 70, Stack, Matrix, Last, true, false),
        (Real, Tiles, 130, Repeated, Matrix, Last, false, false),
    ];
    let test = |setting @ (semiring, kernels, size, source, state, result, ..): Setting| {
        let name =
            format!("scans::{semiring:?}_{kernels:?}_{size}_{source:?}_{state:?}_{result:?}");
        let name = name.replace('(', "_").replace(')', "") + "_matches_the_loop";
        Test::new(name, move |rig| matches_the_loop(rig, setting))
    };
    settings.map(test).into()
}

/// Leaves the planner these kernels, and returns the shapes to try them on.
fn force<R: Runtime>(rig: &mut Rig<R>, kernels: Kernels, size: usize) -> Vec<Shape> {
    rig.shrink(if let Kernels::By(family) = kernels { family } else { Family::Tiled }, size);
    let (tuning, limits) = (&mut rig.tuning, &mut rig.gpu.limits);
    (tuning.scan_run, tuning.reduce.part_terms, tuning.hmm.long_steps, tuning.hmm.spare_runs) =
        (2, 2, 0, 0);
    let real = |lengths: &[usize], batches: &[Shape]| {
        lengths.iter().map(|&length| ([1, 1], length, 0)).chain(batches.iter().copied()).collect()
    };
    match kernels {
        Kernels::By(Family::Block) => {
            // A round is 32 steps, or 64 where four factors make whole vectors.
            let shape = UnitShape { size, rows: size, depth: 2 + size % 2 * 2, copies: 1 };
            (tuning.forced.unit, tuning.block.rounds) = (Some(shape), 100);
            let batches = [([1, 3], 36, 0), ([3, 1], 36, 0), ([5, 2], 20, 0)];
            return real(&[16, 31, 32, 33, 41, 64, 65, 150], &batches);
        }
        Kernels::Staged => {
            (tuning.staged.fewest_chains, tuning.staged.fewest_steps) = (0, 0);
            (tuning.unit.largest_size, limits.shared_bytes) = (size.min(8), 32 << 10);
            tuning.tiled.largest_size = 1024;
            tuning.scratch_bytes *= 8;
            // Few processors leave each chain few movers, and so short tiles.
            (limits.processors, tuning.staged.crowd) = (Some(1), usize::MAX);
            let batches = [([1, 3], 70, 0), ([3, 1], 36, 0), ([1, 70], 35, 0), ([9, 2], 65, 0)];
            return real(&[1, 2, 7, 8, 31, 32, 33, 65, 300], &batches);
        }
        Kernels::By(_) => {
            let batches = [([1, 3], 9, 0), ([3, 1], 9, 0), ([5, 2], 13, 0), ([70, 1], 2, 0)];
            return real(&[1, 2, 3, 4, 5, 8, 9, 17, 37], &batches);
        }
        Kernels::Extended(wide) => {
            (tuning.forced.repair, tuning.extended.loop_steps) = (true, 2);
            // With no budget of loops, a call of one segment does not wait for its marks.
            (limits.f64, limits.loops) = (limits.f64 && wide, usize::MAX);
        }
        Kernels::Sorted(repair) => {
            (tuning.reduce.round_size, tuning.forced.repair) = (0, repair);
            (tuning.unit.largest_size, tuning.longest_run) = (size, 64);
            // With the most room, the largest batch's ends take three levels.
            tuning.scratch_bytes *= 16;
            return vec![([3, 1], 2, 4), ([1, 1], 17, 4), ([3, 2], 9, 4), ([35, 1], 38, 4)];
        }
        Kernels::Tiles => {
            tuning.reduce.tiled_size = 0;
            let short = [([2, 1], 2, 0)].into_iter();
            return short.chain((size < 10).then_some(([3, 2], 9, 0))).collect();
        }
        Kernels::Spread => {
            // The strips are narrow, and with the least room a segment has four steps or fewer.
            (tuning.forced.spread, tuning.scratch_bytes, limits.units) = (true, 2048, 32);
            return real(&[1, 2, 4, 5, 9], &[([1, 3], 9, 0), ([3, 2], 5, 0)]);
        }
        Kernels::Thin => {
            (tuning.tiled.thin_size, tuning.scan_launches) = (0, 1 << 20);
            (limits.shared_bytes, limits.units) = (32 << 10, 64);
            return real(&[9], &[([1, 2], 5, 0)]);
        }
        Kernels::Whole => {}
        Kernels::Panels => limits.shared_bytes = 2400,
        Kernels::Unstaged => limits.shared_bytes = 1300,
        Kernels::Sliced(true) => limits.shared_bytes = 32 << 10,
        Kernels::Sliced(false) => {}
        Kernels::Hmm(groups) => {
            (tuning.hmm.long_steps, tuning.forced.hmm_groups) = (usize::MAX, Some(groups));
            limits.shared_bytes = 20 << 10;
        }
    }
    // Scores within 4 of zero suit the real product, and those within 256 do not.
    vec![([1, 1], 1, 4), ([1, 1], 37, 4), ([1, 2], 19, 256), ([3, 1], 9, 4), ([5, 2], 6, 256)]
}

fn assert_forced<R: Runtime>(rig: &Rig<R>, spec: &Spec, kernels: Kernels, parallel: bool) {
    let Options { length, size, .. } = spec.options;
    if let Kernels::By(family) = kernels {
        let vector = Spec { start: Some(rig.ones(&[size])), bias: None, ..spec.clone() };
        let plan = rig.plan(&yielding(vector, Yield::Every)).to_string();
        let method = if parallel { "reduce-then-scan" } else { "serial scan" };
        let method = if family == Family::Block { "scan by block" } else { method };
        let checked = spec.options.chains() == 1 && length > 2;
        return assert!(!checked || plan.starts_with(method), "{plan}");
    }
    let plan = rig.backward_plan(spec).to_string();
    match kernels {
        Kernels::Extended(_) => return,
        Kernels::Sorted(_) => return assert!(plan.contains("sorted terms"), "{plan}"),
        Kernels::Staged => return assert!(plan.contains("by staged"), "{plan}"),
        Kernels::Tiles => return assert!(plan.contains("stored and contracted"), "{plan}"),
        Kernels::Thin => {
            return assert!(!parallel || plan.contains("scan by tiled 8x1x1x11"), "{plan}");
        }
        Kernels::Spread => return assert!(plan.contains("spread scan"), "{plan}"),
        _ => {}
    }
    let (_, shape) = plan.rsplit_once(" by ").unwrap();
    let number = |word: &str| word.parse::<usize>().unwrap();
    let planned = match shape.split([' ', 'x', ',']).collect::<Vec<_>>()[..] {
        ["hmm", groups, ..] => Kernels::Hmm(number(groups)),
        ["log", _, _, _, "in", ..] => Kernels::Sliced(true),
        ["log", _, _, _, "unstaged", "in", ..] => Kernels::Sliced(false),
        ["log", _, _, _, "unstaged", ..] => Kernels::Unstaged,
        ["log", tile, groups, ..] if number(tile) * number(groups) < spec.rows() => Kernels::Panels,
        ["log", ..] => Kernels::Whole,
        _ => panic!("a real fold: {plan}"),
    };
    assert_eq!(planned, kernels, "{plan}");
}

fn matches_the_loop<R: Runtime>(mut rig: Rig<R>, setting: Setting) {
    let (semiring, kernels, size, _, _, result, ..) = setting;
    let shapes = force(&mut rig, kernels, size);
    let (matrix, rng) = (rig.tuning.scratch_bytes / 6, &mut StdRng::seed_from_u64(size as u64));
    for (shape @ (batch, length, reach), far) in shapes.into_iter().zip(FAR.into_iter().cycle()) {
        let near = [(6, true, false), (6, false, true), (200, true, true)].map(|way| (way, [0, 0]));
        let far = (semiring == Semiring::Real).then_some(((6, length % 2 == 1, false), far));
        for ((room, parallel, reversed), powers) in near.into_iter().chain(far) {
            let [state_scale, upstream_scale] = powers.map(|power| 2f64.powi(power));
            let spare = if parallel { 0 } else { usize::from(u16::MAX) << 16 };
            (rig.tuning.unit_spare, rig.tuning.cube_spare) = (spare, spare);
            (rig.tuning.scratch_bytes, rig.tuning.hmm.longest_run) =
                (room * matrix, 2 * room as usize + 2);
            let mut case = random_case(rng, setting, shape, reversed);
            let Grads { start, bias, .. } = &mut case.floats;
            start.iter_mut().chain(bias).for_each(|entry| *entry *= state_scale);
            let spec = case.upload(&rig);
            assert_forced(&rig, &spec, kernels, parallel);

            // Marginals are the gradients of a total, so the loop takes a total's upstream for them.
            let seen = if result == Yield::Marginals { Yield::Last } else { result };
            let shape = yielding(spec.clone(), seen).shapes().values;
            let least = if semiring == Semiring::Real { -3 } else { 1 };
            let mut upstream = integers(rng, shape.iter().product(), least);
            upstream.iter_mut().for_each(|entry| *entry *= upstream_scale);
            let solution = case.solve(&upstream);
            let label = format!("{batch:?} chains of {length}, room {room}, parallel {parallel}");
            // Log space may err by a few n·u times the largest score. The other semirings are exact.
            let drift = 4.0 * (length + 2) as f64 * f64::from(reach) * f64::from(f32::EPSILON);
            let drift = if semiring == Semiring::Log { drift } else { 0.0 };
            let check = |got: Option<_>, wanted: &[f64], error: &dyn Fn(f64) -> f64, what: &str| {
                let got = got.map_or(Vec::new(), |got| rig.download(got));
                assert_eq!(got.len(), wanted.len(), "{label}: {what}");
                for (at, (&got, &wanted)) in got.iter().zip(wanted).enumerate() {
                    let close = got == wanted || (got - wanted).abs() <= error(wanted);
                    assert!(close, "{label}: {what} {at} is {got}, not {wanted}");
                }
            };

            let out = rig.run(&spec);
            check(Some(out.values), &solution.values, &|_| drift, "value");
            if result == Yield::Path {
                assert_eq!(rig.download_integers(out.path.unwrap()), solution.path, "{label}");
            }
            if result != Yield::Marginals {
                let pairs =
                    rig.gradients(&spec, rig.floats(&upstream, &shape)).zip(solution.gradients);
                for (at, (got, wanted)) in pairs.into_iter().enumerate() {
                    check(got, &wanted, &|wanted| drift * (wanted + 1e-9), &format!("by {at},"));
                }
            }
        }
    }
}

fn integers(rng: &mut StdRng, count: usize, least: i32) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(least..=3))).collect()
}

/// A tenth are −∞. The others are so finely spaced that few paths tie, and still add up exactly.
fn scores(rng: &mut StdRng, count: usize, reach: i32) -> Vec<f64> {
    let mut score =
        || f64::from(rng.random_range(-(1 << 15)..=1 << 15) * reach) / f64::from(1 << 15);
    let scores: Vec<_> = (0..count).map(|_| score()).collect();
    scores.into_iter().map(|x| if rng.random_bool(0.1) { f64::NEG_INFINITY } else { x }).collect()
}

fn random_case(rng: &mut StdRng, setting: Setting, shape: Shape, reversed: bool) -> Case {
    let (semiring, kernels, size, source, state, result, transposed, ragged) = setting;
    let entries = if matches!(kernels, Kernels::Sorted(_)) { 300 } else { 3 };
    let (batch, length, reach) = shape;
    let (chains, real) = (batch[0] * batch[1], semiring == Semiring::Real);
    let stored = match source {
        Source::Stack | Source::Scaled => batch[1] * length,
        Source::Table => batch[1] * entries,
        Source::Repeated | Source::Markov => batch[1],
    };
    let weights = if source == Source::Markov { chains * length * size } else { 0 };
    let starts = if state == State::Matrix { 0 } else { batch[0] * size };
    let biases = if state == State::Affine { chains * length * size } else { 0 };
    let (mut floats, mut exponents) = (Grads::<Vec<f64>>::default(), Vec::new());
    if real {
        let factors =
            Monomial::many(rng, stored, size, if source == Source::Scaled { 20 } else { 0 });
        // A row's exponent undoes its mantissa's, and about half the stacks have a row marked as zero.
        // Where only the whole product is seen, the states on the way are near 2^±300.
        let far = if result == Yield::Last && !ragged { 300 } else { 0 };
        for (at, factor) in factors.iter().enumerate().filter(|_| source == Source::Scaled) {
            let shift = far * (i64::from(at % length == 0) - i64::from(at % length == length - 1));
            let mut kept = |_: &i64| shift != 0 || !rng.random_ratio(1, 2 * (length * size) as u32);
            let own = factor.rows.iter().map(|row| Some(shift - row.2.filter(&mut kept)?));
            exponents.extend(own);
        }
        floats.matrices = Monomial::dense(&factors);
        floats.weights = (0..weights).map(|_| if rng.random() { 1.0 } else { -1.0 }).collect();
        [floats.start, floats.bias] = [starts, biases].map(|count| integers(rng, count, -3));
    } else {
        [floats.matrices, floats.weights, floats.start] =
            [stored * size * size, weights, starts].map(|count| scores(rng, count, reach));
    }
    // The first three entries of a larger table have most of its terms.
    let mut index = |at: usize| rng.random_range(0..if at % 4 == 1 { entries as i32 } else { 3 });
    let indices = (0..chains * length).map(&mut index).collect();
    let (count, longest) = (if ragged { chains } else { 0 }, length * if real { 2 } else { 3 });
    let lengths = (0..count).map(|_| rng.random_range(0..=longest).min(length) as i32).collect();
    floats.end = scores(rng, if state == State::Ended { size } else { 0 }, reach);
    let options =
        Options { semiring, transposed, reversed, result, ..Options::new(&batch, length, size) };
    Case { source, options, floats, exponents, indices, lengths }
}
