//! Finds how soon a stack forgets, from two rows that take its first steps side by side.
//!
//! A stack's runs are cheap only if its lead is short. So a few steps of two lanes settle the question, for far less
//! than the products of a table's [pilot](super::pilot).

use cubecl::prelude::*;

use super::ForgetPlan;
use super::pilot::{agreement, extrapolate};
use super::walk::{Multiplier, Walk};
use crate::algo::common::{Group, JOIN_LAUNCHES};
use crate::device::{IDENTITY, States};
use crate::kernels::grouped::{self, RunGrid};
use crate::kernels::reduce;
use crate::spec::{Error, Problem};

/// The steps of the first stage. Each later one ends so many times as far along the chain.
const STAGE: usize = 4;

impl ForgetPlan {
    /// The lead that the batch's first chain needs, unless it seems not to forget. It waits for the device.
    pub(super) fn fly_two_rows<R: Runtime>(
        &self,
        batch: &Group<R>,
        multiplier: &Multiplier,
    ) -> Result<Option<usize>, Error> {
        let (gpu, Problem { size, steps, scalar, .. }) = (batch.gpu, self.problem);
        let grid = RunGrid { chains: 1, steps, rows: 2, runs: 1, length: steps };
        let (rows, marks) =
            (States::constant(gpu, IDENTITY, [2, size]), reduce::unmarked(gpu, 1, 1, false));
        let lanes = grouped::start(gpu, &rows, grid, (scalar, false), &marks);
        let walk =
            Walk { plan: self.clone(), multiplier: multiplier.clone(), grid, lead: 0, marks };
        let (mut taken, mut spent) = (0..STAGE, 0);
        loop {
            walk.advance(gpu, &lanes, taken.clone());
            let bits = agreement(
                &scalar.widen(&gpu.read_launched([lanes.values.clone()])?[0]),
                size.next_multiple_of(4),
            );
            if let Some(lead) = extrapolate(taken.end, &[bits], scalar) {
                return Ok(Some(lead + 1));
            }
            taken = taken.end..STAGE * taken.end;
            spent += JOIN_LAUNCHES * self.cost.launch + self.cost.of(taken.len(), 2);
            if spent > self.part(self.params.pilot_share) || 2 * taken.end > steps {
                return Ok(None);
            }
        }
    }
}
