//! Our method for any [`Job`], forwards and then backwards if it has a gradient.
//!
//! Tensors are held as primitives, which have no rank in their type. So a result is never reshaped on
//! the clock, and this code is compiled once for each backend.

use burn::backend::Autodiff;
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::ops::{FloatTensor, FloatTensorOps};
use burn::tensor::{Int, Tensor, TensorMetadata, TensorPrimitive};
use burn_chain::{BestPath, Chain, ChainBackend, Precision, matrix_power, multi_dot};

use crate::Result;
use crate::arguments::Arguments;
use crate::inputs::Case;
use crate::job::{Family, Job, Output, Source};
use crate::markov::Markov;
use crate::picks::Picks;
use crate::subject::{Subject, integers, on_device, read, with_memory};
use crate::timing::{Measurement, Pass};

pub fn measure<B: Subject>(
    case: &Case,
    pass: Pass,
    precision: Precision,
) -> Result<Option<Measurement>> {
    let (job, picks) = (case.workload.job, Picks::all(&case.workload));
    let arguments = Arguments::<B>::new(case)?;
    let compute = || match job.gradient {
        true => step(job, &arguments),
        false => results(case, &arguments, precision),
    };
    let sample = |found: Found<B>| match found {
        Found::Floats(results) => {
            let samples = results.into_iter().zip(&picks).map(|(result, picks)| {
                let shape = [result.shape().num_elements() / picks.width, picks.width];
                let rows = tensor::<B, 2>(&B::float_reshape(result, shape.into()));
                read(rows.select(0, positions(&picks.rows)))
            });
            Ok(samples.collect::<Result<Vec<_>>>()?.concat())
        }
        Found::Paths(paths) => scores(case, paths),
        Found::OnHost(numbers) => Ok(numbers),
    };
    let timed = match job.gradient || job.has_indices() && job.output != Output::Spectrum {
        true => with_memory::<B, _>(pass, compute, sample),
        false => on_device::<B, _>(pass, compute, sample),
    };
    Ok(timed?.map(|timed| timed.at(precision)))
}

enum Found<B: Subject> {
    Floats(Vec<FloatTensor<B>>),
    Paths(Tensor<B, 2, Int>),
    OnHost(Vec<f64>),
}

/// The result of a job that has no gradient.
fn results<B: Subject>(
    case: &Case,
    arguments: &Arguments<B>,
    precision: Precision,
) -> Result<Found<B>> {
    let (job, floats) = (case.workload.job, &arguments.floats);
    let (chain, free) = (|| chain(job, arguments), || tensor::<B, 2>(&arguments.constants[0]));
    let result = match job.output {
        Output::Score => return Ok(Found::OnHost(chain().log_space().total_f64(free(), free())?)),
        Output::Spectrum => {
            return Ok(Found::OnHost(chain().factored::<3>()?.log_singular_values()));
        }
        Output::Path => {
            let BestPath { path, .. } = chain().max_plus().best_path(free(), free())?;
            return Ok(Found::Paths(path));
        }
        Output::Marginals => primitive(chain().log_space().marginals::<2, 3>(free(), free())?),
        Output::Power => {
            primitive(matrix_power(tensor::<B, 2>(&floats[0]), case.workload.len as u64)?)
        }
        Output::Dot => primitive(multi_dot(floats.iter().map(tensor::<B, 2>).collect())?),
        _ => differentiable(job, arguments, precision)?,
    };
    Ok(Found::Floats(vec![result]))
}

/// The losses, then the gradients of their sum, which `backward` finds without computing that sum.
fn step<B: Subject>(job: Job, arguments: &Arguments<B>) -> Result<Found<B>> {
    let tracked = arguments.tracked();
    let mut losses = differentiable(job, &tracked, Precision::Full)?;
    if !job.is_markov() {
        losses = Autodiff::<B>::float_mul(losses, tracked.constants[0].clone());
    }
    let mut gradients = Autodiff::<B>::backward(losses.clone());
    let mut results = vec![Autodiff::<B>::inner(losses)];
    for leaf in &tracked.floats {
        let gradient = Autodiff::<B>::grad_remove(leaf, &mut gradients);
        results.push(gradient.ok_or("an argument has no gradient")?);
    }
    Ok(Found::Floats(results))
}

/// A result that can have a gradient.
fn differentiable<B: ChainBackend>(
    job: Job,
    arguments: &Arguments<B>,
    precision: Precision,
) -> Result<FloatTensor<B>> {
    let (Arguments { floats, constants, .. }, chain) = (arguments, chain(job, arguments));
    let (start, free) = (|| tensor::<B, 2>(&floats[1]), || tensor::<B, 2>(&constants[0]));
    Ok(match job.output {
        Output::Product if job.family == Family::Scores => {
            primitive(chain.log_space().product::<3>()?)
        }
        Output::Product => primitive(chain.precision(precision).product::<3>()?),
        Output::Prefixes => primitive(chain.prefixes::<4>()?),
        Output::Apply => primitive(chain.apply(start())?),
        Output::States => primitive(chain.states::<2, 3>(start())?),
        Output::Affine => primitive(chain.affine_states(start(), tensor::<B, 3>(&floats[2]))?),
        Output::Total => primitive(chain.log_space().total(free(), free())?),
        Output::Loss => {
            let [tags, pairs] = [1, 2].map(|at| tensor::<B, 2>(&constants[at]));
            let emitted = (tensor::<B, 3>(&floats[1]).reshape(tags.dims()) * tags).sum_dim(1);
            let moved =
                (tensor::<B, 2>(&floats[0]).reshape([1, pairs.dims()[1]]) * pairs).sum_dim(1);
            primitive(chain.log_space().total(free(), free())? - (emitted + moved))
        }
        output => return Err(format!("{output:?} is not timed with a gradient").into()),
    })
}

fn chain<B: ChainBackend>(job: Job, Arguments { floats, indices, .. }: &Arguments<B>) -> Chain<B> {
    let indices = || indices.clone().expect("a table and an HMM have indices");
    match job.source {
        Source::Stack | Source::List => Chain::new(tensor::<B, 4>(&floats[0])),
        Source::Table => Chain::indexed(tensor::<B, 3>(&floats[0]), indices()),
        Source::Markov => Chain::markov(tensor::<B, 2>(&floats[0]), tensor::<B, 3>(&floats[1])),
        Source::Hmm => {
            Chain::hmm(tensor::<B, 2>(&floats[0]), tensor::<B, 2>(&floats[1]), indices())
        }
    }
}

/// The score of each picked chain's path.
fn scores<B: Subject>(case: &Case, paths: Tensor<B, 2, Int>) -> Result<Vec<f64>> {
    let (len, picks) = (case.workload.len, &case.workload.picks);
    let paths = paths.select(0, positions(picks)).try_into_data()?;
    let paths = paths.convert::<u32>().into_vec::<u32>()?;
    let score = |(&chain, path)| Markov::new(case, chain, len).score(path);
    Ok(picks.iter().zip(paths.chunks(len)).map(score).collect())
}

fn positions<B: Subject>(rows: &[usize]) -> Tensor<B, 1, Int> {
    integers(rows.iter().map(|&row| row as i32).collect())
}

fn tensor<B: ChainBackend, const D: usize>(primitive: &FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive.clone()))
}

pub fn primitive<B: ChainBackend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}
