//! Which cases to try, and the numbers that fill them.

use super::reference::Number;
use crate::driver::*;

/// Five chains of five factors, with lengths 3, 5, 0, 1 and 4.
pub fn spec(source: Source, ask: Ask, side: Side) -> Spec {
    let batch: &[usize] = if matches!(ask, Ask::ScaledApply(_)) { &[1, 5] } else { &[5] };
    Spec { size: 2, batch, lengths: Some(&[5]), fill: Fill::Signed, ..Spec::new(source, ask, side) }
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

/// [`all`] where that is cheap, and otherwise the first `most` of [`few`].
pub fn affordable(host: Host, most: usize) -> Vec<Spec> {
    if host.is_cpu() && !host.is_slow_dispatch() {
        return all();
    }
    few().into_iter().take(if host.gpu { usize::MAX } else { most }).collect()
}

/// Of [`Fill::Integers`], each factor is a permutation with entries of ±1 and ±i.
pub fn draw(spec: Spec) -> Case {
    // The other direction has the same shapes, and another seed.
    let (mut case, mut im) = (spec.draw(), Spec { reversed: !spec.reversed, ..spec }.draw());
    if spec.fill == Fill::Integers {
        let random = &mut Random::new(spec.seed());
        for (re, im) in
            case.float_mut(FACTORS).values.iter_mut().zip(&mut im.float_mut(FACTORS).values)
        {
            (*re, *im) = if random.unit() < 0.5 { (*re, 0.0) } else { (0.0, *re) };
        }
    }
    let checkpointing = case.checkpointing;
    Case { imaginary: Some(Box::new(im)), ..case }.under(checkpointing)
}

/// With NaN and stray indices past each length.
pub fn padded(spec: Spec) -> Case {
    spoil_padding(draw(spec))
}

pub fn imaginary(case: &mut Case) -> &mut Case {
    case.imaginary.as_mut().expect("the case is complex")
}

/// One chain that uses all of these 2×2 factors, each of which is row-major.
pub fn stack(ask: Ask, factors: &[[Number; 4]]) -> Case {
    let (length, spec) = (factors.len(), spec(Source::Stack, ask, Side::Left));
    let mut case = draw(Spec { length, batch: &[1], lengths: Some(&[1]), ..spec });
    let part = |part: fn(&Number) -> f64| -> Vec<f64> {
        factors.iter().flatten().map(|number| round(part(number), DType::F32)).collect()
    };
    case.lengths = Some(Array::ints(&[1], &[length as i32]));
    case.float_mut(FACTORS).values = part(|number| number.re);
    imaginary(&mut case).float_mut(FACTORS).values = part(|number| number.im);
    case
}
