//! What a hard chain should give: the exact answer, to within 20 times the plain loop's error.
//!
//! The exact answer comes from the loop in pairs of f64. The plain loop runs in the case's own type.
//! Neither has a limit of range. One plain loop may be lucky, so its error is the root mean square
//! over several, which differ only in how they round.
//!
//! Two things are asked. A chain's largest error may be 20 times the loop's largest. And since that
//! would hide a faint block, each entry is also held to the loop's error in that very entry, with a
//! few times more room, because among millions of entries some are unlucky. On top comes the bound
//! of a chain without cancellation, relative to the entry itself.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;

use super::Lattice;
use super::recurrence::Arithmetic;
use crate::prelude::*;

/// How many times the plain loop's error a result may have.
const MULTIPLE: f64 = 20.0;
/// What each plain loop multiplies its start by, and divides its results by. With six, an entry that
/// errs three times as much as the loop fails about once in five million.
const WEIGHTS_OF_LOOPS: [f64; 6] = [1.0, 1.1387, 1.2719, 1.4563, 1.6037, 1.8311];
/// How far below the top of the range the terms of a complex gradient may overflow.
const COMPLEX_HEADROOM: f64 = 256.0;
/// The values of the latest cases, whose yardsticks are kept for the other backends.
const KEPT_VALUES: usize = 1 << 23;

pub struct Yardstick {
    /// The result, and its imaginary part if it has one.
    pub parts: Vec<Bounded>,
    /// For each float argument. It is empty if the case takes no gradients.
    pub gradients: Vec<Option<Bounded>>,
}

impl Yardstick {
    /// The case must not ask for mantissas, whose exponents may differ from loop to loop.
    pub fn of(case: &Case) -> Arc<Self> {
        type Entry = (u64, usize, Arc<OnceLock<Arc<Yardstick>>>);
        static KEPT: Mutex<VecDeque<Entry>> = Mutex::new(VecDeque::new());

        assert_ne!(case.ask.view(), View::Mantissa, "{case:?}");
        let (key, mut kept) = (fingerprint(case), KEPT.lock().unwrap());
        let found = kept.iter().find(|entry| entry.0 == key).map(|entry| entry.2.clone());
        let cell = found.unwrap_or_else(|| {
            while kept.iter().map(|entry| entry.1).sum::<usize>() > KEPT_VALUES {
                kept.pop_front();
            }
            let inputs: usize = case.floats.iter().flatten().map(|array| array.values.len()).sum();
            let cell = Arc::<OnceLock<_>>::default();
            kept.push_back((key, inputs + case.upstream.values.len(), cell.clone()));
            cell
        });
        drop(kept);
        cell.get_or_init(|| Arc::new(Self::new(case))).clone()
    }

    fn new(case: &Case) -> Self {
        let all = [&[Arithmetic::Exact][..], &WEIGHTS_OF_LOOPS.map(Arithmetic::Rounded)].concat();
        let mut loops: Vec<_> = all.into_par_iter().map(|each| Self::looped(case, each)).collect();
        let mut exact = loops.remove(0);
        for (at, part) in exact.parts.iter_mut().enumerate() {
            let loops: Vec<_> = loops.iter().map(|each| &each.parts[at]).collect();
            widen_by(part, &loops, case.chains(), case.ask.view().is_log());
        }
        for (at, gradient) in exact.gradients.iter_mut().enumerate() {
            let Some(gradient) = gradient else { continue };
            let loops: Vec<_> = loops.iter().flat_map(|each| &each.gradients[at]).collect();
            widen_by(
                gradient,
                &loops,
                if case.sharers(at) == 1 { case.chains() } else { 1 },
                false,
            );
            // A part of a complex gradient is the sum of two numbers of its type, and a device may
            // flush either to zero if it is below the range.
            if case.algebra == Algebra::Complex {
                let least = bound::normal_range(case.dtype()).0;
                gradient.errors.iter_mut().for_each(|error| *error += 2.0 * least);
            }
        }
        exact
    }

    /// One loop's answer, with the bounds of a chain without cancellation.
    pub fn looped(case: &Case, arithmetic: Arithmetic) -> Self {
        let expected = Expected::in_arithmetic(case, arithmetic);
        let gradients = if case.takes_gradients() { expected.gradients() } else { Vec::new() };
        Self { parts: [expected.values].into_iter().chain(expected.imaginary).collect(), gradients }
    }

    /// What is wrong with an answer's result, if anything.
    pub fn result_faults(&self, case: &Case, got: &Answer) -> Vec<String> {
        let parts: Vec<_> = [&got.values].into_iter().chain(&got.imaginary).collect();
        assert_eq!(parts.len(), self.parts.len(), "{case:?}: is it complex?");
        let named = self.parts.iter().zip(parts).zip(["the result", "the imaginary part"]);
        let mut faults: Vec<_> =
            named.filter_map(|((own, got), what)| fault(own, got, &|_| false, what)).collect();
        // Paths that all but tie are equally good, so a path is judged by its score.
        if case.ask == Ask::BestPath {
            let paths = got.paths(case).into_iter().enumerate();
            let values =
                paths.map(|(chain, path)| Lattice::new(case, chain).score(&path)).collect();
            let scores = Array { values, ..got.values.clone() };
            faults.extend(self.parts[0].fault(&scores, "the paths' scores"));
        }
        faults
    }

    /// What is wrong with an answer's gradients, if anything.
    pub fn gradient_faults(&self, case: &Case, got: &Answer) -> Vec<String> {
        let of_argument = |(argument, got): (usize, &Option<Array>)| {
            let what = format!("the gradient of argument {argument}");
            match (&self.gradients[argument], got) {
                (Some(own), Some(got)) => {
                    fault(own, got, &|at| self.may_overflow(case, argument, at), &what)
                }
                (None, None) => None,
                _ => Some(format!("{what} is missing, or was not asked for")),
            }
        };
        got.gradients.iter().enumerate().filter_map(of_argument).collect()
    }

    /// Whether an entry of a gradient may be infinite or NaN. One that its type cannot hold is a sum,
    /// whose terms may be ∞ and −∞. The terms of a complex one's part go by its whole modulus.
    fn may_overflow(&self, case: &Case, argument: usize, at: usize) -> bool {
        let most = bound::normal_range(case.dtype()).1;
        let size = |argument: usize| {
            self.gradients[argument].as_ref().map_or(0.0, |own| own.expected.values[at].abs())
        };
        match case.algebra {
            Algebra::Complex => {
                let real = argument % IMAGINARY;
                size(real) + size(IMAGINARY + real) > most / COMPLEX_HEADROOM
            }
            _ => size(argument) > most,
        }
    }
}

/// What is wrong with an array, if anything. A value whose bounds reach past the top of its type's
/// range may lie on either side of it, and all values below the range are alike.
fn fault(
    own: &Bounded,
    got: &Array,
    may_overflow: &dyn Fn(usize) -> bool,
    what: &str,
) -> Option<String> {
    let (mut got, (least, most)) = (got.clone(), bound::normal_range(own.expected.dtype));
    let bounds = own.expected.values.iter().zip(&own.errors);
    for (at, (got, (&value, &error))) in got.values.iter_mut().zip(bounds).enumerate() {
        let is_allowed = match *got {
            got if !got.is_finite() && may_overflow(at) => true,
            got if got.is_infinite() => got.signum() * value + error > most && error.is_finite(),
            got if got.abs() < least && value.abs() < least => true,
            got => value.abs() > most && near(got, value, error),
        };
        if is_allowed {
            *got = own.right(at);
        }
    }
    own.fault(&got, what)
}

/// Adds the allowance for the plain loops' errors to an array that holds so many chains.
fn widen_by(exact: &mut Bounded, loops: &[&Bounded], chains: usize, of_logarithms: bool) {
    let Bounded { expected, errors } = exact;
    let (most, share) = (bound::normal_range(expected.dtype).1, errors.len() / chains);
    let root_count = (loops.len() as f64).sqrt();
    for chain in 0..chains {
        let (first, mut own, mut largest) = (chain * share, vec![0.0_f64; share], 0.0_f64);
        for each in loops {
            let mut worst = 0.0_f64;
            let pairs = each.expected.values[first..].iter().zip(&expected.values[first..]);
            for (own, (looped, exact)) in own.iter_mut().zip(pairs).filter(|x| x.1.1.is_finite()) {
                let error = (looped - exact).abs();
                *own = own.hypot(error);
                worst = if exact.abs() > most { worst } else { worst.max(error) };
            }
            largest = largest.hypot(worst);
        }
        for (at, own) in (first..).zip(own) {
            // The largest error is taken over what the type can hold, and binds only there.
            let largest = if expected.values[at].abs() > most { f64::INFINITY } else { largest };
            // Terms that cancel exactly may round alike in every loop, and would not in one that fused
            // its multiplications and additions. Such an entry's error says nothing.
            let all_zero =
                largest.is_finite() && loops.iter().all(|x| x.expected.values[at] == 0.0);
            let own = if all_zero && !of_logarithms { largest } else { own };
            let allowed = MULTIPLE * largest.min(bound::FEW * own) / root_count;
            // A number that is too small by a share e has a logarithm that is off by −ln(1 − e).
            errors[at] += if of_logarithms { -(-allowed.min(1.0)).ln_1p() } else { allowed };
        }
    }
}

/// A hash of a case's choices and all its numbers.
fn fingerprint(case: &Case) -> u64 {
    let arrays = case.floats.iter().chain([&case.indices, &case.lengths]).flatten();
    let values = arrays.chain(case.upstreams()).flat_map(|array| &array.values);
    let choices = format!("{case:?}").into_bytes().into_iter().map(u64::from);
    let mix = |hash: u64, word: u64| (hash ^ word).wrapping_mul(0x100_0000_01b3).rotate_left(29);
    choices.chain(values.map(|value| value.to_bits())).fold(0, mix)
}
