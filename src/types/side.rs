use burn::tensor::Tensor;
use burn::tensor::backend::Backend;

/// Where each later factor of a chain multiplies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// The product is M1·M2·…·Mn, and is scaled by row.
    #[default]
    Right,
    /// The transpose of everything: the product is Mn·…·M2·M1, and is scaled by column.
    Left,
}

impl Side {
    /// Matrices as the op gives them, which is transposed on the left, as a caller is to see them.
    pub(crate) fn orient<B: Backend, const D: usize>(self, matrices: Tensor<B, D>) -> Tensor<B, D> {
        match self {
            Self::Right => matrices,
            Self::Left => matrices.swap_dims(D - 2, D - 1),
        }
    }
}
