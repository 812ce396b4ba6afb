//! What the tests share besides the oracle.

#[path = "../../../src/bin/burn-chain/demo/mod101.rs"]
pub mod mod101;
mod repairs;

pub use repairs::repairs_during;

/// A function that tells whether an error is of the given kind.
macro_rules! is {
    ($variant:ident $(, $field:ident: $value:pat)?) => {
        |error| matches!(error, ChainError::$variant { $($field: $value,)? .. })
    };
}
