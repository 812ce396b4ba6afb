//! The factors and the biases that a pass reads, and the widest way to read them.

use super::prelude::*;

/// A whole factor is read in vectors at strides up to this, which covers dense and padded rows.
const SMALL_STRIDE: usize = 16;

/// A pass over some factors, on a device.
pub struct Input<'a, R: Runtime> {
    pub gpu: &'a Gpu<R>,
    pub pass: Pass,
    pub factors: &'a Operand,
}

impl<R: Runtime> Input<'_, R> {
    /// Makes room for a launch that takes `rows` rows through each run, in `loops` iterations a step.
    pub fn spend(&self, rows: usize, semiring: Semiring, loops: usize) {
        let Pass { chains, steps, run, scalar } = self.pass;
        let step = Step::new([rows, self.factors.size()], scalar, semiring);
        self.gpu.spend(chains * steps, step, run.min(steps) * loops);
    }
}

/// The factors of a pass.
#[derive(Debug, Clone)]
pub struct Operand {
    /// `[..b, n or k, d, d]`, with no gaps if there are exponents.
    pub values: Window<Scalar>,
    /// The imaginary parts, at the same strides, and whether they are negated.
    pub imaginary: Option<(View<Scalar>, bool)>,
    /// One for each row of `values`.
    pub exponents: Option<Handle>,
    /// `[chains, steps]`.
    pub codes: Option<Handle>,
    /// What a code may name besides a stored matrix.
    pub diagonals: Diagonals,
    /// Any room that is kept for the values' split form, which tensor cores read.
    pub split_room: Option<Handle>,
    /// The marks of the chains that the factors belong to.
    pub marks: Marks,
}

/// The diagonal matrices among a pass's steps.
#[derive(Debug, Clone)]
pub enum Diagonals {
    None,
    /// The identity stands past a chain's length.
    Identity,
    /// A Markov chain's weights, and which of each factor's two steps they are.
    Weights(Window<Scalar>, usize),
    /// Each stored matrix's exponents are a step of their own.
    Exponents,
}

/// How a kernel reads an [`Operand`]: in vectors of what width, and on what assumptions.
#[derive(Debug, Clone, Copy)]
pub struct Access {
    pub width: usize,
    pub layout: SourceLayout,
}

impl Operand {
    /// The scaled matrices of `chains` chains, as the factors of another pass.
    pub fn of_products(products: States, chains: usize, marks: &Marks) -> Self {
        let States { buffer, per_chain, size, .. } = products;
        let RowBuffer { values, scalar, exponents } = buffer;
        let view = View::dense(values, &[chains, per_chain, size, size], scalar);
        let values = Window::new(&view, &[chains], 0, (0, 1));
        let (diagonals, marks) = (Diagonals::None, marks.clone());
        Self { values, imaginary: None, exponents, codes: None, diagonals, split_room: None, marks }
    }

    pub fn size(&self) -> usize {
        self.values.view.axis(1).0 << usize::from(self.imaginary.is_some())
    }

    /// The type that the factors are stored in.
    pub fn scalar(&self) -> Scalar {
        self.values.view.elem
    }

    pub fn weights(&self) -> Option<&Window<Scalar>> {
        if let Diagonals::Weights(weights, _) = &self.diagonals { Some(weights) } else { None }
    }

    /// The buffers of floats, each with the size of its items.
    pub fn items(&self) -> impl Iterator<Item = (&Handle, usize)> {
        let windows = [&self.values].into_iter().chain(self.weights());
        let imaginary = self.imaginary.iter().map(|(view, _)| view);
        windows.map(|window| &window.view).chain(imaginary).map(View::items)
    }

    /// For a kernel that reads each factor row by row.
    pub fn by_row(&self) -> Access {
        let [(size, column), (_, row)] = [1, 2].map(|n| self.values.view.axis(n));
        let whole_vectors = size % 4 == 0 || self.imaginary.is_none();
        let vectors = self.is_aligned() && column == 1 && row % 4 == 0 && whole_vectors;
        self.access(vectors, None, !vectors && row < column)
    }

    /// For a kernel that reads each factor at once, at any small strides.
    pub fn by_factor(&self) -> Access {
        let [(size, column), (_, row)] = [1, 2].map(|n| self.values.view.axis(n));
        let vectors = self.is_aligned() && size > 1 && row.max(column) <= SMALL_STRIDE;
        self.access(vectors, vectors.then_some((row, column)), false)
    }

    /// For a kernel that reads one entry at a time.
    pub fn by_entry(&self) -> Access {
        self.access(false, None, false)
    }

    /// Whether each factor starts a vector of four, and the last vector lies within its buffer.
    fn is_aligned(&self) -> bool {
        let view = &self.values.view;
        let mut parts = [view].into_iter().chain(self.imaginary.as_ref().map(|(view, _)| view));
        view.axis(3).1.is_multiple_of(4)
            && self.values.batch.0.iter().all(|(_, stride)| stride % 4 == 0)
            && parts.all(|view| view.extent().next_multiple_of(4) <= view.capacity())
    }

    fn access(&self, vectors: bool, strides: Option<(usize, usize)>, by_column: bool) -> Access {
        let layout = SourceLayout {
            size: self.size(),
            conjugated: self.imaginary.as_ref().map(|&(_, conjugated)| conjugated),
            coded: self.codes.is_some(),
            sparse: !matches!(self.diagonals, Diagonals::None),
            scaled: self.exponents.is_some(),
            exponent_steps: matches!(self.diagonals, Diagonals::Exponents),
            strides,
            packed: false,
            by_column,
        };
        Access { width: if vectors { 4 } else { 1 }, layout }
    }
}

/// What a pass adds after each factor, as the caller has it.
#[derive(Debug, Clone)]
pub struct BiasRows {
    pub rows: Window<Scalar>,
    /// Powers of two that multiply the rows. Only a repair takes them.
    pub scales: Option<Scales>,
    pub steps_per_factor: usize,
    /// The steps that the rows reach. Later ones add nothing.
    pub filled: usize,
    /// Whether a step past its chain's length adds nothing.
    pub ragged: bool,
}
