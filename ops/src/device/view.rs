//! A caller's tensor, checked against its buffer.

use cubecl::ir::ElemType;
use cubecl::server::Handle;

/// A strided tensor on a device. Strides count elements.
#[derive(Debug, Clone)]
pub struct View<T> {
    pub(crate) handle: Handle,
    pub(crate) shape: Vec<usize>,
    pub(crate) strides: Vec<usize>,
    pub(crate) elem: T,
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

    /// Exchanges the tensor's last two axes.
    pub(crate) fn transposed(mut self) -> Self {
        let rank = self.shape.len();
        self.shape.swap(rank - 2, rank - 1);
        self.strides.swap(rank - 2, rank - 1);
        self
    }

    /// Gives the tensor an axis of one before its last `inner`.
    pub(crate) fn widened(mut self, inner: usize) -> Self {
        let at = self.shape.len() - inner;
        self.shape.insert(at, 1);
        self.strides.insert(at, 0);
        self
    }

    /// Gives the tensor as many axes before its last `inner` as `batch` has.
    ///
    /// # Panics
    ///
    /// If it is empty, or those axes do not broadcast to `batch`.
    pub(crate) fn fitted(mut self, inner: usize, batch: &[usize]) -> Self {
        while self.shape.len() < batch.len() + inner {
            let rank = self.shape.len();
            self = self.widened(rank);
        }
        let extra = self.shape.len() - batch.len() - inner;
        assert!(!self.shape.contains(&0) && self.shape.drain(..extra).all(|len| len == 1));
        self.strides.drain(..extra);
        assert!(self.shape.iter().zip(batch).all(|(own, whole)| *own == 1 || own == whole));
        self
    }

    /// Puts the tensor's leading axes in `order`.
    pub(crate) fn reordered(mut self, order: &[usize]) -> Self {
        for list in [&mut self.shape, &mut self.strides] {
            let picked: Vec<_> = order.iter().map(|&axis| list[axis]).collect();
            list[..order.len()].copy_from_slice(&picked);
        }
        self
    }

    /// One past the offset of the last element.
    pub(crate) fn extent(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        let reach = |(len, stride): (&usize, &usize)| (len - 1).saturating_mul(*stride);
        self.shape.iter().zip(&self.strides).map(reach).fold(1, usize::saturating_add)
    }

    /// Whether it is row-major, with no gaps.
    pub(crate) fn is_dense(&self) -> bool {
        matches!(self.batch_axes(0, &self.shape).0[..], [(_, 1)] | [(1, _)])
    }

    /// The elements that the buffer holds.
    pub(crate) fn capacity(&self) -> usize {
        self.handle.size_in_used() as usize / self.elem.into().size()
    }

    /// The buffer, and the size of one of its elements.
    pub(crate) fn items(&self) -> (&Handle, usize) {
        (&self.handle, self.elem.into().size())
    }

    /// The `n`th axis from the right, from 1, as a length and a stride.
    pub(crate) fn axis(&self, n: usize) -> (usize, usize) {
        (self.shape[self.shape.len() - n], self.strides[self.shape.len() - n])
    }

    /// The axes before the last `inner`, broadcast to `batch`.
    pub(crate) fn batch_axes(&self, inner: usize, batch: &[usize]) -> Axes {
        let own = self.strides[..self.strides.len() - inner].iter().rev().copied();
        Axes::new(batch.iter().rev().copied().zip(own.chain(std::iter::repeat(0))))
    }
}

/// Lengths and strides, innermost first, merged where they can be. Never empty.
#[derive(Debug, Clone)]
pub struct Axes(pub Vec<(usize, usize)>);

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

/// A tensor as one launch sees it: some of its chains, from one position on.
#[derive(Debug, Clone)]
pub struct Window<T> {
    pub view: View<T>,
    pub batch: Axes,
    /// The number, in the whole batch, of the launch's chain 0.
    pub first_chain: usize,
    /// Where the launch's position 0 starts in a chain, and how far it is to the next.
    pub offset: usize,
    pub step: isize,
}

impl<T: Copy + Into<ElemType>> Window<T> {
    /// Takes the axis after the `batch` from `position` on, in a `direction` of 1 or −1.
    pub fn new(
        view: &View<T>,
        batch: &[usize],
        first_chain: usize,
        (position, direction): (usize, isize),
    ) -> Self {
        let (inner, stride) = (view.shape.len() - batch.len(), view.strides[batch.len()]);
        let (offset, step) = (position * stride, direction * stride as isize);
        Self { view: view.clone(), batch: view.batch_axes(inner, batch), first_chain, offset, step }
    }
}
