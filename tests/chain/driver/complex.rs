//! The calls of `ComplexChain` and `ScaledComplex`. A start or a bias has every batch axis, and a
//! scaled result has rank 3.

use std::sync::Arc;

use burn_chain::{ChainBackend, Complex, ComplexChain, ScaledComplex};

use super::chain::{AnyChain, AnyScaled, Chain, Query, Returned, Setting};
use crate::prelude::*;

pub fn start<B: ChainBackend>([re, im]: [Tensor; 2], indices: Option<Tensor>) -> Chain {
    Chain(Arc::new(ranked!(D = re.rank(), [3, 4, 5], {
        let factors = Complex::<B, D> { re: re.float(), im: im.float() };
        match indices {
            Some(indices) => ranked!(I = indices.rank(), [1, 2, 3], {
                ComplexChain::indexed::<D, I>(factors, indices.int())
            }),
            None => ComplexChain::new(factors),
        }
    })))
}

impl<B: ChainBackend> AnyChain for ComplexChain<B> {
    fn set(self: Arc<Self>, setting: Setting) -> Chain {
        let chain = Arc::unwrap_or_clone(self);
        Chain(Arc::new(match setting {
            Setting::Lengths(all) => ranked!(L = all.rank(), [1, 2], chain.lengths::<L>(all.int())),
            Setting::Mask(_) | Setting::Continuing => panic!("a complex chain has no such option"),
            Setting::Side(side) => chain.side(side),
            Setting::Reversed => chain.reversed(),
            Setting::Unchecked => chain.unchecked(),
            Setting::Precision(precision) => chain.precision(precision),
        }))
    }

    fn ask(self: Arc<Self>, Query { ask, axes, mut vectors, .. }: Query) -> Result<Returned> {
        let (chain, vectors) = (Arc::unwrap_or_clone(self), &mut vectors);
        Ok(match ask {
            Ask::ScaledProduct(_) => Returned::Scaled(Box::new(chain.scaled_product::<3>()?)),
            Ask::ScaledApply(_) => {
                Returned::Scaled(Box::new(chain.scaled_apply::<3>(next(vectors))?))
            }
            _ => Returned::Parts(ranked!(V = axes + 1, [1, 2, 3], {
                const D: usize = V + 1;
                match ask {
                    Ask::Product => split(chain.product::<D>()?),
                    Ask::Prefixes => split(chain.prefixes::<{ D + 1 }>()?),
                    Ask::Suffixes => split(chain.suffixes::<{ D + 1 }>()?),
                    Ask::Apply => split(chain.apply::<V>(next(vectors))?),
                    Ask::States => split(chain.states::<V, D>(next(vectors))?),
                    Ask::Affine => {
                        split(chain.affine_states::<V, D>(next(vectors), next(vectors))?)
                    }
                    _ => panic!("a complex chain has no {ask:?}"),
                }
            })),
        })
    }
}

impl<B: ChainBackend> AnyScaled for ScaledComplex<B, 3> {
    fn parts(&self, view: View) -> Vec<Tensor> {
        match view {
            View::Tensor => split(self.to_tensor()),
            View::Mantissa => split(self.mantissa()),
            View::LogAbs => vec![Tensor::of(self.log_abs())],
            View::LogSum => vec![Tensor::of(self.log_sum())],
            View::LogNorm => vec![Tensor::of(self.log_norm())],
        }
    }

    fn exponents(&self) -> Vec<i64> {
        self.exponents()
    }

    fn common_scale(self: Box<Self>) -> Scaled {
        Box::new((*self).common_scale())
    }
}

fn next<B: ChainBackend, const D: usize>(parts: &mut Vec<Tensor>) -> Complex<B, D> {
    Complex { re: parts.remove(0).float(), im: parts.remove(0).float() }
}

fn split<B: ChainBackend, const D: usize>(Complex { re, im }: Complex<B, D>) -> Vec<Tensor> {
    vec![Tensor::of(re), Tensor::of(im)]
}
