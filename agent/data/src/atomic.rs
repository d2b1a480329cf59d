//! Files that appear whole or not at all: written beside their destination, synced, then renamed over it.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// A file that replaces its destination on [`commit`](Self::commit). Dropped before that, it leaves no trace; on Linux
/// not even if the process is killed, since it has no name until then.
///
/// The destination keeps its permissions, and a symbolic link is written through. A device, a pipe and stdout cannot
/// be replaced and are written directly. Errors name the destination.
#[derive(Debug)]
pub struct AtomicFile {
    file: BufWriter<File>,
    draft: Draft,
    destination: PathBuf,
}

/// Where the contents wait.
#[derive(Debug)]
enum Draft {
    /// Nowhere: they go straight to the destination.
    Direct,
    /// In a file with no name, which this link reaches.
    Unnamed(PathBuf),
    Named(TempPath),
}

/// Whether an output's name stands for stdout.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

impl AtomicFile {
    /// Starts a file. Calling this before long work finds an unwritable destination early.
    pub fn create(path: &Path) -> io::Result<Self> {
        Self::open(path).map_err(|error| naming(path, &error))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let new = |file, draft, destination| Self { file: BufWriter::with_capacity(1 << 16, file), draft, destination };
        #[cfg(unix)]
        if is_stdout(path) {
            let stdout = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
            return Ok(new(stdout.into(), Draft::Direct, path.into()));
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Ok(new(File::create(path)?, Draft::Direct, path.into()));
        }
        let destination = if existing.is_some() { fs::canonicalize(path)? } else { path.into() };
        let (file, draft) = match unnamed(folder_of(&destination)) {
            Some((file, link)) => (file, Draft::Unnamed(link)),
            None => {
                hidden_beside(&destination, |path| File::create_new(path)).map(|(file, at)| (file, Draft::Named(at)))?
            }
        };
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(new(file, draft, destination))
    }

    pub(crate) fn file(&self) -> &File {
        self.file.get_ref()
    }

    /// Puts the file in place, durably.
    pub fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        let replace = || {
            let sync = || self.file.get_ref().sync_all();
            let temporary = match self.draft {
                Draft::Direct => return Ok(()),
                Draft::Unnamed(link) => sync().and_then(|()| hidden_beside(&self.destination, |at| name(&link, at)))?.1,
                Draft::Named(temporary) => sync().map(|()| temporary)?,
            };
            temporary.persist(&self.destination)?;
            // The rename itself survives a power cut only once its folder is synced.
            #[cfg(unix)]
            File::open(folder_of(&self.destination))?.sync_all()?;
            Ok(())
        };
        replace().map_err(|error| naming(&self.destination, &error))
    }
}

fn hidden_beside<T>(destination: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".plimsoll-").make_in(folder_of(destination), make)?.into_parts())
}

/// A file with no name in `folder`, and its link in `/proc`. Some file systems, such as NFS, have no such files.
#[cfg(target_os = "linux")]
fn unnamed(folder: &Path) -> Option<(File, PathBuf)> {
    use rustix::fs::OFlags;
    let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, 0o666.into()).ok()?;
    let link = PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)));
    link.exists().then(|| (file.into(), link))
}

#[cfg(target_os = "linux")]
fn name(link: &Path, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(CWD, link, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn unnamed(_folder: &Path) -> Option<(File, PathBuf)> {
    None
}

#[cfg(not(target_os = "linux"))]
fn name(link: &Path, path: &Path) -> io::Result<()> {
    fs::hard_link(link, path)
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| naming(&self.destination, &error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush().map_err(|error| naming(&self.destination, &error))
    }
}

/// Replaces the file at `path` with `contents`, or leaves it as it was.
pub fn write_atomic(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let mut file = AtomicFile::create(path)?;
    file.write_all(contents.as_ref())?;
    file.commit()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abandoned_file_leaves_the_old_one_and_no_litter() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("models.json");
        write_atomic(&path, "old").unwrap();
        let mut file = AtomicFile::create(&path).unwrap();
        file.write_all(b"half of the new").unwrap();
        drop(file);
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn links_and_permissions_survive() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
        symlink(&real, &link).unwrap();
        write_atomic(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
