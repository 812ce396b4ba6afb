//! The call of `ComplexChain` that a case stands for. A start or a bias has every batch axis.

use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use burn_chain::{Complex, ComplexChain, ScaledComplex};

use super::device::{Arguments, Returned, ints, primitive, typed};
use super::*;

type Parts<B> = (FloatTensor<B>, FloatTensor<B>);

pub fn call<B: ChainBackend>(
    device: &B::Device,
    case: &Case,
    mut re: Arguments<B>,
    mut im: Arguments<B>,
) -> Result<Returned<B>, ChainError> {
    let mut take = |at: usize| re[at].take().zip(im[at].take()).expect("both parts");
    let chain = build::<B>(device, case, take(FACTORS));
    Ok(match case.ask {
        Ask::ScaledProduct(_) => look(chain.scaled_product()?, case),
        Ask::ScaledApply(_) => look(chain.scaled_apply(join(take(START)))?, case),
        ask => ranked!(V = case.batch.len() + 1, [1, 2, 3], {
            const D: usize = V + 1;
            match ask {
                Ask::Product => split(chain.product::<D>()?),
                Ask::Prefixes => split(chain.prefixes::<{ D + 1 }>()?),
                Ask::Suffixes => split(chain.suffixes::<{ D + 1 }>()?),
                Ask::Apply => split(chain.apply::<V>(join(take(START)))?),
                Ask::States => split(chain.states::<V, D>(join(take(START)))?),
                Ask::Affine => {
                    split(chain.affine_states::<V, D>(join(take(START)), join(take(BIAS)))?)
                }
                ask => panic!("a complex chain has no {ask:?}"),
            }
        }),
    })
}

fn build<B: ChainBackend>(device: &B::Device, case: &Case, factors: Parts<B>) -> ComplexChain<B> {
    let mut chain = ranked!(D = factors.0.rank(), [3, 4, 5], {
        match &case.indices {
            Some(indices) => ranked!(I = indices.shape.len(), [1, 2, 3], {
                let indices = Tensor::from_primitive(ints::<B>(device, indices));
                ComplexChain::indexed::<D, I>(join(factors), indices)
            }),
            None => ComplexChain::new::<D>(join(factors)),
        }
    });
    if let Some(lengths) = &case.lengths {
        chain = ranked!(L = lengths.shape.len(), [1, 2], {
            chain.lengths::<L>(Tensor::from_primitive(ints::<B>(device, lengths)))
        });
    }
    if case.reversed {
        chain = chain.reversed();
    }
    if !case.checked {
        chain = chain.unchecked();
    }
    chain.side(case.side)
}

fn look<B: ChainBackend>(scaled: ScaledComplex<B, 3>, case: &Case) -> Returned<B> {
    let scaled = if case.common_scale { scaled.common_scale() } else { scaled };
    let parts = match case.ask.view() {
        View::Tensor => split(scaled.to_tensor()).parts,
        View::Mantissa => split(scaled.mantissa()).parts,
        View::LogAbs => vec![primitive(scaled.log_abs())],
        View::LogSum => vec![primitive(scaled.log_sum())],
        View::LogNorm => vec![primitive(scaled.log_norm())],
    };
    Returned { parts, read: vec![listed(&scaled.exponents())] }
}

fn listed(exponents: &[i64]) -> Array {
    let values = exponents.iter().map(|&exponent| exponent as f64).collect();
    Array::new(&[exponents.len()], values, DType::I64)
}

fn join<B: ChainBackend, const D: usize>((re, im): Parts<B>) -> Complex<B, D> {
    Complex { re: typed(re), im: typed(im) }
}

fn split<B: ChainBackend, const D: usize>(Complex { re, im }: Complex<B, D>) -> Returned<B> {
    Returned { parts: vec![primitive(re), primitive(im)], read: Vec::new() }
}
