//! The product of a list of small factors, in few launches.
//!
//! The cheapest bracketing mostly takes a narrow matrix through its neighbours one after another. Its rows never mix,
//! or if it goes leftwards its columns, so one launch takes it through a run of them.

use cubecl::prelude::*;

use super::list::{Careful, List};
use super::passes::times;
use super::{Arithmetic, Bracketing, Layout, Matrices};
use crate::device::View;
use crate::kernels::gemm::{self, Buffers, Origin, RUN, Run, RunShape};
use crate::spec::{Error, Scalar};

/// A product whose last multiplications have not been launched.
struct Pending {
    head: Matrices<Buffers>,
    /// The positions of the factors that the head is still to be multiplied by, in turn.
    tail: Vec<usize>,
    /// Whether those are on its left.
    leftwards: bool,
    /// Its position, if it is only a factor.
    position: Option<usize>,
}

/// The product of a list that is only multiplied carefully.
pub fn product<R: Runtime>(
    list: &List<R>,
    bracketing: &Bracketing,
) -> Result<Matrices<Buffers>, Error> {
    let runs = Runs { list, shape: RunShape::new(list.scalar.accumulator(), &list.gpu.limits) };
    let factor = |at| Pending { position: Some(at), ..Pending::of(list.factor(at)) };
    runs.finish(bracketing.fold(factor, |left, right, batch| runs.join(left, right, batch))?)
}

impl Pending {
    fn of(head: Matrices<Buffers>) -> Self {
        Self { head, tail: Vec::new(), leftwards: false, position: None }
    }
}

struct Runs<'a, R: Runtime> {
    list: &'a List<'a, R>,
    shape: RunShape,
}

impl<R: Runtime> Runs<'_, R> {
    /// A factor as the rows of a run meet it. A run that goes `leftwards` is the transpose of one that does not.
    fn link(&self, at: usize, leftwards: bool) -> View<Scalar> {
        let factor = self.list.factors[at].clone();
        if leftwards { factor.transposed() } else { factor }
    }

    fn join(&self, left: Pending, right: Pending, batch: &[usize]) -> Result<Pending, Error> {
        let (mut run, at, leftwards) = match (left.position, right.position) {
            (_, Some(at)) => (left, at, false),
            (Some(at), None) => (right, at, true),
            (None, None) => {
                let operands = [&self.finish(left)?, &self.finish(right)?];
                return times(&Careful(self.list), operands, batch).map(Pending::of);
            }
        };
        if run.leftwards != leftwards || run.tail.len() == RUN {
            run = Pending::of(self.finish(run)?);
        }
        let head = run.head.layout.shape();
        let rows = head[batch.len() + usize::from(leftwards)];
        if head.starts_with(batch) && self.shape.takes(batch, rows, &self.link(at, leftwards)) {
            run.tail.push(at);
            return Ok(Pending { leftwards, position: None, ..run });
        }
        self.multiply(&self.finish(run)?, at, leftwards, batch).map(Pending::of)
    }

    /// Multiplies by one factor, in a launch of its own.
    fn multiply(
        &self,
        head: &Matrices<Buffers>,
        at: usize,
        leftwards: bool,
        batch: &[usize],
    ) -> Result<Matrices<Buffers>, Error> {
        let factor = &self.list.factor(at);
        times(&Careful(self.list), if leftwards { [factor, head] } else { [head, factor] }, batch)
    }

    /// Launches what is left of a product.
    fn finish(
        &self,
        Pending { head, tail, leftwards, .. }: Pending,
    ) -> Result<Matrices<Buffers>, Error> {
        let mut shape = head.layout.shape();
        let axes = shape.len() - 2;
        match tail[..] {
            [] => return Ok(head),
            [at] => return self.multiply(&head, at, leftwards, &shape[..axes]),
            _ => {}
        }
        let links: Vec<_> = tail.iter().map(|&at| self.link(at, leftwards)).collect();
        shape[axes + usize::from(!leftwards)] = links[links.len() - 1].axis(1).0;
        let stored = self.list.careful_room(&shape)?;
        let layout = if leftwards { head.layout.transposed() } else { head.layout };
        let run =
            Run { head: &head.storage, layout: &layout, links: &links, transposes: leftwards };
        gemm::multiply_run(self.list.gpu, self.shape, run, &stored, &self.list.scratch);
        let storage = Buffers { stored, origin: Origin::Careful };
        Ok(Matrices { storage, layout: Layout::dense(&shape) })
    }
}
