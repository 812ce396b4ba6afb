//! Splits each entry of a table once, for chains that use each many times.

use cubecl::prelude::*;
use half::f16;

use super::MmaShape;
use super::gauge::Gauge;
use super::staging::Staging;
use crate::kernels::common::scaling::power;
use crate::kernels::common::{Factor, Runs, Source, SourceLayout, Vec4, near};

/// Eight f16s of a staged row. As integers they stay two to a register.
pub type Octet = Vector<u32, Const<4>>;

/// Writes what the fold would stage of each K-tile of each of `runs.steps` entries, one to a cube.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn presplit<S: Float, N: Size>(
    source: &Source<S, N>,
    gauges: &Array<Gauge>,
    images: &mut Array<Octet>,
    runs: &Runs,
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
    k_tile.write(&mut stage, 0usize, power::<f32>(gauges[entry][0]));
    // Publishes the stage. Its padding is copied as it is, and never used.
    sync_cube();
    let octets = stage.to_slice().with_vector_size::<Const<8>>();
    let len = comptime!(shape.stage_vec4s() / 2);
    for at in range_stepped(UNIT_POS as usize, len, comptime!(shape.units())) {
        images[CUBE_POS * len + at] = Octet::reinterpret(octets[at]);
    }
}

/// A unit's share of a K-tile that [`presplit`] wrote, on its way to shared memory.
#[derive(CubeType)]
pub struct Image {
    octets: Array<Octet>,
    #[cube(comptime)]
    shape: MmaShape,
}

#[cube]
impl Image {
    pub fn new(#[comptime] shape: MmaShape) -> Image {
        Image {
            octets: Array::new(comptime!((shape.stage_vec4s() / 2).div_ceil(shape.units()))),
            shape,
        }
    }

    /// Reads the `stage`th K-tile of an entry. Rows past the factor's last meet only zeros, so the
    /// K-tile's first entries stand in for them, from the cache.
    pub fn read(&mut self, images: &Array<Octet>, entry: usize, stage: usize) {
        let shape = comptime!(self.shape);
        let (len, line) = (comptime!(shape.stage_vec4s() / 2), comptime!(shape.pitch() / 2));
        let rows = comptime!(16 * shape.depth);
        let filled =
            (shape.size - min(stage % comptime!(shape.k_tiles()) * rows, shape.size)) * line;
        let start = (entry * comptime!(shape.stages()) + stage) * len;
        #[unroll]
        for n in 0..comptime!(len.div_ceil(shape.units())) {
            let at = near(UNIT_POS as usize) + comptime!(n * shape.units());
            self.octets[n] = images[start + select(at < min(filled, len), at, 0usize)];
        }
    }

    /// Writes it to the stage at `at`.
    pub fn write(&self, stage: &mut SharedMemory<Vec4<f16>>, at: usize) {
        let shape = comptime!(self.shape);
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
    }
}

/// The next K-tile, from whichever of its two sources a launch has.
#[derive(CubeType)]
pub struct Arrival<S: Float> {
    raw: Staging<S>,
    image: Image,
}

#[cube]
impl<S: Float> Arrival<S> {
    pub fn new(#[comptime] shape: MmaShape, #[comptime] layout: SourceLayout) -> Arrival<S> {
        Arrival::<S> { raw: Staging::<S>::new(shape, layout), image: Image::new(shape) }
    }

    pub fn read<N: Size>(
        &mut self,
        source: &Source<S, N>,
        images: &ComptimeOption<Array<Octet>>,
        factor: &Factor,
        stage: usize,
    ) {
        #[comptime]
        if let ComptimeOption::Some(images) = images {
            self.image.read(images, factor.entry(), stage);
        } else {
            self.raw.read::<N>(source, factor, stage);
        }
    }

    pub fn write(
        &self,
        images: &ComptimeOption<Array<Octet>>,
        stage: &mut SharedMemory<Vec4<f16>>,
        at: usize,
        scale: f32,
    ) {
        let split = images.is_some();
        if split {
            self.image.write(stage, at);
        } else {
            self.raw.write(stage, at, scale);
        }
    }
}
