//! `Autodiff`: one node for the whole list, which keeps only the factors.
//!
//! A node has a fixed number of parents. So a shallow tree of [`Link`]s, which do nothing, makes every
//! factor an ancestor of that node, and it gives each its gradient directly.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::CheckpointStrategy;
use burn::backend::autodiff::grads::Gradients as Tape;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::autodiff::{Autodiff, NodeId};
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn_chain_ops::dot::Bracketing;

use crate::error::Result;
use crate::multi_dot::Dot;
use crate::request::Outcome;
use crate::{ChainBackend, composed};

/// The parents of a link.
const FAN: usize = 16;

pub fn run<B: ChainBackend, C: CheckpointStrategy>(
    dot: Dot<Autodiff<B, C>>,
) -> Result<Outcome<Autodiff<B, C>>> {
    if const { B::CHAIN_DOT_GRADIENTS.is_none() } {
        return Ok(composed::dot::run(dot));
    }
    let wanted: Vec<_> = dot.factors.iter().map(|factor| factor.is_tracked()).collect();
    if wanted.contains(&true) {
        // A backward pass cannot refuse.
        dot.fits(true)?;
    }
    let Outcome { values, integers } = B::chain_dot(dot.clone().map(|factor| factor.primitive))?;

    let mut links = dot.factors.clone();
    while links.len() > 1 {
        links = links.chunks(FAN).map(link::<B, C>).collect();
    }
    let node = Backward::<B, 1>::prepare::<C>(DotNode, [links[0].node.clone()]);
    let values = match node.compute_bound().stateful() {
        OpsKind::UnTracked(node) => node.finish(values),
        OpsKind::Tracked(mut node) => {
            let factors = dot.factors.iter().map(|factor| node.checkpoint(factor)).collect();
            let (bracketing, exponents) = (dot.bracketing, integers.clone());
            node.finish(Saved { factors, wanted, bracketing, exponents }, values)
        }
    };
    Ok(Outcome { values, integers })
}

/// A child of all the `parents`. Its value is never read.
fn link<B: ChainBackend, C: CheckpointStrategy>(
    parents: &[FloatTensor<Autodiff<B, C>>],
) -> FloatTensor<Autodiff<B, C>> {
    let nodes = core::array::from_fn(|at| parents[at % parents.len()].node.clone());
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
struct DotNode;

#[derive(Debug, Clone)]
struct Saved<B: ChainBackend> {
    factors: Vec<NodeId>,
    wanted: Vec<bool>,
    bracketing: Arc<Bracketing>,
    exponents: Option<IntTensor<B>>,
}

impl<B: ChainBackend> Backward<B, 1> for DotNode {
    type State = Saved<B>;

    fn backward(self, ops: Ops<Saved<B>, 1>, tape: &mut Tape, checkpointer: &mut Checkpointer) {
        let Saved { factors: ids, wanted, bracketing, exponents } = ops.state;
        let factors = ids.iter().map(|&id| checkpointer.retrieve_node_output(id)).collect();
        let dot = Dot { factors, bracketing, scaled: exponents.is_some() };
        let upstream = Outcome { values: tape.consume::<B>(&ops.node), integers: exponents };

        let differentiate = B::CHAIN_DOT_GRADIENTS.expect("only such a backend makes this node");
        // A backward pass has no way to return an error.
        let gradients = differentiate(dot, upstream, &wanted)
            .unwrap_or_else(|error| panic!("the gradient of multi_dot: {error}"));
        for (id, gradient) in ids.into_iter().zip(gradients) {
            if let Some(gradient) = gradient {
                tape.register::<B>(id, gradient);
            }
        }
    }
}
