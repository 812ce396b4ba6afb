//! Which kinds of call have run on each device.
//!
//! Calls of one kind need the same kernels, unless their strides differ or their lengths lie on
//! either side of one of the planner's thresholds. So once one has run, the others have next to
//! nothing to compile, and are left to run lazily. A long call launches its repair only if its data
//! need one, so it counts only if it did.

use core::any::TypeId;
use core::hash::{Hash, Hasher};
use std::collections::BTreeSet;
use std::hash::DefaultHasher;
use std::sync::{Mutex, MutexGuard, PoisonError};

use burn::tensor::backend::{Backend, Device, DeviceId};
use burn_ir::TensorIr;

use crate::op::Op;

/// Lists of ever new shapes must not fill the memory, so all kinds are forgotten at this many.
const MOST_KINDS: usize = 1 << 16;

static PROVEN: Mutex<BTreeSet<Kind>> = Mutex::new(BTreeSet::new());

/// A pass of an op on a device, with the lengths of its inputs' axes to within a factor of two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    call: u64,
    device: (TypeId, DeviceId),
}

impl Kind {
    /// The kind of a call of `op`, in which `pass` tells the forward pass and each backward one apart.
    pub fn of<B: Backend, O: Op>(
        device: &B::Device,
        op: &O,
        pass: impl Hash,
        inputs: &[TensorIr],
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        (O::NAME, op.settings(), pass).hash(&mut hasher);
        for input in inputs {
            (input.dtype, input.shape.len()).hash(&mut hasher);
            input.shape.iter().for_each(|len| hasher.write_u8(len.leading_zeros() as u8));
        }
        Self { call: hasher.finish(), device: (TypeId::of::<B::Device>(), device.to_id()) }
    }

    /// Whether a call of this kind has succeeded since the device last failed.
    pub fn is_proven(self) -> bool {
        proven().contains(&self)
    }

    pub fn succeeded(self) {
        let mut proven = proven();
        if proven.len() == MOST_KINDS {
            proven.clear();
        }
        proven.insert(self);
    }

    /// Forgets every kind of this one's device, so that the next call there waits and can report.
    pub fn failed(self) {
        proven().retain(|kind| kind.device != self.device);
    }
}

fn proven() -> MutexGuard<'static, BTreeSet<Kind>> {
    PROVEN.lock().unwrap_or_else(PoisonError::into_inner)
}
