//! Launches one level of the tree.

use super::columns::{column_peaks, inspect_columns};
use super::inspect::inspect;
use super::pairs::{ROW_UNITS, ROWS, align, measure, multiply, normalise};
use crate::kernels::common::indexing::RunLayoutLaunch;
use crate::kernels::common::prelude::*;
use crate::kernels::tiled::TiledShape;

/// Multiplies neighbouring pairs into `products`, and copies an odd last factor after them.
pub fn multiply_pairs<R: Runtime>(input: &Input<R>, shape: TiledShape, products: &States) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(pass.run, 2);
    let (size, bytes) = (factors.size(), pass.scalar.bytes());
    let (access, width) = (factors.by_row(), products.width());
    let grid = |cubes| args::cubes(gpu, cubes, factors.items().chain([products.items()]));
    let types = [pass.scalar, factors.scalar()].map(args::storage);
    let pairs = pass.chains * (pass.steps / 2);
    // An odd last factor is no run of these kernels.
    let runs = || RunLayoutLaunch::new(pass.chains, pass.steps, 2, pass.steps / 2, 0);
    let alarm = || alarm(input, pass.steps / 2, pass.steps / 2);
    let in_rows = |cubes: usize| {
        let (client, cubes, _, address) = grid([cubes, 1]);
        (client, cubes, CubeDim::new_2d(ROW_UNITS as u32, ROWS as u32), address)
    };
    let by_row = |matrices: usize| in_rows((matrices * size).div_ceil(ROWS));
    let by_column = || in_rows(pairs * size.div_ceil(ROW_UNITS));
    if pairs > 0 {
        assert!(products.buffer.exponents.is_some() && products.buffer.scalar == pass.scalar);
        let multipliers = gpu.floats(pairs * size, pass.scalar);
        let scales = gpu.empty(pairs * size * 8);
        let faint = gpu.empty(pairs * size * 4);
        let lefts = gpu.floats(pairs * size * size.next_multiple_of(4), pass.scalar);
        let step = Step::real([shape.height(), size, 4 * shape.width()], pass.scalar);
        let tile = (step, size.div_ceil(shape.k_tile));
        // SAFETY: Each row of each pair has a multiplier, a scale, a flag and a padded row of
        // `lefts`, allocated just above, and the products have a scaled slot for each pair. Spare
        // units reread the last row and write nothing. The spare cubes of `multiply` leave at once, or
        // write what the next slice will write again.
        unsafe {
            launch!(measure(
                by_row(pairs),
                access.width,
                args::source(gpu, factors, access),
                array(&multipliers, bytes),
                array(&scales, 8),
                array(&faint, 4),
                runs(),
                alarm(),
                types,
            ));
            launch!(align(
                by_row(pairs),
                access.width,
                width,
                args::source(gpu, factors, access),
                array(&scales, 8),
                array(&lefts, 4 * bytes),
                array(&faint, 4),
                args::states(gpu, products, pass.by_run()),
                runs(),
                types,
            ));
            gpu.in_slices(pairs * shape.cube_tiles(size), tile, |first, cubes| {
                launch!(multiply(
                    grid([cubes, shape.units]),
                    access.width,
                    width,
                    args::source(gpu, factors, access),
                    array(&multipliers, bytes),
                    array(&lefts, 4 * bytes),
                    args::states(gpu, products, pass.by_run()),
                    runs(),
                    first,
                    shape,
                    types,
                ));
            });
            launch!(inspect(
                by_row(pairs),
                width,
                array(&lefts, 4 * bytes),
                array(&faint, 4),
                args::states(gpu, products, pass.by_run()),
                runs(),
                alarm(),
                access.layout.joins(),
                types[0],
            ));
        }
        if access.layout.joins_columns() {
            let peaks = scales;
            // SAFETY: The scales have served, and have room for a peak for each column of each pair. Spare
            // units reread the last column and write nothing.
            unsafe {
                let peaks = || array(&peaks, bytes);
                launch!(column_peaks(
                    by_column(),
                    array(&lefts, bytes),
                    peaks(),
                    pairs,
                    size,
                    types[0]
                ));
                launch!(inspect_columns(
                    by_column(),
                    args::source(gpu, factors, factors.by_entry()),
                    array(&multipliers, bytes),
                    peaks(),
                    args::states(gpu, products, pass.by_run()),
                    runs(),
                    alarm(),
                    types,
                ));
            }
        }
    }
    if pass.steps % 2 == 1 {
        // SAFETY: It reads each chain's last factor and writes its last slot, which `args` has
        // checked. Spare units reread the last row and write nothing.
        unsafe {
            launch!(normalise(
                by_row(pass.chains),
                access.width,
                width,
                args::source(gpu, factors, access),
                args::states(gpu, products, pass.by_run()),
                runs(),
                alarm(),
                [types[0], types[1], args::storage(products.buffer.scalar)],
            ));
        }
    }
}
