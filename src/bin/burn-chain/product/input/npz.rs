//! Finding one array in a .npz file, which is a zip archive of .npy files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive};

use crate::Result;

/// How a zip archive starts, with files in it and with none.
pub const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// The file and the array that `FILE:NAME` stands for. A file whose own name has a colon comes first.
pub fn split(path: &Path) -> (&Path, Option<&str>) {
    let parts = path.to_str().and_then(|path| path.rsplit_once(':'));
    match parts.filter(|(file, _)| !path.exists() && Path::new(file).is_file()) {
        Some((file, array)) => (Path::new(file), Some(array)),
        None => (path, None),
    }
}

/// The size and the contents of the named array, or of the only one. Reading the last of it checks
/// its CRC-32.
pub fn open(file: File, wanted: Option<&str>) -> Result<(u64, Box<dyn Read + Send>)> {
    let damaged = |error| format!("it is a zip archive that is damaged or cut off: {error}");
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    // An array's reader borrows the archive, and an input stays open for as long as the process runs.
    let archive = Box::leak(Box::new(ZipArchive::from_file(file, &mut buffer).map_err(damaged)?));

    let (mut entries, mut names, mut found) = (archive.entries(&mut buffer), Vec::new(), None);
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        let path = String::from_utf8_lossy(entry.file_path().as_bytes()).into_owned();
        let Some(name) = path.strip_suffix(".npy") else { continue };
        if wanted.is_none_or(|wanted| wanted == name) {
            found = Some((entry.wayfinder(), entry.compression_method()));
        }
        names.push(format!("`{name}`"));
    }
    let all = names.join(", ");
    let (place, method) = match (found, wanted) {
        _ if names.is_empty() => {
            return Err(
                "it is a zip archive with no .npy file in it; save a workbook as CSV, and \
                        an array with numpy.save"
                    .into(),
            );
        }
        (_, None) if names.len() > 1 => {
            return Err(format!("it holds several arrays: {all}; name one, as FILE:NAME").into());
        }
        (None, _) => return Err(format!("it has no such array, only {all}").into()),
        (Some(found), _) => found,
    };

    let entry = archive.get_entry(place).map_err(damaged)?;
    let contents: Box<dyn Read + Send> = match method {
        CompressionMethod::STORE => Box::new(entry.reader()),
        CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.reader())),
        _ => return Err(format!("it is compressed by {method}, which NumPy never uses").into()),
    };
    Ok((place.uncompressed_size_hint(), Box::new(entry.verifying_reader(contents))))
}
