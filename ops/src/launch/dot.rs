//! Runs a [`Bracketing`] on a device.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::arena::Arena;
use super::kernels::{Buffers, Multiply, Rescale, Sum};
use super::{Engine, Product, View};
use crate::dot::{Arithmetic, Axis, Bracketing, Layout, Matrices, Pairing, Reading};
use crate::kernels::dot::rescale::{NORMAL, PLAIN, RESTING};
use crate::plan::dot::Parts;
use crate::{Error, Scalar};

/// A list of more factors than this cuts its small buffers from an [`Arena`].
const LONG_LIST: usize = 128;

impl<R: Runtime> Engine<R> {
    /// The product of some factors: `scaled`, in the type that it is computed in, or else in theirs.
    ///
    /// # Panics
    ///
    /// Unless they have one type, and the shapes that were bracketed.
    pub fn dot(
        &self,
        bracketing: &Bracketing,
        factors: &[View<Scalar>],
        scaled: bool,
    ) -> Result<Product, Error> {
        let list = List::new(self, bracketing, factors);
        self.checked(move || {
            let Matrices { storage, layout } = bracketing.product(&list)?;
            list.result(&storage, &layout.reading(), scaled)
        })
    }

    /// The dense gradient of each `wanted` factor, in its type. `upstream` is that of the product, or
    /// with the product's `exponents`, that of its mantissas.
    ///
    /// # Panics
    ///
    /// As [`dot`](Self::dot) does, and unless `upstream` has the product's shape and type.
    pub fn dot_gradients(
        &self,
        bracketing: &Bracketing,
        factors: &[View<Scalar>],
        (upstream, exponents): (View<Scalar>, Option<Handle>),
        wanted: &[bool],
    ) -> Result<Vec<Option<Handle>>, Error> {
        let list = List::new(self, bracketing, factors);
        let scalar = if exponents.is_some() { list.scalar.accumulator() } else { list.scalar };
        assert!(upstream.shape == bracketing.shape() && upstream.elem == scalar);
        self.checked(move || {
            bracketing.gradients(&list, matrices(&upstream, exponents), wanted, |gradient| {
                Ok(list.result(&gradient.storage, &gradient.layout.reading(), false)?.values)
            })
        })
    }
}

fn matrices(view: &View<Scalar>, inverse_exponents: Option<Handle>) -> Matrices<Buffers> {
    let stored =
        Product { values: view.handle.clone(), scalar: view.elem, exponents: inverse_exponents };
    let layout = Layout::new(&view.shape, &view.strides);
    Matrices { storage: Buffers { stored, inverse: true }, layout }
}

struct List<'a, R: Runtime> {
    engine: &'a Engine<R>,
    factors: &'a [View<Scalar>],
    scalar: Scalar,
    /// Apart from `scratch`, which a product that is kept would keep too.
    products: Arena<'a, R>,
    scratch: Arena<'a, R>,
}

impl<'a, R: Runtime> List<'a, R> {
    fn new(engine: &'a Engine<R>, bracketing: &Bracketing, factors: &'a [View<Scalar>]) -> Self {
        assert_eq!(factors.len(), bracketing.factors());
        let scalar = factors[0].elem;
        for (factor, shape) in factors.iter().zip(bracketing.shapes()) {
            assert!(factor.shape == *shape && factor.elem == scalar && !shape.contains(&0));
        }
        let arena = || Arena::new(&engine.client, factors.len() > LONG_LIST);
        Self { engine, factors, scalar, products: arena(), scratch: arena() }
    }

    /// Room for `rows` rows of `size`: `scaled`, or else in the factors' type.
    fn allocate(
        &self,
        [rows, size]: [usize; 2],
        scaled: bool,
        empty: impl Fn(usize) -> Handle,
    ) -> Result<Product, Error> {
        let scalar = if scaled { self.scalar.accumulator() } else { self.scalar };
        let row_bytes = (size * scalar.bytes()).max(if scaled { 8 } else { 0 });
        self.engine.limits.hold("scratch for a product", rows as u128 * row_bytes as u128)?;
        let values = empty(rows * size * scalar.bytes());
        Ok(Product { values, scalar, exponents: scaled.then(|| empty(rows * 8)) })
    }

    /// A dense copy: normalised if `scaled`, or else plain.
    fn copy(
        &self,
        (source, reading): (&Buffers, &Reading),
        scaled: bool,
        empty: impl Fn(usize) -> Handle,
    ) -> Result<Product, Error> {
        let rows = Axis::count(&reading.rows);
        let out = self.allocate([rows, Axis::count(&reading.columns)], scaled, empty)?;
        let form = if scaled { NORMAL } else { PLAIN };
        let rescale = Rescale { reading, scales: None, first: 0, rows, form };
        self.engine.rescale(source, rescale, &out, &self.scratch);
        Ok(out)
    }

    /// The same in buffers of its own, for the caller to keep.
    fn result(&self, source: &Buffers, reading: &Reading, scaled: bool) -> Result<Product, Error> {
        self.copy((source, reading), scaled, |bytes| self.engine.client.empty(bytes))
    }
}

impl<R: Runtime> Arithmetic for List<'_, R> {
    type Storage = Buffers;

    fn factor(&self, at: usize) -> Matrices<Buffers> {
        matrices(&self.factors[at], None)
    }

    fn multiply(&self, [left, right]: [&Buffers; 2], pairing: &Pairing) -> Result<Buffers, Error> {
        let (engine, scalar) = (self.engine, self.scalar.accumulator());
        let ([rows, terms, columns], count) = (pairing.sizes, Axis::count(&pairing.items));
        let parts = Parts::new(pairing, &engine.limits, &engine.tuning);
        let empty = |bytes| self.scratch.empty(bytes);
        let right = self.copy((right, &pairing.right), true, empty)?;
        let out =
            self.allocate([count * rows, columns], true, |bytes| self.products.empty(bytes))?;

        // A left-hand matrix that the batch shares is copied for each item, so items go in groups.
        let item_bytes = rows * terms.max(parts.parts * columns) * scalar.bytes();
        engine.limits.hold("scratch for a product", item_bytes as u128)?;
        let budget = engine.limits.buffer_bytes.min(engine.tuning.scratch_bytes) as usize;
        let group = (budget / item_bytes).clamp(1, count);
        let scratch = |size: usize| empty(group * rows * size * scalar.bytes());
        let aligned = Product { values: scratch(terms), ..out.clone() };
        let partial = (parts.parts > 1).then(|| scratch(parts.parts * columns));

        for first in (0..count).step_by(group) {
            let (items, offset) = (group.min(count - first), first * rows * columns);
            let rescale = Rescale {
                reading: &pairing.left,
                scales: right.exponents.as_ref(),
                first: first * rows,
                rows: items * rows,
                form: RESTING,
            };
            engine.rescale(left, rescale, &aligned, &self.scratch);
            let operands = [&aligned.values, &right.values];
            let multiply = Multiply { pairing, parts, first, items, offset, scalar };
            let Some(partial) = &partial else {
                engine.multiply_dense(operands, multiply, &out.values);
                continue;
            };
            engine.multiply_dense(operands, Multiply { offset: 0, ..multiply }, partial);
            let (outer, len) = (items * rows, parts.parts);
            let sum =
                Sum { outer, len, inner: columns, offset, pitch: columns, add: false, scalar };
            engine.sum_into(partial.clone(), sum, &out.values);
        }
        Ok(Buffers { stored: out, inverse: false })
    }
}
