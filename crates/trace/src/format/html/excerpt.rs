//! The lines of a kernel's source around a finding.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::tables::cut;
use crate::store::catalog::Site;
use crate::{Findings, RunInfo, Style};

/// How many lines are shown before the finding's, and after it.
const AROUND: usize = 4;
/// A larger file is taken for something other than a kernel's source.
const LARGEST: u64 = 16 << 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    place: String,
    url: Option<String>,
    /// The number of the finding's line, and that of the first of `lines`.
    line: usize,
    first: usize,
    lines: Vec<String>,
    /// Whether the file is gone or has changed, so that there is only the line that the finding quotes.
    is_lost: bool,
}

impl Excerpt {
    /// There is none for a finding that quotes no line of a source file.
    pub fn of(
        findings: &Findings,
        index: usize,
        run: Option<&RunInfo>,
        style: &Style,
    ) -> Option<Self> {
        let finding = &findings.all[index];
        let (file, quoted) = (finding.file.as_ref()?, finding.source.as_ref()?);
        let (number, nowhere) = (finding.line.filter(|&it| it > 0)?, RunInfo::default());
        let (line, run) = (number as usize, run.unwrap_or(&nowhere));
        let first = line.saturating_sub(AROUND).max(1);
        // A relative path is from where the compiler ran, which is at or above the working directory.
        let starts = Path::new(&run.directory).ancestors();
        // The run may have a copy of a source that NVRTC got in memory.
        let saved = findings.saved_source(&format!("/sources/{}", file.rsplit('/').next()?));
        let mut paths = starts.map(|it| it.join(file)).chain(saved);
        let found = paths.find_map(|path| {
            let lines = read_lines(&path, first, line + AROUND)?;
            (lines.get(line - first) == Some(quoted)).then_some((path, lines))
        });
        let link = |path: &PathBuf| {
            let site = Site {
                function: String::new(),
                target: String::new(),
                file: String::new(),
                path: std::path::absolute(path).ok()?.to_string_lossy().into(),
                line: number,
                stack: Vec::new(),
            };
            style.link(&site, run)
        };
        let (url, is_lost) = (found.as_ref().and_then(|it| link(&it.0)), found.is_none());
        let (first, lines) = found.map_or((line, vec![quoted.clone()]), |it| (first, it.1));
        Some(Self {
            place: format!("{file}:{line}"),
            url,
            line,
            first,
            lines: lines.iter().map(|it| cut(it)).collect(),
            is_lost,
        })
    }
}

fn read_lines(path: &Path, first: usize, last: usize) -> Option<Vec<String>> {
    let about = path.metadata().ok()?;
    let bytes = (about.is_file() && about.len() <= LARGEST).then(|| std::fs::read(path))?;
    let text = String::from_utf8_lossy(bytes.as_ref().ok()?);
    let lines = text.trim_start_matches('\u{feff}').lines().take(last);
    Some(
        lines
            .skip(first - 1)
            .map(|it| it.trim_end().into())
            .collect(),
    )
}
