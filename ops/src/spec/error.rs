/// Why a product was not computed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Something does not fit in the device's largest buffer.
    #[error("the {what} takes {bytes} bytes, and the largest buffer holds {limit}")]
    TooLarge {
        /// What does not fit.
        what: &'static str,
        /// Its size.
        bytes: u128,
        /// The size of the largest buffer.
        limit: u64,
    },
    /// A kernel failed to compile or launch, or an allocation failed.
    #[error("{0}")]
    Device(String),
}

impl Error {
    pub(crate) fn device(reason: impl ToString) -> Self {
        Self::Device(reason.to_string())
    }
}
