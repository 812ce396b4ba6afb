//! Runs a [`Bracketing`] on a device.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Arithmetic, Bracketing, Matrices};
use crate::algo::common::{Tuning, Upstream};
use crate::device::{Arena, Gpu, RowBuffer, View};
use crate::kernels::gemm::{
    self, Axis, Buffers, Layout, Multiply, NORMAL, ON_TARGET, PLAIN, Pairing, Parts, Reading,
    Rescale,
};
use crate::kernels::reduce::{self, Sum};
use crate::spec::{Error, Outputs, Scalar, Scale};

/// A list of more factors than this cuts its small buffers from an [`Arena`].
const LONG_LIST: usize = 128;

/// The product of some factors: `scaled`, in the type that it is computed in, or else in theirs.
///
/// # Panics
///
/// Unless they have one type, and the shapes that were bracketed.
pub fn product<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    bracketing: &Bracketing,
    factors: &[View<Scalar>],
    scaled: bool,
) -> Result<Outputs<Handle>, Error> {
    let list = List::new(gpu, tuning, bracketing, factors);
    gpu.checked(move || {
        let Matrices { storage, layout } = bracketing.product(&list)?;
        let RowBuffer { values, exponents, .. } =
            list.result(&storage, &layout.reading(), scaled)?;
        Ok(Outputs { exponents, ..Outputs::plain(values) })
    })
}

/// The dense gradient of each `wanted` factor, in its type. `upstream` is that of the product, or
/// with the product's `exponents`, that of its mantissas.
///
/// # Panics
///
/// Unless the factors are as [`product`] needs them, and `upstream` has the product's shape and type.
pub fn gradients<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    bracketing: &Bracketing,
    factors: &[View<Scalar>],
    Upstream { values: upstream, scale }: Upstream,
    wanted: &[bool],
) -> Result<Vec<Option<Handle>>, Error> {
    let list = List::new(gpu, tuning, bracketing, factors);
    let exponents = if let Scale::Rows(exponents) = scale { Some(exponents) } else { None };
    let scalar = if exponents.is_some() { list.scalar.accumulator() } else { list.scalar };
    assert!(upstream.shape == bracketing.shape() && upstream.elem == scalar);
    gpu.checked(move || {
        bracketing.gradients(&list, matrices(&upstream, exponents), wanted, |gradient| {
            Ok(list.result(&gradient.storage, &gradient.layout.reading(), false)?.values)
        })
    })
}

fn matrices(view: &View<Scalar>, inverse_exponents: Option<Handle>) -> Matrices<Buffers> {
    let stored =
        RowBuffer { values: view.handle.clone(), scalar: view.elem, exponents: inverse_exponents };
    let layout = Layout::new(&view.shape, &view.strides);
    Matrices { storage: Buffers { stored, inverse: true }, layout }
}

struct List<'a, R: Runtime> {
    gpu: &'a Gpu<R>,
    /// The size of the largest scratch buffer.
    budget: usize,
    factors: &'a [View<Scalar>],
    scalar: Scalar,
    /// Apart from `scratch`, which a product that is kept would keep too.
    products: Arena<'a, R>,
    scratch: Arena<'a, R>,
}

impl<'a, R: Runtime> List<'a, R> {
    fn new(
        gpu: &'a Gpu<R>,
        tuning: &Tuning,
        bracketing: &Bracketing,
        factors: &'a [View<Scalar>],
    ) -> Self {
        assert_eq!(factors.len(), bracketing.factors());
        let scalar = factors[0].elem;
        for (factor, shape) in factors.iter().zip(bracketing.shapes()) {
            assert!(factor.shape == *shape && factor.elem == scalar && !shape.contains(&0));
        }
        let arena = || Arena::new(gpu, factors.len() > LONG_LIST);
        let budget = tuning.scratch_budget(&gpu.limits);
        Self { gpu, budget, factors, scalar, products: arena(), scratch: arena() }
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

    /// A dense copy: normalised if `scaled`, or else plain.
    fn copy(
        &self,
        (source, reading): (&Buffers, &Reading),
        scaled: bool,
        empty: impl Fn(usize) -> Handle,
    ) -> Result<RowBuffer, Error> {
        let rows = Axis::count(&reading.rows);
        let out = self.allocate([rows, Axis::count(&reading.columns)], scaled, empty)?;
        let form = if scaled { NORMAL } else { PLAIN };
        let rescale = Rescale { reading, scales: None, first: 0, rows, form };
        gemm::rescale(self.gpu, source, rescale, &out, &self.scratch);
        Ok(out)
    }

    /// The same in buffers of its own, for the caller to keep.
    fn result(
        &self,
        source: &Buffers,
        reading: &Reading,
        scaled: bool,
    ) -> Result<RowBuffer, Error> {
        self.copy((source, reading), scaled, |bytes| self.gpu.empty(bytes))
    }
}

impl<R: Runtime> Arithmetic for List<'_, R> {
    type Storage = Buffers;

    fn factor(&self, at: usize) -> Matrices<Buffers> {
        matrices(&self.factors[at], None)
    }

    fn multiply(&self, [left, right]: [&Buffers; 2], pairing: &Pairing) -> Result<Buffers, Error> {
        let (gpu, scalar) = (self.gpu, self.scalar.accumulator());
        let ([rows, terms, columns], count) = (pairing.sizes, Axis::count(&pairing.items));
        let parts = Parts::new(pairing, &gpu.limits);
        let empty = |bytes| self.scratch.empty(bytes);
        let right = self.copy((right, &pairing.right), true, empty)?;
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
            };
            gemm::rescale(gpu, left, rescale, &aligned, &self.scratch);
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
        Ok(Buffers { stored: out, inverse: false })
    }
}
