//! One call of the builder, and one backward pass, as plain data.

use super::{Array, View};
use crate::support::{DType, Side};

/// Something for each float argument.
pub type Floats<T> = [T; 4];

/// The stack, the table or the transition.
pub const FACTORS: usize = 0;
pub const WEIGHTS: usize = 1;
pub const START: usize = 2;
pub const BIAS: usize = 3;
pub const NAMES: Floats<&str> = ["factors", "weights", "start", "bias"];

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
}

impl Ask {
    pub fn has_start(self) -> bool {
        matches!(self, Self::Apply | Self::States | Self::Affine | Self::ScaledApply(_))
    }

    pub fn has_steps(self) -> bool {
        matches!(self, Self::Prefixes | Self::Suffixes | Self::States | Self::Affine)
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
    pub ask: Ask,
    pub side: Side,
    pub reversed: bool,
    pub checked: bool,
    /// The result's batch axes: at most two, and for a scaled result exactly two.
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
}

impl Case {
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

    /// The axes of a float argument that are not batch axes.
    pub fn own_axes(&self, argument: usize) -> usize {
        [if self.source() == Source::Markov { 2 } else { 3 }, 2, 1, 2][argument]
    }

    /// A Markov chain whose factor 0 serves every step never meets its transition, which may then
    /// get no gradient in place of zeros.
    pub fn drops_transition(&self) -> bool {
        self.source() == Source::Markov && self.stored_length() != self.length()
    }

    pub fn result_shape(&self) -> Vec<usize> {
        let (size, mut shape) = (self.size(), self.batch.clone());
        let width = self.ask.view().width(size);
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
        Self { checkpointing, feed, ..self }
    }
}
