//! Splits factors in advance: those of a table, which are used many times, and large ones, which several cubes read.

use half::f16;

use super::MmaShape;
use super::measure::FactorScale;
use super::ring::{Octet, filled_octets};
use super::staging::Staging;
use crate::kernels::common::prelude::*;

/// Writes what the fold would stage of each K-tile of each step's factor, one to a cube. The fold takes the first factor of
/// a run as it is, so that is left out unless each run is one step.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn presplit<S: Float, N: Size>(
    source: &Source<S, N>,
    scales: &Array<FactorScale>,
    split: &mut Array<Octet>,
    runs: &RunLayout,
    #[comptime] shape: MmaShape,
    #[define(S)] _type: StorageType,
) {
    let stages = comptime!(shape.stages());
    let (place, own) = (CUBE_POS / stages, CUBE_POS % stages);
    let (chain, step) = (place / runs.steps, place % runs.steps);
    if chain >= runs.chains || (runs.length > 1 && step % runs.length == 0) {
        terminate!();
    }
    let factor = source.locate(runs, chain, source.origin(chain), step);
    let mut stage = SharedMemory::<Vec4<f16>>::new_aligned(comptime!(shape.stage_vec4s()), 16usize);
    let mut k_tile = Staging::<S>::new(shape, comptime!(source.layout));
    k_tile.read::<N>(source, &factor, own);
    k_tile.write(&mut stage, 0usize, power::<f32>(scales[place][0]));
    if UNIT_POS == 0 {
        stage[comptime!(shape.scale_vec4())] = Vec4::<f16>::reinterpret(scales[place]);
    }
    // Publishes the stage. The rest of its padding is copied as it is, and never used.
    sync_cube();
    let octets = stage.to_slice().with_vector_size::<Const<8>>();
    let first = CUBE_POS * comptime!(shape.stage_vec4s() / 2);
    for at in range_stepped(UNIT_POS as usize, filled_octets(own, shape), comptime!(shape.units()))
    {
        split[first + at] = octets[at];
    }
}
