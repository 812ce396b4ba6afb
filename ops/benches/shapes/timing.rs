//! Times one trial, and checks its answer.

use std::error::Error;
use std::fs::File;
use std::time::Instant;

use burn_chain_ops::{Chains, Engine, Job, Scalar, View, Yield};
use cubecl::prelude::*;
use cubecl::server::Handle;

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
    /// The side of a factor, which for a complex one is half that of its real form.
    pub side: usize,
    pub goal: Goal,
    pub backward: bool,
    pub warm_up: f64,
}

impl Work {
    /// The job, and the shape of its result.
    fn job<R: Runtime>(&self, client: &ComputeClient<R>, chains: Chains) -> (Job, Vec<usize>) {
        let problem = chains.problem();
        let ones = |shape: &[usize]| {
            let values = vec![1.0; shape.iter().product()];
            View::dense(client.create_from_slice(f32::as_bytes(&values)), shape, Scalar::F32)
        };
        let (count, length, size) = (problem.chains, problem.length, problem.size);
        match self.goal {
            Goal::Product => (Job::new(chains, Yield::Last), vec![count, self.side, size]),
            Goal::Prefixes => {
                (Job::new(chains, Yield::Every), vec![count, length, self.side, size])
            }
            Goal::Affine => {
                let shape = vec![count, length, size];
                (Job::vectors(chains, ones(&[size]), Some(ones(&shape)), Yield::Every), shape)
            }
            Goal::Total => {
                let job = Job::vectors(chains, ones(&[size]), None, Yield::Last);
                (job.ending(ones(&[size])), vec![count, 1])
            }
        }
    }

    /// The times, the plan, and the error against the first `row` of the first product.
    pub fn measure<R: Runtime>(
        &self,
        engine: &Engine<R>,
        chains: Chains,
        row: Option<&[f64]>,
    ) -> Result<String, Box<dyn Error>> {
        let (client, problem) = (engine.client(), chains.problem());
        let (job, shape) = self.job(client, chains);
        let mut result = None;
        let mut time = || -> Result<f64, Box<dyn Error>> {
            // This wakes cubecl's device thread, which may have gone to sleep during the last run.
            cubecl::future::block_on(client.sync())?;
            let start = Instant::now();
            let values = result.insert(engine.run(&job)?).values.clone();
            if self.backward {
                engine.gradients(
                    &job,
                    View::dense(values, &shape, Scalar::F32),
                    None,
                    [true; 6],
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
            let state = if self.goal == Goal::Prefixes { problem.length - 1 } else { 0 };
            let values = result.expect("there were runs").values;
            let first = state * self.side * problem.size;
            figures +=
                &format!("  error {:.0e}", error(client, (values, problem.scalar), first, row)?);
        }
        Ok(format!("{figures}  {}", engine.outline(&job)?))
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
