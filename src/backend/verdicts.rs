//! Tries each device once on some known answers, and remembers what it got wrong.

use core::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use burn::tensor::backend::{Device, DeviceId};

use crate::types::{ChainError, Result};

type Wrong = Vec<&'static str>;

static VERDICTS: Mutex<BTreeMap<(TypeId, DeviceId), Wrong>> = Mutex::new(BTreeMap::new());

/// Refuses a device if its `trial` names anything that it gets wrong. A trial that could not be run
/// is no verdict, and is run again at the next call.
pub fn admit<D: Device>(device: &D, trial: impl FnOnce() -> Result<Wrong>) -> Result<()> {
    let verdicts = || VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (TypeId::of::<D>(), device.to_id());
    // The lock is not held while the trial waits for the device, whose own thread may be a caller.
    let known = verdicts().get(&key).cloned();
    let wrong = match known {
        Some(wrong) => wrong,
        None => trial().inspect(|wrong| drop(verdicts().insert(key, wrong.clone())))?,
    };
    if wrong.is_empty() {
        return Ok(());
    }
    Err(ChainError::UnsupportedDevice { device: format!("{device:?}"), wrong })
}

#[cfg(all(test, feature = "wgpu"))]
mod tests {
    use cubecl::wgpu::WgpuDevice;

    use super::*;

    #[test]
    fn a_device_is_tried_once_and_refused_by_name() {
        let [sound, unsound] = [70, 71].map(WgpuDevice::VirtualGpu);
        let busy = ChainError::device("it is out of memory");
        assert_eq!(admit(&sound, || Err(busy.clone())), Err(busy));
        assert_eq!(admit(&sound, || Ok(Vec::new())), Ok(()));

        let refusal = admit(&unsound, || Ok(vec!["a tiny result", "NaN"])).unwrap_err();
        let text = refusal.to_string();
        assert!(text.starts_with("device VirtualGpu(71) gives wrong answers"), "{text}");
        assert!(text.contains("for a tiny result and for NaN,"), "{text}");

        assert_eq!(admit(&sound, || panic!("it was tried again")), Ok(()));
        assert_eq!(admit(&unsound, || panic!("it was tried again")), Err(refusal));
    }
}
