//! The notes that quick kernels leave of chains that they may have got wrong.

use cubecl::Runtime;
use cubecl::server::Handle;

use super::Gpu;

/// An entry fell too far below its row's largest for one exponent to serve both.
pub const RANGE: u32 = 1;
/// A join of partial products cancelled.
pub const CANCELLATION: u32 = 2;
/// A logarithm fell so far behind its row's offset that it lost digits that a plain loop keeps.
pub const FAR: u32 = 4;
/// Some joins cancelled, no more than they might by chance. This is no reason for a repair, and only a
/// chain's own cell has it. From the lowest on, these bits say that a join lost 2 whole bits, 3, and so on.
pub const SUSPECT: u32 = !7;

/// The cell that has the reasons of every chain together.
pub const ANY: usize = 0;
/// The cell whose reasons hold for every chain.
pub const ALL: usize = 1;
/// The first cell of the first chain.
pub const OWN: usize = 2;

/// The most rows on the list of those that [swung](crate::kernels::common::swings).
pub const LISTED: usize = 4096;
/// The cells of that list: a count of its rows, one of its readers, and three for each row.
const LIST_CELLS: usize = 2 + 3 * LISTED;

/// `u32` cells that start as zero. After the first [`OWN`], each chain has `pitch` of them: the
/// reasons why it is marked, and then the tallies of its joins' cancellation and the
/// [places](crate::kernels::common::places) of it. Where there are tallies, a list of rows comes last.
#[derive(Debug, Clone)]
pub struct Marks {
    pub cells: Handle,
    /// The number, in the whole batch, of the launch's chain 0.
    pub first: usize,
    pub pitch: usize,
    /// Whether all the chains count as marked if any is.
    pub together: bool,
    /// The steps in a whole chain, where a launch takes partial products or words. Otherwise it may
    /// be 0.
    pub length: usize,
    /// Whether a state's rows are judged as one vector. Those of a matrix's adjoint are, since most losses make them parallel,
    /// and the joins of the states test the same factors in full.
    pub parallel: bool,
}

impl Marks {
    /// Marks that are raised from the start, for any number of chains.
    pub fn raised<R: Runtime>(gpu: &Gpu<R>, together: bool) -> Self {
        let cells = gpu.upload(&[RANGE; OWN + 1]);
        Self { cells, first: 0, pitch: 0, together, length: 0, parallel: false }
    }

    /// The size of the cells of so many chains.
    pub fn bytes(chains: usize, pitch: usize) -> u128 {
        let list = if pitch > 1 { LIST_CELLS } else { 0 };
        4 * ((OWN + list) as u128 + (chains as u128 * pitch as u128).max(1))
    }

    /// The cells before [`OWN`].
    pub fn head(&self) -> Handle {
        self.cells.clone().offset_end(self.cells.size_in_used() - 4 * OWN as u64)
    }

    /// The first cell of the list, if there is one.
    pub fn list(&self) -> Option<usize> {
        (self.pitch > 1).then(|| self.cells.size_in_used() as usize / 4 - LIST_CELLS)
    }

    /// A view of these marks for the joins of chains of `length` steps.
    pub fn joining(&self, length: usize) -> Self {
        Self { length, ..self.clone() }
    }

    /// A view of these marks that starts at a later `chain`.
    pub fn chains_from(&self, chain: usize) -> Self {
        Self { first: self.first + chain, ..self.clone() }
    }
}
