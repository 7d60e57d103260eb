//! `findings.jsonl`: a line is added at each new finding, so that a killed run keeps it, and the
//! counts are brought up to date at exit.

use std::fs::File;
use std::io::{self, Seek, Write};

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use ocannl_debug_core::logging;
use ocannl_debug_trace::RunDir;

use super::Finding;

pub const NAME: &str = "findings.jsonl";

/// Gives up, with one warning, when the file cannot be written.
#[derive(Default)]
pub struct FindingsFile(Option<KeptFile>);

impl FindingsFile {
    pub fn create(directory: &RunDir, name: &str) -> Self {
        Self(directory.keep(name).inspect_err(complain).ok())
    }

    pub fn append(&mut self, finding: &Finding) {
        self.attempt(|mut file| file.write_all(&line(finding)?));
    }

    pub fn rewrite<'a>(&mut self, findings: impl Iterator<Item = &'a Finding>) {
        // Counts only grow, so the new text covers the old.
        self.attempt(|mut file| {
            let text = findings.map(line).collect::<io::Result<Vec<_>>>()?.concat();
            file.rewind()?;
            file.write_all(&text)
        });
    }

    fn attempt(&mut self, write: impl FnOnce(&File) -> io::Result<()>) {
        if let Some(Err(error)) = survive_size_limit(|| self.0.as_mut().map(|it| write(it.get()?)))
        {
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
