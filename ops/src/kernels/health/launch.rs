//! Launches the kernel that tests a device.

use super::answers::{self, ANSWERS, INPUTS};
use crate::kernels::common::prelude::*;

/// Tries a device on some known answers in f32, and names what it gets wrong. Waits for the device.
pub fn wrong_answers<R: Runtime>(gpu: &Gpu<R>) -> Result<Vec<&'static str>, Error> {
    let found = gpu.checked(|| {
        let given = gpu.client.create_from_slice(f32::as_bytes(&INPUTS));
        let found = gpu.floats(ANSWERS.len(), Scalar::F32);
        // SAFETY: Its one unit reads the inputs and writes the answers, which the buffers hold.
        unsafe {
            answers::answer::launch_unchecked::<R>(
                &gpu.client,
                gpu.grid(1),
                CubeDim::new_1d(1),
                array(&given, 4),
                array(&found, 4),
                args::storage(Scalar::F32),
            );
        }
        Ok(found)
    })?;
    let [found] = gpu.read([found])?;
    let found = f32::from_bytes(&found);
    ::log::debug!("the device's known answers are {found:?}");
    Ok(answers::wrong(found))
}
