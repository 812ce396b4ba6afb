//! A caller's tensors, checked against their buffers and broadcast to one batch.

use cubecl::ir::ElemType;
use cubecl::server::Handle;

use crate::{Problem, Scalar, Table};

/// A strided tensor on a device. Strides count elements.
#[derive(Debug, Clone)]
pub struct View<T> {
    pub(super) handle: Handle,
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<usize>,
    pub(super) elem: T,
}

impl<T: Copy + Into<ElemType>> View<T> {
    /// Describes a tensor.
    ///
    /// # Panics
    ///
    /// If it reaches past its buffer. Every launch's safety rests on this check.
    pub fn new(handle: Handle, shape: &[usize], strides: &[usize], elem: T) -> Self {
        assert_eq!(shape.len(), strides.len());
        // An axis of one may carry any stride.
        let strides = shape.iter().zip(strides).map(|(&len, &step)| if len > 1 { step } else { 0 });
        let view = Self { handle, shape: shape.to_vec(), strides: strides.collect(), elem };
        assert!(view.extent() <= view.capacity(), "a tensor reaches past its buffer");
        view
    }

    /// A row-major tensor with no gaps.
    pub fn dense(handle: Handle, shape: &[usize], elem: T) -> Self {
        let strides: Vec<_> =
            (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        Self::new(handle, shape, &strides, elem)
    }

    /// The same tensor with its last two axes exchanged.
    pub fn transposed(mut self) -> Self {
        let rank = self.shape.len();
        self.shape.swap(rank - 2, rank - 1);
        self.strides.swap(rank - 2, rank - 1);
        self
    }

    /// One past the offset of the last element.
    pub(super) fn extent(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        let reach = |(len, stride): (&usize, &usize)| (len - 1).saturating_mul(*stride);
        self.shape.iter().zip(&self.strides).map(reach).fold(1, usize::saturating_add)
    }

    /// The elements that the buffer holds.
    pub(super) fn capacity(&self) -> usize {
        self.handle.size_in_used() as usize / self.elem.into().size()
    }

    /// The `n`th axis from the right, from 1, as a length and a stride.
    pub(super) fn axis(&self, n: usize) -> (usize, usize) {
        (self.shape[self.shape.len() - n], self.strides[self.shape.len() - n])
    }

    /// The axes before the last `inner`, broadcast to `batch`.
    pub(super) fn batch_axes(&self, inner: usize, batch: &[usize]) -> Axes {
        let own = self.strides[..self.strides.len() - inner].iter().rev().copied();
        Axes::new(batch.iter().rev().copied().zip(own.chain(std::iter::repeat(0))))
    }
}

/// Lengths and strides, innermost first, merged where they can be. Never empty.
#[derive(Debug, Clone)]
pub(super) struct Axes(pub Vec<(usize, usize)>);

impl Axes {
    pub fn new(axes: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut merged: Vec<(usize, usize)> = Vec::new();
        for (len, stride) in axes.into_iter().filter(|&(len, _)| len != 1) {
            match merged.last_mut() {
                Some((inner, step)) if *inner * *step == stride => *inner *= len,
                _ => merged.push((len, stride)),
            }
        }
        Self(if merged.is_empty() { vec![(1, 0)] } else { merged })
    }
}

/// A batch of chains: a stack `[..b, n, d, d]`, or a table `[..b, k, d, d]` and indices `[..b, n]`.
#[derive(Debug, Clone)]
pub struct Chains {
    pub(super) factors: View<Scalar>,
    pub(super) indices: Option<View<ElemType>>,
    pub(super) batch: Vec<usize>,
}

impl Chains {
    /// The most matrices in a table.
    pub const MOST_ENTRIES: usize = 1 << 31;

    /// Describes the chains. `batch` is what the arguments' batch axes broadcast to.
    ///
    /// # Panics
    ///
    /// If an argument is empty, a shape is not as above, or the axes do not broadcast to `batch`.
    pub fn new(factors: View<Scalar>, indices: Option<View<ElemType>>, batch: &[usize]) -> Self {
        let fits = |shape: &[usize], inner: usize| {
            let own = &shape[..shape.len() - inner];
            let mut pairs = own.iter().rev().zip(batch.iter().rev());
            !shape.contains(&0) && own.len() <= batch.len() && pairs.all(|(a, b)| *a == 1 || a == b)
        };
        assert!(fits(&factors.shape, 3) && factors.axis(1).0 == factors.axis(2).0);
        if let Some(indices) = &indices {
            assert!(fits(&indices.shape, 1) && factors.axis(3).0 <= Self::MOST_ENTRIES);
        }
        Self { factors, indices, batch: batch.to_vec() }
    }

    /// The table's batch axes, with 1 for each along which it only repeats.
    pub(super) fn distinct_tables(&self) -> Vec<usize> {
        let axes = self.factors.shape.iter().zip(&self.factors.strides);
        let distinct = axes.map(|(&len, &stride)| if stride == 0 { 1 } else { len });
        distinct.take(self.factors.shape.len() - 3).collect()
    }

    /// What the planner needs to know of them.
    pub fn problem(&self) -> Problem {
        let entries = self.factors.axis(3).0;
        let table = Table { entries, count: self.distinct_tables().iter().product() };
        Problem {
            size: self.factors.axis(1).0,
            chains: self.batch.iter().product(),
            length: self.indices.as_ref().map_or(entries, |indices| indices.axis(1).0),
            scalar: self.factors.elem.accumulator(),
            table: self.indices.as_ref().map(|_| table),
        }
    }
}
