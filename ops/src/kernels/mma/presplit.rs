//! Splits each entry of a table once, for chains that use each many times.

use half::f16;

use super::MmaShape;
use super::measure::FactorScale;
use super::ring::{Octet, filled_octets};
use super::staging::Staging;
use crate::kernels::common::prelude::*;

/// Writes what the fold would stage of each K-tile of each of `runs.steps` entries, one to a cube.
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
    let (entry, own) = (CUBE_POS / stages, CUBE_POS % stages);
    if entry >= runs.steps {
        terminate!();
    }
    let factor = source.locate(runs, 0usize, source.origin(0usize), entry);
    let mut stage = SharedMemory::<Vec4<f16>>::new_aligned(comptime!(shape.stage_vec4s()), 16usize);
    let mut k_tile = Staging::<S>::new(shape, comptime!(source.layout));
    k_tile.read::<N>(source, &factor, own);
    k_tile.write(&mut stage, 0usize, power::<f32>(scales[entry][0]));
    if UNIT_POS == 0 {
        stage[comptime!(shape.scale_vec4())] = Vec4::<f16>::reinterpret(scales[entry]);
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
