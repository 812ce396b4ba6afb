//! Launches the copies of rows and of complex matrices.

use super::{complex, rows};
use crate::kernels::common::prelude::*;

/// Writes each chain's `start`, times any `scales`, to its slot 0, normalised.
pub fn load_start<R: Runtime>(
    gpu: &Gpu<R>,
    (marks, chains): (&Marks, usize),
    start: &Window<Scalar>,
    scales: Option<&Scales>,
    out: &States,
) {
    let at = Positions::new(chains, 1, 1);
    match scales {
        Some(scales) => load_scaled(gpu, marks, (start, scales), at, out),
        None => load(gpu, marks, (start, 1), at, None, out),
    }
}

/// The transposes of some partial `products`, with each chain's in the opposite order.
pub fn mirror<R: Runtime>(gpu: &Gpu<R>, marks: &Marks, products: &Operand) -> States {
    let (view, size) = (&products.values.view, products.size());
    let (chains, runs) = (view.shape[0], view.shape[1]);
    let (from, out) = ((runs - 1, -1), States::scratch(gpu, [chains, runs], [size; 2], view.elem));
    // A row's exponent becomes a column's.
    let scales = Scales {
        exponents: products.exponents.clone().expect("partial products are scaled"),
        axes: Axes::new([(chains, runs * size)]),
        strides: [size, 0, 1],
        from,
        inverse: false,
    };
    let transposes = Window::new(&view.clone().transposed(), &[chains], 0, from);
    load_scaled(gpu, marks, (&transposes, &scales), Positions::new(chains, runs, 1), &out);
    out
}

fn load_scaled<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (tensor, scales): (&Window<Scalar>, &Scales),
    at: Positions,
    out: &States,
) {
    assert_eq!(out.content, SCALED);
    let team = team(out.size);
    // SAFETY: Each team writes one row of one step's slot, which `args` has checked. It reads that row
    // of the tensor and of the scales, which the caller has. Spare teams write nothing.
    unsafe {
        launch!(rows::load_scaled(
            args::flat(
                gpu,
                at.chains * at.steps * out.rows * team,
                [tensor.view.items(), out.items()]
            ),
            args::marks(marks, at.chains),
            args::strided(tensor),
            args::scales(scales, tensor.first_chain),
            args::states(gpu, out, at.by_step()),
            args::positions(at),
            team,
            [out.buffer.scalar, tensor.view.elem].map(args::storage),
        ));
    }
}

/// Writes each step's bias to its slot, normalised. The `codes` say where each chain ends.
pub fn load_biases<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    biases: &BiasRows,
    [chains, steps]: [usize; 2],
    codes: Option<&Handle>,
    out: &States,
) {
    assert!(biases.scales.is_none());
    let at = Positions::new(chains, steps, biases.steps_per_factor);
    load(gpu, marks, (&biases.rows, biases.filled), at, codes.filter(|_| biases.ragged), out);
}

/// The units that share a row of `size`. Each has a few entries, which pay for finding the row. Each also reads the
/// peaks of all the others, so a team grows past a plane only to spare registers.
fn team(size: usize) -> usize {
    size.div_ceil(6).min(PLANE).max(size.div_ceil(32)).next_power_of_two().min(FLAT_UNITS)
}

fn load<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (tensor, filled): (&Window<Scalar>, usize),
    at: Positions,
    codes: Option<&Handle>,
    out: &States,
) {
    let team = team(out.size);
    // SAFETY: Each team writes one row of one step's slot and reads that step's code, which `args`
    // has checked. It reads the tensor only for the steps that are `filled`. Spare teams write nothing.
    unsafe {
        launch!(rows::load_rows(
            args::flat(gpu, at.chains * at.steps * out.rows * team, [tensor.view.items()]),
            args::marks(marks, at.chains),
            args::strided(tensor),
            args::codes(codes, at.by_step()),
            args::states(gpu, out, at.by_step()),
            args::positions(at),
            filled,
            team,
            [out.buffer.scalar, tensor.view.elem].map(args::storage),
        ));
    }
}

/// Writes a row of true values for each position, from step `phase` of its factor: the sum of the
/// rows of its adjoint, each multiplied entry by entry with its row of any `states`, or else with any `scales`.
pub fn store_rows<R: Runtime>(
    gpu: &Gpu<R>,
    marks: &Marks,
    (at, phase): (Positions, usize),
    (adjoints, states): (&States, Option<&States>),
    (codes, scales): (Option<&Handle>, Option<&Scales>),
    out: &Window<Scalar>,
) {
    assert!(phase < at.steps_per_factor && out.view.axis(1).0 == adjoints.size);
    // SAFETY: Each item reads one step's slots and code, which `args` has checked, and writes one
    // entry of its position's row, which is dense.
    unsafe {
        launch!(rows::store_rows(
            looped::grid(gpu, at.chains * at.count * adjoints.size, [out.view.items()]),
            args::marks(marks, at.chains),
            args::states(gpu, adjoints, at.by_step()),
            args::optional(gpu, states, at.by_step()),
            args::codes(codes, at.by_step()),
            scales.map(|scales| args::scales(scales, out.first_chain)),
            args::strided(out),
            args::positions(at),
            phase,
            args::storage(out.view.elem),
        ));
    }
}

/// Fills in the lower half of the real forms of scaled complex `matrices` from the upper.
pub fn complete<R: Runtime>(gpu: &Gpu<R>, [chains, slots]: [usize; 2], matrices: &States) {
    assert!(matrices.buffer.exponents.is_some() && matrices.rows == matrices.size);
    // SAFETY: Each unit stays within one whole matrix and its exponents, and spare units do nothing.
    unsafe {
        launch!(complex::complete(
            args::flat(gpu, chains * slots * (matrices.size / 2).pow(2), [matrices.items()]),
            1,
            args::states(gpu, matrices, [chains, slots]),
            chains,
            slots,
            args::storage(matrices.buffer.scalar),
        ));
    }
}

/// The gradients by the real and the imaginary parts of a stack, from that by its dense real forms.
pub fn take_apart<R: Runtime>(gpu: &Gpu<R>, whole: &View<Scalar>, transposed: bool) -> [Handle; 2] {
    let (len, scalar) = (whole.extent() / 4, whole.elem);
    let parts = [(); 2].map(|()| gpu.floats(len, scalar));
    // SAFETY: Each unit below `len` reads four entries of `whole`, and writes one of each part.
    unsafe {
        launch!(complex::take_apart(
            args::flat(gpu, len, [whole.items()]),
            array(&whole.handle, scalar.bytes()),
            array(&parts[0], scalar.bytes()),
            array(&parts[1], scalar.bytes()),
            len,
            whole.axis(1).0 / 2,
            u32::from(transposed),
            args::storage(scalar),
        ));
    }
    parts
}
