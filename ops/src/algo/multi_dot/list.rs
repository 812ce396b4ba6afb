//! A list of factors on a device, and the two arithmetics that multiply it there.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Arithmetic, Bracketing, Matrices};
use crate::algo::common::Tuning;
use crate::device::{Arena, Gpu, Marks, RowBuffer, View};
use crate::kernels::gemm::{
    self, Axis, Buffers, Layout, Multiply, NORMAL, ON_TARGET, Origin, PLAIN, Pairing, Parts,
    Reading, Rescale,
};
use crate::kernels::reduce::{self, Sum};
use crate::spec::{Entries, Error, Scalar, Scale};

/// A list of more factors than this cuts its small buffers from an [`Arena`].
pub const LONG_LIST: usize = 128;

/// A caller's tensor: a factor, or a gradient by a result of that `scale`.
pub fn given(view: &View<Scalar>, scale: Scale<Handle>) -> Matrices<Buffers> {
    let (exponents, layout) = match scale {
        Scale::Plain => (None, Layout::new(&view.shape, &view.strides)),
        Scale::Rows(all) => (Some(all), Layout::new(&view.shape, &view.strides)),
        Scale::Entries(all) => (Some(all), Layout::by_entry(&view.shape, &view.strides)),
    };
    let stored = RowBuffer { values: view.handle.clone(), scalar: view.elem, exponents };
    Matrices { storage: Buffers { stored, origin: Origin::Given }, layout }
}

/// The quick arithmetic, with an exponent for each row. It marks the list if that may lose an entry.
pub struct List<'a, R: Runtime> {
    pub gpu: &'a Gpu<R>,
    pub marks: Marks,
    /// Whether its products are so small that it is marked from the start, and only multiplied carefully.
    pub small: bool,
    /// The size of the largest scratch buffer.
    budget: usize,
    pub factors: &'a [View<Scalar>],
    pub scalar: Scalar,
    /// Apart from `scratch`, which a product that is kept would keep too.
    products: Arena<'a, R>,
    pub scratch: Arena<'a, R>,
}

impl<'a, R: Runtime> List<'a, R> {
    pub fn new(
        gpu: &'a Gpu<R>,
        tuning: &Tuning,
        bracketing: &Bracketing,
        factors: &'a [View<Scalar>],
    ) -> Self {
        let scalar = factors[0].elem;
        let arena = || Arena::new(gpu, factors.len() > LONG_LIST);
        let budget = tuning.scratch_budget(&gpu.limits);
        // An exponent for each entry must fit wherever the values do.
        let most = u128::from(tuning.extended.small_product.min(gpu.limits.buffer_bytes / 8));
        let small = bracketing.costs().max().is_some_and(|cost| cost <= most);
        let marks = match small {
            true => Marks::raised(gpu, true),
            false => reduce::unmarked(gpu, 1, gemm::CELLS, true),
        };
        Self { gpu, marks, small, budget, factors, scalar, products: arena(), scratch: arena() }
    }

    /// Room for `rows` rows of `size`: `scaled`, or else in the factors' type.
    fn allocate(
        &self,
        [rows, size]: [usize; 2],
        scaled: bool,
        empty: impl Fn(usize) -> Handle,
    ) -> Result<RowBuffer, Error> {
        let scalar = if scaled { self.scalar.accumulator() } else { self.scalar };
        let row_bytes = (size * scalar.bytes()).max(if scaled { 8 } else { 0 });
        self.gpu.limits.array("scratch for a product", &[rows], row_bytes)?;
        let values = empty(rows * size * scalar.bytes());
        Ok(RowBuffer { values, scalar, exponents: scaled.then(|| empty(rows * 8)) })
    }

    /// Room for a product of some `shape`, with an exponent for each entry.
    pub fn careful_room(&self, shape: &[usize]) -> Result<RowBuffer, Error> {
        self.allocate([shape.iter().product(), 1], true, |bytes| self.products.empty(bytes))
    }

    /// Room for a dense copy of a reading.
    pub fn room(
        &self,
        reading: &Reading,
        scaled: bool,
        empty: impl Fn(usize) -> Handle,
    ) -> Result<RowBuffer, Error> {
        self.allocate(
            [&reading.rows, &reading.columns].map(|axes| Axis::count(axes)),
            scaled,
            empty,
        )
    }

    /// Fills that room, with normalised rows if it has exponents, and any entries `apart`.
    pub fn copy(
        &self,
        (source, reading): (&Buffers, &Reading),
        out: &RowBuffer,
        apart: Option<&Entries<Handle>>,
    ) {
        let (rows, form) =
            (Axis::count(&reading.rows), if out.exponents.is_some() { NORMAL } else { PLAIN });
        let rescale = Rescale { reading, scales: None, first: 0, rows, form, apart };
        gemm::rescale((self.gpu, &self.marks), source, rescale, out, &self.scratch);
    }
}

impl<R: Runtime> Arithmetic for List<'_, R> {
    type Storage = Buffers;

    fn factor(&self, at: usize) -> Matrices<Buffers> {
        given(&self.factors[at], Scale::Plain)
    }

    fn multiply(&self, [left, right]: [&Buffers; 2], pairing: &Pairing) -> Result<Buffers, Error> {
        let (gpu, scalar) = (self.gpu, self.scalar.accumulator());
        let ([rows, terms, columns], count) = (pairing.sizes, Axis::count(&pairing.items));
        let parts = Parts::new(pairing, scalar, &gpu.limits);
        let empty = |bytes| self.scratch.empty(bytes);
        let (source, right) = ((right, &pairing.right), self.room(&pairing.right, true, empty)?);
        self.copy(source, &right, None);
        let out =
            self.allocate([count * rows, columns], true, |bytes| self.products.empty(bytes))?;

        // A left-hand matrix that the batch shares is copied for each item, so items go in groups.
        let item_bytes = rows * terms.max(parts.parts * columns) * scalar.bytes();
        gpu.limits.hold("scratch for a product", item_bytes as u128)?;
        let group = (self.budget / item_bytes).clamp(1, count);
        let scratch = |size: usize| empty(group * rows * size * scalar.bytes());
        let aligned = RowBuffer { values: scratch(terms), ..out.clone() };
        let partial = (parts.parts > 1).then(|| scratch(parts.parts * columns));

        for first in (0..count).step_by(group) {
            let (items, offset) = (group.min(count - first), first * rows * columns);
            let rescale = Rescale {
                reading: &pairing.left,
                scales: right.exponents.as_ref(),
                first: first * rows,
                rows: items * rows,
                form: ON_TARGET,
                apart: None,
            };
            gemm::rescale((gpu, &self.marks), left, rescale, &aligned, &self.scratch);
            let operands = [&aligned.values, &right.values];
            let multiply = Multiply { pairing, parts, first, items, offset, scalar };
            let Some(partial) = &partial else {
                gemm::multiply(gpu, operands, multiply, &out.values);
                continue;
            };
            gemm::multiply(gpu, operands, Multiply { offset: 0, ..multiply }, partial);
            let sum = Sum { offset, ..Sum::dense([items * rows, parts.parts, columns], scalar) };
            reduce::sum(gpu, partial.clone(), sum, &out.values);
        }
        Ok(Buffers { stored: out, origin: Origin::Quick })
    }
}

/// The arithmetic with an exponent for each entry. Its launches do nothing unless the list is marked.
pub struct Careful<'a, R: Runtime>(pub &'a List<'a, R>);

impl<R: Runtime> Arithmetic for Careful<'_, R> {
    type Storage = Buffers;

    fn factor(&self, at: usize) -> Matrices<Buffers> {
        self.0.factor(at)
    }

    fn multiply(&self, operands: [&Buffers; 2], pairing: &Pairing) -> Result<Buffers, Error> {
        let (List { gpu, marks, scratch, .. }, out) =
            (self.0, self.0.careful_room(&pairing.shape)?);
        gemm::multiply_carefully((gpu, marks), operands, pairing, &out, scratch);
        Ok(Buffers { stored: out, origin: Origin::Careful })
    }
}
