//! Runs a case through the public interface. All that is compiled for each backend is here, and it
//! holds tensors as primitives wherever it can, so as not to be compiled for each rank too.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{TensorData, TensorMetadata, TensorPrimitive, try_read_sync};
use burn_chain::{AutodiffChainBackend, Scaled};

use super::*;

/// Evaluates `$body` with a rank that is known at run time as the constant `$name`.
macro_rules! ranked {
    ($name:ident = $rank:expr, [$($choice:literal),+], $body:expr) => {
        match $rank {
            $($choice => {
                const $name: usize = $choice;
                $body
            })+
            rank => panic!("the driver does not take rank {rank} here"),
        }
    };
}

type Arguments<B> = Floats<Option<FloatTensor<B>>>;

pub fn run<B: ChainBackend>(device: &B::Device, case: &Case) -> Result<Array, ChainError> {
    let result = call::<B>(device, case, leaves::<B>(device, case, [false; 4]))?;
    Ok(read::<B>(result))
}

pub fn train<B: AutodiffChainBackend>(
    device: &B::Device,
    case: &Case,
) -> Result<Answer, ChainError> {
    let leaves = leaves::<B>(device, case, case.tracked);
    let result = call::<B>(device, case, leaves.clone())?;
    let mut gradients = [const { None }; 4];
    if !case.upstream.values.is_empty() {
        // `backward` seeds every entry with 1, which spares a reduction.
        let losses = B::float_mul(result.clone(), floats::<B>(device, &case.upstream));
        // `Fusion` cannot make those ones in f64. The cast changes no gradient.
        let tape = B::backward(B::float_cast(losses, DType::F32.into()));
        for (leaf, slot) in leaves.iter().zip(&mut gradients) {
            if let Some(leaf) = leaf
                && let Some(gradient) = B::grad(leaf, &tape)
            {
                *slot = Some(fed(&read::<B::InnerBackend>(gradient), case.feed));
            }
        }
    }
    Ok(Answer { values: read::<B>(result), gradients })
}

fn leaves<B: ChainBackend>(device: &B::Device, case: &Case, tracked: Floats<bool>) -> Arguments<B> {
    let mut leaves = [const { None }; 4];
    for (argument, array) in case.floats.iter().enumerate() {
        if let Some(array) = array {
            let leaf = floats::<B>(device, &fed(array, case.feed));
            leaves[argument] =
                Some(if tracked[argument] { B::float_set_require_grad(leaf, true) } else { leaf });
        }
    }
    if let Some([first, second]) = case.twins {
        leaves[second] = leaves[first].clone();
    }
    leaves
}

/// What a feed does, on the host. Several of burn's ops panic on an empty tensor, so none is fed.
fn fed(array: &Array, feed: Feed) -> Array {
    match feed {
        Feed::Negated => array.map(|value| -value),
        Feed::Transposed if !array.values.is_empty() => array.transposed(),
        _ => array.clone(),
    }
}

fn feed<B: ChainBackend>(leaf: FloatTensor<B>, feed: Feed) -> FloatTensor<B> {
    match (feed, leaf.rank()) {
        _ if leaf.shape().contains(&0) => leaf,
        (Feed::Negated, _) => B::float_mul_scalar(leaf, (-1.0).into()),
        (Feed::Transposed, rank @ 2..) => B::float_swap_dims(leaf, rank - 2, rank - 1),
        _ => leaf,
    }
}

fn call<B: ChainBackend>(
    device: &B::Device,
    case: &Case,
    leaves: Arguments<B>,
) -> Result<FloatTensor<B>, ChainError> {
    let [factors, weights, start, bias] = leaves.map(|leaf| Some(feed::<B>(leaf?, case.feed)));
    let chain = build::<B>(device, case, factors.expect("every case has factors"), weights);
    let batch = case.batch.len();
    let Some(start) = start else {
        return Ok(match case.ask {
            Ask::Product => ranked!(D = batch + 2, [2, 3, 4], primitive(chain.product::<D>()?)),
            Ask::Prefixes => ranked!(D = batch + 3, [3, 4, 5], primitive(chain.prefixes::<D>()?)),
            Ask::Suffixes => ranked!(D = batch + 3, [3, 4, 5], primitive(chain.suffixes::<D>()?)),
            Ask::ScaledProduct(view) => look(&chain.scaled_product::<4>()?, view),
            ask => panic!("{ask:?} needs a start"),
        });
    };
    Ok(match (case.ask, bias) {
        (Ask::ScaledApply(view), None) => look(&chain.scaled_apply(typed::<B, 3>(start))?, view),
        (Ask::Apply, None) => {
            ranked!(V = start.rank(), [1, 2, 3], primitive(chain.apply::<V>(typed(start))?))
        }
        (Ask::States, None) => ranked!(V = start.rank(), [1, 2, 3], {
            ranked!(D = batch + 2, [2, 3, 4], primitive(chain.states::<V, D>(typed(start))?))
        }),
        (Ask::Affine, Some(bias)) => ranked!(V = start.rank(), [1, 2, 3], {
            ranked!(D = bias.rank(), [1, 2, 3, 4], {
                primitive(chain.affine_states::<V, D>(typed(start), typed(bias))?)
            })
        }),
        (ask, _) => panic!("{ask:?} takes other arguments"),
    })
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

fn look<B: ChainBackend, const D: usize>(scaled: &Scaled<B, D>, view: View) -> FloatTensor<B> {
    primitive(match view {
        View::Tensor => scaled.to_tensor(),
        View::Mantissa => scaled.mantissa(),
        View::LogAbs => scaled.log_abs(),
        View::LogSum => scaled.log_sum(),
        View::LogNorm => scaled.log_norm(),
    })
}

fn typed<B: ChainBackend, const D: usize>(tensor: FloatTensor<B>) -> Tensor<B, D> {
    assert_eq!(tensor.rank(), D);
    Tensor::from_primitive(TensorPrimitive::Float(tensor))
}

fn primitive<B: ChainBackend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

fn data(array: &Array) -> TensorData {
    TensorData::new(array.values.clone(), array.shape.clone()).convert_dtype(array.dtype)
}

fn floats<B: ChainBackend>(device: &B::Device, array: &Array) -> FloatTensor<B> {
    if array.values.is_empty() {
        return B::float_empty(array.shape.clone().into(), device, array.dtype.into());
    }
    B::float_from_data(data(array), device)
}

fn ints<B: ChainBackend>(device: &B::Device, array: &Array) -> IntTensor<B> {
    if array.values.is_empty() {
        return B::int_empty(array.shape.clone().into(), device, array.dtype.into());
    }
    B::int_from_data(data(array), device)
}

fn read<B: ChainBackend>(tensor: FloatTensor<B>) -> Array {
    let (shape, dtype, device) = (tensor.shape(), tensor.dtype(), B::float_device(&tensor));
    let mut values = Vec::new();
    if !shape.contains(&0) {
        let data = try_read_sync(B::float_into_data(tensor)).expect("a synchronous read").unwrap();
        assert_eq!(data.dtype, dtype, "the type that was stored");
        values = to_f64(data);
    }
    // On wgpu only a sync reports a kernel that failed to compile or launch.
    B::sync(&device).unwrap();
    Array::new(&shape, values, dtype)
}
