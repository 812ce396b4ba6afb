//! Runs a case through the public interface. All that is compiled for each backend is here, in
//! `calls`, in `complex` and in `dot`. It holds tensors as primitives wherever it can, so as not to be
//! compiled for each rank too.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{TensorData, TensorMetadata, TensorPrimitive, try_read_sync};
use burn_chain::AutodiffChainBackend;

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

pub type Arguments<B> = Floats<Option<FloatTensor<B>>>;

/// What a call gives: a tensor for each part of the result, and whatever has been read already.
pub struct Returned<B: ChainBackend> {
    pub parts: Vec<FloatTensor<B>>,
    pub read: Vec<Array>,
}

pub fn run<B: ChainBackend>(device: &B::Device, case: &Case) -> Result<Answer, ChainError> {
    let mut all = Vec::new();
    for part in case.parts() {
        all.push(leaves::<B>(device, part, [false; 5]));
    }
    Ok(finish(call::<B>(device, case, &all)?, vec![Default::default(); all.len()]))
}

pub fn train<B: AutodiffChainBackend>(
    device: &B::Device,
    case: &Case,
) -> Result<Answer, ChainError> {
    let (parts, mut all) = (case.parts(), Vec::new());
    for part in &parts {
        all.push(leaves::<B>(device, part, part.tracked));
    }
    let returned = call::<B>(device, case, &all)?;
    let mut gradients = vec![Floats::default(); parts.len()];
    if !case.upstream.values.is_empty() {
        // `backward` seeds every entry with 1, which spares a reduction.
        let weigh = |at: usize| {
            B::float_mul(returned.parts[at].clone(), floats::<B>(device, &parts[at].upstream))
        };
        let losses =
            if returned.parts.len() == 1 { weigh(0) } else { B::float_add(weigh(0), weigh(1)) };
        // `Fusion` cannot make those ones in f64. The cast changes no gradient.
        let tape = B::backward(B::float_cast(losses, DType::F32.into()));
        for (at, part) in parts.iter().enumerate() {
            for (argument, slot) in gradients[at].iter_mut().enumerate() {
                if let Some(leaf) = &all[at][argument]
                    && let Some(gradient) = B::grad(leaf, &tape)
                {
                    *slot = Some(fed(&read::<B::InnerBackend>(gradient), part.feed));
                }
            }
        }
    }
    Ok(finish(returned, gradients))
}

fn call<B: ChainBackend>(
    device: &B::Device,
    case: &Case,
    leaves: &[Arguments<B>],
) -> Result<Returned<B>, ChainError> {
    let arguments = |at: usize, how| leaves[at].clone().map(|leaf| Some(feed::<B>(leaf?, how)));
    match &case.imaginary {
        Some(im) => complex::call(device, case, arguments(0, case.feed), arguments(1, im.feed)),
        None => calls::call(device, case, arguments(0, case.feed)),
    }
}

fn finish<B: ChainBackend>(returned: Returned<B>, gradients: Vec<Floats<Option<Array>>>) -> Answer {
    let mut values = Vec::new();
    for part in returned.parts {
        values.push(read::<B>(part));
    }
    assemble(values, returned.read, gradients)
}

fn assemble(
    mut values: Vec<Array>,
    mut integers: Vec<Array>,
    mut gradients: Vec<Floats<Option<Array>>>,
) -> Answer {
    // `total_f64` gives no tensor.
    if values.is_empty() {
        values.append(&mut integers);
    }
    values.resize(gradients.len(), Array::filled(&[0], 0.0, DType::F32));
    let imaginary = (values.len() > 1)
        .then(|| Box::new(assemble(values.split_off(1), Vec::new(), gradients.split_off(1))));
    Answer { values: values.remove(0), gradients: gradients.remove(0), integers, imaginary }
}

fn leaves<B: ChainBackend>(device: &B::Device, case: &Case, tracked: Floats<bool>) -> Arguments<B> {
    let mut leaves = [const { None }; 5];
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
pub fn fed(array: &Array, feed: Feed) -> Array {
    match feed {
        Feed::Negated => array.map(|value| -value),
        Feed::Transposed if !array.values.is_empty() => array.transposed(),
        _ => array.clone(),
    }
}

pub fn feed<B: ChainBackend>(leaf: FloatTensor<B>, feed: Feed) -> FloatTensor<B> {
    match (feed, leaf.rank()) {
        _ if leaf.shape().contains(&0) => leaf,
        (Feed::Negated, _) => B::float_mul_scalar(leaf, (-1.0).into()),
        (Feed::Transposed, rank @ 2..) => B::float_swap_dims(leaf, rank - 2, rank - 1),
        _ => leaf,
    }
}

pub fn typed<B: ChainBackend, const D: usize>(tensor: FloatTensor<B>) -> Tensor<B, D> {
    assert_eq!(tensor.rank(), D);
    Tensor::from_primitive(TensorPrimitive::Float(tensor))
}

pub fn primitive<B: ChainBackend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

fn data(array: &Array) -> TensorData {
    TensorData::new(array.values.clone(), array.shape.clone()).convert_dtype(array.dtype)
}

pub fn floats<B: ChainBackend>(device: &B::Device, array: &Array) -> FloatTensor<B> {
    if array.values.is_empty() {
        return B::float_empty(array.shape.clone().into(), device, array.dtype.into());
    }
    B::float_from_data(data(array), device)
}

pub fn ints<B: ChainBackend>(device: &B::Device, array: &Array) -> IntTensor<B> {
    if array.values.is_empty() {
        return B::int_empty(array.shape.clone().into(), device, array.dtype.into());
    }
    B::int_from_data(data(array), device)
}

pub fn read_ints<B: ChainBackend>(tensor: IntTensor<B>) -> Array {
    let (shape, dtype) = (tensor.shape(), tensor.dtype());
    let mut values = Vec::new();
    if !shape.contains(&0) {
        let data = try_read_sync(B::int_into_data(tensor)).expect("a synchronous read");
        values = to_f64(data.unwrap());
    }
    Array::new(&shape, values, dtype)
}

pub fn read<B: ChainBackend>(tensor: FloatTensor<B>) -> Array {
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
