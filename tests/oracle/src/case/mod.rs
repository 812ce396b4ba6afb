//! One call of the library, and one backward pass, as plain data.

mod answer;
mod ask;
mod spec;

pub use Algebra::{Log, MaxPlus};
pub use answer::Answer;
pub use ask::*;
pub use spec::*;

use burn_chain::Precision;

use crate::support::{Array, DType, Side};

/// The places of a chain's float arguments. The factors are the stack, the table or the transition.
pub const FACTORS: usize = 0;
pub const WEIGHTS: usize = 1;
pub const START: usize = 2;
pub const BIAS: usize = 3;
pub const END: usize = 4;
/// How far an argument's imaginary part lies after its real part.
pub const IMAGINARY: usize = 5;
pub const NAMES: [&str; 5] = ["factors", "weights", "start", "bias", "end"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algebra {
    Real,
    Complex,
    Log,
    MaxPlus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Stack,
    Table,
    Markov,
    /// The factors of `multi_dot`, each of which is a float argument.
    List,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checkpointing {
    None,
    Balanced,
}

pub const STRATEGIES: [Checkpointing; 2] = [Checkpointing::None, Checkpointing::Balanced];

/// The memory-bound op, if any, between each leaf and its argument. Each is exact and undoes
/// itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Direct,
    /// A multiplication by −1.
    Negated,
    /// A view with the last two axes swapped.
    Transposed,
}

impl Feed {
    /// Does on the host what the op does.
    pub fn apply(self, array: &Array) -> Array {
        match self {
            Self::Negated => array.map(|value| -value),
            Self::Transposed if !array.values.is_empty() => array.transposed(),
            _ => array.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Case {
    pub algebra: Algebra,
    pub source: Source,
    pub ask: Ask,
    pub side: Side,
    pub reversed: bool,
    pub checked: bool,
    pub precision: Precision,
    /// The result's batch axes, of which there are at most two.
    pub batch: Vec<usize>,
    pub floats: Vec<Option<Array>>,
    /// Those of a table, or a Markov chain's symbols.
    pub indices: Option<Array>,
    pub lengths: Option<Array>,
    /// 1 at each position that is kept, and 0 elsewhere.
    pub mask: Option<Array>,
    pub continuing: bool,
    /// The position at which a scaled vector is handed on to a second call.
    pub cut: Option<usize>,
    /// The gradient of the loss by the result.
    pub upstream: Array,
    pub imaginary_upstream: Option<Array>,
    /// Whether each float argument wants a gradient.
    pub tracked: Vec<bool>,
    /// Two arguments that are one tensor.
    pub twins: Option<[usize; 2]>,
    pub checkpointing: Checkpointing,
    /// The feed of the real parts, and that of the imaginary parts.
    pub feeds: [Feed; 2],
    /// Whether a scaled result is viewed at its common scale.
    pub common_scale: bool,
    /// For `matrix_power`, the power of a stack of one factor.
    pub power: Option<u64>,
}

impl Case {
    /// A real case with default options and every argument tracked, whose loss is still empty.
    pub fn new(source: Source, ask: Ask, batch: &[usize], floats: Vec<Option<Array>>) -> Self {
        Self {
            algebra: Algebra::Real,
            source,
            ask,
            side: Side::Right,
            reversed: false,
            checked: true,
            precision: Precision::Full,
            batch: batch.to_vec(),
            tracked: vec![true; floats.len()],
            floats,
            indices: None,
            lengths: None,
            mask: None,
            continuing: false,
            cut: None,
            upstream: Array::filled(&[0], 0.0, DType::F32),
            imaginary_upstream: None,
            twins: None,
            checkpointing: Checkpointing::None,
            feeds: [Feed::Direct; 2],
            common_scale: false,
            power: None,
        }
    }

    pub fn float(&self, argument: usize) -> &Array {
        self.floats[argument].as_ref().expect("the case has this argument")
    }

    pub fn float_mut(&mut self, argument: usize) -> &mut Array {
        self.floats[argument].as_mut().expect("the case has this argument")
    }

    pub fn imaginary(&self, argument: usize) -> Option<&Array> {
        (self.algebra == Algebra::Complex).then(|| self.float(IMAGINARY + argument))
    }

    pub fn upstreams(&self) -> impl Iterator<Item = &Array> {
        [&self.upstream].into_iter().chain(&self.imaginary_upstream)
    }

    pub fn feed(&self, argument: usize) -> Feed {
        self.feeds[usize::from(self.algebra == Algebra::Complex && argument >= IMAGINARY)]
    }

    pub fn has_scores(&self) -> bool {
        matches!(self.algebra, Log | MaxPlus)
    }

    pub fn takes_gradients(&self) -> bool {
        self.ask.has_gradients() && self.tracked.contains(&true)
    }

    pub fn dtype(&self) -> DType {
        self.float(FACTORS).dtype
    }

    pub fn result_type(&self) -> DType {
        if self.ask == Ask::TotalF64 { DType::F64 } else { self.dtype() }
    }

    /// `d`, or the columns of a list's product.
    pub fn size(&self) -> usize {
        self.float(if self.source == Source::List { self.length() - 1 } else { FACTORS }).axis(1)
    }

    pub fn chains(&self) -> usize {
        self.batch.iter().product()
    }

    /// The factors that the source holds for a chain.
    pub fn stored_length(&self) -> usize {
        match (self.source, &self.indices) {
            (Source::List, _) => self.floats.len(),
            (_, Some(indices)) => indices.axis(1),
            (Source::Markov, _) => self.float(WEIGHTS).axis(2),
            _ => self.float(FACTORS).axis(3),
        }
    }

    /// `n`.
    pub fn length(&self) -> usize {
        match (self.ask, self.power) {
            (Ask::Affine, _) => self.float(BIAS).axis(2),
            (_, Some(power)) => power as usize,
            _ => self.stored_length(),
        }
    }

    /// The length of one chain.
    pub fn used(&self, chain: usize) -> usize {
        let own = |lengths: &Array| lengths.values[lengths.block(0, &self.batch, chain).start];
        self.lengths.as_ref().map_or(self.length(), |lengths| own(lengths) as usize)
    }

    /// Whether one chain takes the factor at a position.
    pub fn keeps(&self, chain: usize, position: usize) -> bool {
        let kept = |mask: &Array| mask.values[mask.block(1, &self.batch, chain)][position] == 1.0;
        position < self.used(chain) && self.mask.as_ref().is_none_or(kept)
    }

    /// The position that a step visits, and equally the step that visits a position.
    pub fn position(&self, step: usize) -> usize {
        if self.is_backwards() { self.length() - 1 - step } else { step }
    }

    /// Whether a loop meets the last factor first. Suffixes grow from the far end.
    pub fn is_backwards(&self) -> bool {
        self.reversed != (self.ask == Ask::Suffixes)
    }

    /// Whether each factor that a loop meets multiplies on the left.
    pub fn is_transposed(&self) -> bool {
        (self.side == Side::Left) != (self.ask == Ask::Suffixes)
    }

    /// Takes entries from the order in which a loop holds them to the result's, or back.
    pub fn orient<T: Copy>(&self, entries: Vec<T>) -> Vec<T> {
        let size = self.size();
        if self.ask.has_start() || self.ask.view().width(size) == 1 || !self.is_transposed() {
            return entries;
        }
        let mirror = |at: usize| at - at % (size * size) + at % size * size + at / size % size;
        (0..entries.len()).map(|at| entries[mirror(at)]).collect()
    }

    /// The axes of a float argument that are not batch axes.
    pub fn own_axes(&self, argument: usize) -> usize {
        match (self.source, argument % IMAGINARY) {
            (Source::List, _) | (Source::Markov, FACTORS) => 2,
            (_, argument) => [3, 2, 1, 2, 1][argument],
        }
    }

    /// How many chains share each entry of a float argument.
    pub fn sharers(&self, argument: usize) -> usize {
        let array = self.float(argument);
        let own = array.block(self.own_axes(argument), &self.batch, 0).len();
        self.chains() / (array.values.len() / own)
    }

    /// A Markov chain whose factor 0 serves every step never meets its transition, which may then
    /// get no gradient in place of zeros.
    pub fn drops_transition(&self) -> bool {
        self.source == Source::Markov && !self.continuing && self.stored_length() != self.length()
    }

    pub fn result_shape(&self) -> Vec<usize> {
        let (size, mut shape) = (self.size(), self.batch.clone());
        let width = match self.ask {
            Ask::TotalF64 => return vec![self.chains()],
            Ask::Total | Ask::BestPath => 1,
            ask => ask.view().width(size),
        };
        shape.extend(self.ask.has_steps().then_some(self.length()));
        match (self.ask.has_start(), self.side) {
            (true, _) => shape.push(width),
            (false, Side::Right) => shape.extend([self.float(FACTORS).axis(2), width]),
            (false, Side::Left) => shape.extend([width, size]),
        }
        shape
    }

    /// Balanced checkpointing differs only where a memory-bound op feeds the chain, so it gets one.
    pub fn under(self, checkpointing: Checkpointing) -> Self {
        let feed = if checkpointing == Checkpointing::None { Feed::Direct } else { Feed::Negated };
        Self { checkpointing, feeds: [feed; 2], ..self }
    }

    /// The case with gradients wanted for the chosen arguments alone.
    pub fn tracking(&self, chosen: impl Fn(usize) -> bool) -> Self {
        Self { tracked: (0..self.floats.len()).map(chosen).collect(), ..self.clone() }
    }

    /// The case with one argument replaced by ones of another shape.
    pub fn reshaped(mut self, argument: usize, shape: &[usize]) -> Self {
        self.floats[argument] = Some(Array::filled(shape, 1.0, DType::F32));
        self
    }

    /// The case with a length for each chain of one batch axis.
    pub fn with_lengths(self, lengths: &[i32]) -> Self {
        Self { lengths: Some(Array::ints(&[lengths.len()], lengths)), ..self }
    }
}
