//! The names of the chain op's gradients.

/// Something for each float argument of a [`ChainSpec`](super::ChainSpec): its gradient, say, or
/// whether that is wanted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Grads<T> {
    /// For [`Factors::matrices`](super::Factors::matrices).
    pub matrices: T,
    /// For the imaginary parts of complex factors.
    pub imaginary: T,
    /// For a Markov chain's weights.
    pub weights: T,
    /// For the start.
    pub start: T,
    /// For the bias.
    pub bias: T,
    /// For the end.
    pub end: T,
}

impl<T> Grads<T> {
    /// Applies `change` to each field, in the order in which they are declared.
    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Grads<U> {
        Grads {
            matrices: change(self.matrices),
            imaginary: change(self.imaginary),
            weights: change(self.weights),
            start: change(self.start),
            bias: change(self.bias),
            end: change(self.end),
        }
    }

    /// Borrows each field mutably.
    pub fn as_mut(&mut self) -> Grads<&mut T> {
        let Self { matrices, imaginary, weights, start, bias, end } = self;
        Grads { matrices, imaginary, weights, start, bias, end }
    }

    /// Pairs each field with the field of the same name in `other`.
    pub fn zip<U>(self, other: Grads<U>) -> Grads<(T, U)> {
        let mut others = other.into_iter();
        self.map(|own| (own, others.next().expect("both have the same fields")))
    }
}

impl<T> IntoIterator for Grads<T> {
    type Item = T;
    type IntoIter = std::array::IntoIter<T, 6>;

    fn into_iter(self) -> Self::IntoIter {
        [self.matrices, self.imaginary, self.weights, self.start, self.bias, self.end].into_iter()
    }
}
