//! `Autodiff`: one node for the whole op, which keeps only its arguments.

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients as Tape;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind, unary};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, TensorMetadata};
use burn_chain_ops::Limits;

use crate::chain::checks;
use crate::error::Result;
use crate::extension::{Feeder, Gradients, accumulator};
use crate::plan::Method;
use crate::request::{Floats, Options, Outcome, Request};
use crate::{ChainBackend, ChainPlan, Side, composed};

impl<B: ChainBackend, C: CheckpointStrategy> ChainBackend for Autodiff<B, C> {
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = None;

    fn chain_supports(device: &B::Device, dtype: DType) -> bool {
        B::chain_supports(device, dtype)
    }

    fn chain_limits(device: &B::Device) -> Option<Limits> {
        B::chain_limits(device)
    }

    fn chain_run(request: Request<Self>) -> Result<Outcome<Self>> {
        if const { B::CHAIN_GRADIENTS.is_none() } {
            return Ok(composed::run(request));
        }
        gradients_fit(&request)?;
        let inner = request.clone().map::<B>(|tensor| tensor.primitive, |tensor| tensor);
        let Outcome { values, exponents } = B::chain_run(inner)?;

        // A node has a fixed number of parents, so the factors stand in for absent arguments.
        let parents = request.floats().map(|float| float.unwrap_or(&request.factors).node.clone());
        let values =
            match Backward::<B, 4>::prepare::<C>(ChainNode, parents).compute_bound().stateful() {
                OpsKind::UnTracked(node) => node.finish(values),
                OpsKind::Tracked(mut node) => {
                    let floats =
                        request.floats().map(|float| float.map(|tensor| node.checkpoint(tensor)));
                    let Request { indices, lengths, options, .. } = request;
                    node.finish(
                        Saved { floats, indices, lengths, exponents: exponents.clone(), options },
                        values,
                    )
                }
            };
        Ok(Outcome { values, exponents })
    }

    /// One node, since the backward pass of a slice calls `zeros`, which `Fusion` lacks in f64.
    fn chain_row_sums(rows: FloatTensor<Self>) -> FloatTensor<Self> {
        let shape = rows.primitive.shape();
        let sums = B::chain_row_sums(rows.primitive);
        match Backward::<B, 1>::prepare::<C>(RowSums, [rows.node]).compute_bound().stateful() {
            OpsKind::UnTracked(node) => node.finish(sums),
            OpsKind::Tracked(node) => node.finish(shape, sums),
        }
    }

    fn chain_plan(request: Request<Self>) -> Result<ChainPlan> {
        if const { B::CHAIN_GRADIENTS.is_none() } {
            return Ok(ChainPlan(Method::Composed));
        }
        B::chain_plan(request.map(|tensor| tensor.primitive, |tensor| tensor))
    }

    fn chain_first_stray(integers: IntTensor<Self>, end: usize) -> Result<Option<Vec<usize>>> {
        B::chain_first_stray(integers, end)
    }

    fn chain_feeder(table: FloatTensor<Self>, side: Side) -> Box<dyn Feeder> {
        B::chain_feeder(table.primitive, side)
    }
}

/// Refuses now the gradients that a device could not hold, since a backward pass cannot refuse. Each
/// chain has its own gradient of the weights, the start and the bias until they are summed.
fn gradients_fit<B: ChainBackend, C: CheckpointStrategy>(
    request: &Request<Autodiff<B, C>>,
) -> Result<()> {
    let device = B::float_device(&request.factors.primitive);
    if B::chain_limits(&device).is_none() {
        return Ok(());
    }
    for (float, own_axes) in request.floats().into_iter().zip([None, Some(2), Some(1), Some(2)]) {
        let Some(float) = float.filter(|float| float.is_tracked()) else { continue };
        let own = float.primitive.shape().to_vec();
        let shape = match own_axes {
            Some(axes) => [&request.options.batch, &own[own.len() - axes..]].concat(),
            None => own,
        };
        checks::fits::<B>("gradient", &device, &shape, accumulator(float.primitive.dtype()))?;
    }
    Ok(())
}

#[derive(Debug)]
struct ChainNode;

#[derive(Debug, Clone)]
struct Saved<B: ChainBackend> {
    floats: Floats<Option<NodeId>>,
    indices: Option<IntTensor<B>>,
    lengths: Option<IntTensor<B>>,
    exponents: Option<IntTensor<B>>,
    options: Options,
}

impl<B: ChainBackend> Backward<B, 4> for ChainNode {
    type State = Saved<B>;

    fn backward(self, ops: Ops<Saved<B>, 4>, tape: &mut Tape, checkpointer: &mut Checkpointer) {
        let Saved { floats, indices, lengths, exponents, options } = ops.state;
        let wanted = core::array::from_fn(|at| floats[at].is_some() && ops.parents[at].is_some());
        let [factors, weights, start, bias] =
            floats.map(|id| id.map(|id| checkpointer.retrieve_node_output(id)));
        let factors = factors.expect("every request has factors");
        let request = Request { factors, indices, weights, lengths, start, bias, options };
        let upstream = Outcome { values: tape.consume::<B>(&ops.node), exponents };

        let differentiate = B::CHAIN_GRADIENTS.expect("only such a backend makes this node");
        // A backward pass has no way to return an error.
        let gradients = differentiate(request, upstream, wanted)
            .unwrap_or_else(|error| panic!("the gradient of a chain: {error}"));
        for (parent, gradient) in ops.parents.into_iter().zip(gradients) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                tape.register::<B>(parent.id, gradient);
            }
        }
    }
}

#[derive(Debug)]
struct RowSums;

impl<B: ChainBackend> Backward<B, 1> for RowSums {
    type State = Shape;

    fn backward(self, ops: Ops<Shape, 1>, tape: &mut Tape, _: &mut Checkpointer) {
        unary::<B, _>(ops.parents, ops.node, tape, |gradient| B::float_expand(gradient, ops.state));
    }
}
