//! Launches the fold that keeps every direction, and reads what it leaves.

use super::config::{COPIES, QrShape};
use super::fold::{PROGRESS, TurnLaunch, qr_fold};
use crate::kernels::common::prelude::*;

/// The forms of some runs, in f64: those of each copy of each chain in turn.
pub struct Forms {
    pub values: Handle,
    progress: Handle,
    begun: bool,
}

impl Forms {
    pub fn new<R: Runtime>(gpu: &Gpu<R>, pass: Pass, shape: QrShape) -> Self {
        let floats = |len: usize| gpu.floats(pass.chains * COPIES * pass.runs() * len, Scalar::F64);
        Self { values: floats(shape.form_len()), progress: floats(PROGRESS), begun: false }
    }

    /// Waits for the device, and gives each run's steps done and its excess.
    pub fn progress<R: Runtime>(&self, gpu: &Gpu<R>) -> Result<Vec<(usize, f64)>, Error> {
        let [bytes] = gpu.read_launched([self.progress.clone()])?;
        Ok(f64::from_bytes(&bytes)
            .as_chunks::<PROGRESS>()
            .0
            .iter()
            .map(|&[done, _, excess]| (done as usize, excess))
            .collect())
    }
}

/// Takes the `forms` on for up to so many `loops` of a unit, in blocks of at most `longest` steps.
pub fn advance<R: Runtime>(input: &Input<R>, forms: &mut Forms, [loops, longest]: [usize; 2]) {
    let (&Input { gpu, pass, factors }, shape) = (input, QrShape { size: input.factors.size() });
    let jobs = pass.chains * COPIES * pass.runs();
    assert!(forms.values.size_in_used() >= (8 * jobs * shape.form_len()) as u64);
    assert!(forms.progress.size_in_used() >= (8 * jobs * PROGRESS) as u64);
    gpu.spend(jobs * (loops / shape.step_loops()), Step::real([shape.size; 3], Scalar::F64), loops);
    // SAFETY: Spare cubes leave at once. Each other reads the factors of its own run, and touches its own form and
    // progress, which the buffers were just checked to hold. Units past the last row touch no form.
    unsafe {
        launch!(qr_fold(
            args::cubes(gpu, [jobs, shape.units()], factors.items().chain([(&forms.values, 8)])),
            args::source(gpu, factors, factors.by_entry()),
            args::runs(pass, None),
            array(&forms.values, 8),
            array(&forms.progress, 8),
            TurnLaunch::new((!forms.begun).into(), loops, longest),
            shape,
            [Scalar::F64, factors.scalar()].map(args::storage),
        ));
    }
    forms.begun = true;
}
