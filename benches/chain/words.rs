//! What the public interface leaves to the planner: how long words are, and whether to have any.

use burn::tensor::{DType, Tensor, TensorPrimitive};
use burn_chain::Precision;
use burn_chain_ops::{
    ChainSpec, Chains, Factors, ForwardPlan, Gpu, Options, Plan, Scalar, Tuning, View,
    first_out_of_range, run,
};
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
    let (gpu, chains) = (Gpu::new(table.client.clone()), chains(chain, &table, indices, precision));
    let plan = match Plan::forward(&chains, &gpu.limits, &Tuning::default())? {
        // These factors are orthogonal, so they never forget.
        Plan::Forward(ForwardPlan::Forget(_, other), _) => *other,
        Plan::Forward(plan, _) => plan,
        Plan::Backward(..) => unreachable!("it is a forward plan"),
    };
    match plan {
        ForwardPlan::Product(plan) => Ok(plan.word()),
        plan => Err(format!("a product was planned as a {plan}").into()),
    }
}

/// What `Chain::indexed(..).product()` does, its check included, with no room for words.
pub fn product_without<R: CubeRuntime, Bool: BoolElement>(
    chain: &Indexed<Cubes<R, Bool>>,
) -> Result<Tensor<Cubes<R, Bool>, 2>> {
    let (table, indices) = primitives(chain);
    let [entries, size, _] = chain.table.dims();
    let (gpu, tuning) =
        (Gpu::new(table.client.clone()), Tuning { word_bytes: 0, ..Tuning::default() });
    if first_out_of_range(&gpu, &indices, entries)?.is_some() {
        return Err("an index is out of range".into());
    }
    let values = run(&gpu, &tuning, &chains(chain, &table, indices, Precision::Full))?.values;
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

fn chains<R: CubeRuntime, Bool: BoolElement>(
    chain: &Indexed<Cubes<R, Bool>>,
    table: &CubeTensor<R>,
    indices: View<ElemType>,
    precision: Precision,
) -> Chains {
    let scalar = if table.dtype == DType::F64 { Scalar::F64 } else { Scalar::F32 };
    let ([length], [_, size, _]) = (chain.indices.dims(), chain.table.dims());
    let options = Options { fast: precision == Precision::Fast, ..Options::new(&[], length, size) };
    Chains::new(ChainSpec::of(Factors::Table { table: view(table, scalar), indices }, options))
}

fn view<R: CubeRuntime, T: Copy + Into<ElemType>>(tensor: &CubeTensor<R>, elem: T) -> View<T> {
    View::new(tensor.handle.clone(), tensor.meta.shape(), tensor.meta.strides(), elem)
}
