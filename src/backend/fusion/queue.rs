//! Queues one pass of an op, and brings its failure back to the caller.
//!
//! A queued op cannot return an error. Nor may it panic: burn drops the message, and loses the rest
//! of that thread's queue, which then fails for good. So the first call of each [`Kind`], which is
//! the one that compiles kernels, waits until they are launched and returns any error itself. Later
//! calls do not wait. If one fails, its results are NaN, and the error joins the device's own queue.

use core::fmt;
use core::hash::Hash;
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use burn::tensor::backend::Backend;
use burn::tensor::{DType, Shape, TensorData};
use burn_chain_ops::{caught, spared_repairs};
use burn_fusion::stream::{Operation, OperationStreams};
use burn_fusion::{Fusion, FusionBackend, FusionHandle};
use burn_ir::{CustomOpIr, HandleContainer, OperationIr, TensorIr};

use super::kinds::Kind;
use crate::op::{ChainBackend, Op, Tensors};
use crate::types::{ChainError, Result};

/// Queues `run`, and returns its outputs, which have the given shapes and types. `pass` tells the
/// forward pass of `op` and each backward one apart.
pub fn queue<B: FusionBackend + ChainBackend, O: Op>(
    (op, pass): (O, impl Hash),
    inputs: Tensors<Fusion<B>>,
    outputs: Vec<(Shape, DType)>,
    run: impl Fn(&O, Tensors<B>) -> Result<Tensors<B>> + Send + Sync + 'static,
) -> Result<Tensors<Fusion<B>>> {
    let client = inputs.floats[0].client.clone();
    let streams = OperationStreams::with_inputs(inputs.floats.iter().chain(&inputs.ints));
    let inputs: Vec<_> =
        inputs.floats.into_iter().chain(inputs.ints).map(|t| t.into_ir()).collect();
    let output = |(shape, dtype)| TensorIr::uninit(client.create_empty_handle(), shape, dtype);
    let outputs: Vec<_> = outputs.into_iter().map(output).collect();

    let kind = Kind::of::<B, O>(client.device(), &op, pass, &inputs);
    let (outcome, spared) = ((!kind.is_proven()).then(Arc::default), spared_repairs());
    let ir = OperationIr::Custom(CustomOpIr::new(O::NAME, &inputs, &outputs));
    let run = Box::new(move |inputs| run(&op, inputs));
    let queued = Queued { name: O::NAME, inputs, outputs, run, kind, outcome: outcome.clone() };
    let mut floats = client.register(streams, ir, queued);
    if let Some(outcome) = outcome {
        // This waits for the host's side of the queue, and not for the device.
        let _ = caught(|| client.sync(|| ()));
        let lost = || Err(ChainError::device("an earlier op panicked; see standard error"));
        outcome.get().cloned().unwrap_or_else(lost)?;
        // Another thread's call may add to the count, which only makes the next of this kind wait.
        if spared_repairs() == spared {
            kind.succeeded();
        }
    }
    let ints = floats.split_off(floats.partition_point(|output| output.dtype.is_float()));
    Ok(Tensors { floats, ints })
}

/// One pass of an op, as it waits in the queue. In both lists the floats come first.
struct Queued<B: Backend> {
    name: &'static str,
    inputs: Vec<TensorIr>,
    outputs: Vec<TensorIr>,
    run: Box<dyn Fn(Tensors<B>) -> Result<Tensors<B>> + Send + Sync>,
    kind: Kind,
    /// Where the outcome goes, if the caller waits for it.
    outcome: Option<Arc<OnceLock<Result<()>>>>,
}

impl<B: Backend> fmt::Debug for Queued<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl<B: FusionBackend + ChainBackend> Operation<B::FusionRuntime> for Queued<B> {
    fn execute(&self, handles: &mut HandleContainer<FusionHandle<B::FusionRuntime>>) {
        // They are fetched in the order that they were given up, since one tensor may be two inputs.
        let (floats, ints) = by_kind(&self.inputs);
        let inputs = Tensors::<B> {
            floats: floats.iter().map(|ir| handles.get_float_tensor::<B>(ir)).collect(),
            ints: ints.iter().map(|ir| handles.get_int_tensor::<B>(ir)).collect(),
        };
        let device = B::float_device(&inputs.floats[0]);

        let outputs = caught(|| (self.run)(inputs)).unwrap_or_else(|panic| Err(panic.into()));
        if let Some(outcome) = &self.outcome {
            outcome.get_or_init(|| outputs.as_ref().map(drop).map_err(ChainError::clone));
        }
        let outputs = match outputs {
            Ok(outputs) => outputs,
            // The caller drops these outputs unread.
            Err(_) if self.outcome.is_some() => return,
            Err(error) => self.fail_late(&error, &device),
        };
        let (floats, ints) = by_kind(&self.outputs);
        for (ir, float) in floats.iter().zip(outputs.floats) {
            handles.register_float_tensor::<B>(&ir.id, float);
        }
        for (ir, int) in ints.iter().zip(outputs.ints) {
            handles.register_int_tensor::<B>(&ir.id, int);
        }
    }
}

impl<B: ChainBackend> Queued<B> {
    /// Reports the failure of a call that has returned, and gives outputs for it.
    fn fail_late(&self, error: &ChainError, device: &B::Device) -> Tensors<B> {
        // wgpu's reads ignore queued errors, so a program may end without meeting this one.
        let line = format!("a result of {} is NaN, because {error}", self.name);
        if log::log_enabled!(log::Level::Error) {
            log::error!("{line}");
        } else {
            let _ = writeln!(io::stderr(), "burn-chain: {line}");
        }
        self.kind.failed();
        B::chain_defer_failure(device, error);

        // One uploaded value, repeated, needs no kernel.
        let nan = |ir: &TensorIr| {
            let value = TensorData::from([f32::NAN]).convert_dtype(ir.dtype);
            B::float_expand(B::float_from_data(value, device), ir.shape.clone())
        };
        let zero = |ir: &TensorIr| {
            let value = TensorData::from([0i32]).convert_dtype(ir.dtype);
            B::int_expand(B::int_from_data(value, device), ir.shape.clone())
        };
        let (floats, ints) = by_kind(&self.outputs);
        Tensors { floats: floats.iter().map(nan).collect(), ints: ints.iter().map(zero).collect() }
    }
}

/// Splits a list into its floats and its integers.
fn by_kind(tensors: &[TensorIr]) -> (&[TensorIr], &[TensorIr]) {
    tensors.split_at(tensors.partition_point(|ir| ir.dtype.is_float()))
}
