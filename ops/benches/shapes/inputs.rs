//! The chains that a trial multiplies.

use burn_chain_ops::{ChainSpec, Factors, Options, Scalar, View};
use cubecl::bytes::Bytes;
use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;
use rand::prelude::*;

pub type Spec = ChainSpec<View<Scalar>, View<ElemType>>;

/// Where the factors come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Stack,
    /// A table of so many.
    Table(usize),
    /// A stack whose imaginary parts are zero.
    Complex,
    Markov,
}

/// The settings that decide the input.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Input {
    pub size: usize,
    pub length: usize,
    pub chains: usize,
    pub source: Source,
    pub pitch: usize,
    pub left: bool,
    pub scalar: Scalar,
}

impl Input {
    /// Dense orthogonal matrices: reflections in random planes.
    fn reflections(&self, rng: &mut StdRng, count: usize) -> Vec<Vec<f32>> {
        let Self { size, pitch, .. } = *self;
        let mut reflection = || {
            let normal: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..1.0)).collect();
            let scale = 2.0 / normal.iter().map(|x| x * x).sum::<f64>();
            let entry = |(i, j)| {
                if j < size { f64::from(i == j) - scale * normal[i] * normal[j] } else { f64::NAN }
            };
            (0..size * pitch).map(|at| entry((at / pitch, at % pitch)) as f32).collect()
        };
        (0..count).map(|_| reflection()).collect()
    }

    /// The first row of a product, by an f64 loop.
    fn first_row(&self, table: &[Vec<f32>], indices: &[u32]) -> Vec<f64> {
        let mut row: Vec<f64> = (0..self.size).map(|at| f64::from(at == 0)).collect();
        let mut next = row.clone();
        for &index in indices {
            next.fill(0.0);
            for (x, line) in row.iter().zip(table[index as usize].chunks(self.pitch)) {
                next.iter_mut().zip(line).for_each(|(sum, &y)| *sum += x * f64::from(y));
            }
            std::mem::swap(&mut row, &mut next);
        }
        row
    }

    /// Gives the chains and, unless they are Markov chains, the first row of the first product.
    pub fn prepare<R: Runtime>(&self, client: &ComputeClient<R>) -> (Spec, Option<Vec<f64>>) {
        let Self { size, length, chains, source, pitch, scalar, .. } = *self;
        let mut rng = StdRng::seed_from_u64(0);
        let entries = if let Source::Table(entries) = source { entries } else { 64 };
        let table = self.reflections(&mut rng, entries);
        let indices: Vec<u32> =
            (0..chains * length).map(|_| rng.random_range(0..entries as u32)).collect();

        let upload = |values: Vec<f32>| {
            client.create(match scalar {
                Scalar::F64 => Bytes::from_elems(values.into_iter().map(f64::from).collect()),
                _ => Bytes::from_elems(values),
            })
        };
        let view = |values: Vec<f32>, tables: usize, count: usize| {
            let strides = [count * size * pitch, size * pitch, pitch, 1];
            View::new(upload(values), &[tables, count, size, size], &strides, scalar)
        };
        let stack = || {
            let stack: Vec<_> = indices.iter().map(|&index| &table[index as usize][..]).collect();
            view(stack.concat(), chains, length)
        };
        let factors = match source {
            Source::Stack => Factors::Stack(stack()),
            Source::Table(_) => {
                let handle = client.create_from_slice(u32::as_bytes(&indices));
                let indices = View::dense(handle, &[chains, length], ElemType::UInt(UIntKind::U32));
                Factors::Table { table: view(table.concat(), 1, entries), indices }
            }
            Source::Complex => {
                let zeros = view(vec![0.0; indices.len() * size * pitch], chains, length);
                Factors::Complex { re: stack(), im: zeros }
            }
            Source::Markov => {
                let weights = (0..indices.len() * size).map(|_| rng.random_range(0.5..1.5));
                let weights =
                    View::dense(upload(weights.collect()), &[chains, length, size], scalar);
                let transition = upload(table[0].clone());
                let transition = View::new(transition, &[size, size], &[pitch, 1], scalar);
                Factors::Markov { transition, weights, symbols: None }
            }
        };
        let row = (source != Source::Markov).then(|| self.first_row(&table, &indices[..length]));
        let options =
            Options::new(&[chains], length, size << usize::from(source == Source::Complex));
        // A reflection is symmetric, so this changes the reads and not the answer.
        (Spec::of(factors, Options { transposed: self.left, ..options }), row)
    }
}
