//! Launches the kernels that move rows in and out of folds, and those that sum gradients.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::folds::buffers;
use super::{
    Axes, Blocks, Engine, Operand, Window, addressing, array, batch, optional_codes, storage,
    strided,
};
use crate::kernels::complex;
use crate::kernels::contraction::{self, TermsLaunch};
use crate::kernels::logs::shares;
use crate::kernels::sums::{self, RADIX, SumLaunch};
use crate::kernels::transfer::{self, ScalesLaunch};
use crate::kernels::walk::RunsLaunch;
use crate::{Chains, Scalar};

/// The arguments of [`load_rows`](transfer::load_rows()).
pub struct Load<'a> {
    pub chains: usize,
    pub steps: usize,
    /// The steps that the tensor reaches.
    pub filled: usize,
    pub cadence: usize,
    /// The exponents, and their batch axes from the innermost.
    pub scales: Option<(&'a Handle, Vec<(usize, usize)>)>,
    pub codes: Option<&'a Handle>,
}

/// The arguments of [`store_rows`](transfer::store_rows()).
pub struct Store<'a> {
    pub chains: usize,
    pub steps: usize,
    pub cadence: usize,
    /// The step, of each visit's, that is wanted.
    pub phase: usize,
    pub states: Option<&'a Blocks>,
    pub codes: Option<&'a Handle>,
}

/// As in [`contraction::Terms`].
#[derive(Clone, Copy)]
pub struct Terms {
    pub owners: usize,
    pub members: usize,
    pub steps: usize,
    pub first: usize,
    pub blocks: usize,
    pub block_len: usize,
    pub table: bool,
    pub add: bool,
}

/// As in [`shares::Terms`].
pub struct Shares<'a> {
    pub factors: Operand,
    pub levels: &'a Blocks,
    pub pointers: bool,
    pub transposed: bool,
}

/// As in [`sums::Sum`].
#[derive(Clone, Copy)]
pub struct Sum {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
    pub offset: usize,
    pub pitch: usize,
    pub add: bool,
    pub scalar: Scalar,
}

impl<R: Runtime> Engine<R> {
    pub(in crate::launch) fn load_rows(
        &self,
        tensor: &Window<Scalar>,
        load: Load,
        blocks: &Blocks,
    ) {
        let (cubes, units) = self.flat(load.chains * load.steps * blocks.rows);
        let scales = load.scales.map(|(pairs, axes)| {
            ScalesLaunch::new(array(pairs, 8), batch(&Axes::new(axes), tensor.first_chain))
        });
        // SAFETY: see the parent module's documentation.
        unsafe {
            transfer::load_rows::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([tensor.buffer()]),
                blocks.width(),
                strided(tensor),
                scales.into(),
                optional_codes(load.codes),
                self.slots(blocks),
                RunsLaunch::new(load.chains, load.steps, load.filled, 0, load.cadence),
                [blocks.buffers.scalar, tensor.view.elem].map(storage),
            );
        }
    }

    pub(in crate::launch) fn store_rows(
        &self,
        adjoints: &Blocks,
        store: Store,
        out: &Window<Scalar>,
    ) {
        let visits = store.steps / store.cadence;
        let (cubes, units) = self.flat(store.chains * visits * adjoints.size.div_ceil(4));
        // SAFETY: see the parent module's documentation.
        unsafe {
            transfer::store_rows::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([out.buffer()]),
                adjoints.width(),
                self.slots(adjoints),
                self.optional_slots(store.states),
                optional_codes(store.codes),
                strided(out),
                RunsLaunch::new(store.chains, store.steps, store.phase, visits, store.cadence),
                storage(out.view.elem),
            );
        }
    }

    pub(in crate::launch) fn contract(
        &self,
        [left, right]: [&Blocks; 2],
        (codes, logs): (Option<&Handle>, Option<&Shares>),
        terms: Terms,
        cells: &Blocks,
    ) {
        let Terms { owners, members, steps, first, blocks, block_len, table, add } = terms;
        let lanes = if table { 1 } else { steps };
        // One term is little work, so what counts is that neighbours write neighbouring addresses.
        let height = if left.rows == 1 && !table { 1 } else { 4 };
        let tiles = cells.size.div_ceil(height) * cells.size.div_ceil(4);
        let (cubes, units) = self.flat(owners * blocks * lanes * tiles);
        let stored = logs.map(|logs| &logs.factors);
        let scalar = cells.buffers.scalar;
        let logs = logs.map(|Shares { factors, levels, pointers, transposed }| {
            let (source, levels) = (self.source(factors, factors.form(false)), self.slots(levels));
            let runs = RunsLaunch::new(owners * members, steps, steps, 1, 0);
            shares::TermsLaunch::new(source, runs, levels, *pointers, *transposed)
        });
        // SAFETY: see the parent module's documentation.
        unsafe {
            contraction::contract::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing(stored.into_iter().flat_map(buffers).chain([cells.buffer()])),
                stored.map_or(1, |factors| factors.form(false).0),
                cells.width(),
                self.slots(left),
                self.slots(right),
                optional_codes(codes),
                logs.into(),
                self.slots(cells),
                TermsLaunch::new(owners, members, steps, first, blocks, block_len, u32::from(add)),
                table,
                height,
                [scalar, stored.map_or(scalar, |factors| factors.values.view.elem)].map(storage),
            );
        }
    }

    pub(in crate::launch) fn sum_axis(&self, terms: &Handle, sum: Sum, out: &Handle) {
        let Sum { outer, len, inner, offset, pitch, add, scalar } = sum;
        let (cubes, units) = self.flat(outer * len.div_ceil(RADIX) * inner);
        // SAFETY: see the parent module's documentation.
        unsafe {
            sums::sum_axis::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([terms, out].map(|handle| (handle, scalar.bytes()))),
                array(terms, scalar.bytes()),
                array(out, scalar.bytes()),
                SumLaunch::new(outer, len, inner, offset, pitch, u32::from(add)),
                storage(scalar),
            );
        }
    }

    /// The gradients by the real and the imaginary parts of a stack, from that of its real matrices.
    pub(in crate::launch) fn take_apart(&self, whole: &Handle, chains: &Chains) -> [Handle; 2] {
        let (scalar, side) = (chains.factors.elem.accumulator(), chains.factors.axis(1).0);
        let len = chains.factors.shape.iter().product();
        let parts = [(); 2].map(|()| self.allocate(len, 1, scalar, false).values);
        let (cubes, units) = self.flat(len);
        // SAFETY: see the parent module's documentation.
        unsafe {
            complex::take_apart::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([(whole, scalar.bytes())]),
                array(whole, scalar.bytes()),
                array(&parts[0], scalar.bytes()),
                array(&parts[1], scalar.bytes()),
                len,
                side,
                u32::from(chains.transposed),
                storage(scalar),
            );
        }
        parts
    }

    /// Fills a whole buffer with zeros.
    pub(in crate::launch) fn clear(&self, buffer: &Handle, scalar: Scalar) {
        let len = buffer.size_in_used() as usize / scalar.bytes();
        let (cubes, units) = self.flat(len);
        // SAFETY: see the parent module's documentation.
        unsafe {
            sums::clear::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([(buffer, scalar.bytes())]),
                array(buffer, scalar.bytes()),
                len,
                storage(scalar),
            );
        }
    }
}
