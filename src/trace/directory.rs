//! A run's directory, and the clean-up of earlier ones.
//!
//! Each directory has a manifest that lists the files written there. Only listed files are ever
//! moved or removed, and never through a link. A running program holds a lock on its manifest,
//! which is how others know that the directory is in use, whatever way the program ends.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::store::JOURNAL;
use crate::guest::{occupy_closed_streams, survive_size_limit};

crate::log_gate!("OCANNL_LOG_LEVEL_TRACE", 1);

const MANIFEST: &str = ".ocannl-files";
const MANIFEST_VERSION: u32 = 1;
const IGNORE: &str = ".gitignore";

/// A manifest's first line. Each further line is a file's name, as a JSON string.
#[derive(Clone, Serialize, Deserialize)]
struct Owner {
    version: u32,
    program: String,
    pid: u32,
    /// Since the Unix epoch.
    started: Duration,
}

/// A directory that a run has written to.
pub struct Listing {
    path: PathBuf,
    owner: Owner,
    files: Vec<String>,
}

/// The directory that this run writes to. It is in use until it is released or dropped.
#[derive(Debug)]
pub struct RunDir {
    path: PathBuf,
    lock: File,
    files: Mutex<HashSet<String>>,
}

/// This process's rank in a distributed job, if a launcher gave it one.
pub fn rank_from_env() -> Option<u32> {
    ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok()?.trim().parse().ok())
}

impl RunDir {
    /// Takes `root/program`, or `root/program-<rank or pid>` with a rank or when that is in use.
    /// Earlier runs move to `.1`, `.2` and so on; those beyond `keep` go, and with `None` none do.
    pub fn claim(
        root: &Path,
        program: &str,
        rank: Option<u32>,
        keep: Option<usize>,
    ) -> io::Result<Self> {
        occupy_closed_streams();
        let root = std::path::absolute(root)?;
        fs::create_dir_all(&root)?;
        let _turn = wait_for_turn(&root);

        let pid = std::process::id();
        let usual = rank.map_or(program.into(), |rank| format!("{program}-{rank}"));
        let spare = (2..1000).map(|n| format!("{program}-{pid}-{n}"));
        let path = [usual, format!("{program}-{pid}")]
            .into_iter()
            .chain(spare)
            .map(|name| root.join(name))
            .find(|path| is_available(path, program))
            .ok_or_else(|| io::Error::other("every name for the run's directory is taken"))?;

        crate::vlog!(1, "the run's directory is {path:?}");
        if let Some(last_write) = make_room(&path, program, keep)? {
            // Ranks and parallel runs go with the run that they ran beside.
            for other in Listing::all(&root) {
                let beside = other.owner.program == program && other.started() <= last_write;
                if beside
                    && !other.is_generation_of(&path)
                    && other.is_suffixed()
                    && !other.is_in_use()
                {
                    other.remove();
                }
            }
        }

        fs::create_dir_all(&path)?;
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let owner = Owner {
            version: MANIFEST_VERSION,
            program: program.into(),
            pid,
            started,
        };
        let directory = Self::lock(path.clone(), begin_manifest(&path, &owner)?);
        match directory.create(IGNORE) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            file => survive_size_limit(|| file?.write_all(b"*\n"))?,
        }
        Ok(directory)
    }

    /// Takes over the directory of a run that has ended, to add files to it.
    pub(super) fn resume(listing: &Listing) -> io::Result<Self> {
        let manifest = File::options()
            .append(true)
            .open(listing.path.join(MANIFEST))?;
        let directory = Self::lock(listing.path.clone(), manifest);
        directory.files().extend(listing.files.iter().cloned());
        Ok(directory)
    }

    fn lock(path: PathBuf, lock: File) -> Self {
        // This waits only for a reader's glance. A file system without locks still gets a trace.
        _ = lock.lock();
        Self {
            path,
            lock,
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

    fn files(&self) -> MutexGuard<'_, HashSet<String>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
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
        _ = self.lock.unlock();
    }

    /// Removes all that was written, and lets other runs have the directory.
    pub(super) fn vacate(&self) {
        if let Some(listing) = Listing::read(&self.path) {
            listing.remove();
        }
        self.release();
    }

    pub(super) fn lock_file(&self) -> &File {
        &self.lock
    }
}

impl Listing {
    /// The manifest of `path`, if it has one.
    pub fn read(path: &Path) -> Option<Self> {
        let manifest = path.join(MANIFEST);
        manifest.symlink_metadata().ok().filter(|it| it.is_file())?;
        let bytes = fs::read(manifest).ok()?;
        let mut lines = bytes.split(|&byte| byte == b'\n');
        let owner: Owner = serde_json::from_slice(lines.next()?).ok()?;
        let files = lines
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        (owner.version == MANIFEST_VERSION).then(|| Self {
            path: path.into(),
            owner,
            files,
        })
    }

    /// The runs directly under `root`, newest first.
    pub fn all(root: &Path) -> Vec<Self> {
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let directories = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let mut runs: Vec<_> = directories
            .filter_map(|entry| Self::read(&entry.path()))
            .collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.started()));
        runs
    }

    /// The directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The id of the process that wrote it.
    pub fn pid(&self) -> u32 {
        self.owner.pid
    }

    fn started(&self) -> Duration {
        self.owner.started
    }

    pub(super) fn is_in_use(&self) -> bool {
        is_in_use(&self.path)
    }

    /// Whether it is named after a rank or a process id.
    fn is_suffixed(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_prefix(&self.owner.program)
            .is_some_and(|suffix| {
                suffix.starts_with('-')
                    && suffix
                        .bytes()
                        .all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte))
            })
    }

    fn is_generation_of(&self, path: &Path) -> bool {
        self.path.with_extension("") == path
    }

    /// The listed files that are still plain files, by name and path.
    fn files(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        self.files.iter().filter_map(|name| {
            let path = inside(&self.path, name)?;
            path.symlink_metadata()
                .ok()?
                .is_file()
                .then_some((name.as_str(), path))
        })
    }

    fn last_write(&self) -> Duration {
        let times = self
            .files()
            .filter_map(|(_, path)| path.metadata().ok()?.modified().ok());
        let latest = times
            .max()
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        latest.unwrap_or_default().max(self.started())
    }

    fn remove(&self) {
        crate::vlog!(2, "removing the files of {:?}", self.path);
        self.files().for_each(|(_, path)| _ = fs::remove_file(path));
        _ = fs::remove_file(self.path.join(MANIFEST));
        // Only an empty directory can be removed like this.
        for path in self
            .files
            .iter()
            .filter_map(|name| inside(&self.path, name))
        {
            for parent in path
                .ancestors()
                .skip(1)
                .take_while(|&parent| parent != self.path)
            {
                _ = fs::remove_dir(parent);
            }
        }
        _ = fs::remove_dir(&self.path);
    }

    /// Moves the listed files, and leaves any others where their owner put them.
    fn move_to(&self, destination: &Path) -> io::Result<()> {
        fs::create_dir_all(destination)?;
        let manifest = begin_manifest(destination, &self.owner)?;
        let destination = RunDir {
            path: destination.into(),
            lock: manifest,
            files: Mutex::default(),
        };
        for (name, path) in self.files() {
            match destination.create(name) {
                Ok(_) => fs::rename(path, destination.path.join(name))?,
                Err(_) if name == IGNORE => {}
                Err(error) => return Err(error),
            }
        }
        self.remove();
        Ok(())
    }
}

/// Whether a running program holds the directory at `path`.
pub(super) fn is_in_use(path: &Path) -> bool {
    File::open(path.join(MANIFEST))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Whether `path` is free, a directory that no run has, or that of an ended run of `program`.
fn is_available(path: &Path, program: &str) -> bool {
    match (
        path.symlink_metadata(),
        path.join(MANIFEST).symlink_metadata(),
    ) {
        (Err(_), _) => true,
        (Ok(metadata), _) if !metadata.is_dir() => false,
        // A journal with no manifest is a copy that someone made.
        (_, Err(_)) => find_journal(path).is_err(),
        _ => {
            Listing::read(path).is_some_and(|run| run.owner.program == program && !run.is_in_use())
        }
    }
}

/// Moves each run at `path`, `path.1`… one place on. Returns the last write of those that went.
fn make_room(path: &Path, program: &str, keep: Option<usize>) -> io::Result<Option<Duration>> {
    let numbered = (1..).map(|number: u32| path.with_added_extension(number.to_string()));
    let mut places = Vec::new();
    let mut runs = Vec::new();
    for place in std::iter::once(path.into()).chain(numbered.filter(|it| is_available(it, program)))
    {
        let run = Listing::read(&place);
        places.push(place);
        match run {
            Some(run) => runs.push(run),
            None => break,
        }
    }
    let surplus = runs.split_off(keep.unwrap_or(usize::MAX).min(runs.len()));
    let last_write = surplus.iter().map(Listing::last_write).max();
    surplus.iter().for_each(Listing::remove);
    for (run, place) in runs.iter().zip(&places[1..]).rev() {
        run.move_to(place)?;
    }
    Ok(last_write)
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

fn begin_manifest(directory: &Path, owner: &Owner) -> io::Result<File> {
    let path = directory.join(MANIFEST);
    let mut file = File::create_new(&path)?;
    append_line(&mut file, owner).inspect_err(|_| _ = fs::remove_file(path))?;
    Ok(file)
}

fn append_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    survive_size_limit(|| file.write_all(line.as_bytes()))
}

/// Makes runs that start together choose their directories one at a time. It gives up on a holder
/// that is stopped in a debugger, and where directories cannot be locked.
fn wait_for_turn(root: &Path) -> Option<File> {
    let directory = File::open(root).ok()?;
    for _ in 0..5000 {
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            _ => break,
        }
    }
    Some(directory)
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
