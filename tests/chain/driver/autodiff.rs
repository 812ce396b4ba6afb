//! Gradients, on `Autodiff` under both strategies and on `Dispatch`'s own autodiff devices.

use std::sync::Arc;

use burn::backend::Autodiff;
use burn::backend::autodiff::checkpoint::strategy::{BalancedCheckpointing, NoCheckpointing};
use burn_chain::{AutodiffChainBackend, ChainBackend, ChainExt};

use super::device::{Calls, On, Tape};
use crate::prelude::*;

pub fn tapes<B: ChainBackend>(device: &B::Device) -> Vec<Arc<dyn Tape>> {
    let plain = On::<Autodiff<B, NoCheckpointing>> { device: device.clone(), second: || None };
    let balanced =
        On::<Autodiff<B, BalancedCheckpointing>> { device: device.clone(), second: || None };
    vec![Arc::new(plain), Arc::new(balanced)]
}

#[cfg(feature = "dispatch")]
impl Driver {
    pub fn of_dispatch(host: Host) -> Self {
        use burn::{CheckpointingStrategy as Strategy, Dispatch, DispatchDevice};
        let flex = || DispatchDevice::Flex(Default::default());
        let on = |device| Arc::new(On::<Dispatch> { device, second: || None });
        let tape =
            |how| -> Arc<dyn Tape> { on(DispatchDevice::autodiff_checkpointed(flex(), how)) };
        let tapes = vec![tape(Strategy::None), tape(Strategy::Balanced)];
        Self { host, device: on(DispatchDevice::autodiff(flex())), tapes }
    }
}

impl<B: AutodiffChainBackend> Tape for On<B> {
    fn track(&self, leaf: Tensor) -> Tensor {
        Tensor::new::<B>(B::float_set_require_grad(leaf.take(), true))
    }

    fn gradients(&self, pairs: Vec<[Tensor; 2]>, leaves: &[Option<Tensor>]) -> Vec<Option<Array>> {
        let weigh = |[result, upstream]: [Tensor; 2]| B::float_mul(result.take(), upstream.take());
        let losses = pairs.into_iter().map(weigh).reduce(B::float_add).expect("a result");
        // `backward` seeds every entry with 1, which spares a reduction. `Fusion` cannot make those
        // ones in f64, and the cast changes no gradient.
        let tape = B::backward(B::float_cast(losses, DType::F32.into()));
        let gradient = |leaf: &Option<Tensor>| {
            Some(Tensor::new::<B::InnerBackend>(B::grad(&leaf.clone()?.take(), &tape)?).read())
        };
        leaves.iter().map(gradient).collect()
    }

    /// That this compiles shows that a training loop needs one bound for both of its backends.
    fn training_step(&self, parameters: &Array) -> [Array; 4] {
        let parameters = self.upload(parameters).float::<B, 4>().require_grad();
        let products: burn::Tensor<B, 3> = parameters.clone().tanh().chain_product();
        let gradient = parameters.grad(&products.backward()).expect("a gradient");
        let inner: burn::Tensor<B::InnerBackend, 4> = parameters.inner();
        let validated = Tensor::of(inner.clone().tanh().chain_product::<3>());
        [Tensor::of(inner.tanh()), Tensor::of(products), validated, Tensor::of(gradient)]
            .map(Tensor::read)
    }
}
