//! How `ocannl-debug run` learns what the checks found, in however many processes.
//!
//! The command makes a directory, and names it in a variable. Each checked process keeps one file
//! there, whose length is its number of errors. That is current at every moment, so it survives a
//! kill.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};

/// The variable that names the directory.
pub const VARIABLE: &str = "OCANNL_TOOL_VERDICTS_V1";

/// One process's file.
pub(super) struct Verdict(KeptFile);

impl Verdict {
    /// There is none outside `run`, or after it has ended.
    pub fn create() -> Option<Self> {
        let directory = PathBuf::from(std::env::var_os(VARIABLE)?);
        // A process keeps its number through `exec`, and numbers are reused.
        let create = |copy| {
            let path = directory.join(format!("{}-{copy}", std::process::id()));
            KeptFile::new(File::create_new(&path)?, path)
        };
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        (0..)
            .map(create)
            .find(|made| !made.as_ref().is_err_and(is_taken))?
            .ok()
            .map(Self)
    }

    pub fn set(&mut self, errors: usize) {
        let _ = survive_size_limit(|| self.0.get()?.set_len(errors as u64));
    }
}

/// The number of errors in each process that was checked.
pub fn collect(directory: &Path) -> io::Result<Vec<u64>> {
    directory
        .read_dir()?
        .map(|entry| Ok(entry?.metadata()?.len()))
        .collect()
}
