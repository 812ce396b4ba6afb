//! The product of two matrices, in any arithmetic.

pub trait Semiring: Copy + PartialEq {
    const ZERO: Self;
    const ONE: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

impl Semiring for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }
}

pub fn add_multiple<S: Semiring>(sum: &mut [S], weight: S, row: &[S]) {
    for (sum, &entry) in sum.iter_mut().zip(row) {
        *sum = sum.plus(weight.times(entry));
    }
}

/// `left · right`, where both are row-major and `right` has `terms` rows. Zeros in `left` cost
/// nothing, so `right` must be finite.
pub fn multiply<S: Semiring>(left: &[S], right: &[S], terms: usize) -> Vec<S> {
    let columns = right.len() / terms;
    let mut product = vec![S::ZERO; left.len() / terms * columns];
    for (at, &weight) in left.iter().enumerate() {
        if weight != S::ZERO {
            let row = &mut product[at / terms * columns..][..columns];
            add_multiple(row, weight, &right[at % terms * columns..]);
        }
    }
    product
}

pub fn identity<S: Semiring>(size: usize) -> Vec<S> {
    (0..size * size).map(|at| if at % (size + 1) == 0 { S::ONE } else { S::ZERO }).collect()
}
