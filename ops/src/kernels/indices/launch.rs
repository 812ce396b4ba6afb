//! Launches the kernels that read integers, and those that help to build words.

use cubecl::ir::{ElemType, UIntKind};

use super::encode::{self, EncodingLaunch, IntegersLaunch};
use super::scatter::{self, SymbolPartsLaunch};
use super::words::{self, Evenness};
use crate::kernels::common::prelude::*;
use crate::kernels::reduce::peers::{ROUND, digits_below};

/// The positions that one launch searches. They are compared as `u32`s.
const SEARCH: usize = 1 << 30;
/// The indices that one unit checks.
const CHECKS_PER_UNIT: usize = 8;

/// The most bytes of a row that one cube sums by symbol. A round of them fits any device's shared memory.
const STRIP_BYTES: usize = 64;

/// The steps to write codes for.
pub struct Encode {
    /// The indices from the first step's on, and the entries of their table.
    pub indices: Option<(Window<ElemType>, usize)>,
    /// Each chain's length, and one more than the longest that is allowed.
    pub lengths: Option<(Window<ElemType>, usize)>,
    /// The mask from the first step's on, and one more than its largest value.
    pub mask: Option<(Window<ElemType>, usize)>,
    pub chains: usize,
    pub steps: usize,
    /// The indices in one step.
    pub word: usize,
    /// The lowest position that a step takes.
    pub lowest: usize,
    pub reversed: bool,
    pub continuing: bool,
    /// Which of a factor's two steps is a diagonal, if it has two.
    pub diagonal_step: Option<usize>,
    /// Whether the factors are a scaled stack.
    pub scaled: bool,
}

/// The type that a kernel reads some integers in. WGSL has no narrow ones, so those are read packed
/// if their last `u32` is whole.
pub fn stored_type(view: &View<ElemType>) -> ElemType {
    let narrow = matches!(view.elem, ElemType::UInt(UIntKind::U8 | UIntKind::U16));
    let whole = (view.extent() * view.elem.size()).next_multiple_of(4) as u64;
    if narrow && whole <= view.handle.size_in_used() {
        ElemType::UInt(UIntKind::U32)
    } else {
        view.elem
    }
}

/// Some integers that must be below `end`, for a kernel that reads their [`stored_type`].
pub fn integers<I: Int, R: Runtime>(
    (window, end): &(Window<ElemType>, usize),
) -> IntegersLaunch<I, R> {
    let Window { view, batch, first_chain, offset, step } = window;
    let bytes = stored_type(view).size();
    let packing = bytes / view.elem.size();
    let (values, batch) = (array(&view.handle, bytes), args::batch(batch, *first_chain));
    IntegersLaunch::new(values, batch, *offset, *step, *end as u32, packing)
}

/// Gives `[chains, steps]` codes.
pub fn encode<R: Runtime>(gpu: &Gpu<R>, what: &Encode) -> Handle {
    let &Encode { chains, steps, word, lowest, reversed, diagonal_step, scaled, .. } = what;
    let (low, diagonal) = (lowest.min(MOST_ENTRIES), diagonal_step.map_or(0, |step| step + 1));
    let views = [&what.indices, &what.lengths].map(|all| all.as_ref().map(|(all, _)| &all.view));
    let buffers = views.into_iter().flatten().chain(what.mask.iter().map(|(mask, _)| &mask.view));
    let codes = gpu.empty(chains * steps * 4);
    let [backwards, continuing] = [reversed, what.continuing].map(u32::from);
    let unused = ElemType::UInt(UIntKind::U32);
    // SAFETY: It writes only the codes allocated above. For each it reads that step's `word`
    // indices, its place in the mask and its chain's length, which the caller's windows have.
    unsafe {
        launch!(encode::encode(
            looped::grid(gpu, chains * steps, buffers.map(View::items)),
            what.indices.as_ref().map(integers),
            what.lengths.as_ref().map(integers),
            what.mask.as_ref().map(integers),
            array(&codes, 4),
            EncodingLaunch::new(
                chains,
                steps,
                word,
                low as u32,
                backwards,
                continuing,
                diagonal as u32
            ),
            scaled,
            views.map(|view| view.map_or(unused, stored_type).into()),
        ));
    }
    codes
}

/// How rows are summed by symbol: for each of so many `tables`, so many neighbouring rows, in parts.
#[derive(Clone, Copy)]
pub struct SymbolSums {
    pub tables: usize,
    pub terms: usize,
    pub part_len: usize,
}

impl SymbolSums {
    /// The parts of each table.
    pub fn parts(&self) -> usize {
        self.terms.div_ceil(self.part_len)
    }
}

/// Adds dense `[..b, n, 1, d]` rows to dense `[tables, parts, symbols, d]` sums.
pub fn sum_by_symbol<R: Runtime>(
    gpu: &Gpu<R>,
    (rows, symbols): (&View<Scalar>, &(Window<ElemType>, usize)),
    cut: SymbolSums,
    sums: &Handle,
) {
    let (SymbolSums { tables, terms, part_len }, bytes) = (cut, rows.elem.bytes());
    let (length, size, jobs) = (rows.axis(3).0, rows.axis(1).0, tables * cut.parts());
    let width = size.div_ceil(size.div_ceil(STRIP_BYTES / bytes));
    assert!(rows.extent() == tables * terms * size && symbols.0.view.axis(1).0 == length);
    assert!(sums.size_in_used() >= (jobs * symbols.1 * size * bytes) as u64);
    gpu.spend(tables * terms, Step::real([1, 1, size], rows.elem), part_len);
    // SAFETY: Spare cubes leave at once. Each other reads the rows and the symbols of its own part, and writes
    // one strip of that part's sums, at symbols that are in range. Both buffers have been checked above.
    unsafe {
        launch!(scatter::add_by_symbol(
            args::cubes(
                gpu,
                [jobs * size.div_ceil(width), ROUND],
                [rows.items(), symbols.0.view.items(), (sums, bytes)]
            ),
            array(&rows.handle, bytes),
            integers(symbols),
            array(sums, bytes),
            SymbolPartsLaunch::new(tables, terms, cut.parts(), part_len, length, size),
            digits_below(symbols.1),
            width,
            [args::storage(rows.elem), stored_type(&symbols.0.view).into()],
        ));
    }
}

/// Copies a `piece` of whole `u32`s into a larger buffer, from its byte `first` on.
pub fn place<R: Runtime>(gpu: &Gpu<R>, piece: &Handle, whole: &Handle, first: usize) {
    assert!(first.is_multiple_of(4) && first as u64 + piece.size_in_used() <= whole.size_in_used());
    let count = piece.size_in_used() as usize / 4;
    // SAFETY: Each unit below `count` copies one word, and the piece has been checked to fit.
    unsafe {
        launch!(encode::place(
            args::flat(gpu, count, [(whole, 4)]),
            array(piece, 4),
            array(whole, 4),
            first / 4,
            count,
        ));
    }
}

/// The coordinates of the first of some integers that is not in `0..end`. Waits for the device.
pub fn first_out_of_range<R: Runtime>(
    gpu: &Gpu<R>,
    integers: &View<ElemType>,
    end: usize,
) -> Result<Option<Vec<usize>>, Error> {
    // Along an axis that only repeats, the first is at 0.
    let axes = integers.shape.iter().zip(&integers.strides);
    let shape: Vec<_> =
        axes.map(|(&len, &step)| if step == 0 { len.min(1) } else { len }).collect();
    let (total, axes) = (shape.iter().product::<usize>(), integers.batch_axes(0, &shape));
    for first in (0..total).step_by(SEARCH) {
        let count = SEARCH.min(total - first);
        let found = gpu.checked(|| {
            let found = gpu.client.create_from_slice(u32::as_bytes(&[u32::MAX]));
            // SAFETY: Units clamp their positions to `count`, which ends within the view's shape.
            unsafe {
                launch!(encode::find_out_of_range(
                    args::flat(gpu, count.div_ceil(CHECKS_PER_UNIT), [integers.items()]),
                    array(&integers.handle, integers.elem.size()),
                    array(&found, 4),
                    args::batch(&axes, first),
                    count,
                    end as u32,
                    CHECKS_PER_UNIT,
                    integers.elem.into(),
                ));
            }
            Ok(found)
        })?;
        let found = u32::from_bytes(&gpu.read([found])?[0])[0];
        if found != u32::MAX {
            let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>();
            let coordinate = |axis: usize| (first + found as usize) / stride(axis) % shape[axis];
            return Ok(Some((0..shape.len()).map(coordinate).collect()));
        }
    }
    Ok(None)
}

/// Every word of `length` indices below `entries`, in order, as `[words, length]`.
pub fn list_words<R: Runtime>(gpu: &Gpu<R>, entries: usize, length: usize) -> View<ElemType> {
    let count = entries.pow(length as u32);
    let (digits, (cubes, units)) = (gpu.empty(count * length * 4), gpu.flat(count));
    let (client, out) = (&gpu.client, array(&digits, 4));
    let [words, base, len] = [count, entries, length].map(|n| n as u32);
    // SAFETY: Each unit below `count` writes its own `length` digits, in the buffer allocated above.
    unsafe {
        words::list_words::launch_unchecked::<R>(client, cubes, units, out, words, base, len)
    };
    View::dense(digits, &[count, length], ElemType::UInt(UIntKind::U32))
}

/// Marks all the chains of a `call` for whatever reasons its `words` were marked for.
pub fn inherit_marks<R: Runtime>(gpu: &Gpu<R>, words: &Marks, call: &Marks) {
    let (from, to) = (args::marks(words, 0), args::marks(call, 0));
    // SAFETY: Its one unit touches only the cells that all marks have, which `args` has checked.
    unsafe {
        words::inherit_marks::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(1),
            CubeDim::new_1d(1),
            from,
            to,
        );
    }
}

/// Gives all the rows of some of the scaled matrices of a `table` one exponent.
pub fn even_out<R: Runtime>(gpu: &Gpu<R>, table: &RowBuffer, size: usize, which: Evenness) {
    let [spread, drop] = which.bounds();
    let exponents = table.exponents.as_ref().expect("words are scaled");
    let count = exponents.size_in_used() as usize / (8 * size);
    // SAFETY: Each cube below `count` takes one matrix, and the table has a row for each exponent.
    unsafe {
        words::even_out::launch_unchecked::<R>(
            &gpu.client,
            gpu.grid(count),
            CubeDim::new_1d(if size > 8 { FLAT_UNITS as u32 } else { 32 }),
            array(&table.values, table.scalar.bytes()),
            array(exponents, 8),
            count,
            size,
            spread,
            drop,
            args::storage(table.scalar),
        );
    }
}
