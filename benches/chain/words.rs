//! What the public interface leaves to the planner: how long words are, and whether to have any.

use burn::tensor::{DType, Tensor, TensorPrimitive};
use burn_chain::Precision;
use burn_chain_ops::{Chains, Engine, Job, Plan, Scalar, View, Yield};
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime};
use cubecl::ir::ElemType;

use crate::Result;
use crate::subject::Indexed;

type Cubes<R, Bool> = CubeBackend<R, f32, i32, Bool>;

/// The word length in the plan for a chain's product.
pub fn length<R: CubeRuntime, Bool: BoolElement>(
    chain: &Indexed<Cubes<R, Bool>>,
    precision: Precision,
) -> Result<usize> {
    let (table, indices) = primitives(chain);
    let engine = Engine::new(table.client.clone());
    let problem = chains(&table, indices).fast(precision == Precision::Fast).problem();
    Ok(Plan::new(&problem, &engine.limits, &engine.tuning)?.word)
}

/// What `Chain::indexed(..).product()` does, its check included, with no room for words.
pub fn product_without<R: CubeRuntime, Bool: BoolElement>(
    chain: &Indexed<Cubes<R, Bool>>,
) -> Result<Tensor<Cubes<R, Bool>, 2>> {
    let (table, indices) = primitives(chain);
    let [entries, size, _] = chain.table.dims();
    let mut engine = Engine::new(table.client.clone());
    engine.tuning.word_bytes = 0;
    if engine.first_stray(&indices, entries)?.is_some() {
        return Err("an index is out of range".into());
    }
    let values = engine.run(&Job::new(chains(&table, indices), Yield::Last))?.values;
    let CubeTensor { client, device, dtype, .. } = table;
    let product = CubeTensor::new_contiguous(client, device, [size, size].into(), values, dtype);
    Ok(Tensor::from_primitive(TensorPrimitive::Float(product)))
}

fn primitives<R: CubeRuntime, Bool: BoolElement>(
    chain: &Indexed<Cubes<R, Bool>>,
) -> (CubeTensor<R>, View<ElemType>) {
    let indices = chain.indices.clone().into_primitive();
    (chain.table.clone().into_primitive().tensor(), view(&indices, indices.dtype.into()))
}

fn chains<R: CubeRuntime>(table: &CubeTensor<R>, indices: View<ElemType>) -> Chains {
    let scalar = if table.dtype == DType::F64 { Scalar::F64 } else { Scalar::F32 };
    Chains::new(view(table, scalar), Some(indices), &[])
}

fn view<R: CubeRuntime, T: Copy + Into<ElemType>>(tensor: &CubeTensor<R>, elem: T) -> View<T> {
    View::new(tensor.handle.clone(), tensor.meta.shape(), tensor.meta.strides(), elem)
}
