//! The list of the files that a run wrote. Only listed files are ever moved or removed, and never
//! through a link. A running program holds a lock on its manifest, which is how others know that
//! the directory is in use, whatever way the program ends.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::*;
use crate::store::finding::STEM;

pub(super) const MANIFEST: &str = ".ocannl-files";
pub(super) const MANIFEST_VERSION: u32 = 1;

/// A manifest's first line. Each further line is a file's name, as a JSON string.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owner {
    pub(super) version: u32,
    pub(super) program: String,
    pub(super) pid: u32,
    /// Since the Unix epoch.
    pub(super) started: Duration,
    /// Names the `ocannl-debug run` that it was under, as [`Placement::gate`](crate::Placement::gate) does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) gate: Option<String>,
}

/// A directory that a run has written to.
pub struct Listing {
    pub(super) path: PathBuf,
    pub(super) owner: Owner,
    pub(super) files: Vec<String>,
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

    pub(crate) fn program(&self) -> &str {
        &self.owner.program
    }

    pub(crate) fn started(&self) -> Duration {
        self.owner.started
    }

    pub(crate) fn is_in_use(&self) -> bool {
        is_in_use(&self.path)
    }

    /// Whether it is named after a rank or a process id.
    pub(super) fn is_suffixed(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name.strip_prefix(&self.owner.program)
            .is_some_and(|suffix| {
                suffix.starts_with('-')
                    && suffix
                        .bytes()
                        .all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte))
            })
    }

    /// Whether it has findings that the report of this `ocannl-debug run` must not lack.
    pub(super) fn has_findings_for(&self, gate: Option<&str>) -> bool {
        let is_findings = |(name, path): (&str, PathBuf)| {
            name.starts_with(STEM) && path.metadata().is_ok_and(|it| it.len() > 0)
        };
        gate.is_some() && self.owner.gate.as_deref() == gate && self.files().any(is_findings)
    }

    pub(super) fn is_generation_of(&self, path: &Path) -> bool {
        self.path.with_extension("") == path
    }

    /// The listed files that are still plain files, by name and path.
    pub(super) fn files(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        self.files.iter().filter_map(|name| {
            let path = inside(&self.path, name)?;
            path.symlink_metadata()
                .ok()?
                .is_file()
                .then_some((name.as_str(), path))
        })
    }

    pub(super) fn last_write(&self) -> Duration {
        let times = self
            .files()
            .filter_map(|(_, path)| path.metadata().ok()?.modified().ok());
        let latest = times
            .max()
            .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
        latest.unwrap_or_default().max(self.started())
    }

    pub(super) fn remove(&self) {
        ocannl_debug_core::vlog!(2, "removing the files of {:?}", self.path);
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
}

/// Whether a running program holds the directory at `path`.
pub(crate) fn is_in_use(path: &Path) -> bool {
    File::open(path.join(MANIFEST))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(super) fn begin_manifest(directory: &Path, owner: &Owner) -> io::Result<File> {
    let path = directory.join(MANIFEST);
    let mut file = File::create_new(&path)?;
    append_line(&mut file, owner).inspect_err(|_| _ = fs::remove_file(path))?;
    Ok(file)
}

pub(super) fn append_line(file: &mut File, value: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(value)? + "\n";
    survive_size_limit(|| file.write_all(line.as_bytes()))
}
