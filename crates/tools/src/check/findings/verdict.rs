//! How `ocannl-debug run` learns what the checks found, in however many processes.
//!
//! The command makes a directory, and names it in a variable. Each checked process keeps one file
//! there, whose length is its number of errors. That is current at every moment, so it survives a
//! kill. A file of the same name in a directory beside it lists the findings that a test runner
//! may have hidden: the errors of a named test, and all of a process whose stderr is not the command's.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_trace::RunInfo;

use super::{Finding, Severity};

/// The variable that names the directory.
pub const VARIABLE: &str = ocannl_debug_trace::GATE_VARIABLE;

/// The name of the directory beside it.
pub const TESTS: &str = "tests";
/// The name of a link beside it, to the command's own stderr.
pub const STDERR: &str = "stderr";
/// How many of a process's findings, and of the lines of all processes, are listed by test.
pub const MOST_BY_TEST: usize = 100;

/// One process's files.
pub(super) struct Verdict {
    errors: KeptFile,
    tests: PathBuf,
    /// What that second file holds, once it exists.
    written: Option<String>,
    /// The program's name, if what it prints may never be seen.
    unheard: Option<String>,
}

impl Verdict {
    /// There is none outside `run`, or after it has ended.
    pub fn create() -> Option<Self> {
        let directory = PathBuf::from(std::env::var_os(VARIABLE)?);
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_heard =
            identity(&directory.with_file_name(STDERR)) == identity("/proc/self/fd/2".as_ref());
        let unheard = (!is_heard).then(|| RunInfo::current().program);
        // A process keeps its number through `exec`, and numbers are reused.
        let create = |copy| {
            let name = format!("{}-{copy}", std::process::id());
            let path = directory.join(&name);
            Ok(Self {
                errors: KeptFile::new(File::create_new(&path)?, path)?,
                tests: directory.with_file_name(TESTS).join(name),
                written: None,
                unheard: unheard.clone(),
            })
        };
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        let mut made = (0..).map(create);
        let mut made = made
            .find(|made| !made.as_ref().is_err_and(is_taken))?
            .ok()?;
        made.set(0, std::iter::empty());
        Some(made)
    }

    pub fn set<'a>(&mut self, errors: usize, findings: impl Iterator<Item = &'a Finding>) {
        let _ = survive_size_limit(|| self.errors.get()?.set_len(errors as u64));
        let lines = findings.flat_map(|finding| {
            let is_error = finding.severity == Severity::Error;
            let names = match &finding.tests[..] {
                tests @ [_, ..] if is_error || self.unheard.is_some() => tests,
                _ => self.unheard.as_slice(),
            };
            // The word also sorts the warnings last, so that they crowd no error out.
            let label = if is_error { "" } else { "warning " };
            names.iter().map(move |name| {
                let line = format!("{label}in {name}: {}", finding.in_brief());
                format!("{}\n", Escaped(&line))
            })
        });
        let text: String = lines.collect();
        let is_new = match &self.written {
            Some(written) => *written != text,
            None => self.unheard.is_some() || !text.is_empty(),
        };
        if is_new {
            let _ = survive_size_limit(|| std::fs::write(&self.tests, &text));
            self.written = Some(text);
        }
    }
}

/// A line for each finding that a runner may have hidden: the errors first, by the name of the test or program.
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

/// Whether a runner may have hidden what some process printed.
pub fn may_be_hidden(directory: &Path) -> bool {
    let files = directory.with_file_name(TESTS).read_dir();
    files.is_ok_and(|mut files| files.next().is_some())
}

/// The number of errors in each process that was checked.
pub fn collect(directory: &Path) -> io::Result<Vec<u64>> {
    directory
        .read_dir()?
        .map(|entry| Ok(entry?.metadata()?.len()))
        .collect()
}
