//! Restates a product of strided, transposed and broadcast operands as one of dense matrices.

/// An axis, and how far a step along it goes in each of three arrays. The entry at some offsets is
/// worth `value × 2^(exponent + scale)`.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    /// Its length.
    pub len: usize,
    /// The strides in the operand's values, in its exponents, and in the other operand's scales.
    pub strides: [usize; 3],
}

impl Axis {
    /// The offsets of item `number` of some axes, outermost first.
    pub fn offsets(axes: &[Self], mut number: usize) -> [usize; 3] {
        let mut offsets = [0; 3];
        for axis in axes.iter().rev() {
            let at = number % axis.len;
            offsets = std::array::from_fn(|array| offsets[array] + at * axis.strides[array]);
            number /= axis.len;
        }
        offsets
    }

    /// The items of some axes.
    pub fn count(axes: &[Self]) -> usize {
        axes.iter().map(|axis| axis.len).product()
    }
}

/// The axes `[..b, rows, columns]` of a batch of matrices.
#[derive(Debug, Clone)]
pub struct Layout(Vec<Axis>);

impl Layout {
    /// Values at any strides. The exponents, if there are any, are dense: one for each row.
    pub(crate) fn new(shape: &[usize], strides: &[usize]) -> Self {
        Self::of(shape, strides, dense_strides(&shape[..shape.len() - 1]).chain([0]))
    }

    /// Values at any strides, with dense exponents: one for each entry.
    pub(crate) fn by_entry(shape: &[usize], strides: &[usize]) -> Self {
        Self::of(shape, strides, dense_strides(shape))
    }

    fn of(shape: &[usize], strides: &[usize], exponents: impl Iterator<Item = usize>) -> Self {
        let axis = |((&len, &value), exponent)| {
            let strides = if len > 1 { [value, exponent, 0] } else { [0; 3] };
            Axis { len, strides }
        };
        Self(shape.iter().zip(strides).zip(exponents).map(axis).collect())
    }

    /// Row-major values with no gaps.
    pub fn dense(shape: &[usize]) -> Self {
        Self::new(shape, &dense_strides(shape).collect::<Vec<_>>())
    }

    /// The length of each axis.
    pub fn shape(&self) -> Vec<usize> {
        self.0.iter().map(|axis| axis.len).collect()
    }

    /// All the rows, in order.
    pub fn reading(&self) -> Reading {
        let (rows, columns) = self.0.split_at(self.0.len() - 1);
        Reading { rows: rows.to_vec(), columns: columns.to_vec() }
    }

    pub(crate) fn transposed(mut self) -> Self {
        let rank = self.0.len();
        self.0.swap(rank - 2, rank - 1);
        self
    }
}

fn dense_strides(shape: &[usize]) -> impl Iterator<Item = usize> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product())
}

/// An operand as one list of rows.
#[derive(Debug, Clone)]
pub struct Reading {
    /// The axes that number the rows: one or more.
    pub rows: Vec<Axis>,
    /// The axes that number the entries of a row: one or more.
    pub columns: Vec<Axis>,
}

/// A batch of products of `[rows, terms]` by `[terms, columns]`.
///
/// A batch axis that is summed over counts among the terms, and the last batch axes along which the
/// right-hand operand does not vary count among the rows.
#[derive(Debug, Clone)]
pub struct Pairing {
    /// The rows of each product in turn.
    pub left: Reading,
    /// The rows of each distinct right-hand matrix in turn.
    pub right: Reading,
    /// The axes that number the products: one or more. An offset in the scales is also the number
    /// of a right-hand matrix's first row.
    pub items: Vec<Axis>,
    /// `[rows, terms, columns]`.
    pub sizes: [usize; 3],
    /// The result's shape.
    pub shape: Vec<usize>,
}

impl Pairing {
    /// # Panics
    ///
    /// Unless the operands meet, and along each batch axis either both broadcast to `batch`, or
    /// both have one length and `batch` has 1. Every launch's safety rests on this check.
    pub(crate) fn new(Layout(left): &Layout, Layout(right): &Layout, batch: &[usize]) -> Self {
        let axes = batch.len();
        assert!(left.len() == axes + 2 && right.len() == axes + 2);
        let kept = (0..axes).filter(|&axis| batch[axis] > 1);
        let summed = (0..axes).filter(|&axis| batch[axis] == 1 && left[axis].len > 1);
        // The axes of the right-hand rows, each with its counterpart on the left.
        let varying = kept.clone().filter(|&axis| right[axis].len > 1).map(|axis| (axis, axis));
        let terms = summed.map(|axis| (axis, axis)).chain([(axes + 1, axes)]);
        let shared: Vec<_> = varying.chain(terms.clone()).collect();

        let mut left = left.clone();
        for axis in kept.clone() {
            assert!(left[axis].len == 1 || left[axis].len == batch[axis]);
            left[axis].len = batch[axis];
        }
        let lens: Vec<_> = shared.iter().map(|&(_, axis)| right[axis].len).collect();
        for (&(ours, theirs), stride) in shared.iter().zip(dense_strides(&lens)) {
            assert_eq!(left[ours].len, right[theirs].len);
            left[ours].strides[2] = stride;
        }

        let rows: Vec<_> = kept.chain([axes]).map(|axis| left[axis]).collect();
        let columns: Vec<_> = terms.map(|(axis, _)| left[axis]).collect();
        let split = rows.iter().rposition(|axis| axis.strides[2] > 0).map_or(0, |last| last + 1);
        Self {
            items: [&[Axis { len: 1, strides: [0; 3] }], &rows[..split]].concat(),
            sizes: [Axis::count(&rows[split..]), Axis::count(&columns), right[axes + 1].len],
            shape: [batch, &[left[axes].len, right[axes + 1].len]].concat(),
            left: Reading { rows, columns },
            right: Reading {
                rows: shared.iter().map(|&(_, axis)| right[axis]).collect(),
                columns: vec![right[axes + 1]],
            },
        }
    }

    /// The right-hand columns of each product in turn, each read as a row.
    pub(crate) fn right_columns(&self) -> Reading {
        let Reading { rows, columns } = &self.right;
        let (varying, terms) = rows.split_at(rows.len() - self.left.columns.len());
        let mut varying = varying.iter();
        let items = self.items.iter().map(|item| match item.strides[2] {
            0 => Axis { len: item.len, strides: [0; 3] },
            _ => *varying.next().expect("the scales vary where the right-hand matrices do"),
        });
        Reading { rows: items.chain(columns.iter().copied()).collect(), columns: terms.to_vec() }
    }
}
