//! The plan of a product, and its scratch.

use std::fmt;

use super::reducer::{self, Reducer};
use super::{autotune, words};
use crate::algo::common::{Context, Launch, Runs, Segment, peak, pieces, segments};
use crate::kernels::mma::LARGEST_FLAT;
use crate::spec::{Error, Problem, Semiring, SourceKind, count};

/// How each chain is multiplied out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProductPlan {
    pub(crate) problem: Problem,
    /// The kernels for the factors, and those for the partial products.
    pub(crate) reducers: [Reducer; 2],
    /// The product that builds the table of words, if there is one. Each of its chains is a word.
    pub(crate) words: Option<Box<ProductPlan>>,
    /// With words, the plan for a device that turns out to have no memory for them.
    pub(super) wordless: Option<Box<ProductPlan>>,
    /// The plan on tensor cores that takes this one's place if the factors turn out to be flat.
    pub(super) if_flat: Option<Box<ProductPlan>>,
    /// The most chains taken at once.
    pub(crate) group: usize,
    /// The most steps in a segment.
    pub(crate) segment: usize,
    pub(crate) runs: Runs,
    /// The multiply-adds after which the first pass is autotuned, if it ever is.
    pub(super) autotune_after: Option<u64>,
}

impl ProductPlan {
    /// Plans `problem`, which has at least one chain and one factor.
    pub(crate) fn new(context: Context) -> Result<Self, Error> {
        context.limits.admit(context.problem)?;
        let plan = Self::with_words(context, words::plan(context)?)?;
        Ok(Self { if_flat: Self::if_flat(context).map(Box::new), ..plan })
    }

    /// The plan on tensor cores for a long product in full precision, from one table or from large stacks.
    fn if_flat(context @ Context { problem, tuning, .. }: Context) -> Option<Self> {
        let (Problem { size, chains, steps, .. }, params) = (*problem, &tuning.mma);
        // Every matrix is tested, and short lines would often fail by chance.
        let suits = match problem.source {
            SourceKind::Stack => size >= params.least_flat_stack,
            SourceKind::Table(table) if problem.shared => {
                let uses = if size >= params.least_flat_stack { 1 } else { params.presplit_uses };
                size >= params.least_stack_size
                    && count(&[chains, steps]) >= count(&[table.entries, uses])
            }
            _ => false,
        };
        let pays = count(&[chains, steps, size, size, size]) >= params.flat_work.into();
        let is_real = problem.semiring == Semiring::Real && !problem.ragged;
        let may = suits && pays && is_real && size <= LARGEST_FLAT && !problem.fast;
        let problem = &Problem { fast: true, ..*problem };
        let plan = may.then(|| Self::new(Context { problem, ..context }))?.ok()?;
        matches!(plan.reducers[0], Reducer::Mma { .. }).then_some(plan)
    }

    /// Plans it with no table of words.
    pub(crate) fn wordless(context: Context) -> Result<Self, Error> {
        Self::with_words(context, None)
    }

    pub(super) fn with_words(context: Context, words: Option<Self>) -> Result<Self, Error> {
        let Context { problem, limits, tuning } = context;
        let word = words.as_ref().map_or(1, |words| words.problem.steps);
        let (reducers, runs) = reducer::choose(context, problem.steps / word)?;
        let group = problem.chains.min(runs.room / 2);
        let steps = match reducers[0] {
            // It launches each level in slices, since one of its products may pass the budget.
            Reducer::Tree(_) => usize::MAX,
            _ => limits.launch_steps(problem.step(problem.size)),
        };
        let length = (problem.steps / word).max(problem.steps % word);
        let [group, segment] = Launch { steps, filling: runs.filling[0], cuts: true }
            .fit(length, [group, runs.segment(problem, group)]);
        let wordless = words.as_ref().map(|_| Self::with_words(context, None)).transpose()?;
        let [words, wordless] = [words, wordless].map(|plan| plan.map(Box::new));
        let (problem, autotune_after) = (*problem, autotune::threshold(limits, tuning));
        Ok(Self {
            problem,
            reducers,
            words,
            wordless,
            if_flat: None,
            group,
            segment,
            runs,
            autotune_after,
        })
    }

    /// The factors in a word, or 1 if there is no table of words.
    pub fn word(&self) -> usize {
        self.words.as_ref().map_or(1, |words| words.problem.steps)
    }

    /// The words in a chain, and the factors that are left over.
    fn split(&self) -> (usize, usize) {
        (self.problem.steps / self.word(), self.problem.steps % self.word())
    }

    /// The segments of a chain, in order. Factors that do not fill a word come last, one by one.
    pub(crate) fn segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let ((words, rest), word) = (self.split(), self.word());
        segments(0, words, word, self.segment).chain(segments(words * word, rest, 1, self.segment))
    }

    /// A bound on the memory in use at once, beyond the arguments and the result.
    pub(crate) fn scratch_bytes(&self) -> u128 {
        self.own_bytes().max(self.if_flat.as_ref().map_or(0, |plan| plan.scratch_bytes()))
    }

    fn own_bytes(&self) -> u128 {
        let Some(words) = &self.words else { return self.passes_bytes() };
        let (all, table) = (&words.problem, self.problem.word_table().expect("words have a table"));
        let digits = all.code_bytes(all.chains / table.count * all.steps);
        let building = digits + words.passes_bytes();
        all.chains as u128 * self.problem.scaled_bytes(all.size) + building.max(self.passes_bytes())
    }

    fn passes_bytes(&self) -> u128 {
        let (problem, (words, rest)) = (&self.problem, self.split());
        let matrix = problem.scaled_bytes(problem.size);
        // The product so far waits in one pair of slots while the next pair is made.
        let pairs = if words > self.segment || rest > 0 { 4 * matrix } else { 0 };
        let split = self.reducers[0].split_bytes(problem, self.word());
        let lengths = pieces(words, self.segment).chain(pieces(rest, self.segment));
        let passes = peak([problem.chains, self.group], lengths, |chains, steps| {
            // Beside the first pass's partial products there are at most as many again: the second
            // pass's, or a tree's copies of its left factors.
            let pass = self.runs.pass(chains, steps, true);
            let products = 2 * pass.runs() as u128 * matrix;
            problem.code_bytes(steps)
                + products
                + self
                    .reducers
                    .iter()
                    .map(|kernels| kernels.scratch_bytes(problem, pass))
                    .max()
                    .unwrap_or(0)
                + pairs
        });
        passes + split
    }
}

impl fmt::Display for ProductPlan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (words, rest) = self.split();
        let pass = self.runs.pass(self.group, self.segment.min(words), true);
        let segments = words.div_ceil(self.segment) + rest.div_ceil(self.segment);
        let groups = self.problem.chains.div_ceil(self.group);
        let (reducer, word) = (self.reducers[0], self.word());
        write!(formatter, "product by {reducer}, run {}, word {word}", pass.run)?;
        write!(formatter, ", runs {}, segments {segments}, groups {groups}", pass.runs())?;
        match &self.if_flat {
            Some(plan) => {
                write!(
                    formatter,
                    ", or if the factors are dense and signed, by {}",
                    plan.reducers[0]
                )
            }
            None => Ok(()),
        }
    }
}
