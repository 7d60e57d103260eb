//! `findings.jsonl`: a line is added at each new finding, so that a killed run keeps it, and the
//! counts are brought up to date at exit.

use std::fs::File;
use std::io::{self, Seek, Write};

use ocannl_debug_core::guest::survive_size_limit;
use ocannl_debug_core::logging;
use ocannl_debug_trace::RunDir;

use super::Finding;

const NAME: &str = "findings.jsonl";

/// Gives up, with one warning, when the file cannot be written.
#[derive(Default)]
pub struct FindingsFile(Option<File>);

impl FindingsFile {
    pub fn create(directory: &RunDir) -> Self {
        Self(directory.create(NAME).inspect_err(complain).ok())
    }

    pub fn append(&mut self, finding: &Finding) {
        self.attempt(|file| file.write_all(&line(finding)?));
    }

    pub fn rewrite<'a>(&mut self, findings: impl Iterator<Item = &'a Finding>) {
        // Counts only grow, so the new text covers the old.
        self.attempt(|file| {
            let text = findings.map(line).collect::<io::Result<Vec<_>>>()?.concat();
            file.rewind()?;
            file.write_all(&text)
        });
    }

    fn attempt(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) {
        if let Some(Err(error)) = survive_size_limit(|| self.0.as_mut().map(write)) {
            self.0 = None;
            complain(&error);
        }
    }
}

fn line(finding: &Finding) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(finding)?;
    line.push(b'\n');
    Ok(line)
}

fn complain(error: &io::Error) {
    logging::warn(format_args!("cannot write {NAME}: {error}"));
}
