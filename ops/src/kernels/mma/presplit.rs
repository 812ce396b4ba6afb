//! Splits each entry of a table once, for chains that use each many times.

use half::f16;

use super::MmaShape;
use super::measure::FactorScale;
use super::staging::Staging;
use crate::kernels::common::prelude::*;

/// Eight f16s of a staged row. As integers they stay two to a register.
pub type Octet = Vector<u32, Const<4>>;

/// Writes what the fold would stage of each K-tile of each of `runs.steps` entries, one to a cube.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn presplit<S: Float, N: Size>(
    source: &Source<S, N>,
    scales: &Array<FactorScale>,
    split_table: &mut Array<Octet>,
    runs: &RunLayout,
    #[comptime] shape: MmaShape,
    #[define(S)] _type: StorageType,
) {
    let stages = comptime!(shape.stages());
    let entry = CUBE_POS / stages;
    if entry >= runs.steps {
        terminate!();
    }
    let factor = source.locate(runs, 0usize, source.origin(0usize), entry);
    let mut stage = SharedMemory::<Vec4<f16>>::new_aligned(comptime!(shape.stage_vec4s()), 16usize);
    let mut k_tile = Staging::<S>::new(shape, comptime!(source.layout));
    k_tile.read::<N>(source, &factor, CUBE_POS % stages);
    k_tile.write(&mut stage, 0usize, power::<f32>(scales[entry][0]));
    // Publishes the stage. Its padding is copied as it is, and never used.
    sync_cube();
    let octets = stage.to_slice().with_vector_size::<Const<8>>();
    let len = comptime!(shape.stage_vec4s() / 2);
    for at in range_stepped(UNIT_POS as usize, len, comptime!(shape.units())) {
        split_table[CUBE_POS * len + at] = Octet::reinterpret(octets[at]);
    }
}

/// A unit's part of the next K-tile, on its way to shared memory: from a table that [`presplit()`]
/// wrote if the launch has one, and otherwise from the factor itself.
#[derive(CubeType)]
pub struct KTileLoader<S: Float> {
    raw: Staging<S>,
    octets: Array<Octet>,
}

#[cube]
impl<S: Float> KTileLoader<S> {
    pub fn new(#[comptime] shape: MmaShape, #[comptime] layout: SourceLayout) -> KTileLoader<S> {
        let len = comptime!((shape.stage_vec4s() / 2).div_ceil(shape.units()));
        KTileLoader::<S> { raw: Staging::<S>::new(shape, layout), octets: Array::new(len) }
    }

    /// Reads the `stage`th K-tile of a factor. Rows past the factor's last meet only zeros, so in a
    /// split table the K-tile's first entries stand in for them, from the cache.
    pub fn read<N: Size>(
        &mut self,
        source: &Source<S, N>,
        split_table: &Optional<Array<Octet>>,
        factor: &Factor,
        stage: usize,
    ) {
        #[comptime]
        if let Optional::Some(split_table) = split_table {
            let (shape, entry) = (comptime!(self.raw.shape), factor.entry());
            let (len, line) = (comptime!(shape.stage_vec4s() / 2), comptime!(shape.pitch() / 2));
            let first_row = stage % comptime!(shape.k_tiles()) * comptime!(16 * shape.depth);
            let filled = (shape.size - min(first_row, shape.size)) * line;
            let start = (entry * comptime!(shape.stages()) + stage) * len;
            #[unroll]
            for n in 0..comptime!(len.div_ceil(shape.units())) {
                let at = near(UNIT_POS as usize) + comptime!(n * shape.units());
                self.octets[n] = split_table[start + select(at < min(filled, len), at, 0usize)];
            }
        } else {
            self.raw.read::<N>(source, factor, stage);
        }
    }

    /// Writes it to the stage at `at`, splitting it at `scale` unless that has been done.
    pub fn write(
        &self,
        split_table: &Optional<Array<Octet>>,
        stage: &mut SharedMemory<Vec4<f16>>,
        at: usize,
        scale: f32,
    ) {
        let (shape, split) = (comptime!(self.raw.shape), comptime!(split_table.is_some()));
        if split {
            let len = comptime!(shape.stage_vec4s() / 2);
            let mut octets = stage.to_slice_mut().with_vector_size::<Const<8>>();
            let corner = near(at / 2 + UNIT_POS as usize);
            #[unroll]
            for n in 0..comptime!(len.div_ceil(shape.units())) {
                let first = comptime!(n * shape.units());
                if comptime!(first + shape.units() <= len) || first + (UNIT_POS as usize) < len {
                    octets[corner + first] = Vector::<f16, Const<8>>::reinterpret(self.octets[n]);
                }
            }
        } else {
            self.raw.write(stage, at, scale);
        }
    }
}
