//! Seeded families of hard chains, as the factors that a loop multiplies a row by, in its order.
//!
//! Each is as hard as its type allows: the plain loop keeps a few digits, and no more than about
//! half of them.

use super::filters::*;
use crate::harness::listing::Argument;
use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// Independent orthogonal factors, which are not hard.
    Ordinary,
    /// Narrow filters in companion form, side by side.
    FixedPoles,
    /// The same, with cutoffs that rise along the chain.
    MovingPoles,
    /// Jordan blocks in a dense basis, which rounding leaves just short of defective.
    NearlyDefective,
    /// Some identities, more in each chain of a batch, and then ill-conditioned pairs A, A⁻¹.
    InversePairs,
    /// Some states fall far below the others for half of the chain, and then come back.
    Triangular,
    BlockDiagonal,
    /// Every second factor spreads a row wider than its type's range, and the next undoes that.
    Graded,
    /// A block that cancels, below a first row that outgrows it.
    BesideARow,
    /// The same, beside a first column.
    BesideAColumn,
    /// The same, beside a state that starts far larger.
    BesideAStart,
    /// Orthogonal factors, with a short stretch of cancelling ones in the middle.
    Stretch,
}

use Family::*;

argument!(Family => |_| Need::Nothing);

pub const CANCELLING: [Family; 4] = [FixedPoles, MovingPoles, NearlyDefective, InversePairs];
pub const OUT_OF_RANGE: [Family; 3] = [Triangular, BlockDiagonal, Graded];
pub const HIDDEN: [Family; 4] = [BesideARow, BesideAColumn, BesideAStart, Stretch];

/// Every hard family that has factors of this size.
pub fn families(size: usize) -> Vec<Family> {
    [&CANCELLING[..], &OUT_OF_RANGE, &HIDDEN[if size > 2 { 0 } else { 3 }..]].concat()
}

/// The factor at step i is `matrices[order[i]] · diag(gains[order[i]])`. A Markov chain has the
/// first matrix at every step. Nothing is rounded yet.
pub struct Pattern {
    pub matrices: Vec<Matrix>,
    pub gains: Vec<Vec<f64>>,
    pub order: Vec<usize>,
}

/// The most steps in a [`Stretch`].
const STRETCH: usize = 96;

impl Family {
    /// One chain of a spec, with `table_len` matrices, which must be even and at least 4.
    pub fn pattern(self, spec: Spec, chain: usize, random: &mut Random) -> Pattern {
        let Spec { size, length, table_len: kinds, .. } = spec;
        let (markov, is_f64) = (spec.source == Source::Markov, spec.dtype == DType::F64);
        let mut order: Vec<_> = random.indices(kinds, length).iter().map(|&x| x as usize).collect();
        let mut gains = vec![vec![1.0; size]; kinds];
        let each = |draw: &mut dyn FnMut(usize) -> Matrix| (0..kinds).map(draw).collect::<Vec<_>>();
        // From 0 to 1 across the states, in a direction that goes by the chain.
        let place = |at: usize| (at as f64 / (size - 1) as f64 - (1 - chain % 2) as f64).abs();
        // Half of the powers of a plane's reflection have entries that are nothing but rounding.
        let dense = |random: &mut Random, size: usize| match orthogonal(random, size) {
            Matrix { entries: x, .. } if markov && size == 2 => {
                Matrix::new([[x[0], x[1]], [-x[1], x[0]]])
            }
            other => other,
        };

        let matrices = match self {
            Ordinary => each(&mut |_| orthogonal(random, size)),
            FixedPoles => vec![filters(size, is_f64, random)(1.0); kinds],
            MovingPoles => {
                let filters = filters(size, is_f64, random);
                order = (0..length).map(|step| step * kinds / length).collect();
                // One transition leaves only the poles' radius to move.
                for (kind, gains) in gains.iter_mut().enumerate().filter(|_| markov) {
                    gains.fill(1.0 - 0.01 * kind as f64 / kinds as f64);
                }
                each(&mut |kind| filters(1.0 + 0.5 * kind as f64 / kinds as f64))
            }
            NearlyDefective => {
                let (basis, strength) = (orthogonal(random, size), if is_f64 { 16.0 } else { 1.5 });
                // A block of two cancels far less than one of three.
                let strength = if size == 2 { 6.0 * strength } else { strength };
                each(&mut |_| {
                    let coupling = (0.5 + random.unit()) * strength;
                    let jordan = Matrix::from_fn(size, |row, column| {
                        let coupled = column == row + 1 && column % 3 > 0;
                        if row == column { 127.0 / 128.0 } else { coupling * f64::from(coupled) }
                    });
                    reference::product(&[basis.clone(), jordan, basis.transposed()], Side::Right)
                })
            }
            // One transition must be its own inverse.
            InversePairs if markov => {
                let [one, other] = inverse_pair(random, size, if is_f64 { 1e4 } else { 50.0 });
                let signs: Vec<_> = (0..size).map(|at| [1.0, -1.0][at % 2]).collect();
                let parts = [one, Matrix::diagonal(&signs), other];
                vec![reference::product(&parts, Side::Right); kinds]
            }
            InversePairs => {
                let (offset, condition) = ((chain + 1) % 9, if is_f64 { 1e7 } else { 4e3 });
                let pairs = random.indices(kinds / 2 - 1, length);
                let step = |at: usize| 2 + 2 * pairs[at / 2] as usize + at % 2;
                order = (0..length).map(|at| at.checked_sub(offset).map_or(0, step)).collect();
                let pairs = (1..kinds / 2).flat_map(|_| inverse_pair(random, size, condition));
                vec![Matrix::identity(size); 2].into_iter().chain(pairs).collect()
            }
            Triangular | BlockDiagonal => {
                // Even kinds fall and odd ones rise, by three times the type's range in all.
                let bits = (if is_f64 { 6000.0 } else { 800.0 } / length as f64).max(0.25);
                let depth = |at: usize| match self {
                    Triangular => place(at),
                    _ => f64::from((at < size / 2) == chain.is_multiple_of(2)),
                };
                for (kind, gains) in gains.iter_mut().enumerate() {
                    let bits = [-bits, bits][kind % 2];
                    *gains = (0..size).map(|at| (bits * depth(at)).exp2()).collect();
                }
                for (step, kind) in order.iter_mut().enumerate() {
                    *kind = *kind / 2 * 2 + usize::from(step >= length / 2);
                }
                each(&mut |_| match self {
                    Triangular => Matrix::from_fn(size, |row, column| {
                        let above = f64::from(row < column) * (0.1 + random.unit()) / size as f64;
                        above + f64::from(row == column)
                    }),
                    _ => block_diagonal(&[size / 2, size.div_ceil(2)].map(|x| dense(random, x))),
                })
            }
            Graded => {
                let bits = if is_f64 { 900.0 } else { 90.0 };
                let grade = |at: usize| two_to((bits * (2.0 * place(at) - 1.0)) as i64);
                for gains in gains.iter_mut().step_by(if markov { 1 } else { 2 }) {
                    *gains = (0..size).map(grade).collect();
                }
                order.iter_mut().enumerate().for_each(|(at, kind)| *kind = *kind / 2 * 2 + at % 2);
                each(&mut |kind| {
                    let (dense, undoes) = (dense(random, size), markov || kind % 2 == 1);
                    let divisor = |row: usize| if undoes { grade(row) } else { 1.0 };
                    Matrix::from_fn(size, |row, column| dense.at(row, column) / divisor(row))
                })
            }
            BesideARow | BesideAColumn | BesideAStart => return self.beside(spec, chain, random),
            Stretch => return stretch(spec, chain, random),
        };
        Pattern { matrices, gains, order }
    }

    /// The first state gains 2^40 in all, which one exponent for a row holds with ease.
    fn beside(self, spec: Spec, chain: usize, random: &mut Random) -> Pattern {
        let inner = Spec { size: spec.size - 1, ..spec };
        let mut pattern = random.pick(&CANCELLING).pattern(inner, chain, random);
        let growth = (40.0 / spec.length as f64).exp2();
        for (block, gains) in pattern.matrices.iter_mut().zip(&mut pattern.gains) {
            gains.insert(0, 1.0);
            *block = match self {
                BesideARow => below_a_row(growth, block),
                BesideAColumn => below_a_row(growth, &block.transposed()).transposed(),
                _ => block_diagonal(&[Matrix::identity(1), block.clone()]),
            };
        }
        pattern
    }
}

/// Filters of one order side by side, as a function of what their cutoffs are multiplied by.
fn filters(size: usize, is_f64: bool, random: &mut Random) -> impl Fn(f64) -> Matrix + use<> {
    let designs: &[(usize, f64)] = match is_f64 {
        true => &[(2, 1e-4), (3, 0.001), (4, 0.005), (6, 0.02), (8, 0.05)],
        false => &[(2, 0.002), (3, 0.008), (4, 0.03)],
    };
    let fitting = designs.iter().filter(|(order, _)| *order <= size).count();
    // Low orders cancel least, so a small matrix takes the highest that fits.
    let choices = &designs[fitting - if size > 4 { 2 } else { 1 }..fitting];
    let ((order, cutoff), form) = (random.pick(choices), random.pick(&SIDES));
    move |stretch| {
        let block = |first: usize| {
            let cutoff = cutoff * stretch * (1.0 + 0.2 * first as f64 / size as f64);
            butter(order.min(size - first), cutoff).on(form)
        };
        block_diagonal(&(0..size).step_by(order).map(block).collect::<Vec<_>>())
    }
}

/// A Markov chain has one transition, so all of it is hard.
fn stretch(spec: Spec, chain: usize, random: &mut Random) -> Pattern {
    let family = random.pick(&[FixedPoles, NearlyDefective, InversePairs]);
    if spec.source == Source::Markov || spec.table_len < 6 {
        return family.pattern(spec, chain, random);
    }
    let (kinds, length) = (spec.table_len - 4, STRETCH.min(spec.length / 2));
    let mut whole = Ordinary.pattern(Spec { table_len: kinds, ..spec }, chain, random);
    let hard = family.pattern(Spec { table_len: 4, length, ..spec }, chain, random);
    whole.matrices.extend(hard.matrices);
    whole.gains.extend(hard.gains);
    let steps = whole.order[spec.length / 3..].iter_mut().zip(hard.order);
    steps.for_each(|(step, kind)| *step = kinds + kind);
    whole
}
