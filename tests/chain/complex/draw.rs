//! Which cases to try, and the numbers that fill them.

pub use num_complex::Complex64;

use crate::prelude::*;

/// Five chains of five factors, with lengths 3, 5, 0, 1 and 4.
pub fn spec(source: Source, ask: Ask, side: Side) -> Spec {
    let batch: &[usize] = if matches!(ask, Ask::ScaledApply(_)) { &[1, 5] } else { &[5] };
    Spec { size: 2, fill: Fill::Signed, ..Spec::new(source, ask, side).ragged(batch) }
}

/// Every result, both sources, both sides and both directions, in few kernels. The first two hold
/// both sources and both sides.
pub fn few() -> Vec<Spec> {
    let turns = [
        (Source::Stack, Ask::Product, Side::Left),
        (Source::Table, Ask::States, Side::Right),
        (Source::Stack, Ask::ScaledProduct(View::LogAbs), Side::Left),
        (Source::Stack, Ask::Prefixes, Side::Left),
        (Source::Stack, Ask::Suffixes, Side::Right),
        (Source::Stack, Ask::Affine, Side::Left),
        (Source::Table, Ask::Apply, Side::Right),
        (Source::Table, Ask::ScaledApply(View::Mantissa), Side::Right),
    ];
    let turn = |(at, (source, ask, side))| Spec {
        reversed: at % 3 == 0 && at > 0,
        ..spec(source, ask, side)
    };
    turns.into_iter().enumerate().map(turn).collect()
}

/// Both sources with each result and view, on both sides and in both directions.
pub fn all() -> Vec<Spec> {
    let specs = cross(&[Source::Stack, Source::Table], &[&PLAIN[..], &views()].concat());
    let turn = |Spec { source, ask, side, .. }| {
        [false, true].map(|reversed| Spec { reversed, ..spec(source, ask, side) })
    };
    specs.into_iter().flat_map(turn).collect()
}

/// The specs that a trial of some breadth tries. A quick one takes the first `quick` of [`few`].
pub fn specs(breadth: Breadth, quick: usize) -> Vec<Spec> {
    match breadth {
        Quick => few()[..quick].to_vec(),
        Broad => few(),
        Exhaustive => all(),
    }
}

/// Of [`Fill::Integers`], each factor is a permutation with entries of ±1 and ±i.
pub fn draw(spec: Spec) -> Case {
    // The other direction has the same shapes, and another seed.
    let (mut case, mut im) = (spec.draw(), Spec { reversed: !spec.reversed, ..spec }.draw());
    if spec.fill == Fill::Integers {
        let random = &mut Random::of(&spec);
        for (re, im) in
            case.float_mut(FACTORS).values.iter_mut().zip(&mut im.float_mut(FACTORS).values)
        {
            (*re, *im) = if random.unit() < 0.5 { (*re, 0.0) } else { (0.0, *re) };
        }
    }
    case.floats.extend(im.floats);
    Case { algebra: Algebra::Complex, imaginary_upstream: Some(im.upstream), ..case }
        .tracking(|_| true)
}

/// With NaN and out-of-range indices past each length.
pub fn padded(spec: Spec) -> Case {
    spoil_padding(draw(spec))
}

/// One chain that uses all of these 2×2 factors, each of which is row-major.
pub fn stack(ask: Ask, factors: &[[Complex64; 4]]) -> Case {
    let (length, spec) = (factors.len(), spec(Source::Stack, ask, Side::Left));
    let mut case = draw(Spec { length, ..spec.ragged(&[1]) });
    let part = |part: fn(&Complex64) -> f64| -> Vec<f64> {
        factors.iter().flatten().map(|number| round(part(number), DType::F32)).collect()
    };
    case.float_mut(FACTORS).values = part(|number| number.re);
    case.float_mut(IMAGINARY + FACTORS).values = part(|number| number.im);
    case.with_lengths(&[length as i32])
}

/// The real and the imaginary parts of a result.
pub fn parts(got: &Answer) -> (&[f64], &[f64]) {
    (&got.values.values, &got.imaginary.as_ref().expect("a complex result").values)
}
