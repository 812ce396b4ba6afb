//! The product of some consecutive factors in f64, which can take in a block of them or be joined to another.

use super::block::Block;
use super::plain::Plain;
use super::stratified::Stratified;
use super::twin::{FAINT, Twin};
use crate::types::host::extended::Extended;

#[derive(Debug, Clone)]
pub struct Run {
    pub(super) stratified: Stratified,
    /// Only a short chain has a twin.
    pub(super) twin: Option<Twin>,
    pub(super) plain: Plain,
}

impl Run {
    pub(super) fn identity(size: usize, has_twin: bool) -> Self {
        let stratified = Stratified::identity(size);
        let twin = has_twin.then(|| Twin::identity(size));
        Self { stratified, twin, plain: Plain::identity(size) }
    }

    /// A run of no factors, for a later part of this one's chain.
    pub fn fresh(&self) -> Self {
        Self::identity(self.stratified.size(), self.has_twin())
    }

    /// What stands for a run with a factor that is not finite.
    pub fn undefined(size: usize) -> Self {
        Self { stratified: Stratified::undefined(size), ..Self::identity(size, false) }
    }

    pub fn is_defined(&self) -> bool {
        self.stratified.is_defined()
    }

    /// Whether its basis has an entry that is zero or tiny, as those of triangular and block-diagonal chains do. A join
    /// would blur it, which no singular value need show until later factors have made much of that entry.
    pub fn is_structured(&self) -> bool {
        self.stratified.basis.iter().any(|entry| entry.abs() < FAINT)
    }

    pub fn has_twin(&self) -> bool {
        self.twin.is_some()
    }

    pub(super) fn twin_form(&self) -> Option<&Stratified> {
        self.twin.as_ref()?.form.as_ref()
    }

    /// Goes on through a block, unless that loses more than `spare_bits`. It gives the bits lost.
    pub fn cross(&mut self, block: &Block, spare_bits: f64) -> f64 {
        let (stratified, least) = self.stratified.moved(&block.rows, block.exponent);
        // Rows that have become zeros have lost everything.
        let lost = if least > 0.0 { (block.bound / least).log2() } else { f64::INFINITY };
        if lost <= spare_bits {
            self.plain.cross(block);
            self.stratified = stratified;
            self.move_twin(block);
        }
        lost
    }

    /// Goes on through a block that [lost too much](Self::cross), by decomposing each of its `factors` with an
    /// exponent for each entry. The twin takes it as any other, and so doubts whatever that may have saved.
    pub fn cross_singly(&mut self, block: &Block, factors: &[Extended<f64>]) {
        for factor in factors {
            self.stratified = self.stratified.then(&Stratified::of(factor));
            self.plain.cross_factor(factor);
        }
        self.move_twin(block);
    }

    fn move_twin(&mut self, block: &Block) {
        self.twin.iter_mut().for_each(|twin| twin.cross(block));
    }

    /// `self · later`, and the bits that the join may have cost a singular value.
    pub fn joined(&self, later: &Self) -> (Self, u32) {
        let (stratified, lost) = self.stratified.joined(&later.stratified);
        let twin = self.twin.as_ref().zip(later.twin.as_ref()).map(|(own, later)| own.then(later));
        (Self { stratified, twin, plain: self.plain.then(&later.plain) }, lost)
    }
}
