//! Padding that must never be read.

use super::{BIAS, Case, FACTORS, Source, WEIGHTS};

/// Fills all that lies past a length with NaN, or with indices out of range. Every argument must
/// have the whole batch.
pub fn spoil_padding(mut case: Case) -> Case {
    let (size, batch, source) = (case.size(), case.batch.clone(), case.source());
    for chain in 0..case.chains() {
        let used = case.used(chain);
        let factors = match source {
            Source::Stack => Some(used * size * size),
            _ => (used == 0).then_some(0),
        };
        for (argument, kept) in
            [(FACTORS, factors), (WEIGHTS, Some(used * size)), (BIAS, Some(used * size))]
        {
            let own = case.own_axes(argument);
            if let (Some(array), Some(kept)) = (&mut case.floats[argument], kept) {
                let block = array.block(own, &batch, chain);
                array.values[block][kept..].fill(f64::NAN);
            }
        }
        if let Some(indices) = &mut case.indices {
            let block = indices.block(1, &batch, chain);
            let bad = [-1, 1000, i32::MAX, i32::MIN].into_iter().cycle();
            indices.values[block][used..]
                .iter_mut()
                .zip(bad)
                .for_each(|(index, bad)| *index = bad.into());
        }
    }
    case.imaginary = case.imaginary.map(|part| Box::new(spoil_padding(*part)));
    case
}
