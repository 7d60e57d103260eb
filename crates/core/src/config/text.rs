//! A config file as text: read within limits, decoded, and indexed by line for diagnostics.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::diagnostic::{Diagnostic, Excerpt};
use super::limits::{ENTRIES, FILE_BYTES, VALUE_BYTES};
use super::names::Name;
use super::origin::Origin;
use super::raw::RawSetting;

/// A file's text, with `\n` for every line end.
pub(super) struct Text {
    path: Arc<Path>,
    pub content: String,
    line_starts: Vec<usize>,
}

impl Text {
    /// `known` is what the search has already learned about the path, without following a link.
    pub fn read(path: &Path, known: Option<Metadata>) -> io::Result<Self> {
        let refuse = |reason| Err(io::Error::new(ErrorKind::InvalidData, reason));
        // Opening a FIFO would wait for a writer.
        let known = known.filter(|metadata| !metadata.is_symlink());
        let metadata = known.map_or_else(|| fs::metadata(path), Ok)?;
        if metadata.is_dir() {
            return refuse("it is a directory");
        } else if !metadata.is_file() {
            return refuse("it is a FIFO, socket or device, not a regular file");
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(FILE_BYTES) as usize + 1);
        fs::File::open(path)?
            .take(FILE_BYTES + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() as u64 > FILE_BYTES {
            return refuse("it is larger than the limit of 1 MiB");
        }
        let (content, ..) = encoding_rs::UTF_8.decode(&bytes);
        if content.contains('\0') {
            return refuse("it is not text in UTF-8, or in UTF-16 with a byte order mark");
        }
        let content = if content.contains('\r') {
            content.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            content.into_owned()
        };
        if let Some(index) = content.lines().position(|line| line.len() > VALUE_BYTES) {
            let reason = format!("line {} is longer than the limit of 16 KiB", index + 1);
            return Err(io::Error::new(ErrorKind::InvalidData, reason));
        }
        let later_starts = content.match_indices('\n').map(|(end, _)| end + 1);
        let line_starts = [0].into_iter().chain(later_starts).collect();
        Ok(Self {
            path: path.into(),
            content,
            line_starts,
        })
    }

    /// The number of the line that holds `offset`, and where that line lies.
    pub fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let number = self.line_starts.partition_point(|&start| start <= offset);
        let end = self
            .line_starts
            .get(number)
            .map_or(self.content.len(), |next| next - 1);
        (number, self.line_starts[number - 1]..end)
    }

    /// Points at `span`, or at as much of it as is on its first line.
    pub fn excerpt(&self, span: Range<usize>, profile: Option<&str>) -> Excerpt {
        let (number, line) = self.line_at(span.start);
        let profile = profile.map(str::to_owned);
        Excerpt {
            origin: Origin::File {
                path: self.path.clone(),
                line: number,
                profile,
            },
            span: span.start - line.start..span.end.min(line.end) - line.start,
            line: self.content[line].to_owned(),
            label: None,
        }
    }

    /// The error of a file that has more than [`ENTRIES`] of them.
    pub fn too_many_entries(&self) -> Diagnostic {
        let path = self.path.display();
        Diagnostic::error(format!(
            "{path} has more entries than the limit of {ENTRIES}"
        ))
    }

    /// An entry whose name and value were found at these spans.
    pub fn entry(
        &self,
        name: Name,
        value: &str,
        spans: [Range<usize>; 2],
        profile: Option<&str>,
    ) -> RawSetting {
        let [name_span, value_span] = spans;
        let (_, line) = self.line_at(name_span.start);
        let within = |offset: usize| offset.clamp(line.start, line.end) - line.start;
        let excerpt = self.excerpt(name_span, profile);
        RawSetting {
            name,
            kernels: None,
            value: value.into(),
            typed: None,
            origin: excerpt.origin,
            line: excerpt.line,
            name_span: excerpt.span,
            value_span: within(value_span.start)..within(value_span.end),
        }
    }
}
