//! Chooses the windows and the stretches of a pass that are searched, and launches the search.

use super::are_probed;
use super::rows::SearchShape;
use super::search::{SAMPLED_SIZE, StretchSearchLaunch, probe_search};
use super::windows::WindowsLaunch;
use crate::device::marks::LISTED;
use crate::kernels::common::alarm::{leniency, roundings};
use crate::kernels::common::cancellation::BIT;
use crate::kernels::common::prelude::*;

/// The cubes that measure one kind of window. So many fit a device at once.
const WINDOW_CUBES: usize = 1024;
/// The bits by which a window's error may pass the chain's [`roundings`], and the least limit on it. The
/// estimate is high, since it takes every step to round by a whole unit. In a model, the rows that swung passed
/// it in under 1% of chains of Gaussian 2×2 factors.
const SLACK: i32 = 2;
const LEAST_LIMIT: i32 = 10;
/// The factors past the end of a window that its row is taken through.
const TAIL: usize = 16;
/// The factors in a window that is a sample. It is odd, so that windows meet a period at every phase.
const WINDOW: usize = 15;
/// The windows of a pass have about so many entries, and are within these counts. Every chain gets one.
const WINDOW_ENTRIES: usize = 1 << 22;
const WINDOWS: [usize; 2] = [1 << 9, 1 << 14];

/// The most factors through which a held row is followed.
const SEQUEL: usize = 32;
/// The most steps that a head takes, which are those of a Markov chain.
pub const HEAD_STEPS: usize = 2 * (1 + SEQUEL);
/// The largest size at which a chain's head takes a step before its row need be held, so that a first factor may
/// give it its direction. Above it, one cube's step takes too long.
const LEADING_SIZE: usize = 128;

/// The factors in a lap. It is odd, so that laps end inside inverse pairs as often as between them. In a
/// model, a stretch of 96 nearly defective 3×3 factors escaped 12% of searches with laps of 5, and 6% with
/// laps of 7.
const LAP: usize = 7;
/// The fewest factors from one sample of a stretch to the next.
const LEAST_SPACING: usize = 17;
/// A search has at most so many samples times the entries of a factor, but it may have [`JOBS`].
const SEARCHED_ENTRIES: usize = 1 << 20;
/// The cubes of a search. They leave at once if their chain is no suspect, so they should be few.
const JOBS: usize = 4096;
/// The evidence that marks a chain, in bits, before the allowance for its number of samples. A lap of
/// a second-order filter gives 2. In that model about one sample in a thousand of Gaussian factors, of
/// size 2 or 3, gained 8.
const EVIDENCE: i32 = 11;
/// The [`roundings`] from which a lone stretch marks its chain. The limits of the other tests are lower in a
/// shorter chain, where sweeps found no stretch that passed them all and did harm.
const LONE_ROUNDINGS: i32 = 14;
/// The most laps of a sample, in which a second-order filter passes any limit.
const MOST_LAPS: usize = 24;
/// The largest size at which one unit takes a sample of a stretch.
const SEARCH_UNIT_SIZE: usize = 8;

/// What the chains of a pass begin with, if it is their first.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub states: &'a States,
    pub biases: Option<&'a BiasRows>,
}

/// Marks the real chains of a pass that err too much in a window or in a row that swung, those that hold a row whose
/// terms cancel, and the suspects in which a stretch of steps keeps cancelling. Its partial products were folds of `length`
/// steps. It belongs after their joins.
pub fn search<R: Runtime>(input: &Input<R>, length: usize, start: Option<Start>) {
    // A number can cancel only against its bias, which only a head takes.
    launch_search(input, Some(length).filter(|_| input.factors.size() > 1), start);
}

/// Marks the real chains whose first steps hold their `start`. The pass needs no more than [`HEAD_STEPS`].
pub fn heads<R: Runtime>(input: &Input<R>, start: Start) {
    launch_search(input, None, Some(start));
}

/// With no `length` of folds, only the heads are searched.
fn launch_search<R: Runtime>(input: &Input<R>, length: Option<usize>, start: Option<Start>) {
    let start = start.filter(|start| start.states.content == SCALED);
    let biases = start.and_then(|start| start.biases);
    let (&Input { gpu, pass, factors }, limits) = (input, &input.gpu.limits);
    let span = if matches!(factors.diagonals, Diagonals::Weights(..)) { 2 } else { 1 };
    let size = factors.size();
    let [samples, slices] = match size {
        ..=SEARCH_UNIT_SIZE => [2 * PLANE, 1],
        _ => [1, size.next_multiple_of(PLANE).min(TILE_UNITS).min(limits.units)],
    };
    let shape = SearchShape { size, samples, slices, lap: LAP * span };
    let fits = shape.shared_len() * pass.scalar.bytes() <= limits.shared_bytes;
    if !are_probed(factors) || !fits || (size == 1 && biases.is_none()) {
        return;
    }

    // The stretches may have half of what a launch is allowed, and the three kinds of window share the rest.
    let step = Step::real([shape.rows(), size, size], pass.scalar);
    let (steps, turn) =
        (limits.launch_steps(step), limits.launch_loops() / shape.loops_per_step() / 2);
    let (stretches, sample, jobs, work) = stretch_search(
        input,
        shape,
        Work { steps: steps / 2, turn: if length.is_some() { turn } else { 0 } },
    );
    let left = steps.saturating_sub(work.steps);
    let lead = if size <= LEADING_SIZE && biases.is_none() { span } else { 0 };
    let sequel = if lead > 0 || start.is_some() { SEQUEL * span } else { 0 };
    let heads = Spacing::heads(pass, [lead, sequel], Work { steps: left / 3, turn });
    let allowed = Work { steps: (left - heads.steps(pass)) / 2, turn };
    let folds = match length.filter(|_| factors.marks.list().is_some()) {
        Some(length) => Spacing::new(pass, [length, TAIL * span, 0], WINDOWS[1], allowed)
            .listing(input, allowed),
        None => Spacing::default(),
    };
    let most = (WINDOW_ENTRIES / (WINDOW * size * size)).clamp(WINDOWS[0], WINDOWS[1]);
    let is_sampled = size <= SAMPLED_SIZE || factors.marks.list().is_some();
    let windows = match length.is_some() && is_sampled && WINDOW * span < turn {
        true => {
            Spacing::new(pass, [WINDOW, TAIL, SEQUEL].map(|factors| factors * span), most, allowed)
        }
        false => Spacing::default(),
    };
    let (room, alarm) = (folds.room, alarm(input, windows.count, 0));
    let kinds = [folds, windows, heads].map(|spacing| spacing.windows(input, samples, allowed));
    let cubes = kinds.iter().map(|(_, jobs, _)| jobs).sum::<usize>().max(jobs).div_ceil(samples);
    if cubes == 0 {
        return;
    }
    let longest = kinds.iter().map(|(.., work)| work.turn).fold(0, usize::max);
    let all = kinds.iter().map(|(.., work)| work.steps).sum::<usize>() + work.steps;
    gpu.spend(all, step, (longest + work.turn) * shape.loops_per_step());
    let [folds, windows, heads] = kinds.map(|(windows, ..)| windows);
    let first_rows = start.map(|start| start.states.first_rows());
    let added = biases.map(|biases| &biases.rows.view);
    let buffers =
        factors.items().chain(first_rows.iter().map(States::items)).chain(added.map(View::items));
    let types = [pass.scalar, factors.scalar(), added.map_or(factors.scalar(), |view| view.elem)];
    // SAFETY: Units past the last job do nothing. The others read entries only of their chain's factors,
    // at steps that they have compared with the pass's count, and places in the list only up to its room.
    // A head reads its chain's start, which `args` has checked, and biases only for the steps that are filled.
    unsafe {
        launch!(probe_search(
            args::cubes(gpu, [cubes, samples * slices], buffers),
            args::source(gpu, factors, factors.by_entry()),
            args::runs(sample, None),
            alarm,
            folds,
            room,
            windows,
            heads,
            args::states_or(gpu, (first_rows.as_ref(), [pass.chains, 1]), IDENTITY, [1, size]),
            biases.map(args::biases),
            stretches,
            shape,
            types.map(args::storage),
        ));
    }
}

/// The steps of a search: in all, and those that one job takes in turn.
#[derive(Debug, Clone, Copy, Default)]
struct Work {
    steps: usize,
    turn: usize,
}

/// Where some [`Windows`](super::windows::Windows) lie, and how many listed rows their jobs may take instead.
#[derive(Debug, Clone, Copy, Default)]
struct Spacing {
    count: usize,
    stride: usize,
    length: usize,
    reach: usize,
    sequel: usize,
    room: usize,
}

impl Spacing {
    /// About the `most` windows of a `length`, a `tail` and a `sequel`. They start at multiples of that length.
    fn new(pass: Pass, [length, tail, sequel]: [usize; 3], most: usize, allowed: Work) -> Self {
        // Starting a row and measuring it count as a step.
        let reach = (length + tail).min(pass.steps).min(allowed.turn.saturating_sub(1));
        let sequel = sequel.min(allowed.turn.saturating_sub(reach + 2));
        let each = most.max(pass.chains).min(allowed.steps / (reach + sequel).max(1)) / pass.chains;
        let stride = length * (pass.steps.div_ceil(length).div_ceil(each.max(1)) | 1);
        Self {
            count: pass.steps.div_ceil(stride).min(each),
            stride,
            length,
            reach,
            sequel,
            room: 0,
        }
    }

    /// A window of `lead` steps and a `sequel` at the start of each chain, if so many are allowed.
    fn heads(pass: Pass, [lead, sequel]: [usize; 2], allowed: Work) -> Self {
        let sequel = sequel.min(allowed.turn.saturating_sub(lead + 2));
        let heads =
            Self { count: 1, stride: pass.steps, length: lead, reach: lead, sequel, room: 0 };
        if sequel > 0 && heads.steps(pass) <= allowed.steps { heads } else { Self::default() }
    }

    /// The most steps that the windows of a pass take.
    fn steps(&self, pass: Pass) -> usize {
        self.room.max(pass.chains * self.count) * (self.reach + self.sequel)
    }

    fn listing<R: Runtime>(self, &Input { pass, factors, .. }: &Input<R>, allowed: Work) -> Self {
        let rows = pass.chains * pass.steps.div_ceil(self.length) * factors.size();
        Self { room: LISTED.min(allowed.steps / self.reach.max(1)).min(rows), ..self }
    }

    /// The windows, for cubes that take so many `samples` each, with their jobs and their work.
    fn windows<R: Runtime>(
        self,
        input: &Input<R>,
        samples: usize,
        allowed: Work,
    ) -> (WindowsLaunch<R>, usize, Work) {
        let Self { count, stride, length, reach, sequel, room } = self;
        let (tasks, turns) =
            (room.max(input.pass.chains * count), (allowed.turn / (reach + sequel + 2)).max(1));
        let jobs =
            tasks.min(WINDOW_CUBES * samples).max(tasks.div_ceil(turns)).next_multiple_of(samples);
        let limit = (roundings(input) + SLACK).max(LEAST_LIMIT);
        let work = Work {
            steps: self.steps(input.pass),
            turn: tasks.div_ceil(jobs.max(1)) * (reach + sequel),
        };
        (WindowsLaunch::new(jobs, count, stride, length, reach, limit, sequel), jobs, work)
    }
}

/// The search for stretches, with a pass that has a run for each sample, its jobs and its work.
fn stretch_search<R: Runtime>(
    input @ &Input { pass, .. }: &Input<R>,
    SearchShape { size, samples, lap, .. }: SearchShape,
    allowed: Work,
) -> (StretchSearchLaunch<R>, Pass, usize, Work) {
    let (span, laps) = (lap / LAP, MOST_LAPS.min(allowed.turn / (lap + 1)));
    if laps.min(pass.steps / lap) < 3 {
        return (StretchSearchLaunch::new(0, 0, 0, 0), pass, 0, Work::default());
    }
    // A sample is no longer than its chain's pass, so each chain may have one whatever the budget.
    let length = (laps * lap).min(pass.steps);
    let affordable = (allowed.steps / length / pass.chains).max(1);
    let most = (SEARCHED_ENTRIES / (size * size)).max(JOBS).div_ceil(pass.chains);
    let spacing = (pass.steps / span / most).max(pass.steps.div_ceil(span).div_ceil(affordable));
    let sample = Pass { run: (spacing.max(LEAST_SPACING) | 1) * span, ..pass };
    let turns = sample.runs().div_ceil((JOBS * samples).div_ceil(pass.chains));
    let turns = turns.min(allowed.turn / (laps * (lap + 1)));
    let jobs = sample.runs().div_ceil(turns);
    let limit = (EVIDENCE + sample.runs().ilog2() as i32) * BIT + leniency(input);
    let work = Work { steps: pass.chains * sample.runs() * length, turn: turns * laps * (lap + 1) };
    let lone = u32::from(roundings(input) >= LONE_ROUNDINGS);
    (StretchSearchLaunch::new(jobs, laps, limit, lone), sample, pass.chains * jobs, work)
}
