//! Sums the rows of positions by their symbols, which turns the gradient by an HMM's weights into that by
//! its emissions. A cube takes a strip of the columns of one part of the positions, in [rounds](crate::kernels::reduce::round).

use super::Integers;
use crate::kernels::common::prelude::*;
use crate::kernels::reduce::peers::{Digits, ROUND};
use crate::kernels::reduce::round::{Round, TableRows, turns};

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

/// Adds dense `[chains, length, size]` rows to `[tables, parts, symbols, size]` sums, in strips of `width` columns. A symbol that is out
/// of range adds nothing.
#[cube(launch_unchecked, address_type = "dynamic")]
pub fn add_by_symbol<F: Float, I: Int>(
    rows: &Array<F>,
    symbols: &Integers<I>,
    sums: &mut Array<F>,
    cut: &SymbolParts,
    digits: &Digits,
    #[comptime] width: usize,
    #[define(F, I)] _types: [StorageType; 2],
) {
    let strips = (cut.size - 1) / width + 1;
    let (job, left) = (CUBE_POS / strips, CUBE_POS % strips * width);
    if job >= cut.tables * cut.parts {
        terminate!();
    }
    let (base, first) = (job / cut.parts * cut.terms, job % cut.parts * cut.part_len);
    let end = base + min(first + cut.part_len, cut.terms);
    let table = TableRows {
        first: job * symbols.end as usize * cut.size + left,
        pitch: cut.size,
        columns: cut.size - left,
    };
    let mut round = Round::<F>::new(width);
    for start in range_stepped(base + first, end, ROUND) {
        let own = start + UNIT_POS as usize;
        let row = min(own, end - 1);
        let (symbol, inside) = symbols.get(row / cut.length, row % cut.length);
        #[unroll]
        for turn in 0..comptime!(turns(width)) {
            let (term, column, has_one) = round.place(turn);
            let at = min(start + term, end - 1) * cut.size + min(left + column, cut.size - 1);
            let value = rows[at];
            if has_one {
                round.set(term, column, value);
            }
        }
        round.add_to(sums, &table, digits, symbol, inside && own < end);
    }
}
