//! The loop that carries pieces from the input to the device, and takes checkpoints between them.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::checkpoint::{Checkpoint, Progress};
use super::input::{Piece, Reader};
use super::report;
use super::signals::{Interrupted, Signals};
use super::stream::Stream;
use crate::Result;

/// How often a job with no input to work on looks at the clock and for a signal.
const POLL: Duration = Duration::from_millis(50);
/// A stream's blocks of indices divide this, unless they have grown because the chain forgets. A
/// checkpoint at the end of a block only waits for the device, while any other also computes part of a
/// block, which is later computed again.
const WHOLE_BLOCKS: u64 = 1 << 22;

pub struct InputPipeline<'a> {
    pub stream: Box<dyn Stream>,
    /// That of the factors or indices that the stream resumed after.
    pub digest: u32,
    pub checkpoint: Option<&'a Checkpoint>,
    pub every: Duration,
    pub bar: ProgressBar,
}

impl InputPipeline<'_> {
    /// Multiplies the next `count` factors of the input, or all that it has.
    pub fn run(mut self, input: Reader, count: Option<u64>) -> Result<Progress> {
        let signals = self.checkpoint.map(|_| Signals::hold()).transpose()?;
        let pieces = read_ahead(input, count.unwrap_or(u64::MAX));
        let (mut digest, mut pushed) = (self.digest, 0);
        let (mut saved, mut saved_at) = (0, Instant::now());
        loop {
            let received = pieces.recv_timeout(POLL);
            // Ctrl-C also ends whatever feeds a pipe, perhaps in mid-number. So after a signal,
            // neither a piece nor the end of the input is believed.
            let signal = signals.as_ref().and_then(Signals::caught);
            if let Some((signal, checkpoint)) = signal.zip(self.checkpoint) {
                let progress = self.progress(digest)?;
                checkpoint.save(&progress)?;
                let (factors, checkpoint) = (progress.product.factors(), checkpoint.path.clone());
                return Err(Interrupted { signal, factors, checkpoint }.into());
            }
            match received {
                Ok(Read { piece, may_be_cut_off }) => {
                    let Some(piece) = piece? else { return self.finish(digest) };
                    // With half an index in it, a checkpoint would refuse the pipe's replay.
                    if may_be_cut_off && self.checkpoint.is_some() {
                        self.finish(digest)?;
                        self.checkpoint = None;
                    }
                    if self.checkpoint.is_some() {
                        digest = piece.digest(digest);
                    }
                    pushed += piece.len();
                    self.bar.inc(piece.len());
                    self.stream.push(piece)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err("the reader failed".into()),
            }
            // A checkpoint that is due waits a little for a block to end.
            let grace = if pushed % WHOLE_BLOCKS == 0 { Duration::ZERO } else { self.every / 4 };
            let due = saved_at.elapsed() >= self.every.saturating_add(grace);
            if let Some(checkpoint) = self.checkpoint.filter(|_| due && pushed > saved) {
                checkpoint.save(&self.progress(digest)?)?;
                (saved, saved_at) = (pushed, Instant::now());
            }
        }
    }

    /// Waits for the product so far.
    fn progress(&mut self, digest: u32) -> Result<Progress> {
        Ok(Progress { digest, product: self.stream.partial()? })
    }

    /// The product so far, with the last checkpoint. If that fails, it is no reason to withhold it.
    fn finish(&mut self, digest: u32) -> Result<Progress> {
        let progress = self.progress(digest)?;
        if let Some(Err(error)) = self.checkpoint.map(|checkpoint| checkpoint.save(&progress)) {
            self.bar.suspend(|| report("note", &error.to_string()));
        }
        Ok(progress)
    }
}

struct Read {
    piece: Result<Option<Piece>>,
    may_be_cut_off: bool,
}

/// Reads on a thread of its own, a bounded way ahead. The last message is an error or `None`.
fn read_ahead(mut input: Reader, count: u64) -> Receiver<Read> {
    let (sender, receiver) = mpsc::sync_channel(input.pieces_ahead);
    thread::spawn(move || {
        let mut read = 0;
        loop {
            // After a short piece, the next makes up the rest, so that pieces end where blocks do.
            let piece = input.next((input.piece_len - read % input.piece_len).min(count - read));
            let length = piece.iter().flatten().map(Piece::len).next();
            let sent = sender.send(Read { piece, may_be_cut_off: input.may_be_cut_off() });
            let (Ok(()), Some(length)) = (sent, length) else { return };
            read += length;
        }
    });
    receiver
}
