//! Sums the rows of positions by their symbols, which turns the gradient by an HMM's weights into that by
//! its emissions. A unit takes one column of one part of the positions, in order, so there are no atomics.

use super::Integers;
use crate::kernels::common::prelude::*;

/// How the positions are cut. Each table of emissions serves `terms` neighbouring rows, in `parts` parts.
#[derive(CubeLaunch, CubeType)]
pub struct SymbolParts {
    pub tables: usize,
    pub terms: usize,
    pub parts: usize,
    pub part_len: usize,
    /// The positions in a chain, and the entries in a row.
    pub length: usize,
    pub size: usize,
}

/// Adds dense `[chains, length, size]` rows to `[tables, parts, symbols, size]` sums. A symbol that is out
/// of range adds nothing.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn add_by_symbol<F: Float, I: Int>(
    rows: &Array<F>,
    symbols: &Integers<I>,
    sums: &mut Array<F>,
    cut: &SymbolParts,
    #[define(F, I)] _types: [StorageType; 2],
) {
    let (job, column) = (ABSOLUTE_POS / cut.size, ABSOLUTE_POS % cut.size);
    if job >= cut.tables * cut.parts {
        terminate!();
    }
    let first = job % cut.parts * cut.part_len;
    for term in first..min(first + cut.part_len, cut.terms) {
        let row = job / cut.parts * cut.terms + term;
        let (symbol, inside) = symbols.get(row / cut.length, row % cut.length);
        if inside {
            let slot = job * symbols.end as usize + symbol as usize;
            sums[slot * cut.size + column] += rows[row * cut.size + column];
        }
    }
}
