//! The plan of a scan: its method, its groups and segments, and its scratch.

use std::fmt;

use super::extended::ExtendedScan;
use super::reduce_then_scan::ReduceThenScan;
use super::serial::{Emitter, Serial};
use super::{GuessScan, block, hmm, spread, staged};
use crate::algo::common::{Context, Fold, Launch, Route, Runs, Segment, peak, pieces, segments};
use crate::algo::product::on_tensor_cores;
use crate::kernels::block::BlockShape;
use crate::kernels::common::Pass;
use crate::kernels::hmm::HmmShape;
use crate::kernels::log::LogShape;
use crate::kernels::spread::SpreadShape;
use crate::kernels::staged::StagedShape;
use crate::kernels::tiled::TiledShape;
use crate::spec::{Error, Problem, Semiring, count};

/// The chains that fill a multiprocessor, where each has one cube.
const RESIDENT_CHAINS: usize = 16;
/// A serial scan with slices has segments as long as so many runs. Its batch is small, so it can keep their states, and
/// a backward pass scans all segments but the last twice.
const SLICED_RUNS: usize = 64;
/// Up to this size, a cube's step is too quick for a shorter run than the tuning's to save its extra launches. Above
/// it, a step's time goes by at least the square of the size.
const QUICK_SIZE: usize = 32;

/// How a segment is scanned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "one lives on the stack for the length of a call")]
pub enum ScanMethod {
    Serial(Serial),
    ReduceThenScan(ReduceThenScan),
    Spread(SpreadShape),
    Block(BlockShape),
    Staged(StagedShape),
    Hmm(HmmShape),
    Extended(ExtendedScan),
}

/// How rows are carried through a batch of chains.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ScanPlan {
    pub(crate) problem: Problem,
    /// The rows in a state.
    pub(crate) rows: usize,
    pub(crate) method: ScanMethod,
    /// What is tried on each segment before the method.
    pub(crate) guess: Option<GuessScan>,
    /// The most chains taken at once.
    pub(crate) group: usize,
    /// The most steps in a segment.
    pub(crate) segment: usize,
    /// The most that the method takes at once. Runs from a guess do far less work a step, so their segments may be longer.
    pub(crate) piece: usize,
}

impl ScanPlan {
    /// Plans carrying `rows` rows. If it `keeps`, a state's worth for each step of a segment is to
    /// fit one scratch buffer.
    pub(crate) fn new(context: Context, rows: usize, keeps: bool) -> Result<Self, Error> {
        let Context { problem, limits, tuning } = context;
        limits.admit(problem)?;
        let reducers = Fold::carrying(context, problem.folded_rows())?;
        let folds = Fold::carrying(context, rows)?;
        let mut runs = Runs::new(context, reducers, &folds);
        let cores = on_tensor_cores(context, Some(reducers)).map(|([cores, _], theirs)| {
            (runs.filling[0], runs.room) = (runs.filling[0].max(theirs.filling[0]), theirs.room);
            cores
        });
        let shorter = tuning.scan_run * QUICK_SIZE.pow(2) / problem.size.pow(2);
        runs.shortest[0] = shorter.max(runs.shortest[0]).min(tuning.scan_run);

        let (group, kept) = fit(problem, &runs, problem.row_bytes() as usize * rows, keeps);
        let scanners = Serial::both(folds, problem, rows);
        let parallel = ReduceThenScan { reducers, cores, scanners, runs, group, problem: *problem };
        let may_cut = parallel.pays(tuning, rows);
        let (method, longest) = if let Some((shape, steps)) = staged::choose(context, rows) {
            (ScanMethod::Staged(shape), steps)
        } else if let Some((shape, steps)) = block::choose(context, rows, &runs) {
            (ScanMethod::Block(shape), steps)
        } else if let Some((shape, steps)) = hmm::choose(context, rows, group, runs.filling[0]) {
            (ScanMethod::Hmm(shape), steps)
        } else if let Some((shape, steps)) =
            spread::choose(context, [group, rows], folds[0], may_cut)
        {
            (ScanMethod::Spread(shape), steps)
        } else if may_cut && !slices_are_quicker(context, folds[0], group) {
            (ScanMethod::ReduceThenScan(parallel), runs.segment(problem, group))
        } else {
            (ScanMethod::Serial(scanners[0]), serial_steps(context, folds[0], runs.longest))
        };
        let segment = longest.min(runs.codes(problem, group)).min(kept);

        // The methods that are parallel in time multiply whole matrices.
        let (height, filling) = match method {
            ScanMethod::Serial(scanner) => (rows, scanner.fold.filling(context, rows)),
            ScanMethod::ReduceThenScan(_) => (problem.size, group),
            ScanMethod::Spread(_) => (rows, group),
            ScanMethod::Block(_) => (problem.size, limits.processors() * RESIDENT_CHAINS),
            ScanMethod::Staged(_) | ScanMethod::Hmm(_) | ScanMethod::Extended(_) => {
                (rows, limits.processors() * RESIDENT_CHAINS)
            }
        };
        let steps = limits.launch_steps(problem.step(height));
        let [group, segment] =
            Launch { steps, filling, cuts: false }.fit(problem.steps, [group, segment]);
        Ok(Self { problem: *problem, rows, method, guess: None, group, segment, piece: segment })
    }

    /// Plans carrying `rows` rows, as [`new`](Self::new) does, and adds runs from a guess if they
    /// may pay.
    pub(crate) fn guessing(context: Context, rows: usize, keeps: bool) -> Result<Self, Error> {
        let (Context { problem, limits, .. }, plan) = (context, Self::new(context, rows, keeps)?);
        // Up to size 2, one row may be a whole matrix or half of a complex one. Past its length, a chain
        // would forget nothing.
        let serves =
            rows == 1 && problem.size > 2 && !problem.ragged && plan.group == problem.chains;
        let fold = match plan.method {
            ScanMethod::Spread(_) => Some(Fold::carrying(context, rows)?[0]),
            _ => plan.fold(),
        };
        let Some(fold) = fold.filter(|_| serves) else { return Ok(plan) };
        let longest = (limits.launch_loops() / fold.loops_per_step(problem.size) / 2 * 2).max(2);
        let runs = Runs::pairs(context);
        let kept = kept_steps(runs.budget / problem.row_bytes() as usize, plan.group, keeps);
        let launched = limits.launch_steps(problem.step(1)) / plan.group;
        let most = runs.codes(problem, plan.group).min(kept).min(launched);
        let [segment, serial] =
            [most, most.min(longest)].map(|steps| (steps / 4 * 4).max(plan.segment));
        // A serial scan's own segments are short only by choice.
        let piece =
            if matches!(plan.method, ScanMethod::Serial(_)) { serial } else { plan.segment };
        let steps = segment.min(problem.steps);
        let guess =
            plan.route().and_then(|own| GuessScan::new(context, fold, [steps, longest], own));
        Ok(if guess.is_some() { Self { guess, segment, piece, ..plan } } else { plan })
    }

    /// The route of its method, unless that keeps a small vector on the chip.
    pub(crate) fn route(&self) -> Option<Route> {
        match self.method {
            ScanMethod::Serial(scanner) => Some(Route::by(scanner.fold)),
            ScanMethod::ReduceThenScan(_) => Some(Route::Products { word: 1 }),
            ScanMethod::Spread(_) => Some(Route::Spread),
            ScanMethod::Block(_)
            | ScanMethod::Staged(_)
            | ScanMethod::Hmm(_)
            | ScanMethod::Extended(_) => None,
        }
    }

    /// Plans carrying `rows` rows of the chains that are marked for repair, as [`new`](Self::new) does
    /// for all.
    pub(crate) fn extended(context: Context, rows: usize, keeps: bool) -> Result<Self, Error> {
        let Context { problem, limits, .. } = context;
        let state = limits.array("state that a repair keeps", &[rows, problem.size], 8)?;
        // A state's exponents take as much as its values, so each buffer gets half the usual room.
        let pairs = Runs::pairs(context);
        let runs = Runs { budget: pairs.budget / 2, longest: context.tuning.longest_run, ..pairs };
        let (group, kept) = fit(problem, &runs, state, keeps);
        let method = ExtendedScan::new(context, [group, rows], runs.budget)?;
        let segment = runs.codes(problem, group).min(kept);
        let [group, segment] = method.fit(context, rows, [group, segment]);
        let method = ScanMethod::Extended(method);
        Ok(Self { problem: *problem, rows, method, guess: None, group, segment, piece: segment })
    }

    /// Whether it takes real steps in turn, but may round equal entries of a row differently.
    pub(crate) fn rounds_unevenly(&self) -> bool {
        let is_uneven = match self.method {
            ScanMethod::Staged(_) | ScanMethod::Spread(_) => true,
            ScanMethod::Serial(method) => method.fold.is_sliced(),
            _ => false,
        };
        is_uneven && self.problem.semiring == Semiring::Real
    }

    /// Whether it multiplies a state by a real partial product.
    pub(crate) fn joins(&self) -> bool {
        match self.method {
            ScanMethod::ReduceThenScan(_) | ScanMethod::Block(_) => {
                self.problem.semiring == Semiring::Real
            }
            ScanMethod::Serial(_)
            | ScanMethod::Spread(_)
            | ScanMethod::Staged(_)
            | ScanMethod::Hmm(_)
            | ScanMethod::Extended(_) => false,
        }
    }

    /// Whether the adjoints of a segment take the partial products of its states' scan.
    pub(crate) fn mirrors(&self) -> bool {
        matches!(self.method, ScanMethod::ReduceThenScan(method) if method.mirrors())
    }

    /// The segments of all the groups.
    pub(crate) fn segment_count(&self) -> u128 {
        let Problem { chains, steps, .. } = self.problem;
        count(&[chains.div_ceil(self.group), steps.div_ceil(self.segment)])
    }

    /// The memory of one state.
    pub(crate) fn state_bytes(&self) -> u128 {
        match &self.method {
            ScanMethod::Extended(method) => method.bytes(self.rows),
            ScanMethod::Serial(_)
            | ScanMethod::ReduceThenScan(_)
            | ScanMethod::Spread(_)
            | ScanMethod::Block(_)
            | ScanMethod::Staged(_)
            | ScanMethod::Hmm(_) => self.problem.scaled_bytes(self.rows),
        }
    }

    /// The fold that carries states through the factors, if the method has one.
    pub(crate) fn fold(&self) -> Option<Fold> {
        match self.method {
            ScanMethod::Serial(scanner)
            | ScanMethod::ReduceThenScan(ReduceThenScan { scanners: [scanner, _], .. }) => {
                Some(scanner.fold)
            }
            ScanMethod::Spread(_)
            | ScanMethod::Block(_)
            | ScanMethod::Staged(_)
            | ScanMethod::Hmm(_)
            | ScanMethod::Extended(_) => None,
        }
    }

    /// Makes the scan use the tiled fold in `shape`, which turns the states that it finds in its
    /// slots into gradients. See [`Emitter::Gradients`].
    pub(crate) fn contracting(mut self, shape: TiledShape, transposed: bool) -> Self {
        let (ScanMethod::Serial(scanner)
        | ScanMethod::ReduceThenScan(ReduceThenScan { scanners: [scanner, _], .. })) =
            &mut self.method
        else {
            panic!("only a fold contracts")
        };
        scanner.emitter = Emitter::Gradients(shape, transposed);
        self
    }

    /// The segments of a chain, in order.
    pub(crate) fn segments(&self) -> impl DoubleEndedIterator<Item = Segment> + use<> {
        segments(0, self.problem.steps, 1, self.segment)
    }

    /// Renumbers a segment's steps as a scan from the other end counts them.
    pub(crate) fn mirror(&self, segment: Segment) -> Segment {
        Segment { start: self.problem.steps - segment.start - segment.steps, ..segment }
    }

    /// The pass over the factors of `chains` chains, in a segment of `steps` steps.
    pub(crate) fn pass(&self, chains: usize, steps: usize) -> Pass {
        let whole = Pass { chains, steps, run: steps, scalar: self.problem.scalar };
        match &self.method {
            ScanMethod::ReduceThenScan(method) => method.pass(chains, steps, true),
            ScanMethod::Extended(method) => Pass { run: method.run_length(steps), ..whole },
            ScanMethod::Serial(_)
            | ScanMethod::Spread(_)
            | ScanMethod::Block(_)
            | ScanMethod::Staged(_)
            | ScanMethod::Hmm(_) => whole,
        }
    }

    /// A bound on the memory in use at once, beyond the arguments and the result.
    pub(crate) fn scratch_bytes(&self, biased: bool) -> u128 {
        let (problem, state) = (&self.problem, self.state_bytes());
        let bias = if biased { state } else { 0 };
        let copy = match self.fold() {
            Some(Fold::Log(shape)) => shape.scratch_bytes(
                [self.group, self.segment.min(problem.steps)],
                problem.scalar.bytes(),
            ) as u128,
            _ => 0,
        };
        copy + peak(
            [problem.chains, self.group],
            pieces(problem.steps, self.segment),
            |chains, steps| {
                // The folds take their biases as scaled states.
                let own = |steps: usize| match &self.method {
                    ScanMethod::Serial(_) => steps as u128 * bias,
                    ScanMethod::ReduceThenScan(method) => {
                        steps as u128 * bias
                            + method.scratch_bytes(self.pass(chains, steps), state + bias)
                            + method.cores_bytes(self.pass(chains, steps))
                    }
                    ScanMethod::Spread(shape) => steps as u128 * bias + shape.board_bytes(steps),
                    ScanMethod::Block(_) | ScanMethod::Staged(_) | ScanMethod::Hmm(_) => 0,
                    ScanMethod::Extended(method) => {
                        method.scratch_bytes(self.pass(chains, steps), self.rows, biased)
                    }
                };
                // A segment that is cut into pieces holds a state between each two.
                let between = if steps > self.piece { 2 * state } else { 0 };
                let own = between + pieces(steps, self.piece).map(own).max().unwrap_or(0);
                let guessed =
                    |guess: GuessScan| steps as u128 * bias + guess.scratch_bytes(problem, steps);
                problem.code_bytes(steps) + 2 * state + own.max(self.guess.map_or(0, guessed))
            },
        )
    }

    /// The memory of a group's checkpoints, and of `kept` states for each step of a segment.
    pub(crate) fn kept_bytes(&self, kept: usize) -> u128 {
        let Problem { steps, .. } = self.problem;
        let checkpoints =
            steps.div_ceil(self.segment) * self.segment.min(steps).div_ceil(self.piece);
        let slots = checkpoints + kept * self.segment.min(steps);
        self.group as u128 * slots as u128 * self.state_bytes()
    }
}

/// Whether a `group` of real vectors would end sooner in order, by a `fold` with slices, than parallel in time.
fn slices_are_quicker(context: Context, fold: Fold, group: usize) -> bool {
    let Context { problem, limits, tuning } = context;
    let cost = |route: Route| route.cost(context, [group, problem.steps]);
    let levels = u128::from(tuning.scan_launches) * tuning.forget.launch(limits);
    (problem.semiring == Semiring::Real && tuning.scan_launches > 0)
        && fold.is_sliced()
        && cost(Route::Slices) <= cost(Route::Products { word: 1 }) * 5 / 4 + levels
}

/// The most steps in a segment of a serial scan by a `fold` whose runs may be so `long`.
fn serial_steps(Context { problem, limits, .. }: Context, fold: Fold, long: usize) -> usize {
    let allowed = limits.launch_loops() / fold.loops_per_step(problem.size) / 2 * 2;
    let steps = if fold.is_sliced() { (SLICED_RUNS * long).min(allowed).max(long) } else { long };
    match fold {
        Fold::Log(LogShape { strips: Some(strips), .. }) => {
            steps.min(strips.longest(problem.chains))
        }
        _ => steps,
    }
}

/// The chains in a group, and the most steps in a segment, where a state takes `bytes` of its largest
/// buffer. If the scan `keeps` them, the states of a group's segment fit one buffer.
fn fit(problem: &Problem, runs: &Runs, bytes: usize, keeps: bool) -> (usize, usize) {
    let states = (runs.budget / bytes).max(2);
    let least = if keeps { problem.steps.clamp(2, runs.longest) } else { 2 };
    let group = problem.chains.min(states / least).max(1);
    (group, kept_steps(states, group, keeps))
}

/// The most steps in a segment of a `group` of chains, if the scan `keeps` their states in room for so many.
fn kept_steps(states: usize, group: usize, keeps: bool) -> usize {
    if keeps { (states / group / 2 * 2).max(2) } else { usize::MAX }
}

impl fmt::Display for ScanPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { chains, steps, .. } = self.problem;
        let pass = self.pass(self.group, self.piece.min(steps));
        match &self.method {
            ScanMethod::Serial(method) => write!(formatter, "serial scan by {}", method.fold),
            ScanMethod::ReduceThenScan(method) => {
                write!(formatter, "reduce-then-scan by {}", method.scanners[0].fold)?;
                method.cores.map_or(Ok(()), |cores| write!(formatter, " and {cores}"))
            }
            ScanMethod::Spread(shape) => write!(formatter, "spread scan by {shape}"),
            ScanMethod::Block(shape) => write!(formatter, "scan by {shape}"),
            ScanMethod::Staged(shape) => write!(formatter, "serial scan by {shape}"),
            ScanMethod::Hmm(shape) => write!(formatter, "forward algorithm by {shape}"),
            ScanMethod::Extended(method) => {
                write!(formatter, "checked scan in {:?}", method.shape.wide)
            }
        }?;
        let (segments, groups) = (steps.div_ceil(self.piece), chains.div_ceil(self.group));
        write!(formatter, ", run {}, word 1, runs {}", pass.run, pass.runs())?;
        write!(formatter, ", segments {segments}, groups {groups}")?;
        match self.guess {
            Some(guess) => write!(formatter, ", unless runs of {} from a guess meet", guess.length),
            None => Ok(()),
        }
    }
}
