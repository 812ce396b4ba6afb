//! A job and its gradients by plain f64 loops, one chain and one position at a time.

use burn_chain_ops::Yield;

/// Where the factors come from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Stack,
    /// A stack of one, which serves every position.
    Repeated,
    Table,
    Markov,
}

/// A job on the host, over a batch `[members, owners]`. Only the owners have factors of their own,
/// and only the members have their own start.
#[derive(Debug)]
pub struct Case {
    pub source: Source,
    pub batch: [usize; 2],
    pub length: usize,
    pub size: usize,
    pub transposed: bool,
    pub reversed: bool,
    pub result: Yield,
    /// The factors, weights, starts and biases; empty where there are none.
    pub floats: [Vec<f64>; 4],
    pub indices: Vec<i32>,
    pub lengths: Option<Vec<i32>>,
}

/// `left · right`, for a square `right`, or for its transpose.
fn times(left: &[f64], right: &[f64], transposed: bool) -> Vec<f64> {
    let size = right.len().isqrt();
    let at = |k, j| if transposed { right[j * size + k] } else { right[k * size + j] };
    left.chunks(size)
        .flat_map(|row| (0..size).map(|j| (0..size).map(|k| row[k] * at(k, j)).sum()))
        .collect()
}

fn add(sum: &mut [f64], terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
}

impl Case {
    /// The entries in one state.
    pub fn state_len(&self) -> usize {
        if self.floats[2].is_empty() { self.size * self.size } else { self.size }
    }

    /// The results, and the gradients of their dot product with `upstream`.
    pub fn solve(&self, upstream: &[f64]) -> (Vec<f64>, [Vec<f64>; 4]) {
        let mut gradients = self.floats.each_ref().map(|floats| vec![0.0; floats.len()]);
        let per_chain = upstream.len() / (self.batch[0] * self.batch[1]);
        let chains = upstream.chunks(per_chain).enumerate();
        let results = chains
            .flat_map(|(chain, upstream)| self.chain(chain, upstream, &mut gradients))
            .collect();
        (results, gradients)
    }

    fn chain(&self, chain: usize, upstream: &[f64], gradients: &mut [Vec<f64>; 4]) -> Vec<f64> {
        let ([factors, weights, starts, biases], size) = (&self.floats, self.size);
        let (member, owner, area) = (chain / self.batch[1], chain % self.batch[1], size * size);
        let identity: Vec<_> = (0..area).map(|at| f64::from(at % (size + 1) == 0)).collect();
        let used = |position: usize| {
            self.lengths.as_ref().is_none_or(|lengths| position < lengths[chain] as usize)
        };
        let row = |position: usize| (chain * self.length + position) * size;
        let stored = |position: usize| {
            let entry = match self.source {
                Source::Stack => position,
                Source::Table => self.indices[chain * self.length + position] as usize,
                Source::Repeated | Source::Markov => 0,
            };
            owner * factors.len() / self.batch[1] + entry * area
        };
        let markov = self.source == Source::Markov;
        let matrix = |position| {
            if markov && position == 0 { &identity } else { &factors[stored(position)..][..area] }
        };
        let weight =
            |position, at: usize| if markov { weights[row(position) + at % size] } else { 1.0 };
        let factor = |position| {
            (0..area).map(|at| matrix(position)[at] * weight(position, at)).collect::<Vec<_>>()
        };

        let order: Vec<_> = (0..self.length)
            .map(|visit| if self.reversed { self.length - 1 - visit } else { visit })
            .collect();
        let mut states = vec![if starts.is_empty() {
            identity.clone()
        } else {
            starts[member * size..][..size].to_vec()
        }];
        for &position in &order {
            let mut state = states[states.len() - 1].clone();
            if used(position) {
                state = times(&state, &factor(position), self.transposed);
                add(&mut state, biases.get(row(position)..).unwrap_or_default());
            }
            states.push(state);
        }

        let (every, len) = (self.result == Yield::Every, self.state_len());
        let mut adjoint = if every { vec![0.0; len] } else { upstream.to_vec() };
        for (visit, &position) in order.iter().enumerate().rev() {
            if every {
                add(&mut adjoint, &upstream[position * len..]);
            }
            if !used(position) {
                continue;
            }
            add(gradients[3].get_mut(row(position)..).unwrap_or_default(), &adjoint);
            for at in 0..area {
                let (i, j) =
                    if self.transposed { (at % size, at / size) } else { (at / size, at % size) };
                let rows = states[visit].chunks(size).zip(adjoint.chunks(size));
                let term: f64 = rows.map(|(state, adjoint)| state[i] * adjoint[j]).sum();
                if markov {
                    gradients[1][row(position) + at % size] += term * matrix(position)[at];
                }
                if !markov || position > 0 {
                    gradients[0][stored(position) + at] += term * weight(position, at);
                }
            }
            adjoint = times(&adjoint, &factor(position), !self.transposed);
        }
        add(gradients[2].get_mut(member * size..).unwrap_or_default(), &adjoint);

        match (every, self.reversed) {
            (false, _) => states[self.length].clone(),
            (true, false) => states[1..].concat(),
            (true, true) => states[1..].iter().rev().flatten().copied().collect(),
        }
    }
}
