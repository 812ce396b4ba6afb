//! Lanes in device memory, and the kernels that start, copy and finish them.

use crate::kernels::common::prelude::*;

/// What goes with a lane's entries: its [`Exponent`], and then these two.
pub type Tag = Vector<i32, Const<4>>;
/// Nonzero if the lane has a [faint](underflow) entry.
pub const FAINT: usize = 2;
/// The run that it follows, counted through all the chains.
pub const RUN: usize = 3;

/// Rows on target, each padded with zeros to whole vec4s, and their tags.
pub struct Lanes {
    pub values: Handle,
    pub tags: Handle,
    pub count: usize,
    pub size: usize,
    pub scalar: Scalar,
}

impl Lanes {
    /// Room for `count` lanes.
    pub fn new<R: Runtime>(gpu: &Gpu<R>, [count, size]: [usize; 2], scalar: Scalar) -> Self {
        let values = gpu.floats(count * size.next_multiple_of(4), scalar);
        Self { values, tags: gpu.empty(16 * count), count, size, scalar }
    }

    /// Room for `count` lanes like these.
    pub fn like<R: Runtime>(&self, gpu: &Gpu<R>, count: usize) -> Self {
        Self::new(gpu, [count, self.size], self.scalar)
    }

    /// The memory of one lane.
    pub fn bytes(size: usize, scalar: Scalar) -> usize {
        size.next_multiple_of(4) * scalar.bytes() + 16
    }
}

/// A kernel's view of [`Lanes`].
#[derive(CubeLaunch, CubeType)]
pub struct LaneArray<F: Float> {
    pub values: Vec4s<F>,
    pub tags: Array<Tag>,
}

/// How some chains are cut into runs, and shared among lanes. Run `r` of a chain sets out at position
/// `r × length`. A chain's first `rows` lanes all follow run 0, and each later run has one lane.
#[derive(Debug, Clone, Copy, CubeLaunch, CubeType)]
pub struct RunGrid {
    pub chains: usize,
    /// The steps in a chain.
    pub steps: usize,
    /// The rows in a state.
    pub rows: usize,
    /// The runs in a chain.
    pub runs: usize,
    pub length: usize,
}

impl RunGrid {
    /// The lanes of one chain.
    pub fn per_chain(&self) -> usize {
        self.rows + self.runs - 1
    }

    pub fn lanes(&self) -> usize {
        self.chains * self.per_chain()
    }
}

/// Copies one lane to another place, where it follows a `run`.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub from: usize,
    pub to: usize,
    pub run: usize,
}

/// A lane, times `mantissa × 2^exponent`.
#[derive(Debug, Clone, Copy)]
pub struct Multiple {
    pub lane: usize,
    pub mantissa: f64,
    pub exponent: i64,
}

impl Multiple {
    /// This times `factor × 2^exponent`, with a mantissa that is zero or of a magnitude in `[1, 2)`.
    pub fn times(self, factor: f64, exponent: i64) -> Self {
        let product = self.mantissa * factor;
        if product == 0.0 {
            return Self { mantissa: 0.0, exponent: 0, ..self };
        }
        let (bits, field) = (product.to_bits(), f64::INFINITY.to_bits());
        let mantissa = f64::from_bits(bits & !field | 1f64.to_bits());
        let own = ((bits & field) >> 52) as i64 - 1023;
        Self { mantissa, exponent: self.exponent + exponent + own, ..self }
    }
}

#[cube]
pub fn tag(exponent: Exponent, faint: i32, run: i32) -> Tag {
    let mut tag = Tag::empty();
    tag[0] = exponent[0];
    tag[1] = exponent[1];
    tag[FAINT] = faint;
    tag[RUN] = run;
    tag
}

#[cube]
pub fn exponent_of(tag: Tag) -> Exponent {
    let mut exponent = Exponent::empty();
    exponent[0] = tag[0];
    exponent[1] = tag[1];
    exponent
}

/// Starts one lane to a unit. Those of run 0 are the rows of their chain's state in `starts`. The others
/// are a guess: a row of ones, which no factor without signs makes zero while the true state lives.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn start_lanes<F: Float, M: Size>(
    starts: &StateArray<F, M>,
    lanes: &mut LaneArray<F>,
    grid: &RunGrid,
    #[define(F)] _type: StorageType,
) {
    let (size, per_chain) = (comptime!(starts.size), grid.rows + grid.runs - 1);
    let (chain, own) = (ABSOLUTE_POS / per_chain, ABSOLUTE_POS % per_chain);
    if chain >= grid.chains {
        terminate!();
    }
    let (width, row) = (comptime!(size.div_ceil(4)), min(own, grid.rows - 1));
    let (guesses, first) = (own >= grid.rows, starts.first_row(chain, 0usize));
    // A start's largest entry is near 1, so this leaves its norm within the target's reach.
    let target = target_exponent::<F>();
    let mut key = u32::MAX.runtime();
    for vec4 in 0..width {
        let mut value = starts.get_any::<F>(first, row, vec4);
        #[unroll]
        for lane in 0..4usize {
            value[lane] = select(guesses, F::cast_from(vec4 * 4 + lane < size), value[lane]);
        }
        key = min(key, underflow::vec4_key::<F>(value));
        lanes.values[ABSOLUTE_POS * width + vec4] = shifted_vec4::<F>(value, target, 1usize);
    }
    let given = exponents::or_zero(starts.exponent(first + row));
    let exponent = exponents::offset(given, comptime!(-target));
    let faint = i32::cast_from(underflow::is_faint::<F>(key, target));
    lanes.tags[ABSOLUTE_POS] = tag(exponent, faint, i32::cast_from(chain * grid.runs + own - row));
}

/// Copies `count` lanes, a vec4 to a unit: as the `moves` say, or else each to its own place. If
/// `magnitudes` is nonzero it drops the signs.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn copy_lanes<F: Float>(
    from: &LaneArray<F>,
    to: &mut LaneArray<F>,
    moves: &ComptimeOption<Array<u32>>,
    count: usize,
    width: usize,
    magnitudes: u32,
    #[define(F)] _type: StorageType,
) {
    let (job, vec4) = (ABSOLUTE_POS / width, ABSOLUTE_POS % width);
    if job >= count {
        terminate!();
    }
    let mut source = job;
    let mut place = job;
    #[comptime]
    if let ComptimeOption::Some(moves) = moves {
        source = moves[3 * job] as usize;
        place = moves[3 * job + 1] as usize;
    }
    let mut value = from.values[source * width + vec4];
    if magnitudes != 0 {
        value = Vec4::<F>::abs(value);
    }
    to.values[place * width + vec4] = value;
    if vec4 == 0 {
        let mut tag = from.tags[source];
        #[comptime]
        if let ComptimeOption::Some(moves) = moves {
            tag[RUN] = i32::cast_from(moves[3 * job + 2]);
        }
        to.tags[place] = tag;
    }
}

/// [`Multiple`]s on the device. Each has an exponent and a lane in its tag.
#[derive(CubeLaunch, CubeType)]
pub struct Multiples<F: Float> {
    pub mantissas: Array<F>,
    pub tags: Array<Tag>,
}

/// Writes each row of each chain's last state, one to a unit: its multiple of a lane, or else its own
/// lane. It passes the marks that the lanes have `met` on to the call's.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn finish_lanes<F: Float, O: Float, M: Size>(
    lanes: &LaneArray<F>,
    multiples: &ComptimeOption<Multiples<F>>,
    out: &mut StateArray<O, M>,
    met: &mut MarkArray,
    marks: &mut MarkArray,
    chains: usize,
    #[define(F, O)] _types: [StorageType; 2],
) {
    let (rows, width) = (comptime!(out.rows), comptime!(out.size.div_ceil(4)));
    let chain = ABSOLUTE_POS / rows;
    if chain >= chains {
        terminate!();
    }
    let mut lane = ABSOLUTE_POS;
    let mut mantissa = F::new(1.0);
    let mut exponent = exponents::zero();
    #[comptime]
    if let ComptimeOption::Some(multiples) = multiples {
        lane = usize::cast_from(multiples.tags[ABSOLUTE_POS][RUN]);
        mantissa = multiples.mantissas[ABSOLUTE_POS];
        exponent = exponent_of(multiples.tags[ABSOLUTE_POS]);
    }
    let mut peak = F::new(0.0);
    for vec4 in 0..width {
        let value = times_vec4::<F>(lanes.values[lane * width + vec4], mantissa);
        peak = max(peak, vec4_peak::<F>(value));
    }
    let row = out.first_row(chain, 0usize) + ABSOLUTE_POS % rows;
    let whole = exponents::add(exponent, exponent_of(lanes.tags[lane]));
    let shift = out.normalise_row::<F>(row, peak, whole);
    for vec4 in 0..width {
        let value = times_vec4::<F>(lanes.values[lane * width + vec4], mantissa);
        out.put::<F>(row, vec4, value, shift);
    }
    marks.raise(chain, met.reasons(chain));
}
