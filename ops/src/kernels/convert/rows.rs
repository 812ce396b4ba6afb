//! Moves rows between a caller's tensors and scaled states, whose rows are worth their entries
//! times a power of two.

use crate::device::marks::RANGE;
use crate::kernels::common::indexing::read;
use crate::kernels::common::prelude::*;

/// Whether an entry loses digits when it is multiplied by `2^shift`.
#[cube]
fn is_lost<F: Float>(x: F, shift: i32) -> bool {
    let bias = bias::<F>();
    x != F::new(0.0) && shift < 0 && magnitude::<F>(x) + shift <= comptime!(-bias)
}

/// Writes each chain's start, times its `scales`, to its slot 0 as normalised rows, one row to a unit.
/// It marks a chain that loses an entry so.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn load_scaled<F: Float, S: Float>(
    marks: &mut MarkArray,
    start: &Strided<S>,
    scales: &ScaleArray,
    slots: &mut StateArray<F, Const<1>>,
    chains: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let (chain, row) = (ABSOLUTE_POS / rows, ABSOLUTE_POS % rows);
    if chain >= chains {
        terminate!();
    }
    let (first, out) =
        (start.start(chain, 0usize) + row * start.row, slots.first_row(chain, 0usize) + row);
    let mut top = exponents::empty();
    for column in 0..size {
        let x = F::cast_from(start.values[first + column * start.column]);
        let own = exponents::offset(scales.get(chain, row, column), excess::<F>(F::abs(x)));
        top = exponents::pick(x != F::new(0.0), exponents::larger(top, own), top);
    }
    let mut lost = false;
    for column in 0..size {
        let x = F::cast_from(start.values[first + column * start.column]);
        let shift = exponents::gap(scales.get(chain, row, column), top);
        lost = lost || is_lost::<F>(x, shift);
        slots.write_one::<F>(out, column, shifted::<F>(x, shift, 3usize));
    }
    slots.exponents[out] = top;
    marks.raise(chain, select(lost, RANGE, 0u32));
}

/// Fills `[chains, steps]` slots with normalised rows, one row to a unit.
///
/// Among the first `filled` steps, the last of each factor takes the tensor's next rows. The other
/// steps, and those whose code is [`UNUSED`], take zeros. It marks a chain that loses an entry so.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn load_rows<F: Float, S: Float, M: Size>(
    marks: &mut MarkArray,
    tensor: &Strided<S>,
    codes: &Optional<Array<u32>>,
    slots: &mut StateArray<F, M>,
    at: &Positions,
    filled: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let job = ABSOLUTE_POS / rows;
    if job >= at.chains * at.steps {
        terminate!();
    }
    let (chain, step, row) = (job / at.steps, job % at.steps, ABSOLUTE_POS % rows);
    let mut wanted = (step + 1) % at.steps_per_factor == 0 && step < filled;
    #[comptime]
    if let Optional::Some(codes) = codes {
        wanted = wanted && codes[job] != UNUSED;
    }

    let start = tensor.start(chain, step / at.steps_per_factor) + row * tensor.row;
    let mut peak = F::new(0.0);
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        peak = max(peak, vec4_peak::<F>(read::<F, S>(tensor, start, vec4, wanted, size)));
    }
    let row_at = slots.first_row(chain, step) + row;
    let shift = slots.normalise_row::<F>(row_at, peak, exponents::zero());
    let mut lost = false;
    for vec4 in 0..comptime!(size.div_ceil(4)) {
        let value = read::<F, S>(tensor, start, vec4, wanted, size);
        slots.put::<F>(row_at, vec4, value, shift);
        #[unroll]
        for lane in 0..comptime!(size.min(4)) {
            lost = lost || is_lost::<F>(value[lane], shift);
        }
    }
    marks.raise(chain, select(lost, RANGE, 0u32));
}

/// Writes one row of true values for each position of each chain, a vec4 to a unit:
/// the sum over rows of the adjoint, or with `states` of their products, entry by entry. That is
/// the gradient of a start or a bias, or of a diagonal factor. A start may have `scales`.
///
/// A position reads step `phase` of its factor. A step whose code is [`UNUSED`] gives zero. It marks
/// a chain whose product is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn store_rows<F: Float, M: Size>(
    marks: &mut MarkArray,
    adjoints: &StateArray<F, M>,
    states: &Optional<StateArray<F, M>>,
    codes: &Optional<Array<u32>>,
    scales: &Optional<ScaleArray>,
    out: &mut Strided<F>,
    at: &Positions,
    phase: usize,
    #[define(F)] _type: StorageType,
) {
    let (rows, size) = (comptime!(adjoints.rows), comptime!(adjoints.size));
    let vec4s = comptime!(size.div_ceil(4));
    let job = ABSOLUTE_POS / vec4s;
    if job >= at.chains * at.count {
        terminate!();
    }
    let (chain, position, vec4) = (job / at.count, job % at.count, ABSOLUTE_POS % vec4s);
    let step = position * at.steps_per_factor + phase;
    let mut used = true;
    #[comptime]
    if let Optional::Some(codes) = codes {
        used = codes[chain * at.steps + step] != UNUSED;
    }

    let mut sum = Vec4::<F>::new(F::new(0.0));
    if used {
        let back = adjoints.first_row(chain, step);
        #[comptime]
        if let Optional::Some(states) = states {
            let forward = states.first_row(chain, step);
            for row in 0..rows {
                let both =
                    exponents::add(states.exponents[forward + row], adjoints.exponents[back + row]);
                let exponent = exponents::narrow(both);
                let (scale, other) = product_scales::<F>(exponent);
                let (state, adjoint) =
                    (states.get::<F>(forward + row, vec4), adjoints.get::<F>(back + row, vec4));
                let lost = underflow::loses_product::<F>(state, adjoint, exponent);
                marks.raise(chain, select(lost, RANGE, 0u32));
                sum = fma(times_vec4::<F>(state, scale), times_vec4::<F>(adjoint, other), sum);
            }
        } else {
            for row in 0..rows {
                let adjoint = adjoints.get::<F>(back + row, vec4);
                #[unroll]
                for lane in 0..comptime!(size.min(4)) {
                    let scale = column_scale(scales, chain, min(vec4 * 4 + lane, size - 1));
                    let exponent = exponents::add(adjoints.exponents[back + row], scale);
                    sum[lane] += shifted::<F>(adjoint[lane], exponents::narrow(exponent), 3usize);
                }
            }
        }
    }
    let start = out.offset + out.batch.offset(chain) + along(position, out.step) + vec4 * 4;
    #[unroll]
    for lane in 0..comptime!(size.min(4)) {
        if vec4 * 4 + lane < size {
            out.values[start + lane] = sum[lane];
        }
    }
}
