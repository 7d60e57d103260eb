//! Where `run` keeps the files that it has programs and debuggers load.

use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Puts `contents` in a file that only this user can change, for a tool to load.
pub(in crate::cli) fn private_file(name: &str, contents: &[u8]) -> Result<PathBuf, String> {
    let version = format!("{:016x}", rustc_hash::FxBuildHasher.hash_one(contents));
    let path = private_directory()?.join(version).join(name);
    write(&path, contents).map_err(|error| error.to_string())?;
    Ok(path)
}

/// A directory that only this user can write, since what is in it gets loaded. It outlives the
/// command, as the program's children may.
pub(super) fn private_directory() -> Result<PathBuf, String> {
    // SAFETY: this call has no preconditions.
    let user = unsafe { libc::geteuid() };
    // The loader splits its lists at these, and has no way to quote them.
    let is_usable = |path: &PathBuf| {
        path.is_absolute() && !path.to_string_lossy().contains([' ', ':', ';', '$'])
    };
    let temporary = Some(env::temp_dir())
        .filter(is_usable)
        .unwrap_or("/tmp".into());
    let path = temporary.join(format!("ocannl-debug-{user}"));
    let made = fs::DirBuilder::new().mode(0o700).create(&path);
    match (fs::symlink_metadata(&path), made) {
        (Ok(found), _) if found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0 => {
            Ok(path)
        }
        (Ok(_), _) => Err(format!(
            "{} is not a directory that only you can write; remove it, or set TMPDIR",
            path.display()
        )),
        (Err(error), made) => Err(format!(
            "cannot create {}: {}; set TMPDIR to a writable directory",
            path.display(),
            made.err().unwrap_or(error)
        )),
    }
}

/// Replaces the file whole, as another run may be loading it. An error names the file.
pub(super) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    let directory = path.parent().unwrap_or(path);
    let replace = || -> io::Result<()> {
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(contents)?;
        file.persist(path)?;
        Ok(())
    };
    replace().map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot write {}: {error}", path.display()),
        )
    })
}
