//! A backend with its type erased.
//!
//! [`Tensor`], [`Chain`], [`Scaled`] and [`Stream`] wrap the library's types, and take ranks at run
//! time. Only their implementations are compiled for each backend, so they hold no logic of a test.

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

#[cfg(feature = "autodiff")]
mod autodiff;
mod chain;
mod checks;
mod complex;
mod device;
mod factored;
mod inputs;
mod real;
mod run;
mod stream;
mod tensor;

use std::sync::Arc;

use burn_chain::ChainBackend;

pub use burn_chain::Result;
pub use chain::{Chain, Scaled, product, products, scaled_product};
pub use device::Op;
pub use factored::Factored;
pub use stream::Stream;
pub use tensor::Tensor;

use crate::prelude::*;
use device::{Device, On, Tape};

/// What every test is given. It dereferences to its [`Device`].
#[derive(Clone)]
pub struct Driver {
    pub host: Host,
    device: Arc<dyn Device>,
    /// The backend under autodiff, once for each [`Checkpointing`].
    tapes: Vec<Arc<dyn Tape>>,
}

impl Driver {
    pub fn new<B: ChainBackend>(
        host: Host,
        device: B::Device,
        second: fn() -> Option<B::Device>,
    ) -> Self {
        #[cfg(feature = "autodiff")]
        let tapes = autodiff::tapes::<B>(&device);
        #[cfg(not(feature = "autodiff"))]
        let tapes = Vec::new();
        Self { host, device: Arc::new(On::<B> { device, second }), tapes }
    }

    pub fn has(&self, dtype: DType) -> bool {
        // cubecl leaves f64 off CUDA's list, although it works there.
        self.supports(dtype) || (self.host.runtime, dtype) == ("cuda", DType::F64)
    }

    /// A float type that the device cannot even store.
    pub fn missing_type(&self) -> DType {
        skip_unless(self.host.runtime != "ndarray", "NdArray makes no tensor of a type it lacks");
        let found = [DType::BF16, DType::F16].into_iter().find(|&dtype| !self.stores(dtype));
        found.unwrap_or_else(|| skip("the device has both half types"))
    }

    /// The same backend on another device, where it takes no gradients.
    pub fn elsewhere(&self) -> Self {
        let device = self.second().unwrap_or_else(|| skip("needs two devices"));
        Self { host: self.host, device, tapes: Vec::new() }
    }

    pub fn tape(&self, checkpointing: Checkpointing) -> &dyn Tape {
        let tape = self.tapes.get(checkpointing as usize);
        &**tape.unwrap_or_else(|| skip("needs `--features autodiff`"))
    }
}

impl std::ops::Deref for Driver {
    type Target = dyn Device;

    fn deref(&self) -> &Self::Target {
        &*self.device
    }
}
