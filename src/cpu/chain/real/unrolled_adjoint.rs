//! The backward loop for [small rows](super::small). It undoes the ordinary steps of a stack or a table as
//! the [adjoint method](super::adjoint) does, and stops before any other.

use burn::tensor::ElementConversion;

use super::RealState;
use super::factor_gradient::shifts;
use super::small::{SmallRows, Unrolled};
use super::steady::{PAUSE, Steady};
use crate::cpu::chain::gradient::{Contribution, LARGEST_PLAIN, Terms};
use crate::cpu::chain::reader::{LARGEST_READ, Reader};
use crate::cpu::chain::state::Stack;
use crate::cpu::chain::walk::{Direction, Walk};
use crate::cpu::strided::Sequence;
use crate::types::host::{Float, narrow};

pub struct Backward<'a, 'w, 'g, T: Float> {
    pub adjoint: &'w mut RealState<T>,
    pub walk: &'w Walk<'a, T>,
    /// How many steps are still to be undone.
    pub steps: usize,
    /// The gradient by the result at each position, if every state is one.
    pub incoming: Option<Sequence<'a>>,
    /// The gradient by the matrices, and the states before the last few steps.
    pub matrices: Option<(&'w mut Contribution<'g, T>, &'w mut Stack<RealState<T>>)>,
    pub bias: Option<&'w mut Contribution<'g, T>>,
}

impl<T: Float> Unrolled for Backward<'_, '_, '_, T> {
    fn run<const N: usize, const R: usize>(self) -> Option<usize> {
        // An adjoint has no witness.
        if const { N > LARGEST_READ || R > N } {
            return None;
        }
        let Self { adjoint, walk, steps, incoming, mut matrices, mut bias } = self;
        let mut rows = SmallRows::<T, N, R>::of(&adjoint.rows)?;
        let reader = Reader::<T, N>::new(walk, Direction::Backward)?;
        let steady = Steady::new(walk, Direction::Backward, incoming);
        let incoming = if let Some(incoming) = incoming { Some(incoming.arrays()?) } else { None };
        let (mut taken, mut end) = (0, 0);
        while taken == end && taken < steps {
            end = steps;
            if const { R == 1 }
                && let Some(steady) = &steady
            {
                let matrices =
                    matrices.as_mut().map(|(gradient, tape)| (&mut **gradient, &mut **tape));
                let (mut copy, transposed) = (rows, walk.options.transposed);
                taken += steady
                    .backward(&mut copy, steps - taken, transposed, matrices, bias.as_deref_mut())
                    .unwrap_or(0);
                (rows, end) = (copy, steps.min(taken + PAUSE));
            }
            // Nothing is changed until a whole step is known to be ordinary.
            let mut undo = |step: usize| {
                let position = walk.position(step);
                let entry = walk.entry(position).filter(|_| walk.is_plain(position))?;
                let after = match incoming {
                    Some(incoming) => rows.plus(incoming.get(position))?,
                    None => rows,
                };
                let before = after.times(&reader.matrix(entry))?;
                let by_bias = if bias.is_some() { first_row(after)? } else { [0.0; N] };
                if let Some((gradient, tape)) = &mut matrices {
                    let state = SmallRows::last_of(&tape.values, &tape.scales)?;
                    let terms = match walk.options.transposed {
                        true => outer(after, state)?,
                        false => outer(state, after)?,
                    };
                    tape.values.truncate(tape.values.len() - R * N);
                    tape.scales.truncate(tape.scales.len() - R);
                    gradient.add(entry, Terms { plain: terms.as_flattened(), huge: &[] });
                }
                if let Some(gradient) = &mut bias {
                    gradient.add(position, Terms { plain: &by_bias, huge: &[] });
                }
                rows = before;
                Some(())
            };
            while taken < end && undo(steps - 1 - taken).is_some() {
                taken += 1;
            }
        }
        rows.store(&mut adjoint.rows);
        Some(taken)
    }
}

/// The plain values of the first row, unless they may be huge.
#[inline(always)]
fn first_row<T: Float, const N: usize, const R: usize>(
    rows: SmallRows<T, N, R>,
) -> Option<[f64; N]> {
    let exponent = rows.exponents[0];
    (exponent + i64::from(T::BIAS) < LARGEST_PLAIN)
        .then(|| widened(rows.values[0], narrow(exponent)))
}

/// `leftᵀ · right`, unless it may be huge.
#[inline(always)]
fn outer<T: Float, const N: usize, const R: usize>(
    left: SmallRows<T, N, R>,
    right: SmallRows<T, N, R>,
) -> Option<[[f64; N]; N]> {
    let mut terms = [[0.0; N]; N];
    for row in 0..R {
        let [x_shift, y_shift] = shifts::<T>(left.exponents[row], right.exponents[row])?;
        let ys = widened(right.values[row], y_shift);
        for (terms, x) in terms.iter_mut().zip(widened(left.values[row], x_shift)) {
            for (term, y) in terms.iter_mut().zip(ys) {
                *term = if R == 1 { x * y } else { *term + x * y };
            }
        }
    }
    Some(terms)
}

#[inline(always)]
fn widened<T: Float, const N: usize>(row: [T; N], shift: i32) -> [f64; N] {
    let mut wide = [0.0; N];
    wide.iter_mut().zip(row).for_each(|(out, x)| *out = f64::from_elem(x).shifted(shift));
    wide
}
