//! Files of a state folder, which only their owner may read. What root makes there goes to the folder's owner, so that
//! a command under `sudo` does not lock out a service that has a user of its own.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use crate::AtomicFile;

const FILE: u32 = 0o600;
const FOLDER: u32 = 0o700;

/// Makes the folder of a file, if there is none.
fn make_folder(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), |folder| DirBuilder::new().recursive(true).mode(FOLDER).create(folder))
}

/// Gives a new file at `path` to its folder's owner, if we are root.
pub fn hand_over(file: &File, path: &Path) -> io::Result<()> {
    match path.parent().and_then(|folder| folder.metadata().ok()) {
        Some(folder) if rustix::process::geteuid().is_root() && folder.uid() != 0 => {
            fchown(file, Some(folder.uid()), Some(folder.gid()))
        }
        _ => Ok(()),
    }
}

/// Opens a file to add to it or to lock it, and makes it if need be.
pub fn open(path: &Path) -> io::Result<File> {
    make_folder(path)?;
    match File::options().append(true).read(true).create_new(true).mode(FILE).open(path) {
        Ok(file) => hand_over(&file, path).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            File::options().append(true).read(true).open(path)
        }
        failure => failure,
    }
}

/// Replaces a file, or leaves it as it was.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    make_folder(path)?;
    let mut draft = AtomicFile::create(path)?;
    if draft.file().metadata()?.is_file() {
        draft.file().set_permissions(Permissions::from_mode(FILE))?;
        hand_over(draft.file(), path)?;
    }
    draft.write_all(contents.as_ref())?;
    draft.commit()
}

/// Takes away the rights of all but the owner, if there is such a file or folder and it is ours.
pub fn close(path: &Path) {
    if let Ok(found) = path.symlink_metadata()
        && !found.is_symlink()
    {
        fs::set_permissions(path, Permissions::from_mode(found.mode() & FOLDER)).ok();
    }
}
