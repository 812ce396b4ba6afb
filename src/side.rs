/// Where each later factor of a chain multiplies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// The product is M1·M2·…·Mn, and is scaled by row.
    #[default]
    Right,
    /// The transpose of everything: the product is Mn·…·M2·M1, and is scaled by column.
    Left,
}
