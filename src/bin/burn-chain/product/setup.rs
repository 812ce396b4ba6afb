//! Everything that comes before the first factor, with the quick refusals first.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use burn::backend::Flex;
use burn::tensor::{DType, Tensor};
use burn_chain::{ChainStream, Partial, Side};

use super::checkpoint::Checkpoint;
use super::float::Float;
use super::input::{self, Matrices, Numbering, Reader, Watch};
use super::job::{Job, Table};
use super::options::Options;
use super::peers::Place;
use super::stream::{Card, Stream};
use super::{atomic, memory, report};
use crate::devices::Device;
use crate::kernel_cache::KernelCache;
use crate::{Result, spelling};

pub struct Setup {
    pub job: Job,
    pub input: Reader,
    pub stream: Box<dyn Stream>,
    pub float: Float,
    /// The backend's name and the card's.
    pub device: String,
    /// One for each input that is a file.
    pub watches: Vec<Watch>,
    /// While this is open, no other job can use the checkpoint.
    pub lock: Option<File>,
    pub kernels: Option<KernelCache>,
}

/// A job's files, of which only the start and the headers have been read.
pub struct Inputs {
    pub input: Reader,
    pub table: Option<Matrices>,
    /// One for each input that is a file.
    pub watches: Vec<Watch>,
    start: Option<Vec<f64>>,
    /// The name of the matrices' file.
    name: String,
    /// The rows of a matrix in that file, and once it is read.
    sizes: [usize; 2],
    float: Float,
    pub complex: bool,
    /// The bytes that the device must hold in one buffer.
    least_buffer: u64,
    lock: Option<File>,
}

impl Inputs {
    /// It also checks that the outputs can be written.
    pub fn open(options: &Options, place: Place) -> Result<Self> {
        let inputs = [Some(options.matrices()), options.indices.as_deref()];
        if place.ranks > 1 && inputs.contains(&Some(Path::new("-"))) {
            return Err(unshared("standard input").into());
        }
        if options.inputs().filter(|&path| path == Path::new("-")).count() > 1 {
            return Err("two inputs cannot both come from standard input".into());
        }
        let lock = prepare_outputs(options, place)?;
        let matrices = Matrices::open(options.matrices(), options.dtype)?;
        memory::admit(&matrices, options.indices.is_some())?;
        let sizes = [matrices.size, matrices.real_size()];
        let (name, float, complex) = (matrices.name.clone(), matrices.float, matrices.is_complex());
        // The other ranks multiply their stretches from the identity, to be joined to the first's.
        let start = options.start.as_deref().filter(|_| place.rank == 0);
        let (start, start_watch) = start
            .map(|path| input::read_vector(path, &matrices, options.side.into()))
            .transpose()?
            .unzip();
        let held = if options.indices.is_some() { matrices.len } else { 1 };
        let least_buffer = matrices.matrix_bytes().saturating_mul(held);
        let (input, table) = match &options.indices {
            Some(path) => (indices(path, &matrices, options, place)?, Some(matrices)),
            None => (shared(Reader::factors(matrices), place)?, None),
        };
        let table_watch = table.as_ref().and_then(|table| table.watch.clone());
        let watches = [table_watch, input.watch.clone(), start_watch.flatten()]
            .into_iter()
            .flatten()
            .collect();
        Ok(Self { input, table, watches, start, name, sizes, float, complex, least_buffer, lock })
    }
}

impl Setup {
    pub fn new(options: &Options, place: Place) -> Result<Self> {
        let Inputs {
            input,
            table,
            watches,
            start,
            name,
            sizes,
            float,
            complex,
            least_buffer,
            lock,
        } = Inputs::open(options, place)?;
        let [size, real_size] = sizes;
        let kind = (real_size, table.is_some(), spelling(float), spelling(options.precision));
        let kernels = KernelCache::start(options.backend, place.local_rank, kind);
        let default = match options.backend {
            Some(backend) => Device::open(backend)?,
            None => Device::best(place.local_rank, |reason| {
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
            complex,
            table: table.as_ref().map(|table| Table {
                entries: table.shape[0] as u64,
                digest: crc32fast::hash(table.as_bytes()),
            }),
            start: start.as_ref().map(|start| crc32fast::hash(bytemuck::cast_slice(start))),
            length: input.length,
            rank: place.rank,
            ranks: place.ranks,
        };
        let mut stream = card.stream(real_size, table, options)?;
        if let Some(start) = start {
            stream = stream.resume(&first_state(&start, options.side.into())?)?;
        }
        let device = format!("{}, {card_name}", default.backend);
        Ok(Self { job, input, stream, float, device, watches, lock, kernels })
    }
}

/// The start as a state to resume from. It is made on the host in f64, so that it keeps entries that
/// are outside the range of the type that is computed in.
fn first_state(start: &[f64], side: Side) -> Result<Partial> {
    let device = Default::default();
    let stream = ChainStream::<Flex>::new(start.len(), &device)?.side(side);
    Ok(stream.start(Tensor::from_data(start, (&device, DType::F64)))?.partial()?)
}

/// The indices, which are counted first if ranks share them and no header gives their number.
fn indices(path: &Path, table: &Matrices, options: &Options, place: Place) -> Result<Reader> {
    if table.len == 0 {
        return Err(format!("{}: the table is empty, expected a matrix or more", table.name).into());
    }
    let numbering = Numbering { entries: table.len, one_based: options.one_based };
    let open =
        || shared(Reader::indices(path, &options.layout, numbering, table.real_size())?, place);
    let mut input = open()?;
    if input.length.is_none() && place.ranks > 1 {
        input.length = Some(open()?.skip_to(u64::MAX)?);
    }
    Ok(input)
}

/// Checks that every rank can read an input.
fn shared(input: Reader, place: Place) -> Result<Reader> {
    if place.ranks > 1 && input.watch.is_none() {
        return Err(unshared(&input.name).into());
    }
    Ok(input)
}

fn unshared(name: &str) -> String {
    format!("{name}: with --mpi each rank reads the input for itself, so it must be a file")
}

/// Finds out now, and not hours later, whether this rank's files can be written. Returns the lock on
/// its checkpoint.
fn prepare_outputs(options: &Options, place: Place) -> Result<Option<File>> {
    let checkpoint = options.checkpoint.as_ref().map(|name| Checkpoint::path(name, place.rank));
    let out = options.out.as_ref().filter(|_| place.rank == 0).map(|out| out.path.as_path());
    let outputs = || checkpoint.as_deref().into_iter().chain(out);
    let refuse = |path: &Path, reason: &str| format!("cannot write {}: {reason}", path.display());
    let mut taken: Vec<_> = options.inputs().map(input::file_of).collect();
    for path in outputs() {
        if taken.iter().any(|other| atomic::same_file(path, other)) {
            return Err(refuse(path, "another flag names the same file").into());
        }
        atomic::check(path).map_err(|error| refuse(path, &error.to_string()))?;
        taken.push(path);
    }
    // The lock comes first, so that the draft of a job that is running is left alone.
    let lock = checkpoint.as_deref().map(lock).transpose()?.flatten();
    for path in outputs() {
        atomic::clear_drafts(path).map_err(|error| refuse(path, &error.to_string()))?;
    }
    Ok(lock)
}

fn lock(checkpoint: &Path) -> Result<Option<File>> {
    let name = checkpoint.display();
    match atomic::lock(checkpoint) {
        Ok(file) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Err(format!(
            "the checkpoint {name} is in use by another job; wait for it, or name another file"
        )
        .into()),
        // Some clusters mount their file systems without locks, and a job there still needs to save.
        Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {
            report("note", &format!("{name} cannot be locked here, so give it to no other job"));
            Ok(None)
        }
        Err(TryLockError::Error(error)) => {
            Err(format!("cannot lock the checkpoint {name}: {error}").into())
        }
    }
}
