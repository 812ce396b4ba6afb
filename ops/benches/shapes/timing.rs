//! Times one trial, and checks its answer.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use burn_chain_ops::{Chains, Gpu, Plan, Scalar, Tuning, Upstream, View, Yield, gradients, run};
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::inputs::Spec;

/// What a trial computes.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Product,
    Prefixes,
    Affine,
    Total,
}

/// What a trial times.
pub struct Work {
    pub scalar: Scalar,
    pub goal: Goal,
    pub backward: bool,
    pub warm_up: f64,
}

impl Work {
    /// The call that reaches the goal through these factors.
    fn call<R: Runtime>(&self, client: &ComputeClient<R>, mut spec: Spec) -> Spec {
        let ones = |shape: &[usize]| {
            let values = vec![1.0; shape.iter().product()];
            Some(View::dense(client.create_from_slice(f32::as_bytes(&values)), shape, Scalar::F32))
        };
        let (count, length, size) = (spec.options.chains(), spec.options.length, spec.options.size);
        match self.goal {
            Goal::Product | Goal::Prefixes => {}
            Goal::Affine => (spec.start, spec.bias) = (ones(&[size]), ones(&[count, length, size])),
            Goal::Total => (spec.start, spec.end) = (ones(&[size]), ones(&[size])),
        }
        if matches!(self.goal, Goal::Prefixes | Goal::Affine) {
            spec.options.result = Yield::Every;
        }
        spec
    }

    /// The times, the plan, and the error against the first `row` of the first product.
    pub fn measure<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        tuning: &Tuning,
        spec: Spec,
        row: Option<&[f64]>,
    ) -> Result<String, Box<dyn Error>> {
        let (client, chains) = (&gpu.client, Chains::new(self.call(&gpu.client, spec)));
        let (shape, wanted) = (chains.shapes().values, chains.floats().map(|_| true));
        let mut result = None;
        let mut time = || -> Result<f64, Box<dyn Error>> {
            // This wakes cubecl's device thread, which may have gone to sleep during the last run.
            cubecl::future::block_on(client.sync())?;
            let start = Instant::now();
            let values = result.insert(run(gpu, tuning, &chains)?).values.clone();
            if self.backward {
                let values = View::dense(values, &shape, Scalar::F32);
                gradients(
                    gpu,
                    tuning,
                    &chains,
                    Upstream { values, scale: burn_chain_ops::Scale::Plain },
                    wanted,
                )?;
            }
            cubecl::future::block_on(client.sync())?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        let cold = time()?;
        // Several processes may compile side by side, but they take turns to be timed.
        let turn = File::create(std::env::temp_dir().join("burn-chain-shapes.lock"))?;
        turn.lock()?;
        // An idle GPU takes a while to raise its clock.
        let mut warming = 0.0;
        while warming < self.warm_up {
            warming += time()?;
        }
        let mut times = (0..7).map(|_| time()).collect::<Result<Vec<_>, _>>()?;
        drop(turn);
        times.sort_by(f64::total_cmp);

        let mut figures = format!("{:8.3} ms  cold {cold:5.0}", times[times.len() / 2]);
        if let Some(row) = row.filter(|_| matches!(self.goal, Goal::Product | Goal::Prefixes)) {
            // The first chain's product is its last state.
            let state = if self.goal == Goal::Prefixes { chains.options.length - 1 } else { 0 };
            let values = result.expect("there were runs").values;
            let first = state * chains.rows() * chains.options.size;
            figures +=
                &format!("  error {:.0e}", error(client, (values, self.scalar), first, row)?);
        }
        Ok(format!("{figures}  {}", Plan::forward(&chains, &gpu.limits, tuning)?))
    }
}

/// The relative distance from `row` of the values from the `first` on.
fn error<R: Runtime>(
    client: &ComputeClient<R>,
    (values, scalar): (Handle, Scalar),
    first: usize,
    row: &[f64],
) -> Result<f64, Box<dyn Error>> {
    let [start, end] = [first, first + row.len()].map(|at| (at * scalar.bytes()) as u64);
    let after = values.size_in_used() - end;
    let bytes = client.read_one(values.offset_start(start).offset_end(after))?;
    let got = match scalar {
        Scalar::F64 => f64::from_bytes(&bytes).to_vec(),
        _ => f32::from_bytes(&bytes).iter().map(|&entry| entry.into()).collect(),
    };
    let squares = row.iter().zip(got).map(|(want, got)| (got - want).powi(2));
    Ok((squares.sum::<f64>() / row.iter().map(|x| x * x).sum::<f64>()).sqrt())
}
