//! Runs a trellis plan, for each of its results.

use cubecl::ir::ElemType;
use cubecl::prelude::*;
use cubecl::server::Handle;

use super::TrellisPlan;
use crate::algo::common::Group;
use crate::algo::decode;
use crate::device::{RowBuffer, States, View};
use crate::kernels::log::Totals;
use crate::kernels::reduce::{self, Sum};
use crate::kernels::trellis::{Leaves, Trellis};
use crate::spec::{Factors, Grads, OPENING, Problem, Scalar, Yield};

impl TrellisPlan {
    /// Writes the result to `out`, and a best path to `path`.
    pub(crate) fn run<R: Runtime>(&self, batch: &Group<R>, out: &States, path: Option<&Handle>) {
        match (self.result, path) {
            (Yield::Marginals, _) => {
                let (rows, seeds) = (&out.buffer.values, self.room(batch, 1, 1));
                let totals = Totals { gradients: Some(&seeds), ..Default::default() };
                let ends = self.run_ends(batch, rows, totals);
                self.trellis(batch).backward(self.shapes[0], &ends, rows, None);
            }
            (_, Some(path)) => self.best_paths(batch, out, path),
            _ => {
                let (last, _) = self.forward(batch, None);
                decode::totals(batch, &last, Totals { values: Some(out), ..Default::default() });
            }
        }
    }

    /// Writes any dense `gradients` of the totals, given the `upstream` one by them. Each chain has rows of its own.
    pub(crate) fn gradients<R: Runtime>(
        &self,
        batch: &Group<R>,
        upstream: &View<Scalar>,
        gradients: &Grads<Option<View<Scalar>>>,
    ) {
        let (Problem { chains, size, scalar, .. }, runs) = (self.problem, self.pass().runs());
        let rows = &gradients.weights.as_ref().expect("the weights' gradient is wanted").handle;
        let [by_start, by_end] = [&gradients.start, &gradients.end].map(|wanted| match wanted {
            Some(view) => States::new(RowBuffer::plain(&view.handle, scalar), 1, [1, size]),
            None => self.room(batch, 1, 1),
        });
        // A total's gradient by the last state is also its gradient by the end.
        let upstream = Some(batch.window(upstream, (0, 1)));
        let ends =
            self.run_ends(batch, rows, Totals { values: None, gradients: Some(&by_end), upstream });
        let moves = States::plain(batch.gpu, [chains, runs], [size; 2], scalar);
        self.trellis(batch).backward(self.shapes[0], &ends, rows, Some([&moves, &by_start]));
        if let Some(View { handle, .. }) = &gradients.matrices {
            let all = Sum::dense([1, chains * runs, size * size], scalar);
            reduce::sum(batch.gpu, moves.buffer.values, all, handle);
        }
    }

    fn best_paths<R: Runtime>(&self, batch: &Group<R>, scores: &States, path: &Handle) {
        let packed = batch.gpu.empty(self.pointer_bytes() as usize);
        let (composed, seeds) = (self.room(batch, self.pass().runs(), 1), self.room(batch, 1, 1));
        let leaves = Leaves { pointers: Some((&packed, &composed)), states: None };
        let (last, mut levels) = self.forward(batch, Some(leaves));
        let totals = Totals { values: Some(scores), gradients: Some(&seeds), upstream: None };
        decode::totals(batch, &last, totals);
        self.compose(batch, composed, &mut levels);
        let ends = self.descend(batch, &levels, seeds);
        self.trellis(batch).trace(self.shapes[0], &packed, &ends, path);
    }

    /// Leaves the state before each position in `rows`, and returns the gradient of the `totals` by the last state of each run.
    fn run_ends<R: Runtime>(&self, batch: &Group<R>, rows: &Handle, totals: Totals) -> States {
        let seeds = totals.gradients.expect("the gradient by the last state has room").clone();
        let (last, levels) =
            self.forward(batch, Some(Leaves { states: Some(rows), pointers: None }));
        decode::totals(batch, &last, totals);
        self.descend(batch, &levels, seeds)
    }

    /// The kernels' view of the chains.
    pub(super) fn trellis<'a, R: Runtime>(&self, batch: &Group<'a, R>) -> Trellis<'a, R> {
        let &Group { gpu, chains, marks, .. } = batch;
        let Factors::Markov { transition, weights, symbols } = &chains.factors else {
            panic!("a trellis is a Markov chain's")
        };
        let below = |all: &Option<View<ElemType>>, end| {
            all.as_ref().map(|all| (batch.window(all, (0, 1)), end))
        };
        Trellis {
            gpu,
            pass: self.pass(),
            marks,
            transition: batch.window(transition, (0, 1)),
            weights: batch.window(weights, (0, 1)),
            symbols: below(symbols, weights.axis(3).0),
            lengths: below(&chains.lengths, chains.options.length + 1),
            mask: below(&chains.mask, OPENING as usize + 1),
            continuing: chains.options.continuing,
        }
    }
}
