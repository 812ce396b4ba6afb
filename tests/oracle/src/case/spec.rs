//! Draws seeded cases from a few choices.

use crate::prelude::*;

pub const SOURCES: [Source; 3] = [Source::Stack, Source::Table, Source::Markov];

pub const PLAIN: [Ask; 6] =
    [Ask::Product, Ask::Prefixes, Ask::Suffixes, Ask::Apply, Ask::States, Ask::Affine];

/// Every result, with one view of each scaled one.
pub fn results() -> Vec<Ask> {
    [&PLAIN[..], &[Ask::ScaledProduct(View::Mantissa), Ask::ScaledApply(View::Tensor)]].concat()
}

/// Every view of both scaled results.
pub fn views() -> Vec<Ask> {
    [VIEWS.map(Ask::ScaledProduct), VIEWS.map(Ask::ScaledApply)].concat()
}

/// Each source with each result on both sides.
pub fn cross(sources: &[Source], asks: &[Ask]) -> Vec<Spec> {
    let specs =
        |source| asks.iter().flat_map(move |&ask| SIDES.map(|side| Spec::new(source, ask, side)));
    sources.iter().copied().flat_map(specs).collect()
}

/// Half of [`cross`]: each source with each result, on one side.
pub fn alternating(sources: &[Source], asks: &[Ask]) -> Vec<Spec> {
    let side = |at: usize| (at / asks.len() + at % asks.len()) % 2;
    cross(sources, asks).chunks(2).enumerate().map(|(at, pair)| pair[side(at)]).collect()
}

/// Every source on both sides, and every kind of result, in few kernels. The first three hold every
/// source.
pub fn cover() -> [Spec; 7] {
    [
        Spec::new(Source::Stack, Ask::Affine, Side::Left),
        Spec::new(Source::Table, Ask::Prefixes, Side::Right),
        Spec::new(Source::Markov, Ask::ScaledApply(View::LogSum), Side::Right),
        Spec::new(Source::Stack, Ask::Product, Side::Right),
        Spec::new(Source::Markov, Ask::States, Side::Left),
        Spec::new(Source::Table, Ask::Apply, Side::Left),
        Spec::new(Source::Markov, Ask::Suffixes, Side::Right),
    ]
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// Dense and positive, so that every entry has a tight bound. Products stay near 1.
    Positive,
    /// The same with random signs. The bounds are tight only for short chains of small factors.
    Signed,
    /// Signed permutations, and vectors of 0 and ±1, which leave nothing to round at any length.
    Integers,
}

type Axes = &'static [usize];

#[derive(Clone, Copy)]
pub struct Spec {
    pub source: Source,
    pub ask: Ask,
    pub side: Side,
    pub reversed: bool,
    pub size: usize,
    pub length: usize,
    /// The source holds one factor, which serves every step.
    pub repeats: bool,
    pub table_len: usize,
    pub batch: Axes,
    /// In place of `batch`: the axes of the factors, the indices or weights, the start, and the
    /// bias or the end.
    pub axes: Option<[Axes; 4]>,
    /// The shape of the lengths, which are in turn about half of n, n, 0, 1 and n − 1.
    pub lengths: Option<Axes>,
    /// A Markov chain has symbols, and `table_len` rows of emissions.
    pub symbols: bool,
    /// About a third of the positions are left out.
    pub masked: bool,
    pub continuing: bool,
    pub fill: Fill,
    pub dtype: DType,
}

/// This text seeds the draws. The rarer choices are in it only if they are made, so a new one changes no other
/// case, and the draws that have found faults stay in the suite.
impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut text = f.debug_struct("Spec");
        text.field("source", &self.source).field("ask", &self.ask).field("side", &self.side);
        text.field("reversed", &self.reversed).field("size", &self.size);
        text.field("length", &self.length).field("repeats", &self.repeats);
        text.field("table_len", &self.table_len).field("batch", &self.batch);
        text.field("axes", &self.axes).field("lengths", &self.lengths);
        let rare =
            [("symbols", self.symbols), ("masked", self.masked), ("continuing", self.continuing)];
        for (name, made) in rare.into_iter().filter(|&(_, made)| made) {
            text.field(name, &made);
        }
        text.field("fill", &self.fill).field("dtype", &self.dtype).finish()
    }
}

impl Spec {
    pub fn new(source: Source, ask: Ask, side: Side) -> Self {
        Self {
            source,
            ask,
            side,
            reversed: false,
            size: 3,
            length: 5,
            repeats: false,
            table_len: 4,
            batch: &[1, 2],
            axes: None,
            lengths: None,
            symbols: false,
            masked: false,
            continuing: false,
            fill: Fill::Positive,
            dtype: DType::F32,
        }
    }

    /// The spec with these batch axes, and a length for each chain.
    pub fn ragged(self, batch: Axes) -> Self {
        Self { batch, lengths: Some(batch), ..self }
    }

    /// The checkpointing strategy is drawn too.
    pub fn draw(self) -> Case {
        let random = &mut Random::of(&self);
        let Self { source, ask, side, reversed, size, length, .. } = self;
        let stored = if self.repeats { 1 } else { length };
        let [factors, steps, start, bias] = self.axes.unwrap_or([self.batch; 4]);
        // These two have the rank of the result.
        let padded = |axes: Axes| [&vec![1; self.batch.len() - axes.len()], axes].concat();
        let start = if ask.has_steps() && !ask.has_end() { start.to_vec() } else { padded(start) };
        let bias = padded(bias);

        let count: &[usize] = match source {
            Source::Stack => &[stored],
            Source::Table => &[self.table_len],
            _ => &[],
        };
        let rows = if self.symbols { self.table_len } else { stored };
        let floats = [
            Some(self.factors(random, &[factors, count].concat())),
            (source == Source::Markov)
                .then(|| self.weights(random, &[steps, &[rows, size]].concat())),
            ask.has_start().then(|| self.vectors(random, &[&start[..], &[size]].concat(), false)),
            (ask == Ask::Affine)
                .then(|| self.vectors(random, &[&bias[..], &[length, size]].concat(), true)),
            ask.has_end().then(|| self.vectors(random, &[&bias[..], &[size]].concat(), false)),
        ];
        let indices = (source == Source::Table || self.symbols).then(|| {
            let shape = [steps, &[stored]].concat();
            let indices = random.indices(self.table_len, shape.iter().product());
            Array::new(&shape, indices.into_iter().map(f64::from).collect(), DType::I32)
        });
        let lengths = self.lengths.map(|shape| {
            let turns = [length / 2 + 1, length, 0, 1, length.saturating_sub(1)];
            let lengths =
                (0..shape.iter().product()).map(|at: usize| turns[at % 5].min(length) as f64);
            Array::new(shape, lengths.collect(), DType::I32)
        });

        let mut case = Case::new(source, ask, self.batch, floats.into());
        let mask = self.masked.then(|| {
            let kept = (0..case.chains() * length).map(|_| f64::from(random.unit() < 0.65));
            Array::new(&[self.batch, &[length]].concat(), kept.collect(), DType::I32)
        });
        case = Case { side, reversed, indices, lengths, mask, continuing: self.continuing, ..case };
        if ask.has_gradients() {
            case.upstream = self.vectors(random, &case.result_shape(), ask.has_steps());
        }
        case.under(if random.unit() < 0.5 { Checkpointing::None } else { Checkpointing::Balanced })
    }

    fn factors(&self, random: &mut Random, axes: &[usize]) -> Array {
        let (shape, count) = ([axes, &[self.size; 2]].concat(), axes.iter().product());
        if self.fill == Fill::Integers {
            return Array::new(&shape, flatten(&random.permutations(self.size, count)), self.dtype);
        }
        let spread = (4.0 / self.length as f64).min(0.2);
        let mut values: Vec<_> =
            (0..shape.iter().product()).map(|_: usize| 0.1 + random.unit()).collect();
        for row in values.chunks_mut(self.size) {
            let scale = around_one(random, spread) / row.iter().sum::<f64>();
            row.iter_mut().for_each(|value| *value = self.store(random, *value * scale));
        }
        Array::new(&shape, values, self.dtype)
    }

    fn weights(&self, random: &mut Random, shape: &[usize]) -> Array {
        let spread = (2.0 / (self.length as f64).sqrt()).min(0.5);
        let spread = if self.fill == Fill::Integers { 0.0 } else { spread };
        self.array(random, shape, |random| around_one(random, spread))
    }

    fn vectors(&self, random: &mut Random, shape: &[usize], every_step: bool) -> Array {
        if self.fill != Fill::Integers {
            return self.array(random, shape, |random| around_one(random, 0.75));
        }
        // The gradient of a shared factor is a sum of n³ terms. Few of them keep it under 2^24.
        let sparse = every_step && (self.source != Source::Stack || self.repeats);
        let density = if sparse { (32.0 / self.length as f64).min(0.75) } else { 0.75 };
        self.array(random, shape, |random| f64::from(random.unit() < density))
    }

    fn array(
        &self,
        random: &mut Random,
        shape: &[usize],
        size: impl Fn(&mut Random) -> f64,
    ) -> Array {
        let draw = |_: usize| {
            let size = size(random);
            self.store(random, size)
        };
        Array::new(shape, (0..shape.iter().product()).map(draw).collect(), self.dtype)
    }

    /// Gives a magnitude its sign, and rounds it.
    fn store(&self, random: &mut Random, size: f64) -> f64 {
        let negative = self.fill != Fill::Positive && random.unit() < 0.5;
        round(if negative { -size } else { size }, self.dtype)
    }
}

fn around_one(random: &mut Random, spread: f64) -> f64 {
    1.0 + spread * (2.0 * random.unit() - 1.0)
}

/// Fills all that a chain does not use with NaN, or with indices out of range. Every argument must
/// have the whole batch.
pub fn spoil_padding(mut case: Case) -> Case {
    let (size, batch, has_indices) = (case.size(), case.batch.clone(), case.indices.is_some());
    for chain in 0..case.chains() {
        let kept: Vec<_> = (0..case.length()).map(|at| case.keeps(chain, at)).collect();
        // What serves any position is used if some position is.
        let shared = [kept.contains(&true)];
        let by_position =
            |own: bool| Some(if own && case.stored_length() > 1 { &kept[..] } else { &shared });
        let uses = [
            by_position(case.source == Source::Stack),
            by_position(!has_indices),
            None,
            Some(&kept),
            None,
        ];
        for argument in 0..case.floats.len() {
            let own = case.own_axes(argument);
            if let (Some(array), Some(uses)) =
                (&mut case.floats[argument], uses[argument % IMAGINARY])
            {
                let block = array.block(own, &batch, chain);
                let width = (block.len() / uses.len().max(1)).max(size);
                let items = array.values[block].chunks_mut(width).zip(uses);
                items.filter(|(_, used)| !**used).for_each(|(item, _)| item.fill(f64::NAN));
            }
        }
        if let Some(indices) = &mut case.indices {
            let block = indices.block(1, &batch, chain);
            let bad = [-1, 1000, i32::MAX, i32::MIN].into_iter().cycle();
            let unused = indices.values[block].iter_mut().zip(&kept).filter(|(_, kept)| !**kept);
            unused.zip(bad).for_each(|((index, _), bad)| *index = bad.into());
        }
    }
    case
}
