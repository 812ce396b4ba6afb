//! Runs an example on the backends that the command line names.

use std::error::Error;
use std::process::ExitCode;

use burn_chain::ChainBackend;

/// The second parameter is for burn's `Config` derive, which uses whichever `Result` is in scope.
pub type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// A program that is written once for every backend.
pub trait Example {
    /// Runs on the default device of `B`, which the command line calls `name`.
    fn run<B: ChainBackend>(name: &str) -> Result<()>;
}

/// Runs `E` on each backend named, or on `flex` if there is none, and stops at the first error.
pub fn run_on_named_backends<E: Example>() -> ExitCode {
    let mut names: Vec<String> = std::env::args().skip(1).collect();
    if names.is_empty() {
        names.push("flex".into());
    }
    match names.iter().try_for_each(|name| run_on::<E>(name)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_on<E: Example>(name: &str) -> Result<()> {
    match name {
        "flex" => E::run::<burn::backend::Flex>(name),
        #[cfg(feature = "wgpu")]
        "wgpu" => E::run::<burn::backend::Wgpu>(name),
        #[cfg(feature = "cuda")]
        "cuda" => E::run::<burn::backend::Cuda>(name),
        _ => Err(format!("no backend `{name}`; `wgpu` and `cuda` each need their feature").into()),
    }
}
