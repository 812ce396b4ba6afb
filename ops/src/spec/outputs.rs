//! The results of a product, and the gradient by one of them.

/// What an op returns, or something about each of its results.
#[derive(Debug, Clone)]
pub struct Outputs<F, I = F> {
    /// The states that were asked for, or their products with the end.
    pub values: F,
    /// For a scaled result: `i32`s in [`exponent`](crate::exponent)'s form, a pair in place of each
    /// row. To a gradient, a zero row's exponent is 0.
    pub exponents: Option<I>,
    /// For a scaled result in real arithmetic: the same numbers, none of which shares an exponent.
    pub entries: Option<Entries<F, I>>,
    /// For a best path: the first state and the one after each position, as `[..b, 1 + n]` `i32`s.
    pub path: Option<I>,
}

/// A scaled result entry by entry, which keeps what lies too far below its row's largest.
///
/// The rows, the mantissas and the plain values are three results, and not one, because a gradient
/// comes back in the result's own scale, where it must be in range too.
#[derive(Debug, Clone)]
pub struct Entries<F, I = F> {
    /// Each is zero, not finite, or of a magnitude in `[0.5, 1)`.
    pub mantissas: F,
    /// A pair in place of each entry, in [`exponent`](crate::exponent)'s form. A zero has the
    /// exponent of a zero row, which to a gradient is 0. What is not finite has 0.
    pub exponents: I,
    /// The true values, in the mantissas' type. They may overflow or underflow.
    pub plain: F,
}

/// The gradient by one result.
#[derive(Debug, Clone)]
pub struct Upstream<F, I = F> {
    /// It has the shape and the type of that result.
    pub values: F,
    /// Which result it is.
    pub scale: Scale<I>,
}

/// What a result's numbers are multiplied by to give the true values.
#[derive(Debug, Clone)]
pub enum Scale<I> {
    /// Nothing: they are the true values.
    Plain,
    /// Two to the [`Outputs::exponents`].
    Rows(I),
    /// Two to the [`Entries::exponents`].
    Entries(I),
}

impl Outputs<Vec<usize>> {
    /// The shapes of a scaled real result whose values have `shape`.
    pub fn scaled_shapes(shape: Vec<usize>) -> Self {
        let pairs = |axes: &[usize]| [axes, &[2]].concat();
        let entries =
            Entries { mantissas: shape.clone(), exponents: pairs(&shape), plain: shape.clone() };
        let exponents = Some(pairs(&shape[..shape.len() - 1]));
        Self { values: shape, exponents, entries: Some(entries), path: None }
    }
}

impl<F, I> Outputs<F, I> {
    /// A result that has only true values.
    pub fn plain(values: F) -> Self {
        Self { values, exponents: None, entries: None, path: None }
    }

    /// Converts each of the results' tensors. `float` sees the values, the entries' mantissas and
    /// their plain values, in that order; `int` sees the rows' exponents, the entries' and the
    /// path.
    pub fn map<G, J>(
        self,
        mut float: impl FnMut(F) -> G,
        mut int: impl FnMut(I) -> J,
    ) -> Outputs<G, J> {
        let (values, exponents) = (float(self.values), self.exponents.map(&mut int));
        let entries = self.entries.map(|Entries { mantissas, exponents, plain }| Entries {
            mantissas: float(mantissas),
            exponents: int(exponents),
            plain: float(plain),
        });
        Outputs { values, exponents, entries, path: self.path.map(int) }
    }

    /// The floats and the integers, each in the order of [`map`](Self::map).
    pub fn into_lists(self) -> (Vec<F>, Vec<I>) {
        let (mut floats, mut ints) = (Vec::new(), Vec::new());
        self.map(|float| floats.push(float), |int| ints.push(int));
        (floats, ints)
    }
}

impl<F, I> Upstream<F, I> {
    /// Borrows the gradient's tensors.
    pub fn as_ref(&self) -> Upstream<&F, &I> {
        let scale = match &self.scale {
            Scale::Plain => Scale::Plain,
            Scale::Rows(exponents) => Scale::Rows(exponents),
            Scale::Entries(exponents) => Scale::Entries(exponents),
        };
        Upstream { values: &self.values, scale }
    }

    /// Converts the gradient's values by `float`, and any exponents by `int`.
    pub fn map<G, J>(self, float: impl FnOnce(F) -> G, int: impl FnOnce(I) -> J) -> Upstream<G, J> {
        let scale = match self.scale {
            Scale::Plain => Scale::Plain,
            Scale::Rows(exponents) => Scale::Rows(int(exponents)),
            Scale::Entries(exponents) => Scale::Entries(int(exponents)),
        };
        Upstream { values: float(self.values), scale }
    }
}
