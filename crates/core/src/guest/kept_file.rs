//! A file that we keep open while the program runs.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The program may close any descriptor, as daemons do, and then get its number for a file of its own.
/// So this one is checked before each use, and the file is opened again if need be.
#[derive(Debug)]
pub struct KeptFile {
    file: Option<File>,
    path: PathBuf,
    identity: (u64, u64),
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|it| (it.dev(), it.ino()))
}

impl KeptFile {
    /// Keeps `file`, which lies at the absolute `path`.
    pub fn new(file: File, path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            identity: identity(&file)?,
            file: Some(file),
            path,
        })
    }

    /// The file, for use before the program runs again. One that was opened again stands at its end.
    pub fn get(&mut self) -> io::Result<&File> {
        let file = match self.take_if_ours() {
            Some(file) => file,
            None => self.reopen()?,
        };
        Ok(self.file.insert(file))
    }

    fn take_if_ours(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if identity(&file).is_ok_and(|found| found == self.identity) {
            return Some(file);
        }
        // The number is no longer ours to close.
        _ = file.into_raw_fd();
        None
    }

    fn reopen(&self) -> io::Result<File> {
        super::occupy_closed_streams();
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        if identity(&file)? != self.identity {
            return Err(io::Error::other("another file has taken its place"));
        }
        file.seek(SeekFrom::End(0))?;
        Ok(file)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.take_if_ours();
    }
}
