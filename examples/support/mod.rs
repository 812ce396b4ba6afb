//! Runs an example on the backends that the command line names.

use std::error::Error;
use std::process::ExitCode;

use burn_chain::ChainBackend;

/// The second parameter is for burn's `Config` derive, which uses whichever `Result` is in scope.
pub type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

pub const BACKENDS: [&str; 3] = ["flex", "wgpu", "cuda"];

/// A program that is written once for every backend.
pub trait Example: Default {
    /// Takes its own arguments, if it has any, and leaves the names of backends.
    fn new(_arguments: &mut Vec<String>) -> Result<Self> {
        Ok(Self::default())
    }

    /// Runs on the default device of `B`, which the command line calls `name`.
    fn run<B: ChainBackend>(&self, name: &str) -> Result<()>;
}

/// Runs `E` on each backend named, or on `flex` if there is none, and stops at the first error.
pub fn run_on_named_backends<E: Example>() -> ExitCode {
    let mut names: Vec<String> = std::env::args().skip(1).collect();
    let outcome = E::new(&mut names).and_then(|example| {
        if names.is_empty() {
            names.push("flex".into());
        }
        names.iter().try_for_each(|name| run_on(&example, name))
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run_on(example: &impl Example, name: &str) -> Result<()> {
    match name {
        "flex" => example.run::<burn::backend::Flex>(name),
        #[cfg(feature = "wgpu")]
        "wgpu" => example.run::<burn::backend::Wgpu>(name),
        #[cfg(feature = "cuda")]
        "cuda" => example.run::<burn::backend::Cuda>(name),
        _ if BACKENDS.contains(&name) => Err(format!("`{name}` needs `--features {name}`").into()),
        _ => Err(format!("no backend `{name}`; there are {}", BACKENDS.join(", ")).into()),
    }
}
