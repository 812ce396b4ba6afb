//! The progress bar.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Result;

/// Draws on standard error only when that is a terminal, and clears itself when dropped.
pub fn bar(length: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match length {
        Some(length) => {
            (ProgressBar::new(length), "{wide_bar} {human_pos}/{human_len} pushed, {elapsed}")
        }
        None => (ProgressBar::no_length(), "{human_pos} pushed, {elapsed}"),
    };
    let style = ProgressStyle::with_template(template)?;
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    // A push may block for a long time on a slow device.
    bar.enable_steady_tick(Duration::from_millis(200));
    Ok(bar)
}
