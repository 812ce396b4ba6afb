//! Replacing a file so that it is always whole: the old contents, or the new.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

const DRAFT_END: &str = ".draft";
/// The extended attribute in which Linux keeps a file's access control list.
#[cfg(unix)]
const ACCESS_LIST: &str = "system.posix_acl_access";
/// Links may form a loop, so only as many are followed as Linux follows.
const MOST_LINKS: usize = 40;

/// Writes a draft beside `path`, flushes it to the disk, and renames it. A file that it replaces
/// passes on its permissions.
pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = &target(path);
    let (old, draft) = (replaceable(path)?, draft(path));
    let mut file = File::create_new(&draft)?;
    // The lock tells `clear_drafts` in another job that this draft is in use.
    let _ = file.try_lock();
    let written = (old.map_or(Ok(()), |old| inherit(&file, path, &old)))
        .and_then(|()| file.write_all(contents))
        .and_then(|()| file.sync_all());
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
        // The first error is the one to report.
        let _ = fs::remove_file(&draft);
    })?;
    // This makes the rename last through a power cut. Not every system can flush a folder.
    let _ = File::open(folder(path)).and_then(|folder| folder.sync_all());
    Ok(())
}

/// The file at `path`, if there is one. A rename needs only the right to write the folder, so the
/// file's own protection is checked here.
fn replaceable(path: &Path) -> io::Result<Option<Metadata>> {
    let Ok(old) = fs::metadata(path) else { return Ok(None) };
    if !old.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // The first test also holds for root, who can open any file.
    let is_denied = |error: io::Error| error.kind() == ErrorKind::PermissionDenied;
    if old.permissions().readonly() || File::options().write(true).open(path).is_err_and(is_denied)
    {
        return Err(io::Error::other("it is write-protected"));
    }
    Ok(Some(old))
}

/// Gives a draft the permissions of the file at `path` that it replaces.
#[cfg_attr(
    not(unix),
    allow(unused_variables, reason = "only Unix reads an access list by the path")
)]
fn inherit(draft: &File, path: &Path, old: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only a member may give a file to a group, and only root may give it to another user.
        let _ = fchown(draft, None, Some(old.gid()));
        let _ = fchown(draft, Some(old.uid()), None);
        // Where there is an access list, the mode's group bits are its mask. Alone, they would open the file to its group.
        if let Ok(Some(list)) = xattr::get(path, ACCESS_LIST) {
            xattr::FileExt::set_xattr(draft, ACCESS_LIST, &list)?;
        }
    }
    // A file system with no permissions of its own may refuse to set any.
    if draft.metadata()?.permissions() == old.permissions() {
        return Ok(());
    }
    draft.set_permissions(old.permissions())
}

/// Checks that `path` could be written.
pub fn check(path: &Path) -> io::Result<()> {
    let path = &target(path);
    replaceable(path)?;
    // A killed job may have had the same process number, and left its draft.
    let _ = fs::remove_file(draft(path));
    File::create_new(draft(path))?;
    remove(&draft(path))
}

/// Removes a draft, unless another job has just done so.
fn remove(draft: &Path) -> io::Result<()> {
    match fs::remove_file(draft) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Keeps `path` from other processes that ask, until the returned file is closed or this process
/// dies. The lock is on an empty file beside it, because each write replaces `path` itself. That file
/// stays: if it were removed, two processes could each lock a file of that name.
pub fn lock(path: &Path) -> Result<File, TryLockError> {
    let path = &target(path);
    let beside = folder(path).join(draft_start(path) + "lock");
    // Another user's lock file may be open only to reading, which is enough to lock it.
    let file = (File::options().append(true).create(true).open(&beside))
        .or_else(|error| File::open(&beside).map_err(|_| error))
        .map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}

/// Removes the drafts of `path` that killed jobs left. A running job has its own locked.
pub fn clear_drafts(path: &Path) -> io::Result<()> {
    let path = &target(path);
    let start = draft_start(path);
    for entry in fs::read_dir(folder(path)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let middle =
            name.to_str().and_then(|name| name.strip_prefix(&start)?.strip_suffix(DRAFT_END));
        let is_held = |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        if middle.is_some_and(|process| process.parse::<u32>().is_ok())
            && !File::open(entry.path()).is_ok_and(is_held)
        {
            remove(&entry.path())?;
        }
    }
    Ok(())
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
