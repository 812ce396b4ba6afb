//! The flags of `burn-chain product`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use burn_chain::Side;
use clap::{ArgGroup, Args, ValueEnum};

use super::float::Float;
use super::input::Layout;
use super::output::Destination;
use crate::PrecisionName;
use crate::devices::BackendName;

#[derive(Args)]
#[command(group = ArgGroup::new("matrices").required(true))]
pub struct Options {
    /// The factors in order: a real or complex array of shape [n, d, d], in a .npy file or as FILE.npz:NAME
    #[arg(long, value_name = "FILE", group = "matrices")]
    factors: Option<PathBuf>,

    /// The matrices that the indices pick from: a real or complex array of shape [k, d, d]
    #[arg(long, value_name = "FILE", group = "matrices", requires = "indices")]
    table: Option<PathBuf>,

    /// The table's entry for each factor: an array, text or CSV; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "factors")]
    pub indices: Option<PathBuf>,

    #[command(flatten)]
    pub layout: Layout,

    /// Count the table's entries from 1, as MATLAB, Julia and R do
    #[arg(long, conflicts_with = "factors")]
    pub one_based: bool,

    /// Carry this vector through the factors, in place of their product: an array of shape [d]
    #[arg(long, value_name = "FILE")]
    pub start: Option<PathBuf>,

    /// Print the Lyapunov exponents, from the largest, in place of the product; always on the CPU
    #[arg(long, conflicts_with_all = ["start", "checkpoint", "mpi"])]
    pub spectrum: bool,

    /// Where each later factor multiplies
    #[arg(long, default_value = "right")]
    pub side: SideName,

    /// Whether to use tensor cores, where the device has them
    #[arg(long, default_value = "full")]
    pub precision: PrecisionName,

    /// The type to compute in [default: f32 if it holds every value of the file's type, else f64]
    #[arg(long)]
    pub dtype: Option<Float>,

    /// Where to compute [default: CUDA, else a GPU through wgpu, else the CPU]
    #[arg(long)]
    pub backend: Option<BackendName>,

    /// A .json file for mantissas and exponents, or a .npy file for the plain product [default:
    /// JSON on standard output]
    #[arg(long, value_name = "FILE", value_parser = Destination::parser())]
    pub out: Option<Destination>,

    /// Save progress here, every few seconds and on Ctrl-C; the same command resumes from it
    #[arg(long, value_name = "FILE")]
    pub checkpoint: Option<PathBuf>,

    /// The time between checkpoints
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds, requires = "checkpoint")]
    pub checkpoint_every: Duration,

    /// Share the chain among the ranks that mpirun started (needs a build with the feature `mpi`)
    #[arg(long)]
    pub mpi: bool,
}

impl Options {
    /// Every file that is read.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        [&self.factors, &self.table, &self.indices, &self.start]
            .into_iter()
            .flat_map(Option::as_deref)
    }

    /// The factors' file, or the table's.
    pub fn matrices(&self) -> &Path {
        self.factors.as_deref().or(self.table.as_deref()).expect("clap requires one of them")
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|value| Duration::try_from_secs_f64(value).ok());
    duration.ok_or("expected a number of seconds, 0 or more")
}

/// A [`Side`], as the command line spells it.
#[derive(Clone, Copy, ValueEnum)]
pub enum SideName {
    /// M1·M2·…·Mn
    Right,
    /// Mn·…·M2·M1
    Left,
}

impl From<SideName> for Side {
    fn from(name: SideName) -> Self {
        match name {
            SideName::Right => Self::Right,
            SideName::Left => Self::Left,
        }
    }
}
