//! Draws seeded lists from a few choices.

use super::reference::result_shape;
use crate::driver::*;

#[derive(Clone, Copy, Debug)]
pub struct Shapes<'a> {
    /// Factor `i` is `sides[i] × sides[i + 1]`.
    pub sides: &'a [usize],
    /// The batch axes of each factor in turn, round and round. None for matrices alone.
    pub batches: &'a [[usize; 2]],
    pub view: Option<View>,
    pub fill: Fill,
    pub dtype: DType,
}

impl<'a> Shapes<'a> {
    pub fn new(sides: &'a [usize]) -> Self {
        Self { sides, batches: &[], view: None, fill: Fill::Signed, dtype: DType::F32 }
    }

    pub fn scaled(sides: &'a [usize], view: View) -> Self {
        Self { batches: &[[1, 2]], view: Some(view), ..Self::new(sides) }
    }

    pub fn draw(self) -> List {
        let seed = format!("{self:?}")
            .bytes()
            .fold(0u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        let random = &mut Random::new(seed);
        let mut batches = self.batches.iter().cycle();
        let factor = |sides: &[usize]| {
            self.matrices(
                random,
                &[batches.next().map_or(&[][..], |axes| &axes[..]), sides].concat(),
            )
        };
        let factors: Vec<_> = self.sides.windows(2).map(factor).collect();
        let balanced = random.unit() < 0.5;
        List {
            upstream: self.matrices(random, &result_shape(&factors, self.view)),
            tracked: vec![true; factors.len()],
            factors,
            view: self.view,
            twins: None,
            checkpointing: if balanced { Checkpointing::Balanced } else { Checkpointing::None },
            feed: if balanced { Feed::Negated } else { Feed::Direct },
        }
    }

    /// The magnitudes in each row add up to about 1. Of integers, a row has just one, which is ±1.
    fn matrices(&self, random: &mut Random, shape: &[usize]) -> Array {
        let (mut values, columns) = (vec![0.0; shape.iter().product()], shape[shape.len() - 1]);
        for row in values.chunks_mut(columns.max(1)) {
            let chosen = random.indices(columns, 1)[0] as usize;
            for (at, value) in row.iter_mut().enumerate() {
                let size = match self.fill {
                    Fill::Integers => f64::from(at == chosen),
                    _ => (0.25 + 1.5 * random.unit()) / columns as f64,
                };
                let negative = self.fill != Fill::Positive && random.unit() < 0.5;
                *value = round(if negative { -size } else { size }, self.dtype);
            }
        }
        Array::new(shape, values, self.dtype)
    }
}
