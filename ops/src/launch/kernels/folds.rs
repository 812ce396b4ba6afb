//! Launches the folds and the tree.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::{Blocks, Engine, Gradients, Operand, Window, addressing, array, storage};
use crate::kernels::tensor::fold::SpoiledLaunch;
use crate::kernels::walk::RunsLaunch;
use crate::kernels::{complex, cube_fold, tree, unit_fold};
use crate::{CubeShape, Fold, Scalar};

/// One pass over `chains` chains of `steps` steps, in runs of `run`, computed in `scalar`.
#[derive(Debug, Clone, Copy)]
pub struct Pass {
    pub chains: usize,
    pub steps: usize,
    pub run: usize,
    pub scalar: Scalar,
}

/// The states that a fold writes on its way.
#[derive(Debug, Clone)]
pub struct States {
    pub blocks: Blocks,
    /// As in [`Runs`](crate::kernels::walk::Runs).
    pub cadence: usize,
    /// As in [`cube_fold`](cube_fold::cube_fold()).
    pub contraction: Option<bool>,
}

impl States {
    /// The state before each step.
    pub fn before(blocks: Blocks) -> Self {
        Self { blocks, cadence: 0, contraction: None }
    }
}

/// The rows that go into a fold and come out of it, as in [`unit_fold`](unit_fold::unit_fold()).
#[derive(Debug)]
pub struct Ends<'a> {
    pub heads: Option<&'a Blocks>,
    pub biases: Option<&'a Blocks>,
    pub states: Option<States>,
    pub last: &'a Blocks,
    /// As in [`cube_fold`](cube_fold::cube_fold()): the flags, and how many each run has.
    pub only: Option<(&'a Handle, usize)>,
    /// What a team's scan writes in place of states.
    pub gradients: Option<&'a Gradients>,
}

impl<'a> Ends<'a> {
    /// The product of each run.
    pub fn only(last: &'a Blocks) -> Self {
        Self { heads: None, biases: None, states: None, last, only: None, gradients: None }
    }

    pub fn carrying(heads: &'a Blocks, biases: Option<&'a Blocks>, last: &'a Blocks) -> Self {
        Self { heads: Some(heads), biases, states: None, last, only: None, gradients: None }
    }

    /// With the state before each step written to `states`.
    pub fn writing(heads: &'a Blocks, states: &Blocks, last: &'a Blocks) -> Self {
        Self { states: Some(States::before(states.clone())), ..Self::carrying(heads, None, last) }
    }
}

pub(super) fn buffers(factors: &Operand) -> impl Iterator<Item = (&Handle, usize)> {
    let imaginary = factors.imaginary.iter().map(|(view, _)| (&view.handle, view.elem.bytes()));
    [&factors.values].into_iter().chain(&factors.weights).map(Window::buffer).chain(imaginary)
}

impl<R: Runtime> Engine<R> {
    /// Writes each run's product to `products`, computing `rows` of its rows: all, or for complex
    /// factors and scaled products, half.
    pub(in crate::launch) fn fold_runs(
        &self,
        (fold, rows): (Fold, usize),
        pass: Pass,
        factors: &Operand,
        products: &Blocks,
    ) {
        if rows == products.rows {
            return self.fold(fold, pass, factors, Ends::only(products));
        }
        assert!(factors.imaginary.is_some() && products.buffers.exponents.is_some());
        self.fold(fold, pass, factors, Ends::only(&products.upper_halves()));
        let count = pass.steps.div_ceil(pass.run);
        let (cubes, units) = self.flat(pass.chains * count * rows * rows);
        // SAFETY: see the parent module's documentation.
        unsafe {
            complex::complete::launch_unchecked::<R>(
                &self.client,
                cubes,
                units,
                addressing([products.buffer()]),
                1,
                self.slots(products),
                pass.chains,
                count,
                storage(products.buffers.scalar),
            );
        }
    }

    pub(in crate::launch) fn fold(&self, fold: Fold, pass: Pass, factors: &Operand, ends: Ends) {
        let Ends { heads, biases, states, last, only, .. } = ends;
        let written = states.as_ref().map(|states| &states.blocks);
        let form = factors.form(matches!(fold, Fold::Unit(_)));
        let count = pass.steps.div_ceil(pass.run);
        let runs = RunsLaunch::new(
            pass.chains,
            pass.steps,
            pass.run,
            count,
            states.as_ref().map_or(0, |states| states.cadence),
        );
        let address = addressing(
            buffers(factors).chain(written.into_iter().chain([last]).map(Blocks::buffer)),
        );
        let state_type = written.map_or(pass.scalar, |blocks| blocks.buffers.scalar);
        let types =
            [pass.scalar, factors.values.view.elem, last.buffers.scalar, state_type].map(storage);
        let strips = |height: usize| pass.chains * count * last.rows.div_ceil(height);
        match fold {
            Fold::Unit(shape) => {
                let (cubes, units) = self.flat(strips(shape.rows) * shape.copies);
                // SAFETY: see the parent module's documentation.
                unsafe {
                    unit_fold::unit_fold::launch_unchecked::<R>(
                        &self.client,
                        cubes,
                        units,
                        address,
                        form.0,
                        last.width(),
                        self.source(factors, form),
                        self.optional_slots(heads),
                        self.optional_slots(biases),
                        self.optional_slots(written),
                        self.slots(last),
                        runs,
                        shape,
                        states.as_ref().is_some_and(|states| states.cadence == 0),
                        types,
                    );
                }
            }
            Fold::Log(shape) => self.log_fold(shape, pass, factors, Ends { states, ..ends }),
            Fold::Trellis(shape) => {
                self.trellis_fold(shape, pass, factors, Ends { states, ..ends })
            }
            Fold::Team(shape) => self.team_fold(shape, pass, factors, last),
            // SAFETY: see the parent module's documentation.
            Fold::Cube(shape) => unsafe {
                cube_fold::cube_fold::launch_unchecked::<R>(
                    &self.client,
                    self.grid(strips(shape.height())),
                    CubeDim::new_1d(shape.units as u32),
                    address,
                    form.0,
                    last.width(),
                    self.source(factors, form),
                    self.optional_slots(heads),
                    self.optional_slots(biases),
                    self.optional_slots(written),
                    self.slots(last),
                    runs,
                    only.map(|(flags, planes)| SpoiledLaunch::new(array(flags, 4), planes)).into(),
                    shape,
                    states.as_ref().and_then(|states| states.contraction),
                    types,
                );
            },
        }
    }

    /// Multiplies neighbouring pairs, and copies an odd last factor after them.
    pub(in crate::launch) fn tree_level(
        &self,
        shape: CubeShape,
        pass: Pass,
        factors: &Operand,
        target: &Blocks,
    ) {
        let (client, size, bytes) = (&self.client, factors.size(), pass.scalar.bytes());
        let (form, width) = (factors.form(false), target.width());
        let address = addressing(buffers(factors).chain([target.buffer()]));
        let types = [pass.scalar, factors.values.view.elem].map(storage);
        let pairs = pass.chains * (pass.steps / 2);
        let runs = || RunsLaunch::new(pass.chains, pass.steps, 2, pass.steps / 2, 0);
        let by_row = |matrices: usize| self.grid((matrices * size).div_ceil(tree::ROWS));
        let lanes = CubeDim::new_2d(tree::LANES as u32, tree::ROWS as u32);
        if pairs > 0 {
            let multipliers = client.empty(pairs * size * bytes);
            let scales = client.empty(pairs * size * 8);
            let lefts = client.empty(pairs * size * size.next_multiple_of(4) * bytes);
            // SAFETY: see the parent module's documentation. With pairs to multiply, the target is scratch:
            // it has exponents, and the type that the pass computes in.
            unsafe {
                tree::measure::launch_unchecked::<R>(
                    client,
                    by_row(pairs),
                    lanes,
                    address,
                    form.0,
                    self.source(factors, form),
                    array(&multipliers, bytes),
                    array(&scales, 8),
                    runs(),
                    types,
                );
                tree::align::launch_unchecked::<R>(
                    client,
                    by_row(pairs),
                    lanes,
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    array(&scales, 8),
                    array(&lefts, 4 * bytes),
                    self.slots(target),
                    runs(),
                    types,
                );
                tree::multiply::launch_unchecked::<R>(
                    client,
                    self.grid(pairs * shape.blocks(size)),
                    CubeDim::new_1d(shape.units as u32),
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    array(&multipliers, bytes),
                    array(&lefts, 4 * bytes),
                    self.slots(target),
                    runs(),
                    shape,
                    types,
                );
            }
        }
        if pass.steps % 2 == 1 {
            // SAFETY: see the parent module's documentation.
            unsafe {
                tree::normalise::launch_unchecked::<R>(
                    client,
                    by_row(pass.chains),
                    lanes,
                    address,
                    form.0,
                    width,
                    self.source(factors, form),
                    self.slots(target),
                    runs(),
                    [types[0], types[1], storage(target.buffers.scalar)],
                );
            }
        }
    }
}
