//! One call of the builder, and one backward pass, as plain data.

use super::{Array, View};
use crate::support::{DType, Side};

/// Something for each float argument.
pub type Floats<T> = [T; 5];

/// The stack, the table or the transition.
pub const FACTORS: usize = 0;
pub const WEIGHTS: usize = 1;
pub const START: usize = 2;
pub const BIAS: usize = 3;
pub const END: usize = 4;
pub const NAMES: Floats<&str> = ["factors", "weights", "start", "bias", "end"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Semiring {
    Real,
    Log,
    MaxPlus,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Stack,
    Table,
    Markov,
}

/// The result that is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    Product,
    Prefixes,
    Suffixes,
    Apply,
    States,
    Affine,
    ScaledProduct(View),
    ScaledApply(View),
    Total,
    TotalF64,
    Marginals,
    BestPath,
}

impl Ask {
    pub fn has_start(self) -> bool {
        matches!(self, Self::Apply | Self::States | Self::Affine | Self::ScaledApply(_))
            || self.has_end()
    }

    pub fn has_end(self) -> bool {
        matches!(self, Self::Total | Self::TotalF64 | Self::Marginals | Self::BestPath)
    }

    pub fn has_gradients(self) -> bool {
        !matches!(self, Self::TotalF64 | Self::Marginals)
    }

    pub fn has_steps(self) -> bool {
        matches!(
            self,
            Self::Prefixes | Self::Suffixes | Self::States | Self::Affine | Self::Marginals
        )
    }

    pub fn is_scaled(self) -> bool {
        matches!(self, Self::ScaledProduct(_) | Self::ScaledApply(_))
    }

    pub fn view(self) -> View {
        match self {
            Self::ScaledProduct(view) | Self::ScaledApply(view) => view,
            _ => View::Tensor,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checkpointing {
    None,
    Balanced,
}

/// The memory-bound op, if any, between each leaf and its argument. Each is exact and undoes itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Direct,
    /// A multiplication by −1.
    Negated,
    /// A view with the last two axes swapped.
    Transposed,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub semiring: Semiring,
    pub ask: Ask,
    pub side: Side,
    pub reversed: bool,
    pub checked: bool,
    /// The result's batch axes: at most two, and for a scaled result exactly two, or one for a
    /// complex product.
    pub batch: Vec<usize>,
    pub floats: Floats<Option<Array>>,
    pub indices: Option<Array>,
    pub lengths: Option<Array>,
    /// The gradient of the loss by the result.
    pub upstream: Array,
    pub tracked: Floats<bool>,
    /// Two arguments that are one tensor.
    pub twins: Option<[usize; 2]>,
    pub checkpointing: Checkpointing,
    pub feed: Feed,
    /// Whether a scaled result is viewed at its common scale.
    pub common_scale: bool,
    /// Makes the chain complex. Only its floats, upstream, tracking and feed count.
    pub imaginary: Option<Box<Case>>,
}

impl Case {
    /// The case, and its imaginary part if it has one.
    pub fn parts(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.imaginary.as_deref()).collect()
    }

    pub fn float(&self, argument: usize) -> &Array {
        self.floats[argument].as_ref().expect("the case has this argument")
    }

    pub fn float_mut(&mut self, argument: usize) -> &mut Array {
        self.floats[argument].as_mut().expect("the case has this argument")
    }

    pub fn source(&self) -> Source {
        match (&self.indices, &self.floats[WEIGHTS]) {
            (Some(_), _) => Source::Table,
            (_, Some(_)) => Source::Markov,
            _ => Source::Stack,
        }
    }

    pub fn dtype(&self) -> DType {
        self.float(FACTORS).dtype
    }

    pub fn size(&self) -> usize {
        self.float(FACTORS).axis(1)
    }

    pub fn chains(&self) -> usize {
        self.batch.iter().product()
    }

    /// The factors that the source holds for a chain.
    pub fn stored_length(&self) -> usize {
        match (&self.indices, &self.floats[WEIGHTS]) {
            (Some(indices), _) => indices.axis(1),
            (_, Some(weights)) => weights.axis(2),
            _ => self.float(FACTORS).axis(3),
        }
    }

    /// `n`.
    pub fn length(&self) -> usize {
        self.floats[BIAS].as_ref().map_or(self.stored_length(), |bias| bias.axis(2))
    }

    /// The length of one chain.
    pub fn used(&self, chain: usize) -> usize {
        let own = |lengths: &Array| lengths.values[lengths.block(0, &self.batch, chain).start];
        self.lengths.as_ref().map_or(self.length(), |lengths| own(lengths) as usize)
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

    /// The axes of a float argument that are not batch axes.
    pub fn own_axes(&self, argument: usize) -> usize {
        [if self.source() == Source::Markov { 2 } else { 3 }, 2, 1, 2, 1][argument]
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
        self.source() == Source::Markov && self.stored_length() != self.length()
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
            (false, Side::Right) => shape.extend([size, width]),
            (false, Side::Left) => shape.extend([width, size]),
        }
        shape
    }

    /// Balanced checkpointing differs only where a memory-bound op feeds the chain, so it gets one.
    pub fn under(self, checkpointing: Checkpointing) -> Self {
        let feed = if checkpointing == Checkpointing::None { Feed::Direct } else { Feed::Negated };
        let imaginary = self.imaginary.map(|part| Box::new(part.under(checkpointing)));
        Self { checkpointing, feed, imaginary, ..self }
    }
}
