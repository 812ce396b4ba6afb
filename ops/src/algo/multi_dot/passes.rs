//! The forward and the backward pass over a bracketing, in any arithmetic.

use super::Bracketing;
use crate::kernels::gemm::{Layout, Pairing};
use crate::spec::Error;

/// A batch of matrices whose rows may carry exponents.
#[derive(Debug, Clone)]
pub struct Matrices<S> {
    /// The values and the exponents.
    pub storage: S,
    /// Where each entry lies in them.
    pub layout: Layout,
}

impl<S: Clone> Matrices<S> {
    fn transposed(&self) -> Self {
        Self { storage: self.storage.clone(), layout: self.layout.clone().transposed() }
    }
}

/// Holds a list of factors, and multiplies matrices.
pub trait Arithmetic {
    /// Values and their exponents, cheap to clone.
    type Storage: Clone;

    /// The factor at a position.
    fn factor(&self, at: usize) -> Matrices<Self::Storage>;

    /// The product, dense, with an exponent for each row. The rows need not be normalised.
    fn multiply(
        &self,
        operands: [&Self::Storage; 2],
        pairing: &Pairing,
    ) -> Result<Self::Storage, Error>;
}

/// `left · right`, summed over the batch axes that `batch` lacks.
pub fn times<A: Arithmetic>(
    arithmetic: &A,
    [left, right]: [&Matrices<A::Storage>; 2],
    batch: &[usize],
) -> Result<Matrices<A::Storage>, Error> {
    let pairing = Pairing::new(&left.layout, &right.layout, batch);
    let storage = arithmetic.multiply([&left.storage, &right.storage], &pairing)?;
    Ok(Matrices { storage, layout: Layout::dense(&pairing.shape) })
}

impl Bracketing {
    /// Joins what `factor` gives for each position into one. `join` also gets its product's batch
    /// axes. Nothing is made before it is needed, or kept after.
    pub fn fold<T, E>(
        &self,
        factor: impl Fn(usize) -> T,
        join: impl Fn(T, T, &[usize]) -> Result<T, E>,
    ) -> Result<T, E> {
        // The products come depth first, so those that are waiting form a stack.
        let mut waiting = Vec::new();
        for (node, [left, right]) in self.products() {
            let [right, left] = [right, left].map(|operand| match operand < self.factors() {
                true => factor(operand),
                false => waiting.pop().expect("an operand comes before its product"),
            });
            waiting.push(join(left, right, self.batch(node))?);
        }
        Ok(waiting.pop().unwrap_or_else(|| factor(0)))
    }

    /// The product of all the factors.
    pub fn product<A: Arithmetic>(&self, arithmetic: &A) -> Result<Matrices<A::Storage>, Error> {
        self.fold(
            |at| arithmetic.factor(at),
            |left, right, batch| times(arithmetic, [&left, &right], batch),
        )
    }

    /// What `finish` makes of the gradient of each `wanted` factor, given that of the product. The
    /// products that this takes are computed again, and the gradients on the way carry exponents too.
    pub fn gradients<A: Arithmetic, T>(
        &self,
        arithmetic: &A,
        upstream: Matrices<A::Storage>,
        wanted: &[bool],
        finish: impl Fn(Matrices<A::Storage>) -> Result<T, Error>,
    ) -> Result<Vec<Option<T>>, Error> {
        assert_eq!(wanted.len(), self.factors());
        let mut wanted = wanted.to_vec();
        for (_, [left, right]) in self.products() {
            wanted.push(wanted[left] || wanted[right]);
        }
        let mut values = self.operands(arithmetic, &wanted)?;

        let mut gradients = vec![None; self.shapes.len() - 1];
        gradients.push(Some(upstream));
        for (node, [left, right]) in self.products().rev() {
            let Some(whole) = gradients[node].take() else { continue };
            let mut transposed = |node: usize| match values[node].take() {
                Some(product) => product.transposed(),
                None => arithmetic.factor(node).transposed(),
            };
            if wanted[left] {
                let operands = [&whole, &transposed(right)];
                gradients[left] = Some(times(arithmetic, operands, self.batch(left))?);
            }
            if wanted[right] {
                let operands = [&transposed(left), &whole];
                gradients[right] = Some(times(arithmetic, operands, self.batch(right))?);
            }
        }
        gradients.truncate(self.factors());
        gradients.into_iter().map(|gradient| gradient.map(&finish).transpose()).collect()
    }

    /// The value of each product whose partner's gradient is wanted.
    fn operands<A: Arithmetic>(
        &self,
        arithmetic: &A,
        wanted: &[bool],
    ) -> Result<Vec<Option<Matrices<A::Storage>>>, Error> {
        let mut needed = vec![false; self.shapes.len()];
        for (node, [left, right]) in self.products().rev() {
            needed[left] = needed[node] || wanted[right];
            needed[right] = needed[node] || wanted[left];
        }
        let mut values = vec![None; self.shapes.len()];
        for (node, [left, right]) in self.products().filter(|&(node, _)| needed[node]) {
            let [left, right] = [(left, right), (right, left)].map(|(operand, partner)| {
                let slot: &mut Option<_> = &mut values[operand];
                let value = if wanted[partner] { slot.clone() } else { slot.take() };
                value.unwrap_or_else(|| arithmetic.factor(operand))
            });
            values[node] = Some(times(arithmetic, [&left, &right], self.batch(node))?);
        }
        Ok(values)
    }
}
