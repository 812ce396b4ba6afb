//! The `burn-chain` command: a thin layer over the library's public interface.

mod count;
mod demo;
mod devices;
mod kernel_cache;
mod product;
mod progress;

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use burn_chain::Precision;
use clap::{Parser, ValueEnum};

use crate::demo::ChainName;
use crate::devices::BackendName;

/// Every error ends up as one line on standard error.
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Multiplies long ordered chains of matrices on CUDA, wgpu or the CPU.
#[derive(Parser)]
#[command(name = "burn-chain", version)]
enum Command {
    /// Multiply random chains of dense 100×100 matrices and check them against the known answers
    Demo {
        /// Which chain to multiply [default: both]
        #[arg(long)]
        chain: Option<ChainName>,

        /// How many factors, as in 1000000, 1_000_000 or 1e6 [default: about five seconds' worth]
        #[arg(long, value_name = "N", value_parser = count::parse, allow_negative_numbers = true)]
        length: Option<u64>,

        /// Where to compute [default: CUDA, else a GPU through wgpu, else the CPU]
        #[arg(long)]
        backend: Option<BackendName>,

        /// Whether to use tensor cores, where the device has them
        #[arg(long, default_value = "full")]
        precision: PrecisionName,
    },

    /// Multiply a chain that is kept in files, which may be larger than memory
    Product(product::Options),
}

/// A [`Precision`], as the command line spells it.
#[derive(Clone, Copy, ValueEnum)]
enum PrecisionName {
    /// True f32 or f64
    Full,
    /// Tensor cores on factors split in two f16 parts; the same as full where there are none
    Fast,
}

impl From<PrecisionName> for Precision {
    fn from(name: PrecisionName) -> Self {
        match name {
            PrecisionName::Full => Self::Full,
            PrecisionName::Fast => Self::Fast,
        }
    }
}

/// A flag's value as it is typed.
fn spelling(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}

/// Keeps Wayland's library from printing errors on a machine with no desktop.
///
/// Mesa looks for a compositor whenever adapters are listed. Where none can be found, because there
/// is no runtime folder, the library says so on standard error. Given a whole path that is no
/// compositor, it fails in silence.
///
/// # Safety
///
/// It may change the environment, so no other thread may be running.
#[allow(unsafe_code, reason = "a driver's libraries can be told only through the environment")]
unsafe fn silence_wayland() {
    let is_path = |name| env::var_os(name).is_some_and(|value| Path::new(&value).is_absolute());
    if cfg!(unix) && !is_path("XDG_RUNTIME_DIR") && !is_path("WAYLAND_DISPLAY") {
        // SAFETY: the caller has no other thread.
        unsafe { env::set_var("WAYLAND_DISPLAY", "/dev/null") };
    }
}

fn run(command: Command) -> Result<()> {
    product::survive_size_limit()?;
    match command {
        Command::Demo { chain, length, backend, precision } => {
            demo::run(chain, backend, length, precision)
        }
        Command::Product(options) => product::run(&options),
    }
}

fn main() -> ExitCode {
    #[allow(unsafe_code, reason = "a driver's libraries can be told only through the environment")]
    // SAFETY: no other thread has started yet.
    unsafe {
        silence_wayland();
    }
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(product::exit_code(error.as_ref()))
        }
    }
}
