//! How `ocannl-debug run` learns what the checks found, in however many processes.
//!
//! The command makes a directory, and names it in a variable. Each checked process keeps one file
//! there, whose length is its number of errors. That is current at every moment, so it survives a
//! kill. A file of the same name in a directory beside it says in which tests it has made its findings.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use ocannl_debug_core::logging::Escaped;

use super::Finding;

/// The variable that names the directory.
pub const VARIABLE: &str = ocannl_debug_trace::GATE_VARIABLE;

/// The name of the directory beside it.
pub const TESTS: &str = "tests";
/// How many of a process's findings, and of the lines of all processes, are listed by test.
pub const MOST_BY_TEST: usize = 100;

/// One process's files.
pub(super) struct Verdict {
    errors: KeptFile,
    tests: PathBuf,
    /// What that second file holds.
    written: String,
}

impl Verdict {
    /// There is none outside `run`, or after it has ended.
    pub fn create() -> Option<Self> {
        let directory = PathBuf::from(std::env::var_os(VARIABLE)?);
        // A process keeps its number through `exec`, and numbers are reused.
        let create = |copy| {
            let name = format!("{}-{copy}", std::process::id());
            let path = directory.join(&name);
            Ok(Self {
                errors: KeptFile::new(File::create_new(&path)?, path)?,
                tests: directory.with_file_name(TESTS).join(name),
                written: String::new(),
            })
        };
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        (0..)
            .map(create)
            .find(|made| !made.as_ref().is_err_and(is_taken))?
            .ok()
    }

    pub fn set<'a>(&mut self, errors: usize, findings: impl Iterator<Item = &'a Finding>) {
        let _ = survive_size_limit(|| self.errors.get()?.set_len(errors as u64));
        let lines = findings.flat_map(|finding| {
            finding.tests.iter().map(move |test| {
                let line = format!("in {test}: {}", finding.in_brief());
                format!("{}\n", Escaped(&line))
            })
        });
        let text: String = lines.collect();
        if text != self.written {
            let _ = survive_size_limit(|| std::fs::write(&self.tests, &text));
            self.written = text;
        }
    }
}

/// A line for each finding of each test, in the order of the tests' names.
pub fn by_test(directory: &Path) -> BTreeSet<String> {
    let files = directory
        .with_file_name(TESTS)
        .read_dir()
        .into_iter()
        .flatten();
    let texts = files.flat_map(|entry| std::fs::read_to_string(entry?.path()));
    let texts = Vec::from_iter(texts);
    texts
        .iter()
        .flat_map(|it| it.lines())
        .map(Into::into)
        .collect()
}

/// The number of errors in each process that was checked.
pub fn collect(directory: &Path) -> io::Result<Vec<u64>> {
    directory
        .read_dir()?
        .map(|entry| Ok(entry?.metadata()?.len()))
        .collect()
}
