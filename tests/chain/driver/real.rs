//! The calls of `burn_chain::Chain` and `burn_chain::Scaled`.

use std::any::Any;
use std::sync::Arc;

use burn::tensor::Int;
use burn_chain::{BestPath, Chain as Typed, ChainBackend, ChainPlan};

use super::chain::{AnyChain, AnyScaled, Chain, Query, Returned, Setting};
use crate::prelude::*;

/// `steps` are the indices of a table, or the weights of a Markov chain.
pub fn start<B: ChainBackend>(factors: Tensor, steps: Option<Tensor>) -> Chain {
    let rank = factors.rank();
    Chain(Arc::new(match steps {
        None => ranked!(D = rank, [1, 2, 3, 4, 5, 7], Typed::<B>::new::<D>(factors.float())),
        Some(weights) if weights.dtype.is_float() => ranked!(D = rank, [1, 2, 3, 4], {
            let transition = factors.float::<B, D>();
            ranked!(W = weights.rank(), [1, 2, 3, 4], {
                Typed::markov::<D, W>(transition, weights.float())
            })
        }),
        Some(indices) => ranked!(D = rank, [2, 3, 4, 5], {
            let table = factors.float::<B, D>();
            ranked!(I = indices.rank(), [1, 2, 3], Typed::indexed::<D, I>(table, indices.int()))
        }),
    }))
}

pub fn hmm<B: ChainBackend>(transition: Tensor, emissions: Tensor, symbols: Tensor) -> Chain {
    // A chain takes its ranks from the primitives, so one instance serves them all.
    let [transition, emissions] = [transition, emissions].map(Tensor::float_of_any_rank::<B>);
    Chain(Arc::new(Typed::hmm(
        transition,
        emissions,
        burn::Tensor::<B, 1, Int>::from_primitive(symbols.take()),
    )))
}

impl<B: ChainBackend> AnyChain for Typed<B> {
    fn set(self: Arc<Self>, setting: Setting) -> Chain {
        let chain = Arc::unwrap_or_clone(self);
        Chain(Arc::new(match setting {
            Setting::Lengths(all) => ranked!(L = all.rank(), [1, 2], chain.lengths::<L>(all.int())),
            Setting::Mask(kept) => {
                ranked!(M = kept.rank(), [1, 2, 3], chain.mask(kept.int::<B, M>().equal_elem(1)))
            }
            Setting::Continuing => chain.continuing(),
            Setting::Side(side) => chain.side(side),
            Setting::Reversed => chain.reversed(),
            Setting::Unchecked => chain.unchecked(),
            Setting::Precision(precision) => chain.precision(precision),
        }))
    }

    fn ask(self: Arc<Self>, Query { algebra, ask, axes, mut vectors }: Query) -> Result<Returned> {
        let chain = Arc::unwrap_or_clone(self);
        let second = (vectors.len() == 2).then(|| vectors.remove(1));
        let result = match (algebra, ask, vectors.pop(), second) {
            (_, Ask::ScaledProduct(_), None, None) => ranked!(D = axes + 2, [2, 3, 4], {
                return Ok(Returned::Scaled(Box::new(chain.scaled_product::<D>()?)));
            }),
            (_, Ask::ScaledApply(_), Some(start), None) => ranked!(V = start.rank(), [2, 3], {
                return Ok(Returned::Scaled(Box::new(chain.scaled_apply::<V>(start.float())?)));
            }),
            (_, Ask::ScaledPrefixes(_), None, None) => {
                return Ok(Returned::Scaled(Box::new(chain.scaled_prefixes::<4>()?)));
            }
            (_, Ask::ScaledStates(_), Some(start), None) => {
                return Ok(Returned::Scaled(Box::new(chain.scaled_states::<2, 3>(start.float())?)));
            }
            (_, Ask::Filtered, Some(start), None) => {
                Tensor::of(chain.log_space().filtered::<2, 3>(start.float())?)
            }
            (_, Ask::Samples(count, seed), Some(start), Some(end)) => {
                let paths = chain.log_space().sample_paths::<2, 3>(
                    start.float(),
                    end.float(),
                    count,
                    seed,
                )?;
                Tensor::new::<B>(paths.into_primitive())
            }
            (_, Ask::Affine, Some(start), Some(bias)) => ranked!(V = start.rank(), [1, 2, 3], {
                ranked!(D = bias.rank(), [1, 2, 3, 4], {
                    Tensor::of(chain.affine_states::<V, D>(start.float(), bias.float())?)
                })
            }),
            (_, _, Some(start), Some(end)) => return infer(chain, ask, start, end),
            (Algebra::Log, _, start, _) => common(chain.log_space(), ask, axes, start)?,
            (Algebra::MaxPlus, _, start, _) => common(chain.max_plus(), ask, axes, start)?,
            (_, _, start, _) => common(chain, ask, axes, start)?,
        };
        Ok(Returned::Parts(vec![result]))
    }

    fn factored(self: Arc<Self>, axes: usize) -> Result<Factored> {
        ranked!(D = axes + 2, [2, 3], Ok(Box::new(Arc::unwrap_or_clone(self).factored::<D>()?)))
    }

    fn apply_from(self: Arc<Self>, start: Scaled) -> Result<Scaled> {
        let (chain, start) = (Arc::unwrap_or_clone(self), start as Box<dyn Any>);
        Ok(match start.downcast() {
            Ok(start) => Box::new(chain.scaled_apply_from::<2>(*start)?),
            Err(start) => {
                Box::new(chain.scaled_apply_from::<3>(*start.downcast().expect("rank 3"))?)
            }
        })
    }

    fn plan(&self, ask: Ask, mut vectors: Vec<Tensor>) -> Result<ChainPlan> {
        let mut next = || vectors.remove(0);
        match ask {
            Ask::Product => self.product_plan(),
            Ask::Prefixes => self.prefixes_plan(),
            Ask::Apply => self.apply_plan::<1>(&next().float()),
            Ask::States => self.states_plan::<1>(&next().float()),
            Ask::Affine => self.affine_states_plan::<1, 2>(&next().float(), &next().float()),
            _ => panic!("{ask:?} has no plan"),
        }
    }
}

/// The results that every algebra has.
fn common<B: ChainBackend, A: burn_chain::Algebra>(
    chain: Typed<B, A>,
    ask: Ask,
    axes: usize,
    start: Option<Tensor>,
) -> Result<Tensor> {
    Ok(match (ask, start) {
        (Ask::Product, _) => ranked!(D = axes + 2, [2, 3, 4, 6], Tensor::of(chain.product::<D>()?)),
        (Ask::Prefixes, _) => ranked!(D = axes + 3, [3, 4, 5], Tensor::of(chain.prefixes::<D>()?)),
        (Ask::Suffixes, _) => ranked!(D = axes + 3, [3, 4, 5], Tensor::of(chain.suffixes::<D>()?)),
        (Ask::Apply, Some(start)) => {
            ranked!(V = start.rank(), [1, 2, 3], Tensor::of(chain.apply::<V>(start.float())?))
        }
        (Ask::States, Some(start)) => ranked!(V = start.rank(), [1, 2, 3], {
            ranked!(D = axes + 2, [2, 3, 4], Tensor::of(chain.states::<V, D>(start.float())?))
        }),
        _ => panic!("{ask:?} takes other arguments"),
    })
}

/// The results that take an end.
fn infer<B: ChainBackend>(
    chain: Typed<B>,
    ask: Ask,
    start: Tensor,
    end: Tensor,
) -> Result<Returned> {
    Ok(ranked!(V = start.rank(), [1, 2, 3], {
        let (start, end) = (start.float::<B, V>(), end.float::<B, V>());
        match ask {
            Ask::Total => Returned::Parts(vec![Tensor::of(chain.log_space().total(start, end)?)]),
            Ask::TotalF64 => Returned::Totals(chain.log_space().total_f64(start, end)?),
            Ask::Marginals => {
                let marginals = chain.log_space().marginals::<V, { V + 1 }>(start, end)?;
                Returned::Parts(vec![Tensor::of(marginals)])
            }
            _ => {
                let BestPath { score, first, path, .. } = chain.max_plus().best_path(start, end)?;
                let states =
                    [first, path].map(|states| Tensor::new::<B>(states.into_primitive()).read());
                Returned::Path(Tensor::of(score), states.into())
            }
        }
    }))
}

impl<B: ChainBackend, const D: usize> AnyScaled for burn_chain::Scaled<B, D> {
    fn parts(&self, view: View) -> Vec<Tensor> {
        vec![Tensor::of(match view {
            View::Tensor => self.to_tensor(),
            View::Mantissa => self.mantissa(),
            View::LogAbs => self.log_abs(),
            View::LogSum => self.log_sum(),
            View::LogNorm => self.log_norm(),
        })]
    }

    fn exponents(&self) -> Vec<i64> {
        self.exponents()
    }

    fn common_scale(self: Box<Self>) -> Scaled {
        Box::new((*self).common_scale())
    }
}
