//! Factors with any strides. Whatever lies between their entries is NaN.

use crate::support::*;

tests![
    transposed,
    with_the_factor_axis_innermost,
    with_padded_rows,
    with_rows_padded_to_a_vector,
    with_padded_columns,
    sliced_from_a_longer_stack,
    sliced_from_larger_matrices,
    flipped,
    with_broadcast_rows_or_columns,
    a_strided_table,
    a_strided_push,
    batch_axes_in_another_order,
];

/// A size from each family of kernels. The first two allow vector loads, given the strides.
const LAYOUT_SIZES: [usize; 3] = [4, 16, 129];
const LENGTH: usize = 5;

/// Makes a tensor of these factors with unusual strides.
type View<B> = fn(&Rig<B>, &[Matrix]) -> Tensor<B, 3>;

fn check<B: ChainBackend>(rig: &Rig<B>, view: View<B>) {
    for size in rig.host.sizes(&LAYOUT_SIZES) {
        let factors = Random::new(80).permutations(size, LENGTH);
        let chain = Chain::new(view(rig, &factors));
        for side in SIDES {
            let expected = reference::product(&factors, side);
            assert_exact(&product(chain.clone().side(side)), &expected, &(size, side));
        }
    }
}

/// `len` values: entry (r, c) of factor i at `start + [i, r, c]·strides`, and NaN elsewhere.
fn scatter(factors: &[Matrix], len: usize, start: usize, strides: [usize; 3]) -> Vec<f64> {
    let mut values = vec![f64::NAN; len];
    for (index, factor) in factors.iter().enumerate() {
        for (at, &entry) in factor.entries.iter().enumerate() {
            let (row, column) = (at / factor.size, at % factor.size);
            values[start + index * strides[0] + row * strides[1] + column * strides[2]] = entry;
        }
    }
    values
}

/// `gap` values after each row and `tail` more after each factor. Built with `unfold`, which is
/// always a view, where `slice` copies on a GPU unless its ends are aligned.
fn padded<B: ChainBackend>(
    rig: &Rig<B>,
    factors: &[Matrix],
    gap: usize,
    tail: usize,
) -> Tensor<B, 3> {
    let (count, size) = (factors.len(), factors[0].size);
    let (pitch, span) = (size + gap, size * (size + gap) + tail);
    let values = scatter(factors, count * span, 0, [span, pitch, 1]);
    rig.floats(values, [count, span], DType::F32).unfold(1, size, pitch)
}

fn transposed<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| rig.stack(&mirrored(factors, Side::Left)).swap_dims(1, 2));
}

fn with_the_factor_axis_innermost<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| {
        let (count, size) = (factors.len(), factors[0].size);
        let values = scatter(factors, count * size * size, 0, [1, count, size * count]);
        rig.floats(values, [size, size, count], DType::F32).swap_dims(0, 2)
    });
}

fn with_padded_rows<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| padded(rig, factors, 1, 3));
}

/// As CUDA pads them. Then the rows are aligned but the factors are not.
fn with_rows_padded_to_a_vector<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| padded(rig, factors, 4 - factors[0].size % 4, 0));
    check(rig, |rig, factors| padded(rig, factors, 4 - factors[0].size % 4, 1));
}

fn with_padded_columns<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| padded(rig, &mirrored(factors, Side::Left), 3, 0).swap_dims(1, 2));
}

/// For the small sizes, both cuts are aligned, so a GPU keeps the buffer and adds an offset.
fn sliced_from_a_longer_stack<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| {
        let guard = vec![Matrix::filled(factors[0].size, f64::NAN); 8];
        rig.stack(&[&guard, factors, &guard].concat()).narrow(0, guard.len(), factors.len())
    });
}

fn sliced_from_larger_matrices<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| {
        let (count, size) = (factors.len(), factors[0].size);
        let outer = size + 3;
        let values = scatter(factors, count * outer * outer, outer + 2, [outer * outer, outer, 1]);
        let whole = rig.floats(values, [count, outer, outer], DType::F32);
        whole.slice([0..count, 1..1 + size, 2..2 + size])
    });
}

/// Flex flips with negative strides.
fn flipped<B: ChainBackend>(rig: &Rig<B>) {
    check(rig, |rig, factors| {
        let size = factors[0].size;
        let backwards = flatten(factors).into_iter().rev().collect();
        rig.floats(backwards, [factors.len(), size, size], DType::F32).flip([0, 1, 2])
    });
}

fn with_broadcast_rows_or_columns<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&LAYOUT_SIZES) {
        let rows = Random::new(81).positive(size, 1, DType::F32).remove(0);
        let factors: Vec<_> =
            (0..3).map(|at| Matrix::from_fn(size, |_, column| rows.at(at, column))).collect();
        let expected = reference::product(&factors, Side::Right);
        let tolerance = bound::linear(3, size, DType::F32);

        let stored = rig.floats(rows.entries[..3 * size].to_vec(), [3, 1, size], DType::F32);
        let view: Tensor<B, 3> = stored.expand(Shape::new([3, size, size]));
        assert_entries(&product(Chain::new(view.clone())), &expected, tolerance, &("rows", size));

        let reversed = reference::product(&factors, Side::Left).transposed();
        let got = product(Chain::new(view.swap_dims(1, 2)));
        assert_entries(&got, &reversed, tolerance, &("columns", size));
    }
}

fn a_strided_table<B: ChainBackend>(rig: &Rig<B>) {
    for (size, length) in [(3, 101), (3, rig.words_length()), (17, 101), (129, 5)] {
        let mut random = Random::new(82);
        let (table, indices) = (random.permutations(size, 4), random.indices(4, length));
        let expected = reference::permutation_product(&table, &indices, Side::Right);
        let view = padded(rig, &mirrored(&table, Side::Left), 1, 2).swap_dims(1, 2);

        let chain = Chain::indexed(view.clone(), rig.indices(&indices, [length]));
        assert_exact(&product(chain), &expected, &(size, length));
        let mut stream = ChainStream::indexed(view).unwrap();
        stream.push_indices(&indices).unwrap();
        assert_partial(&stream.partial().unwrap(), &expected, length, &(size, length));
    }
}

fn a_strided_push<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&FAMILIES) {
        let factors = Random::new(83).permutations(size, 7);
        let mut stream = rig.stream(size, Side::Right);
        stream.push(padded(rig, &factors[..3], 1, 2)).unwrap();
        stream.push(rig.stack(&mirrored(&factors[3..], Side::Left)).swap_dims(1, 2)).unwrap();
        let expected = reference::product(&factors, Side::Right);
        assert_partial(&stream.partial().unwrap(), &expected, 7, &size);
    }
}

/// Stored as [n, 3, 2, d, d] and read as [2, 3, n, d, d], so no two axes merge.
fn batch_axes_in_another_order<B: ChainBackend>(rig: &Rig<B>) {
    for size in rig.host.sizes(&LAYOUT_SIZES) {
        let stored = Random::new(84).permutations(size, 18);
        let expected = [0, 2, 4, 1, 3, 5].map(|first| {
            reference::indexed_product(&stored, &[first, first + 6, first + 12], Side::Right)
        });
        let view = rig.shaped(&stored, [3, 3, 2, size, size]).swap_dims(0, 2);
        assert_all_exact(&matrices(Chain::new(view).product::<4>().unwrap()), &expected, &size);
    }
}
