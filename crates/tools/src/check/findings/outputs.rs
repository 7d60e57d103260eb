//! Where findings are written. `findings.jsonl` gets a line at each new finding, so that a killed run keeps
//! it, and the counts are brought up to date at exit.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;

use ocannl_debug_core::guest::{KeptFile, survive_size_limit};
use ocannl_debug_core::logging;
use ocannl_debug_layer::source;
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
        self.attempt(|mut file| {
            let text = findings.map(line).collect::<io::Result<Vec<_>>>()?.concat();
            file.rewind()?;
            file.write_all(&text)?;
            file.set_len(text.len() as u64)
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

/// If `file` is a source that NVRTC got in memory, saves it in the run's directory. If it had no
/// name of its own, points there.
pub fn save_generated(directory: &RunDir, finding: &mut Finding) {
    // Two sources from a cache may have one name, so the line that is quoted has to be this one's.
    let has_line = |text: &Arc<str>| {
        let line = text
            .lines()
            .nth(finding.line.unwrap_or(1).saturating_sub(1) as usize);
        (finding.source.as_deref()).is_none_or(|quoted| line.map(str::trim_end) == Some(quoted))
    };
    let Some(file) = &mut finding.file else {
        return;
    };
    let name = format!("sources/{}", file.rsplit('/').next().unwrap_or(file));
    let path = directory.path().join(&name);
    let save =
        |text: &str| survive_size_limit(|| directory.create(&name)?.write_all(text.as_bytes()));
    let Some(text) = source::named_by_us(file).filter(has_line) else {
        // This copy only lets the HTML page show more lines, so it displaces none, and may fail.
        if let Some(text) = source::given_as(file, has_line).filter(|_| !path.exists()) {
            _ = save(&text);
        }
        return;
    };
    if (path.metadata()).is_ok_and(|saved| saved.len() == text.len() as u64) || save(&text).is_ok()
    {
        let relative = std::env::current_dir()
            .ok()
            .and_then(|here| path.strip_prefix(here).ok());
        *file = relative.unwrap_or(&path).display().to_string();
    }
}

/// `text` for the console, with the paths that lie in the working directory relative to it, as a call site's are.
pub fn from_here(text: &str) -> String {
    let Ok(here) = std::env::current_dir() else {
        return text.into();
    };
    let prefix = format!(" {}/", here.display());
    let shorten = |line: &str| match line.starts_with("  |") {
        true => line.to_owned(),
        false => line.replace(&prefix, " "),
    };
    text.split_inclusive('\n').map(shorten).collect()
}

fn line(finding: &Finding) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(finding)?;
    line.push(b'\n');
    Ok(line)
}

fn complain(error: &io::Error) {
    logging::warn(format_args!("cannot write {NAME}: {error}"));
}
