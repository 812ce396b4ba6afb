//! Launches one level of the tree.

use cubecl::prelude::*;

use super::pairs::{LANES, ROWS, align, measure, multiply, normalise};
use crate::device::States;
use crate::kernels::common::args::array;
use crate::kernels::common::indexing::RunsLaunch;
use crate::kernels::common::{Input, args};
use crate::kernels::tiled::TiledShape;

/// Multiplies neighbouring pairs into `products`, and copies an odd last factor after them.
pub fn multiply_pairs<R: Runtime>(input: &Input<R>, shape: TiledShape, products: &States) {
    let &Input { gpu, pass, factors } = input;
    assert_eq!(pass.run, 2);
    let (client, size, bytes) = (&gpu.client, factors.size(), pass.scalar.bytes());
    let (access, width) = (factors.by_row(), products.width());
    let address = args::addressing(factors.items().chain([products.items()]));
    let types = [pass.scalar, factors.scalar()].map(args::storage);
    let pairs = pass.chains * (pass.steps / 2);
    // An odd last factor is no run of these kernels.
    let runs = || RunsLaunch::new(pass.chains, pass.steps, 2, pass.steps / 2, 0);
    let by_row = |matrices: usize| gpu.grid((matrices * size).div_ceil(ROWS));
    let row_units = CubeDim::new_2d(LANES as u32, ROWS as u32);
    if pairs > 0 {
        assert!(products.buffer.exponents.is_some() && products.buffer.scalar == pass.scalar);
        let multipliers = gpu.floats(pairs * size, pass.scalar);
        let scales = gpu.empty(pairs * size * 8);
        let lefts = gpu.floats(pairs * size * size.next_multiple_of(4), pass.scalar);
        // SAFETY: Each row of each pair has a multiplier, a scale and a padded row of `lefts`, allocated
        // just above, and the products have a scaled slot for each pair. Spare units write nothing.
        unsafe {
            measure::launch_unchecked::<R>(
                client,
                by_row(pairs),
                row_units,
                address,
                access.width,
                args::source(gpu, factors, access),
                array(&multipliers, bytes),
                array(&scales, 8),
                runs(),
                types,
            );
            align::launch_unchecked::<R>(
                client,
                by_row(pairs),
                row_units,
                address,
                access.width,
                width,
                args::source(gpu, factors, access),
                array(&scales, 8),
                array(&lefts, 4 * bytes),
                args::states(gpu, products, pass.by_run()),
                runs(),
                types,
            );
            multiply::launch_unchecked::<R>(
                client,
                gpu.grid(pairs * shape.blocks(size)),
                CubeDim::new_1d(shape.units as u32),
                address,
                access.width,
                width,
                args::source(gpu, factors, access),
                array(&multipliers, bytes),
                array(&lefts, 4 * bytes),
                args::states(gpu, products, pass.by_run()),
                runs(),
                shape,
                types,
            );
        }
    }
    if pass.steps % 2 == 1 {
        // SAFETY: It reads each chain's last factor and writes its last slot, which `args` has checked.
        unsafe {
            normalise::launch_unchecked::<R>(
                client,
                by_row(pass.chains),
                row_units,
                address,
                access.width,
                width,
                args::source(gpu, factors, access),
                args::states(gpu, products, pass.by_run()),
                runs(),
                [types[0], types[1], args::storage(products.buffer.scalar)],
            );
        }
    }
}
