//! Replacing a file so that it is always whole: the old contents, or the new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const DRAFT_END: &str = ".draft";
/// Links may form a loop, so only as many are followed as Linux follows.
const MOST_LINKS: usize = 40;

/// Writes a draft beside `path`, flushes it to the disk, and renames it.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = &target(path);
    let draft = draft(path);
    let mut file = File::create_new(&draft)?;
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    drop(file);
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    })?;
    // This makes the rename last through a power cut. Not every system can flush a folder.
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Checks that `path` could be written, and removes the drafts of it that killed jobs left.
pub fn prepare(path: &Path) -> io::Result<()> {
    let path = &target(path);
    if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let start = draft_start(path);
    for entry in fs::read_dir(folder(path)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let middle =
            name.to_str().and_then(|name| name.strip_prefix(&start)?.strip_suffix(DRAFT_END));
        if middle.is_some_and(|process| process.parse::<u32>().is_ok()) {
            fs::remove_file(entry.path())?;
        }
    }
    File::create_new(draft(path))?;
    fs::remove_file(draft(path))
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn same_file(first: &Path, second: &Path) -> bool {
    let resolved = |path: &Path| {
        let path = target(path);
        Some(folder(&path).canonicalize().ok()?.join(path.file_name()?))
    };
    resolved(first).is_some_and(|first| Some(first) == resolved(second))
}

/// Where a symbolic link leads, which need not exist yet. A rename would replace the link itself.
fn target(path: &Path) -> PathBuf {
    let mut path = path.to_path_buf();
    for _ in 0..MOST_LINKS {
        let Ok(next) = fs::read_link(&path) else { break };
        path = folder(&path).join(next);
    }
    path
}

/// Each process has its own, so that two jobs never write into one.
fn draft(path: &Path) -> PathBuf {
    folder(path).join(format!("{}{}{DRAFT_END}", draft_start(path), std::process::id()))
}

fn draft_start(path: &Path) -> String {
    format!(".{}.", path.file_name().unwrap_or_default().display())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
