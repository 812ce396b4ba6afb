//! Runs a [`Bracketing`] on a device: quickly, and then carefully if that marked the list. A list of small products
//! is only multiplied carefully.

use cubecl::prelude::*;
use cubecl::server::Handle;

use super::list::{Careful, LONG_LIST, List, given};
use super::{Bracketing, Matrices, runs};
use crate::algo::common::{Tuning, Upstream};
use crate::algo::repair::may_be_marked;
use crate::device::{Gpu, RowBuffer, View};
use crate::kernels::gemm::Buffers;
use crate::spec::{Entries, Error, Outputs, Scalar, Scale, count};

/// The product of some factors: `scaled`, in the type that it is computed in, or else in theirs.
///
/// # Panics
///
/// Unless they have one type, and the shapes that were bracketed.
pub fn product<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    bracketing: &Bracketing,
    factors: &[View<Scalar>],
    scaled: bool,
) -> Result<Outputs<Handle>, Error> {
    check(bracketing, factors);
    gpu.checked(move || {
        let list = List::new(gpu, tuning, bracketing, factors);
        let first = match list.small {
            true => runs::product(&list, bracketing)?,
            false => bracketing.product(&list)?,
        };
        let out = room(&list, &first, scaled)?;
        let entries = scaled.then(|| entries(gpu, bracketing.shape(), out.scalar)).transpose()?;
        write(&list, first, &out, entries.as_ref());
        if may_repair(&list, tuning, factors.len(), &bracketing.shapes()[factors.len()..])? {
            write(&list, bracketing.product(&Careful(&list))?, &out, entries.as_ref());
        }
        Ok(Outputs { values: out.values, exponents: out.exponents, entries, path: None })
    })
}

/// The dense gradient of each `wanted` factor, in its type, given that by one result of [`product`].
///
/// # Panics
///
/// Unless the factors are as [`product`] needs them, and `upstream` has that result's shape and type.
pub fn gradients<R: Runtime>(
    gpu: &Gpu<R>,
    tuning: &Tuning,
    bracketing: &Bracketing,
    factors: &[View<Scalar>],
    Upstream { values, scale }: Upstream,
    wanted: &[bool],
) -> Result<Vec<Option<Handle>>, Error> {
    check(bracketing, factors);
    let (scalar, plain) = (factors[0].elem, matches!(scale, Scale::Plain));
    assert!(values.elem == scalar.accumulator() || (plain && values.elem == scalar));
    assert!(values.shape == bracketing.shape());
    let upstream = given(&values, scale);
    gpu.checked(move || {
        let list = List::new(gpu, tuning, bracketing, factors);
        let finish =
            |first| room(&list, &first, false).inspect(|out| write(&list, first, out, None));
        let outs = match list.small {
            true => bracketing.gradients(&Careful(&list), upstream.clone(), wanted, finish)?,
            false => bracketing.gradients(&list, upstream.clone(), wanted, finish)?,
        };
        if may_repair(&list, tuning, factors.len(), bracketing.shapes())? {
            let careful = bracketing.gradients(&Careful(&list), upstream, wanted, Ok)?;
            for (gradient, out) in careful.into_iter().flatten().zip(outs.iter().flatten()) {
                write(&list, gradient, out, None);
            }
        }
        Ok(outs.into_iter().map(|out| out.map(|out| out.values)).collect())
    })
}

fn check(bracketing: &Bracketing, factors: &[View<Scalar>]) {
    assert_eq!(factors.len(), bracketing.factors());
    for (factor, shape) in factors.iter().zip(bracketing.shapes()) {
        assert!(factor.shape == *shape && factor.elem == factors[0].elem && !shape.contains(&0));
    }
}

/// Whether to launch the careful products, which have some `shapes`. As a chain's repair does, it
/// reads the marks first only if that saves many launches or much scratch, or on a software adapter.
fn may_repair<R: Runtime>(
    list: &List<R>,
    tuning: &Tuning,
    factors: usize,
    shapes: &[Vec<usize>],
) -> Result<bool, Error> {
    let List { gpu, marks, scalar, .. } = list;
    let entries: u128 = shapes.iter().map(|shape| count(shape)).sum();
    let scratch = entries * (scalar.accumulator().bytes() as u128 + 8);
    let large = scratch >= tuning.extended.waiting_bytes.min(gpu.limits.buffer_bytes).into();
    let waits = large || factors > LONG_LIST || gpu.limits.loops < usize::MAX;
    // A lone factor is only copied, which loses nothing.
    Ok(factors > 1 && !list.small && may_be_marked(gpu, marks, 1, waits)?)
}

/// Buffers for a result, which are the caller's to keep.
fn room<R: Runtime>(
    list: &List<R>,
    result: &Matrices<Buffers>,
    scaled: bool,
) -> Result<RowBuffer, Error> {
    list.room(&result.layout.reading(), scaled, |bytes| list.gpu.empty(bytes))
}

fn entries<R: Runtime>(
    gpu: &Gpu<R>,
    shape: &[usize],
    scalar: Scalar,
) -> Result<Entries<Handle>, Error> {
    let empty = |item| gpu.limits.array("result", shape, item).map(|bytes| gpu.empty(bytes));
    let exponents = empty(8)?;
    Ok(Entries { mantissas: empty(scalar.bytes())?, exponents, plain: empty(scalar.bytes())? })
}

fn write<R: Runtime>(
    list: &List<R>,
    Matrices { storage, layout }: Matrices<Buffers>,
    out: &RowBuffer,
    entries: Option<&Entries<Handle>>,
) {
    list.copy((&storage, &layout.reading()), out, entries);
}
