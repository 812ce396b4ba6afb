//! Moves rows between a caller's tensors and the scaled form that folds use.

use cubecl::prelude::*;

use super::Quad;
use super::along;
use super::codes::UNUSED;
use super::scaling::{product_scales, shifted_quad};
use super::slots::Slots;
use super::tile::quad_peak;
use super::walk::{Batch, Runs, Strided};
use super::wide::{self, Wide};

/// One exponent for each row of a caller's tensor.
#[derive(CubeLaunch, CubeType)]
pub struct Scales {
    pub values: Array<Wide>,
    /// In rows.
    pub batch: Batch,
}

/// A quad of the row at `start`, or zeros if it is not `wanted`.
#[cube]
pub fn read<F: Float, S: Float>(
    tensor: &Strided<S>,
    start: usize,
    quad: usize,
    wanted: bool,
    #[comptime] size: usize,
) -> Quad<F> {
    let mut value = Quad::<F>::new(F::new(0.0));
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        if wanted && quad * 4 + lane < size {
            value[lane] = F::cast_from(tensor.values[start + (quad * 4 + lane) * tensor.column]);
        }
    }
    value
}

/// Fills `[chains, steps]` slots with normalised rows, one row to a unit.
///
/// Every `runs.cadence`th step takes the tensor's next rows, divided by `2^scales`, for the first
/// `runs.length` steps. The other steps, and those whose code is [`UNUSED`], take zeros.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn load_rows<F: Float, S: Float, M: Size>(
    tensor: &Strided<S>,
    scales: &ComptimeOption<Scales>,
    codes: &ComptimeOption<Array<u32>>,
    slots: &mut Slots<F, M>,
    runs: &Runs,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let job = ABSOLUTE_POS / rows;
    if job >= runs.chains * runs.steps {
        terminate!();
    }
    let (chain, step, row) = (job / runs.steps, job % runs.steps, ABSOLUTE_POS % rows);
    let mut wanted = (step + 1) % runs.cadence == 0 && step < runs.length;
    #[comptime]
    if let ComptimeOption::Some(codes) = codes {
        wanted = wanted && codes[job] != UNUSED;
    }
    let mut exponent = wide::zero();
    #[comptime]
    if let ComptimeOption::Some(scales) = scales {
        exponent = wide::minus(wide::or_zero(scales.values[scales.batch.offset(chain) + row]));
    }

    let start = tensor.place(chain, step / runs.cadence) + row * tensor.row;
    let mut peak = F::new(0.0);
    for quad in 0..comptime!(size.div_ceil(4)) {
        peak = max(peak, quad_peak::<F>(read::<F, S>(tensor, start, quad, wanted, size)));
    }
    let at = slots.first_row(chain, step) + row;
    let shift = slots.close::<F>(at, peak, exponent);
    for quad in 0..comptime!(size.div_ceil(4)) {
        slots.put::<F>(at, quad, read::<F, S>(tensor, start, quad, wanted, size), shift);
    }
}

/// Writes one row of true values for each of `runs.count` visits of each chain, a quad to a unit:
/// the sum over rows of the adjoint, or with `states` of their products, entry by entry. That is
/// the gradient of a start or a bias, or of a diagonal factor.
///
/// Visit `v` is step `v × runs.cadence + runs.length`. A step whose code is [`UNUSED`] gives zero.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn store_rows<F: Float, M: Size>(
    adjoints: &Slots<F, M>,
    states: &ComptimeOption<Slots<F, M>>,
    codes: &ComptimeOption<Array<u32>>,
    out: &mut Strided<F>,
    runs: &Runs,
    #[define(F)] _type: StorageType,
) {
    let (rows, size) = (comptime!(adjoints.rows), comptime!(adjoints.size));
    let quads = comptime!(size.div_ceil(4));
    let job = ABSOLUTE_POS / quads;
    if job >= runs.chains * runs.count {
        terminate!();
    }
    let (chain, visit, quad) = (job / runs.count, job % runs.count, ABSOLUTE_POS % quads);
    let step = visit * runs.cadence + runs.length;
    let mut used = true;
    #[comptime]
    if let ComptimeOption::Some(codes) = codes {
        used = codes[chain * runs.steps + step] != UNUSED;
    }

    let mut sum = Quad::<F>::new(F::new(0.0));
    if used {
        let back = adjoints.first_row(chain, step);
        #[comptime]
        if let ComptimeOption::Some(states) = states {
            let forward = states.first_row(chain, step);
            for row in 0..rows {
                let exponent =
                    wide::add(states.exponents[forward + row], adjoints.exponents[back + row]);
                let (scale, other) = product_scales::<F>(wide::narrow(exponent));
                let state = states.get::<F>(forward + row, quad) * Quad::<F>::new(scale);
                sum = fma(state, adjoints.get::<F>(back + row, quad) * Quad::<F>::new(other), sum);
            }
        } else {
            for row in 0..rows {
                let shift = wide::narrow(adjoints.exponents[back + row]);
                sum += shifted_quad::<F>(adjoints.get::<F>(back + row, quad), shift, 3usize);
            }
        }
    }
    let start = out.offset + out.batch.offset(chain) + along(visit, out.step) + quad * 4;
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        if quad * 4 + lane < size {
            out.values[start + lane] = sum[lane];
        }
    }
}
