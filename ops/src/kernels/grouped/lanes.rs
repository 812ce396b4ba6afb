//! Lanes in device memory, and the runs that they follow.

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

/// What one launch takes the lanes through.
#[derive(CubeLaunch, CubeType)]
pub struct Stretch {
    pub lanes: usize,
    /// Its steps, counted from the start of each lane's lead.
    pub first: usize,
    pub end: usize,
    /// Nonzero if it takes only the magnitudes of the factors.
    pub magnitudes: u32,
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
