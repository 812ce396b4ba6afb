//! Records any [`Op`] in autodiff's graph, keeping only its inputs and the integers that it saves.
//!
//! In burn a node has one float output and a fixed number of parents. So each float output is a
//! node of its own, whose backward pass has only that output's upstream gradient; by linearity
//! their sum is the whole. An output that the loss does not use costs no backward pass.
//!
//! Where the inputs are a list, or too many, a shallow tree of [`Link`]s, which do nothing, makes
//! each an ancestor of the node, and the node gives each its gradient directly.

use core::array::from_fn;
use std::borrow::Cow;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients as Tape;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::ops::{FloatTensor, IntTensor};

use crate::op::{ChainBackend, Op, Tensors};
use crate::types::Result;

/// The parents of a node. The first stands in for any that are missing.
const PARENTS: usize = 6;
/// The parents of a link.
const FAN: usize = 16;

/// Runs an op on the inner backend, and makes a node of each float output.
pub fn record<B: ChainBackend, C: CheckpointStrategy, O: Op>(
    op: O,
    inputs: Tensors<Autodiff<B, C>>,
) -> Result<Tensors<Autodiff<B, C>>> {
    let floats = inputs.floats.iter().map(|input| input.primitive.clone()).collect();
    let Tensors { floats, ints } =
        op.forward::<B>(Tensors { floats, ints: inputs.ints.clone() })?;

    let mut parents = Cow::from(&inputs.floats);
    while parents.len() > if O::VARIADIC { 1 } else { PARENTS } {
        parents = parents.chunks(FAN).map(link::<B, C>).collect();
    }
    let node = |(output, values)| {
        let Some(saved_ints) = op.saved_ints(output) else {
            return Autodiff::<B, C>::from_inner(values);
        };
        let nodes = from_fn(|at| parents.get(at).unwrap_or(&parents[0]).node.clone());
        let node = Backward::<B, PARENTS>::prepare::<C>(Node(op.clone()), nodes);
        match node.compute_bound().stateful() {
            OpsKind::UnTracked(node) => node.finish(values),
            OpsKind::Tracked(mut node) => {
                let saved = Saved {
                    floats: inputs.floats.iter().map(|input| node.checkpoint(input)).collect(),
                    wanted: inputs.floats.iter().map(|input| input.is_tracked()).collect(),
                    ints: inputs.ints.clone(),
                    output,
                    output_ints: ints[saved_ints].to_vec(),
                };
                node.finish(saved, values)
            }
        }
    };
    Ok(Tensors { floats: floats.into_iter().enumerate().map(node).collect(), ints })
}

/// A child of all the `parents`. Its value is never read.
fn link<B: ChainBackend, C: CheckpointStrategy>(
    parents: &[FloatTensor<Autodiff<B, C>>],
) -> FloatTensor<Autodiff<B, C>> {
    let nodes = from_fn(|at| parents[at % parents.len()].node.clone());
    let node = Backward::<B, FAN>::prepare::<C>(Link, nodes);
    node.compute_bound().stateless(parents[0].primitive.clone())
}

#[derive(Debug)]
struct Link;

impl<B: ChainBackend> Backward<B, FAN> for Link {
    type State = ();

    fn backward(self, _: Ops<(), FAN>, _: &mut Tape, _: &mut Checkpointer) {}
}

#[derive(Debug)]
struct Node<O>(O);

/// The arguments of [`Op::backward`], but for the upstream gradient.
#[derive(Debug, Clone)]
struct Saved<B: ChainBackend> {
    floats: Vec<NodeId>,
    wanted: Vec<bool>,
    ints: Vec<IntTensor<B>>,
    output: usize,
    output_ints: Vec<IntTensor<B>>,
}

impl<B: ChainBackend, O: Op> Backward<B, PARENTS> for Node<O> {
    type State = Saved<B>;

    fn backward(self, ops: Ops<Saved<B>, PARENTS>, tape: &mut Tape, inputs: &mut Checkpointer) {
        let Saved { floats: ids, wanted, ints, output, output_ints } = ops.state;
        let floats = ids.iter().map(|&id| inputs.retrieve_node_output(id)).collect();
        let upstream = Tensors { floats: vec![tape.consume::<B>(&ops.node)], ints: output_ints };
        // A backward pass has no way to return an error.
        let gradients = (self.0.backward::<B>(Tensors { floats, ints }, output, upstream, &wanted))
            .unwrap_or_else(|error| panic!("the gradient of {}: {error}", O::NAME));

        // Where one tensor is several inputs, this order decides the bits of its gradient.
        let ids = ids.into_iter().zip(wanted).filter_map(|(id, wanted)| wanted.then_some(id));
        ids.zip(gradients).for_each(|(id, gradient)| tape.register::<B>(id, gradient));
    }
}
