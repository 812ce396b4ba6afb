//! The order in which a list of factors is multiplied.

use super::splits::{self, Splits};
use crate::spec::count;

/// A binary tree, kept flat so that nothing recurses over it. Its nodes are the factors, and then the
/// products, each after its two operands.
#[derive(Debug, Clone)]
pub struct Bracketing {
    /// Of each node.
    pub(super) shapes: Vec<Vec<usize>>,
    /// The operands of each product.
    pub(super) pairs: Vec<[usize; 2]>,
}

impl Bracketing {
    /// The most factors whose bracketing is sure to be the cheapest.
    pub const EXACT: usize = 128;

    /// Brackets one or more factors that are not empty, whose shapes have one rank and meet, and
    /// whose batch axes broadcast.
    pub fn new(shapes: &[Vec<usize>]) -> Self {
        if shapes.len() > Self::EXACT {
            return Self::near(shapes);
        }
        let (sides, batches) = sides_and_batches(shapes);
        Self::of(shapes, &splits::exact(&sides, &batches))
    }

    /// The better of two: one that ignores the batches, and one that first multiplies out each run
    /// of factors with the same batch axes.
    pub(crate) fn near(shapes: &[Vec<usize>]) -> Self {
        let ((sides, batches), end) = (sides_and_batches(shapes), shapes.len());
        let is_bound = |&at: &usize| at == 0 || at == end || batches[at - 1] != batches[at];
        let runs: Vec<_> = (0..=end).filter(is_bound).collect();
        let [blind, by_runs] =
            [&[0, end], &runs[..]].map(|bounds| Self::of(shapes, &splits::near(&sides, bounds)));
        if by_runs.cost() < blind.cost() { by_runs } else { blind }
    }

    fn of(factors: &[Vec<usize>], splits: &Splits) -> Self {
        let (mut shapes, mut pairs) = (factors.to_vec(), Vec::new());
        // A stretch is visited twice: to queue its halves, and to join their nodes.
        let (mut pending, mut nodes) = (vec![(0, factors.len(), false)], Vec::new());
        while let Some((i, k, ready)) = pending.pop() {
            if k == i + 1 {
                nodes.push(i);
            } else if ready {
                let (right, left) = nodes.pop().zip(nodes.pop()).expect("both halves have nodes");
                nodes.push(shapes.len());
                shapes.push(product_shape(&shapes[left], &shapes[right]));
                pairs.push([left, right]);
            } else {
                let j = splits[&(i, k)];
                pending.extend([(i, k, true), (j, k, false), (i, j, false)]);
            }
        }
        Self { shapes, pairs }
    }

    /// The shapes of the factors, and then of every product. The result's is the last.
    pub fn shapes(&self) -> &[Vec<usize>] {
        &self.shapes
    }

    /// The result's shape.
    pub fn shape(&self) -> &[usize] {
        &self.shapes[self.shapes.len() - 1]
    }

    /// The number of factors.
    pub(crate) fn factors(&self) -> usize {
        self.pairs.len() + 1
    }

    /// The multiplications of numbers in all the products.
    pub(crate) fn cost(&self) -> u128 {
        self.costs().fold(0, u128::saturating_add)
    }

    /// Those of each product. Neither it nor an operand has more entries than that.
    pub(super) fn costs(&self) -> impl Iterator<Item = u128> {
        self.products().map(|(node, [left, _])| {
            let terms = self.shapes[left][self.shapes[left].len() - 1];
            count(&self.shapes[node]).saturating_mul(terms as u128)
        })
    }

    /// Each product's node and operands, in the order to compute them.
    pub(super) fn products(&self) -> impl DoubleEndedIterator<Item = (usize, [usize; 2])> {
        (self.factors()..self.shapes.len()).zip(self.pairs.iter().copied())
    }

    /// A node's batch axes.
    pub(super) fn batch(&self, node: usize) -> &[usize] {
        &self.shapes[node][..self.shapes[node].len() - 2]
    }
}

fn sides_and_batches(shapes: &[Vec<usize>]) -> (Vec<usize>, Vec<&[usize]>) {
    let axes = shapes[0].len() - 2;
    let columns = shapes.iter().map(|shape| shape[axes + 1]);
    let sides = [shapes[0][axes]].into_iter().chain(columns).collect();
    (sides, shapes.iter().map(|shape| &shape[..axes]).collect())
}

fn product_shape(left: &[usize], right: &[usize]) -> Vec<usize> {
    let axes = left.len() - 2;
    let batch = (0..axes).map(|axis| left[axis].max(right[axis]));
    batch.chain([left[axes], right[axes + 1]]).collect()
}
