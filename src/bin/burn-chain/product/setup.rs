//! Everything that comes before the first factor, with the quick refusals first.

use std::path::Path;

use super::checkpoint::Checkpoint;
use super::input::{Matrices, Numbering, Reader};
use super::job::{Job, Table};
use super::options::{Float, Options};
use super::peers::Place;
use super::stream::{Card, Stream};
use super::{atomic, report};
use crate::devices::Device;
use crate::{Result, spelling};

pub struct Setup {
    pub job: Job,
    pub input: Reader,
    pub stream: Box<dyn Stream>,
    pub float: Float,
    /// The backend's name and the card's.
    pub device: String,
}

impl Setup {
    pub fn new(options: &Options, place: Place) -> Result<Self> {
        let inputs = [Some(options.matrices()), options.indices.as_deref()];
        if place.ranks > 1 && inputs.contains(&Some(Path::new("-"))) {
            return Err(unshared("standard input").into());
        }
        prepare_outputs(options, place)?;
        let matrices = Matrices::open(options.matrices(), options.dtype)?;
        let (name, size, float) = (matrices.name.clone(), matrices.size, matrices.float);
        let held = if options.indices.is_some() { matrices.len } else { 1 };
        let least_buffer = matrices.matrix_bytes().saturating_mul(held);
        let (input, table) = match &options.indices {
            Some(path) => (indices(path, &matrices, options, place)?, Some(matrices)),
            None => (shared(Reader::factors(matrices), place)?, None),
        };

        let default = match options.backend {
            Some(backend) => Device::open(backend)?,
            None => Device::best(|reason| {
                if place.local_rank == 0 {
                    report("note", reason);
                }
            }),
        };
        let (card, card_name) = Card::choose(&default, place.local_rank)?;
        let most = card.buffer_bytes();
        if least_buffer > most {
            return Err(format!(
                "{name}: it needs a buffer of {least_buffer} bytes, and the device's largest has {most}"
            )
            .into());
        }
        let table = table.map(Matrices::read_all).transpose()?;

        let job = Job {
            side: spelling(options.side),
            precision: spelling(options.precision),
            dtype: spelling(float),
            one_based: options.one_based,
            size: size as u64,
            table: table.as_ref().map(|table| Table {
                entries: table.shape[0] as u64,
                digest: crc32fast::hash(table.as_bytes()),
            }),
            length: input.length,
            rank: place.rank,
            ranks: place.ranks,
        };
        let stream = card.stream(size, table, options)?;
        Ok(Self { job, input, stream, float, device: format!("{}, {card_name}", default.backend) })
    }
}

/// The indices, which are counted first if ranks share them and no header gives their number.
fn indices(path: &Path, table: &Matrices, options: &Options, place: Place) -> Result<Reader> {
    if table.len == 0 {
        return Err(format!("{}: the table is empty, expected a matrix or more", table.name).into());
    }
    if path == Path::new("-") && options.matrices() == path {
        return Err("the table and the indices cannot both come from standard input".into());
    }
    let numbering = Numbering { entries: table.len, one_based: options.one_based };
    let open = || shared(Reader::indices(path, numbering, table.size)?, place);
    let mut input = open()?;
    if input.length.is_none() && place.ranks > 1 {
        input.length = Some(open()?.skip_to(u64::MAX)?);
    }
    Ok(input)
}

/// Checks that every rank can read an input.
fn shared(input: Reader, place: Place) -> Result<Reader> {
    if place.ranks > 1 && input.stamp.is_none() {
        return Err(unshared(&input.name).into());
    }
    Ok(input)
}

fn unshared(name: &str) -> String {
    format!("{name}: with --mpi each rank reads the input for itself, so it must be a file")
}

/// Finds out now, and not hours later, whether this rank's files can be written.
fn prepare_outputs(options: &Options, place: Place) -> Result<()> {
    let checkpoint = options.checkpoint.as_ref().map(|name| Checkpoint::path(name, place.rank));
    let out = options.out.as_ref().filter(|_| place.rank == 0).map(|out| out.path.as_path());
    let mut taken: Vec<_> = options.indices.as_deref().into_iter().collect();
    taken.push(options.matrices());
    for path in checkpoint.as_deref().into_iter().chain(out) {
        let refuse = |reason: &str| format!("cannot write {}: {reason}", path.display());
        if taken.iter().any(|other| atomic::same_file(path, other)) {
            return Err(refuse("another flag names the same file").into());
        }
        atomic::prepare(path).map_err(|error| refuse(&error.to_string()))?;
        taken.push(path);
    }
    Ok(())
}
