//! Moves rows between a caller's tensors and scaled states, whose rows are worth their entries
//! times a power of two.

use crate::device::marks::RANGE;
use crate::kernels::common::prelude::*;

/// Whether an entry loses digits when it is multiplied by `2^shift`.
#[cube]
fn is_lost<F: Float>(x: F, shift: i32) -> bool {
    let bias = bias::<F>();
    x != F::new(0.0) && shift < 0 && magnitude::<F>(x) + shift <= comptime!(-bias)
}

/// The step of this unit's team among those of all the chains, its row, and whether that is its own. A spare team reads
/// the last step, since every unit must reach a barrier.
#[cube]
fn team_row(
    at: &Positions,
    #[comptime] rows: usize,
    #[comptime] team: usize,
) -> (usize, usize, bool) {
    let own = CUBE_POS * comptime!(FLAT_UNITS / team) + UNIT_POS as usize / team;
    let jobs = at.chains * at.steps;
    (min(own / rows, jobs - 1), own % rows, own / rows < jobs)
}

/// Fills `[chains, steps]` slots with a tensor's rows times their `scales`, normalised. A `team` takes each row, as in
/// [`load_rows()`]. It marks a chain that loses an entry so.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn load_scaled<F: Float, S: Float>(
    marks: &mut MarkArray,
    tensor: &Strided<S>,
    scales: &ScaleArray,
    slots: &mut StateArray<F, Const<1>>,
    at: &Positions,
    #[comptime] team: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let (unit, member) = (UNIT_POS as usize, UNIT_POS as usize % team);
    let (job, row, is_own) = team_row(at, rows, team);
    let (chain, step) = (job / at.steps, job % at.steps);
    let start = tensor.start(chain, step) + row * tensor.row;
    let mut top = exponents::empty();
    for column in range_stepped(member, size, team) {
        let x = F::cast_from(tensor.values[start + column * tensor.column]);
        let own =
            exponents::offset(scales.get_later(chain, step, row, column), excess::<F>(F::abs(x)));
        top = exponents::pick(x != F::new(0.0), exponents::larger(top, own), top);
    }
    let mut tops = SharedMemory::<Exponent>::new(FLAT_UNITS);
    tops[unit] = top;
    // Publishes the exponents.
    sync_cube();
    if is_own {
        for other in 0..team {
            top = exponents::larger(top, tops[unit - member + other]);
        }
        let out = slots.first_row(chain, step) + row;
        let mut lost = false;
        for column in range_stepped(member, size, team) {
            let x = F::cast_from(tensor.values[start + column * tensor.column]);
            let shift = exponents::gap(scales.get_later(chain, step, row, column), top);
            lost = lost || is_lost::<F>(x, shift);
            slots.write_one::<F>(out, column, shifted::<F>(x, shift, 3usize));
        }
        if member == 0 {
            slots.exponents[out] = top;
        }
        marks.raise(chain, select(lost, RANGE, 0u32));
    }
}

/// Fills `[chains, steps]` slots with normalised rows. A `team` of neighbouring units takes each row, and deals out its
/// entries in turn, so that their reads and writes are coalesced.
///
/// Among the first `filled` steps, the last of each factor takes the tensor's next rows. The other
/// steps, and those whose code is [`UNUSED`], take zeros. It marks a chain that loses an entry so.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn load_rows<F: Float, S: Float>(
    marks: &mut MarkArray,
    tensor: &Strided<S>,
    codes: &Optional<Array<u32>>,
    slots: &mut StateArray<F, Const<1>>,
    at: &Positions,
    filled: usize,
    #[comptime] team: usize,
    #[define(F, S)] _types: [StorageType; 2],
) {
    let (rows, size) = (comptime!(slots.rows), comptime!(slots.size));
    let (unit, member) = (UNIT_POS as usize, UNIT_POS as usize % team);
    let (job, row, is_own) = team_row(at, rows, team);
    let (chain, step) = (job / at.steps, job % at.steps);
    let mut wanted = (step + 1) % at.steps_per_factor == 0 && step < filled;
    #[comptime]
    if let Optional::Some(codes) = codes {
        wanted = wanted && codes[job] != UNUSED;
    }

    let start = tensor.start(chain, step / at.steps_per_factor) + row * tensor.row;
    let share = comptime!(size.div_ceil(team));
    let mut values = Array::<F>::new(share);
    #[unroll]
    for nth in 0..share {
        let column = nth * team + member;
        values[nth] = F::new(0.0);
        if wanted && column < size {
            values[nth] = F::cast_from(tensor.values[start + column * tensor.column]);
        }
    }
    let mut peak = F::new(0.0);
    #[unroll]
    for nth in 0..share {
        peak = max(peak, F::abs(values[nth]));
    }
    if comptime!(team > 1) {
        let mut peaks = SharedMemory::<F>::new(FLAT_UNITS);
        peaks[unit] = peak;
        // Publishes the peaks.
        sync_cube();
        peak = F::new(0.0);
        #[unroll]
        for other in 0..team {
            peak = max(peak, peaks[unit - member + other]);
        }
    }
    if is_own {
        let row_at = slots.first_row(chain, step) + row;
        let excess = excess::<F>(peak);
        if member == 0 {
            slots.normalise_row::<F>(row_at, peak, exponents::zero());
        }
        let shift = select(slots.content == SCALED, -excess, 0i32);
        let mut lost = false;
        #[unroll]
        for nth in 0..share {
            let column = nth * team + member;
            if column < size {
                slots.write_one::<F>(row_at, column, shifted::<F>(values[nth], shift, 3usize));
            }
            lost = lost || is_lost::<F>(values[nth], shift);
        }
        marks.raise(chain, select(lost, RANGE, 0u32));
    }
}

/// Writes one row of true values for each position of each chain, an entry at a time:
/// the sum over rows of the adjoint, or with `states` of their products, entry by entry. That is
/// the gradient of a start or a bias, or of a diagonal factor. A start may have `scales`.
///
/// A position reads step `phase` of its factor. A step whose code is [`UNUSED`] gives zero. It marks
/// a chain whose product is out of its reach.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn store_rows<F: Float>(
    marks: &mut MarkArray,
    adjoints: &StateArray<F, Const<1>>,
    states: &Optional<StateArray<F, Const<1>>>,
    codes: &Optional<Array<u32>>,
    scales: &Optional<ScaleArray>,
    out: &mut Strided<F>,
    at: &Positions,
    phase: usize,
    #[define(F)] _type: StorageType,
) {
    let (rows, size) = (comptime!(adjoints.rows), comptime!(adjoints.size));
    for item in range_stepped(ABSOLUTE_POS, at.chains * at.count * size, looped::stride()) {
        let (job, column) = (item / size, item % size);
        let (chain, position) = (job / at.count, job % at.count);
        let step = position * at.steps_per_factor + phase;
        let used = at.is_used(codes, chain, step);

        // An unused step's rows are read too, so that no read waits for the code.
        let mut sum = F::new(0.0);
        let mut lost = false;
        let back = adjoints.first_row(chain, step);
        for row in 0..rows {
            let (adjoint, own) =
                (adjoints.get_one::<F>(back + row, column), adjoints.exponents[back + row]);
            #[comptime]
            if let Optional::Some(states) = states {
                let forward = states.first_row(chain, step) + row;
                let state = states.get_one::<F>(forward, column);
                let exponent = exponents::narrow(exponents::add(states.exponents[forward], own));
                let (scale, other) = product_scales::<F>(exponent);
                let (left, right) = (Vec4::<F>::new(state), Vec4::<F>::new(adjoint));
                lost = lost || underflow::loses_product::<F>(left, right, exponent);
                sum = fma(times::<F>(state, scale), times::<F>(adjoint, other), sum);
            } else {
                let exponent = exponents::add(own, column_scale(scales, chain, column));
                sum += shifted::<F>(adjoint, exponents::narrow(exponent), 3usize);
            }
        }
        marks.raise(chain, select(used && lost, RANGE, 0u32));
        let start = out.offset + out.batch.offset(chain) + along(position, out.step);
        out.values[start + column] = select(used, sum, F::new(0.0));
    }
}
