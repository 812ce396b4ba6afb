//! Records where in a chain its joins lost bits, to tell a short stretch that cancels from chance.
//!
//! A random chain has lossy joins all along it, and now and then a heavy one. A chain whose lossy joins all lie
//! in one place is not random, so a heavy loss there is no chance. The chain is cut into [`ZONES`] equal zones, and
//! its *places* are a bit for each zone in which a join made it a suspect, with one more for a heavy loss anywhere.

use super::prelude::*;
use crate::device::marks::SUSPECT;

/// The zones of a chain, which take the low bits of its places.
const ZONES: u32 = 30;
/// The bit of the places which says that some join had a heavy loss.
const HEAVY: u32 = 1 << ZONES;
/// The whole bits in a heavy loss. In sweeps of stretches that cancel among identities, every one that erred by
/// more than it may, and that no other test saw, had a join that lost 6.
const HEAVY_LOSS: u32 = 5;
/// The most neighbouring zones that count as one place. A stretch may cross a border, and passes cut a chain at
/// slightly different points.
const SPAN: u32 = 3;

/// The places of joins that gave these `reasons` in part `at` of a chain's `parts`. A part that is longer than
/// a zone says nothing of where they were.
#[cube]
pub fn places(reasons: u32, at: usize, parts: usize) -> u32 {
    let mut found = 0u32;
    if reasons & SUSPECT != 0 {
        // The product of two counts could overflow an integer.
        let share = f32::cast_from(at) / f32::cast_from(max(parts, 1usize));
        let zone = min(u32::cast_from(share * comptime!(ZONES as f32)), comptime!(ZONES - 1));
        found = select(parts >= comptime!(ZONES as usize), 1u32 << zone, 0u32)
            | select(reasons >= comptime!(2u32 << HEAVY_LOSS), HEAVY, 0u32);
    }
    found
}

/// Whether a chain with these `places` had a heavy loss, and lossy joins in only one place.
#[cube]
pub fn is_lone_stretch(places: u32) -> bool {
    let zones = places & comptime!(HEAVY - 1);
    // This is the lowest bit that is set, or zero if none is.
    let first = zones - (zones & (max(zones, 1u32) - 1));
    places & HEAVY != 0 && zones >> SPAN < first
}
