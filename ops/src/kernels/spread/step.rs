//! The kernel of a spread step. Each of a cube's first units owns one vec4 of the vector.

use super::SpreadShape;
use super::strip::Strip;
use crate::device::marks::RANGE;
use crate::kernels::common::board::Board;
use crate::kernels::common::prelude::*;

/// The units that gather the owners' reports.
const GATHERERS: usize = 16;

/// Takes one of the tasks from `first` to `end`. It finishes the state before its step: it adds the last step's bias and
/// puts the sum on target. It then posts its strip of that state times the factor, and writes its strip of the state to any
/// `states`. One more round of tasks follows the last step, and writes the `carry_out`.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn spread_step<F: Float, S: Float, O: Float, P: Float, N: Size, M: Size>(
    source: &Source<S, N>,
    carry_in: &StateArray<F, M>,
    biases: &Optional<StateArray<F, M>>,
    states: &mut Optional<StateArray<P, M>>,
    carry_out: &mut StateArray<O, M>,
    board: &mut Board,
    marks: &mut MarkArray,
    runs: &RunLayout,
    first: usize,
    end: usize,
    #[comptime] shape: SpreadShape,
    #[define(F, S, O, P)] _types: [StorageType; 4],
) {
    let (strips, owners) = (comptime!(shape.strips()), comptime!(shape.vec4s()));
    let task = first + board.ticket();
    if task >= end {
        terminate!();
    }
    let (slot, nth) = (task / strips, task % strips);
    let (step, chain) = (slot / runs.chains, slot % runs.chains);
    let (unit, zero) = (near(UNIT_POS as usize), F::new(0.0));
    let (owns, is_last_unit) = (unit < owners, unit == comptime!(shape.units() - 1));

    // All that needs no state is read, and used, before the wait, so that no compiler puts a read off until after it.
    let adding = comptime!(biases.is_some());
    let mut bias = Vec4::<F>::new(zero);
    let mut bias_exponent = exponents::empty();
    #[comptime]
    if let Optional::Some(biases) = biases {
        if step > 0 {
            let row = biases.first_row(chain, step - 1);
            bias = biases.get::<F>(row, unit);
            bias_exponent = biases.exponents[row];
        }
    }
    let factor = source.locate(runs, chain, source.origin(chain), min(step, runs.steps - 1));
    let is_stored = source.is_stored(&factor);
    let strip = Strip::<F>::read::<S, N>(source, &factor, nth, shape);
    marks.raise(chain, select(is_stored && strip.may_overflow(), RANGE, 0u32));

    // `SpreadShape::shared_bytes` adds these up. The vector holds the bias until the state takes its place.
    let mut vector = SharedMemory::<F>::new_aligned(comptime!(4 * shape.units()), 16usize);
    let mut reports = SharedMemory::<F>::new_aligned(comptime!(shape.units() + GATHERERS), 16usize);
    let mut scales = SharedMemory::<Exponent>::new(2usize);
    let mut faint = SharedMemory::<u32>::new(1usize);
    share::<F>(&mut vector, bias);
    if is_last_unit {
        scales[1] = bias_exponent;
        faint[0] = 0u32;
        // Each look at the board is an atomic operation, so one unit waits for the whole cube until its step is the next but one.
        if comptime!(shape.waits) {
            if step > 1 {
                board.exponent(slot - runs.chains);
            }
        }
    }
    // Holds the others back.
    sync_cube();

    let mut product = Vec4::<F>::new(zero);
    if step == 0 {
        let row = carry_in.first_row(chain, 0usize);
        product = carry_in.get_any::<F>(row, 0usize, unit);
        if is_last_unit {
            scales[0] = exponents::or_zero(carry_in.exponent(row));
        }
    } else {
        if is_last_unit {
            scales[0] = board.exponent(slot);
        }
        if owns {
            product = board.vec4::<F>(slot, unit);
        }
    }
    let sizes = Vec4::<F>::abs(product);
    let norm =
        gather::<F>(&mut reports, (sizes[0] + sizes[1]) + (sizes[2] + sizes[3]), owners, true);

    let mut moved = Vec4::<F>::new(zero);
    let mut state = Vec4::<F>::new(zero);
    if owns {
        if adding {
            #[unroll]
            for lane in 0..4usize {
                bias[lane] = vector[4 * unit + lane];
            }
            let (own, theirs, _) = sum_shifts::<F>(norm, scales[0], scales[1]);
            moved = shifted_vec4::<F>(product, own, 2usize);
            state = moved + shifted_vec4::<F>(bias, theirs, 2usize);
        } else {
            // This is the same shift, with no wait for the arithmetic of the exponents.
            let target = target_exponent::<F>();
            moved = shifted_vec4::<F>(product, target - magnitude::<F>(norm), 2usize);
            state = moved;
        }
        share::<F>(&mut vector, state);
    }
    // Publishes the state.
    sync_cube();

    let mut is_tiny = false;
    if step < runs.steps {
        let (sum, column) = (strip.multiply(&vector), nth * comptime!(4 * shape.width) + unit);
        if unit < 4 * shape.width {
            let entry = select(is_stored, sum, vector[column]) * nan_if::<F>(factor.bad());
            let is_inside = column < shape.size;
            board.post_entry::<F>(slot + runs.chains, column, select(is_inside, entry, zero));
            is_tiny = is_inside && is_stored && underflow::is_tiny::<F>(sum);
        }
    }
    let (_, _, exponent) = sum_shifts::<F>(norm, scales[0], scales[1]);
    let is_mine = unit / shape.width == nth;
    if step < runs.steps {
        if is_last_unit && nth == 0 {
            board.post_exponent(slot + runs.chains, exponent);
        }
    } else {
        let peak = gather::<F>(&mut reports, vec4_peak::<F>(state), owners, false);
        if is_mine {
            // All of these units write the same exponent.
            let row = carry_out.first_row(chain, 0usize);
            let shift = carry_out.normalise_row::<F>(row, peak, exponent);
            carry_out.put::<F>(row, unit, state, shift);
        }
    }

    // The next step need not wait for the rest.
    #[comptime]
    if let Optional::Some(states) = states {
        let (at, writes) = runs.state_slot(step, 0usize, runs.steps);
        if writes && is_mine {
            let row = states.first_row(chain, at);
            let shift = states.output_shift(exponent);
            states.put::<F>(row, unit, state, shift);
            if unit == 0 {
                states.set_exponent(row, exponent);
            }
        }
    }

    let key = select(is_finite::<F>(norm), least_key::<F>(product, bias, moved, state), u32::MAX);
    if underflow::is_faint::<F>(key, 0i32) {
        faint[0] = 1u32;
    }
    // Publishes whether the state has a faint entry.
    sync_cube();
    let lost = underflow::is_lost::<F>(key, 0i32) || (is_tiny && faint[0] != 0);
    marks.raise(chain, select(lost, RANGE, 0u32));
}

/// The least [`underflow::sum_key()`] of four entries of a `state`, or the least of all keys if the `product` has a
/// subnormal one. While a vector has no faint entry, no other entry of its product can have lost digits to underflow.
#[cube]
fn least_key<F: Float>(product: Vec4<F>, bias: Vec4<F>, moved: Vec4<F>, state: Vec4<F>) -> u32 {
    let mut key = u32::MAX.runtime();
    #[unroll]
    for lane in 0..4usize {
        let entry = product[lane];
        let is_subnormal = underflow::leading_bits::<F>(entry) != 0 && !alive::<F>(entry);
        let own = underflow::sum_key::<F>(entry, bias[lane], moved[lane], state[lane]);
        key = min(key, select(is_subnormal, 0u32, own));
    }
    key
}

/// Writes this unit's vec4 of the `vector`.
#[cube]
fn share<F: Float>(vector: &mut SharedMemory<F>, value: Vec4<F>) {
    #[unroll]
    for lane in 0..4usize {
        vector[4 * near(UNIT_POS as usize) + lane] = value[lane];
    }
}

/// The sum, or else the largest, of what each of the `owners` reports. The others report zero. The whole cube must call
/// it, and it publishes what they wrote before.
#[cube]
fn gather<F: Float>(
    reports: &mut SharedMemory<F>,
    own: F,
    #[comptime] owners: usize,
    #[comptime] sums: bool,
) -> F {
    let (unit, turns) = (near(UNIT_POS as usize), comptime!(owners.div_ceil(GATHERERS)));
    reports[GATHERERS + unit] = own;
    // Publishes the reports.
    sync_cube();
    if unit < GATHERERS {
        reports[unit] = combine::<F>(reports, GATHERERS + unit, GATHERERS, turns, sums);
    }
    // Publishes what was gathered.
    sync_cube();
    combine::<F>(reports, 0usize, 1usize, GATHERERS, sums)
}

/// The sum or the largest of `count` reports that are `stride` apart.
#[cube]
fn combine<F: Float>(
    reports: &SharedMemory<F>,
    first: usize,
    #[comptime] stride: usize,
    #[comptime] count: usize,
    #[comptime] sums: bool,
) -> F {
    let mut total = reports[first];
    #[unroll]
    for n in 1..count {
        let report = reports[first + n * stride];
        total = if comptime!(sums) { total + report } else { max(total, report) };
    }
    total
}
