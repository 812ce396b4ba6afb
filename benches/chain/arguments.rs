//! A job's inputs on the device.

use burn::backend::Autodiff;
use burn::tensor::backend::AutodiffBackend;
use burn::tensor::ops::{FloatTensor, FloatTensorOps};
use burn::tensor::{Int, Tensor};
use burn_chain::ChainBackend;

use crate::Result;
use crate::general::primitive;
use crate::inputs::Case;
use crate::job::{Output, Source};
use crate::subject::{Subject, dense_floats, dense_stack, indices, table};
use crate::workload::Workload;

pub struct Arguments<B: ChainBackend> {
    /// Those that a step has gradients by: the factors, then any emissions, start and bias.
    pub floats: Vec<FloatTensor<B>>,
    /// A step's weights. A Markov chain has instead the zeros that leave its ends free, then any counts
    /// of the right tags and of their pairs.
    pub constants: Vec<FloatTensor<B>>,
    pub indices: Option<Tensor<B, 2, Int>>,
}

impl<B: Subject> Arguments<B> {
    pub fn new(case: &Case) -> Result<Self> {
        let Case { workload, inputs } = case;
        let &Workload { job, size, batch, len, table_len, .. } = workload;
        let upload = |entries: &[f32], shape: &[usize]| {
            B::float_reshape(
                primitive(dense_floats::<B, 1>(entries, [entries.len()])),
                shape.into(),
            )
        };
        let transition = || upload(&inputs.table, &[size, size]);
        let mut floats = match job.source {
            Source::Stack => {
                vec![primitive(dense_stack::<B>(case)?.reshape([batch, len, size, size]))]
            }
            Source::Table => vec![primitive(table::<B>(case))],
            Source::Markov => vec![transition(), upload(&inputs.emissions, &[batch, len, size])],
            Source::Hmm => vec![transition(), upload(&inputs.emissions, &[table_len, size])],
            Source::List => (inputs.list(workload).into_iter())
                .map(|(entries, shape)| dense_floats::<B, 2>(entries, shape).cast(workload.dtype()))
                .map(primitive)
                .collect(),
        };
        if job.has_start() {
            floats.push(upload(&inputs.start, &[batch, size]));
        }
        if job.output == Output::Affine {
            floats.push(upload(&inputs.bias, &[batch, len, size]));
        }

        let mut constants = Vec::new();
        if job.is_markov() {
            constants.push(upload(&vec![0.0; size], &[1, size]));
        } else if job.gradient {
            let shape = |steps: usize, last: &[usize]| match job.is_scan() {
                true => [&[batch, steps], last].concat(),
                false => [&[batch], last].concat(),
            };
            constants.push(if job.gives_matrices() {
                let rows = upload(&inputs.start, &shape(1, &[size, 1]));
                B::float_mul(rows, upload(&inputs.weights, &shape(len, &[1, size])))
            } else {
                upload(&inputs.weights, &shape(len, &[size]))
            });
        }
        if job.output == Output::Loss {
            constants.push(upload(&inputs.tags, &[batch, len * size]));
            constants.push(upload(&inputs.pairs, &[batch, size * size]));
        }
        let indices = job.has_indices().then(|| indices::<B>(case).reshape([batch, len]));
        Ok(Self { floats, constants, indices })
    }

    /// The same, with each of the floats as the leaf of a new graph.
    pub fn tracked(&self) -> Arguments<Autodiff<B>> {
        let constant = |input: &FloatTensor<B>| Autodiff::<B>::from_inner(input.clone());
        let leaf = |input| Autodiff::<B>::float_set_require_grad(constant(input), true);
        Arguments {
            floats: self.floats.iter().map(leaf).collect(),
            constants: self.constants.iter().map(constant).collect(),
            indices: self.indices.clone().map(Tensor::from_inner),
        }
    }
}
