//! A second stratified form, of blocks that are shaken by more than they were rounded.
//!
//! A result that hangs on the roundings hangs on the shaking too, so one that the two forms share can be believed.

use super::block::Block;
use super::stratified::Stratified;
use crate::types::host::draws::Draws;

/// The most by which an entry of a block is shaken, as a share of the bound on the block's norm.
const SHAKE: f64 = 8.0 * f64::EPSILON;
/// A difference that is under this share of its terms has so few digits that two forms may share them by chance.
pub const FAINT: f64 = 1.0 / (1u64 << 32) as f64;

#[derive(Debug, Clone)]
pub struct Twin {
    /// None once a block has left a row faint. No result is then confirmed.
    pub form: Option<Stratified>,
    draws: Draws,
}

impl Twin {
    pub fn identity(size: usize) -> Self {
        Self { form: Some(Stratified::identity(size)), draws: Draws::default() }
    }

    pub fn cross(&mut self, block: &Block) {
        self.form = self.form.take().and_then(|form| {
            let shake = |x: &f64| x + SHAKE * block.bound * self.draws.draw();
            let (moved, least) =
                form.moved(&block.rows.iter().map(shake).collect::<Vec<_>>(), block.exponent);
            (least > FAINT * block.bound).then_some(moved)
        });
    }

    pub fn then(&self, later: &Self) -> Self {
        let form = self.form.as_ref().zip(later.form.as_ref()).map(|(own, later)| own.then(later));
        Self { form, draws: self.draws.clone() }
    }
}
