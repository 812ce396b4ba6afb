//! The call of `Chain` that a case stands for.

use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use burn_chain::{Algebra, BestPath, Scaled};

use super::device::{Arguments, Returned, ints, primitive, read_ints, typed};
use super::*;

pub fn call<B: ChainBackend>(
    device: &B::Device,
    case: &Case,
    [factors, weights, start, bias, end]: Arguments<B>,
) -> Result<Returned<B>, ChainError> {
    let chain = build::<B>(device, case, factors.expect("every case has factors"), weights);
    let result = match (case.semiring, case.ask, start, bias.or(end)) {
        (_, Ask::ScaledProduct(_), None, None) => look(chain.scaled_product::<4>()?, case),
        (_, Ask::ScaledApply(_), Some(start), None) => {
            look(chain.scaled_apply(typed::<B, 3>(start))?, case)
        }
        (_, Ask::Affine, Some(start), Some(bias)) => ranked!(V = start.rank(), [1, 2, 3], {
            ranked!(D = bias.rank(), [1, 2, 3, 4], {
                primitive(chain.affine_states::<V, D>(typed(start), typed(bias))?)
            })
        }),
        (_, _, Some(start), Some(end)) => return infer(chain, case, start, end),
        (Semiring::Real, _, start, _) => common(chain, case, start)?,
        (Semiring::Log, _, start, _) => common(chain.log_space(), case, start)?,
        (Semiring::MaxPlus, _, start, _) => common(chain.max_plus(), case, start)?,
    };
    Ok(Returned { parts: vec![result], read: Vec::new() })
}

/// The results that every algebra has.
fn common<B: ChainBackend, A: Algebra>(
    chain: Chain<B, A>,
    case: &Case,
    start: Option<FloatTensor<B>>,
) -> Result<FloatTensor<B>, ChainError> {
    let batch = case.batch.len();
    Ok(match (case.ask, start) {
        (Ask::Product, None) => ranked!(D = batch + 2, [2, 3, 4], primitive(chain.product::<D>()?)),
        (Ask::Prefixes, None) => {
            ranked!(D = batch + 3, [3, 4, 5], primitive(chain.prefixes::<D>()?))
        }
        (Ask::Suffixes, None) => {
            ranked!(D = batch + 3, [3, 4, 5], primitive(chain.suffixes::<D>()?))
        }
        (Ask::Apply, Some(start)) => {
            ranked!(V = start.rank(), [1, 2, 3], primitive(chain.apply::<V>(typed(start))?))
        }
        (Ask::States, Some(start)) => ranked!(V = start.rank(), [1, 2, 3], {
            ranked!(D = batch + 2, [2, 3, 4], primitive(chain.states::<V, D>(typed(start))?))
        }),
        (ask, _) => panic!("{ask:?} takes other arguments"),
    })
}

/// The results that take an end.
fn infer<B: ChainBackend>(
    chain: Chain<B>,
    case: &Case,
    start: FloatTensor<B>,
    end: FloatTensor<B>,
) -> Result<Returned<B>, ChainError> {
    let (mut parts, mut read) = (Vec::new(), Vec::new());
    ranked!(V = start.rank(), [1, 2, 3], {
        let (start, end) = (typed::<B, V>(start), typed::<B, V>(end));
        match (case.semiring, case.ask) {
            (Semiring::Log, Ask::Total) => {
                parts.push(primitive(chain.log_space().total(start, end)?));
            }
            (Semiring::Log, Ask::TotalF64) => {
                let totals = chain.log_space().total_f64(start, end)?;
                read.push(Array::new(&[totals.len()], totals, DType::F64));
            }
            (Semiring::Log, Ask::Marginals) => {
                parts.push(primitive(chain.log_space().marginals::<V, { V + 1 }>(start, end)?));
            }
            (Semiring::MaxPlus, Ask::BestPath) => {
                let BestPath { score, first, path, .. } = chain.max_plus().best_path(start, end)?;
                parts.push(primitive(score));
                read.push(read_ints::<B>(first.into_primitive()));
                read.push(read_ints::<B>(path.into_primitive()));
            }
            (semiring, ask) => panic!("{semiring:?} has no {ask:?}"),
        }
    });
    Ok(Returned { parts, read })
}

fn build<B: ChainBackend>(
    device: &B::Device,
    case: &Case,
    factors: FloatTensor<B>,
    weights: Option<FloatTensor<B>>,
) -> Chain<B> {
    let mut chain = match (&case.indices, weights) {
        (Some(indices), _) => {
            let indices = ints::<B>(device, indices);
            ranked!(D = factors.rank(), [3, 4, 5], {
                ranked!(I = indices.rank(), [1, 2, 3], {
                    Chain::indexed::<D, I>(typed(factors), Tensor::from_primitive(indices))
                })
            })
        }
        (_, Some(weights)) => ranked!(D = factors.rank(), [1, 2, 3, 4], {
            ranked!(W = weights.rank(), [1, 2, 3, 4], {
                Chain::markov::<D, W>(typed(factors), typed(weights))
            })
        }),
        _ => ranked!(D = factors.rank(), [3, 4, 5], Chain::new::<D>(typed(factors))),
    };
    if let Some(lengths) = &case.lengths {
        let lengths = ints::<B>(device, lengths);
        chain = ranked!(
            L = lengths.rank(),
            [1, 2],
            chain.lengths::<L>(Tensor::from_primitive(lengths))
        );
    }
    if case.reversed {
        chain = chain.reversed();
    }
    if !case.checked {
        chain = chain.unchecked();
    }
    chain.side(case.side)
}

fn look<B: ChainBackend, const D: usize>(scaled: Scaled<B, D>, case: &Case) -> FloatTensor<B> {
    show(if case.common_scale { scaled.common_scale() } else { scaled }, case.ask.view())
}

pub fn show<B: ChainBackend, const D: usize>(scaled: Scaled<B, D>, view: View) -> FloatTensor<B> {
    primitive(match view {
        View::Tensor => scaled.to_tensor(),
        View::Mantissa => scaled.mantissa(),
        View::LogAbs => scaled.log_abs(),
        View::LogSum => scaled.log_sum(),
        View::LogNorm => scaled.log_norm(),
    })
}
