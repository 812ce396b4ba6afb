//! `Autodiff`: one node for the whole op, which keeps only its arguments.

use core::ops::Range;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients as Tape;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind, unary};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Shape, Slice, TensorMetadata};
use burn_chain_ops::Limits;

use crate::chain::checks;
use crate::error::Result;
use crate::extension::{Feeder, Gradients, accumulator, narrowing};
use crate::multi_dot::{Dot, DotGradients};
use crate::plan::Method;
use crate::request::{Floats, Options, Outcome, Request, Yield};
use crate::{ChainBackend, ChainPlan, Side, composed};

impl<B: ChainBackend, C: CheckpointStrategy> ChainBackend for Autodiff<B, C> {
    const CHAIN_GRADIENTS: Option<Gradients<Self>> = None;
    const CHAIN_COMPLEX: bool = B::CHAIN_COMPLEX && B::CHAIN_GRADIENTS.is_some();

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
        let inner = request.clone().map::<B>(|tensor| tensor.primitive, |tensor| tensor);
        if request.options.result == Yield::Marginals {
            let values = Self::from_inner(B::chain_run(inner)?.values);
            return Ok(Outcome { values, integers: None });
        }
        gradients_fit(&request)?;
        let Outcome { values, integers } = B::chain_run(inner)?;

        // A node has a fixed number of parents, so the factors stand in for absent arguments.
        let parents = request.floats().map(|float| float.unwrap_or(&request.factors).node.clone());
        let values =
            match Backward::<B, 6>::prepare::<C>(ChainNode, parents).compute_bound().stateful() {
                OpsKind::UnTracked(node) => node.finish(values),
                OpsKind::Tracked(mut node) => {
                    let floats =
                        request.floats().map(|float| float.map(|tensor| node.checkpoint(tensor)));
                    let Request { indices, lengths, options, .. } = request;
                    let exponents = integers.clone().filter(|_| options.result == Yield::Scaled);
                    node.finish(Saved { floats, indices, lengths, exponents, options }, values)
                }
            };
        Ok(Outcome { values, integers })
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

    /// Likewise.
    fn chain_narrow(
        tensor: FloatTensor<Self>,
        axis: usize,
        range: Range<usize>,
    ) -> FloatTensor<Self> {
        let shape = tensor.primitive.shape();
        let slices = narrowing(&shape, axis, range.clone());
        let part = B::chain_narrow(tensor.primitive, axis, range);
        match Backward::<B, 1>::prepare::<C>(Narrow, [tensor.node]).compute_bound().stateful() {
            OpsKind::UnTracked(node) => node.finish(part),
            OpsKind::Tracked(node) => node.finish((shape, slices), part),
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

    const CHAIN_DOT_GRADIENTS: Option<DotGradients<Self>> = None;

    fn chain_dot(dot: Dot<Self>) -> Result<Outcome<Self>> {
        super::dot::autodiff::run(dot)
    }
}

/// Refuses now the gradients that a device could not hold, since a backward pass cannot refuse. Each
/// chain has its own gradient of its rows until they are summed, and a complex
/// factor has that of its real matrix.
fn gradients_fit<B: ChainBackend, C: CheckpointStrategy>(
    request: &Request<Autodiff<B, C>>,
) -> Result<()> {
    let device = B::float_device(&request.factors.primitive);
    if B::chain_limits(&device).is_none() {
        return Ok(());
    }
    let own_axes = [None, Some(2), Some(1), Some(2), Some(1), None];
    for (float, own_axes) in request.floats().into_iter().zip(own_axes) {
        let Some(float) = float.filter(|float| float.is_tracked()) else { continue };
        let own = float.primitive.shape().to_vec();
        let shape = match own_axes {
            Some(axes) => [&request.options.batch, &own[own.len() - axes..]].concat(),
            None => [&own[..own.len() - 2], &[request.options.size; 2]].concat(),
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

impl<B: ChainBackend> Backward<B, 6> for ChainNode {
    type State = Saved<B>;

    fn backward(self, ops: Ops<Saved<B>, 6>, tape: &mut Tape, checkpointer: &mut Checkpointer) {
        let Saved { floats, indices, lengths, exponents, options } = ops.state;
        let wanted = core::array::from_fn(|at| floats[at].is_some() && ops.parents[at].is_some());
        let floats = floats.map(|id| id.map(|id| checkpointer.retrieve_node_output(id)));
        let request = Request::of(floats, [indices, lengths], options);
        let upstream = Outcome { values: tape.consume::<B>(&ops.node), integers: exponents };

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

#[derive(Debug)]
struct Narrow;

impl<B: ChainBackend> Backward<B, 1> for Narrow {
    type State = (Shape, Vec<Slice>);

    fn backward(self, ops: Ops<Self::State, 1>, tape: &mut Tape, _: &mut Checkpointer) {
        let (shape, slices) = ops.state;
        unary::<B, _>(ops.parents, ops.node, tape, |part| {
            let (device, dtype) = (B::float_device(&part), part.dtype());
            let zeros = B::float_full(shape, 0.0.into(), &device, dtype.into());
            B::float_slice_assign(zeros, &slices, part)
        });
    }
}
