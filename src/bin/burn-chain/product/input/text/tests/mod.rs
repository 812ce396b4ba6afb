//! Files as people save them give the clean file's indices, or a message that names the cause.

mod cuts;
mod lookalikes;
mod saved;

use std::io::{self, Cursor, Read};

use super::{Layout, Numbering, Source, open};
use crate::product::input::Piece;

/// Gives a few bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}

/// Opens text for a table of 1,000. Among the flags, `.csv` stands for a name that ends so, and
/// `large` for a table of 50,000.
fn source(text: &[u8], flags: &str, bytes: usize) -> crate::Result<Box<dyn Source>> {
    let has = |flag| flags.split(' ').any(|word| word == flag);
    let layout = Layout {
        column: flags.split_once("--column ").map(|(_, name)| name.parse().unwrap()),
        flatten: has("--flatten"),
        header: has("--header"),
        no_header: has("--no-header"),
        no_thousands: has("--no-thousands"),
    };
    let entries = if has("large") { 50_000 } else { 1000 };
    let numbering = Numbering { entries, one_based: has("--one-based") };
    open(Trickle(Cursor::new(text.into()), bytes), has(".csv"), &layout, numbering)
}

/// Reads text that arrives `bytes` at a time, in pieces of at most `most`.
fn read_cut(text: &[u8], flags: &str, bytes: usize, most: u64) -> Result<Vec<u32>, String> {
    let mut source = source(text, flags, bytes).map_err(|error| error.to_string())?;
    let mut all = Vec::new();
    while let Some(piece) = source.next(most).map_err(|error| error.to_string())? {
        assert!((1..=most).contains(&piece.len()));
        let Piece::Indices(indices) = piece else { panic!("text holds only indices") };
        all.extend(indices);
    }
    Ok(all)
}

fn read(text: impl AsRef<[u8]>, flags: &str) -> Result<Vec<u32>, String> {
    read_cut(text.as_ref(), flags, usize::MAX, 1 << 16)
}

/// Checks that the text gives the indices 2, 0, 3.
#[track_caller]
fn assert_clean(text: impl AsRef<[u8]>, flags: &str) {
    let shown = String::from_utf8_lossy(text.as_ref());
    assert_eq!(read(&text, flags), Ok(vec![2, 0, 3]), "{shown:?} {flags}");
}

#[track_caller]
fn assert_refused(text: &str, flags: &str, message: &str) {
    let outcome = read(text, flags);
    assert!(outcome.as_ref().is_err_and(|error| error.contains(message)), "{text:?}: {outcome:?}");
}
