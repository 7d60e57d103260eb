//! A run's directory, in which every file is listed as it is created, for a later run to clean up.

mod claim;
mod manifest;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

use memmap2::{Advice, Mmap, MmapOptions};
use ocannl_debug_core::guest::{KeptFile, occupy_closed_streams, survive_size_limit};
use parking_lot::{Mutex, MutexGuard};

pub use self::claim::rank_from_env;
pub use self::manifest::Listing;
pub(super) use self::manifest::is_in_use;
use self::manifest::{MANIFEST, append_line};
use super::store::JOURNAL;

ocannl_debug_core::log_gate!("OCANNL_LOG_LEVEL_TRACE", 1);

/// The directory that this run writes to. It is in use until it is released or dropped.
#[derive(Debug)]
pub struct RunDir {
    path: PathBuf,
    lock: Mutex<Option<Mmap>>,
    files: Mutex<HashSet<String>>,
}

impl RunDir {
    /// Takes over the directory of a run that has ended, to add files to it.
    pub(super) fn resume(listing: &Listing) -> io::Result<Self> {
        let manifest = File::options()
            .read(true)
            .open(listing.path.join(MANIFEST))?;
        let directory = Self::lock(listing.path.clone(), manifest);
        directory.files().extend(listing.files.iter().cloned());
        Ok(directory)
    }

    fn lock(path: PathBuf, manifest: File) -> Self {
        // This waits only for a reader's glance. A file system without locks still gets a trace.
        _ = manifest.lock();
        // The lock lasts as long as a mapping of the file. Unlike a descriptor, the program will not
        // close that, and its children need not inherit it.
        // SAFETY: the mapping is never read.
        let lock = unsafe { MmapOptions::new().len(1).map(&manifest) }.ok();
        lock.iter().for_each(|it| _ = it.advise(Advice::DontFork));
        Self {
            path,
            lock: lock.into(),
            files: Mutex::default(),
        }
    }

    /// The directory's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates a file for reading and writing, and lists it for a later run to clean up. `name`
    /// may have directories in it. A file that is not ours is left alone, and is an error.
    pub fn create(&self, name: &str) -> io::Result<File> {
        occupy_closed_streams();
        let path = inside(&self.path, name).ok_or_else(|| {
            io::Error::other(format!("`{name}` leads out of the run's directory"))
        })?;
        if let Ok(metadata) = path.symlink_metadata() {
            if !self.lists(name) || !metadata.is_file() {
                let message = format!("`{name}` is there already, and no run wrote it");
                return Err(io::Error::new(ErrorKind::AlreadyExists, message));
            }
            fs::remove_file(&path)?;
        }
        if !self.lists(name) {
            let mut manifest = File::options()
                .append(true)
                .open(self.path.join(MANIFEST))?;
            append_line(&mut manifest, &name)?;
            self.files().insert(name.into());
        }
        fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .open(path)
    }

    /// The same, for a file that stays open while the program runs.
    pub fn keep(&self, name: &str) -> io::Result<KeptFile> {
        KeptFile::new(self.create(name)?, self.path.join(name))
    }

    fn files(&self) -> MutexGuard<'_, HashSet<String>> {
        self.files.lock()
    }

    fn lists(&self, name: &str) -> bool {
        self.files().contains(name)
    }

    /// Writes a file by way of a temporary one, so that it is whole or absent.
    pub(super) fn replace<T>(
        &self,
        name: &str,
        write: impl FnOnce(File, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        let draft_name = format!("{name}.part");
        let (draft, path) = (self.path.join(&draft_name), self.path.join(name));
        let result = write(self.create(&draft_name)?, &draft).and_then(|written| {
            if !self.lists(name) || path.is_symlink() {
                self.create(name)?;
            }
            fs::rename(&draft, &path).map(|()| written)
        });
        if result.is_err() {
            _ = fs::remove_file(draft);
        }
        result
    }

    /// Lets other runs have the directory.
    pub fn release(&self) {
        *self.lock.lock() = None;
    }

    /// Removes all that was written, and lets other runs have the directory.
    pub(super) fn vacate(&self) {
        if let Some(listing) = Listing::read(&self.path) {
            listing.remove();
        }
        self.release();
    }
}

/// `root/name`, unless that leaves `root` or passes through a link.
fn inside(root: &Path, name: &str) -> Option<PathBuf> {
    let mut path = root.to_owned();
    for component in Path::new(name).components() {
        if !matches!(component, Component::Normal(_)) || (path != root && path.is_symlink()) {
            return None;
        }
        path.push(component);
    }
    (path != root).then_some(path)
}

/// The journal in the directory `run`, or beside the file `run`.
pub(super) fn find_journal(run: &Path) -> io::Result<PathBuf> {
    let problem = |what: String| {
        io::Error::new(
            io::ErrorKind::NotFound,
            format!("{} is not a run: {what}", run.display()),
        )
    };
    let metadata = run.metadata().map_err(|error| problem(error.to_string()))?;
    let found = if metadata.is_dir() {
        let files = fs::read_dir(run)?.flatten().map(|entry| entry.path());
        let journals = files.filter(|path| path.extension().is_some_and(|it| it == JOURNAL));
        journals.max_by_key(|path| path.metadata().and_then(|it| it.modified()).ok())
    } else {
        Some(run.with_extension(JOURNAL))
    };
    found
        .filter(|path| path.is_file())
        .ok_or_else(|| problem(format!("it has no .{JOURNAL} file")))
}
