//! The values of the logging settings, parsed. Each keeps the syntax of the system it comes from.

mod log_filter;
mod verbosity;
mod vlog;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

pub use log_filter::LogFilter;
pub(super) use log_filter::covers;
pub use verbosity::Verbosity;
pub use vlog::VlogSpec;
pub(super) use vlog::normalize;

/// What is wrong with a setting's text, and where in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecError {
    message: String,
    span: Range<usize>,
}

impl SpecError {
    /// An error about `part`, which is a slice of `text`.
    fn new(message: impl Into<String>, text: &str, part: &str) -> Self {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        Self {
            message: message.into(),
            span: start..start + part.len(),
        }
    }

    pub(super) fn expected(allowed: &str, text: &str, part: &str) -> Self {
        let message = match part {
            "" => format!("expected {allowed}"),
            _ => format!("expected {allowed}; found `{}`", part.escape_debug()),
        };
        Self::new(message, text, part)
    }

    /// The byte offset of the offending character.
    pub fn offset(&self) -> usize {
        self.span.start
    }

    /// The bytes at fault. The range is empty where something is missing.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SpecError {}

/// The value of `log_detail`: how function names and paths are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    /// Generic arguments are folded, and paths start at their package.
    #[default]
    Short,
    /// Everything that the compiler gives.
    Long,
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Short => "short",
            Self::Long => "long",
        })
    }
}

impl FromStr for Detail {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "short" => Ok(Self::Short),
            "long" => Ok(Self::Long),
            _ => Err(SpecError::expected("short or long", text, text.trim())),
        }
    }
}

/// The entries of a comma list, trimmed, without the empty ones.
fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
}

/// The two sides of `name=value`, trimmed.
fn split_entry(entry: &str) -> Option<(&str, &str)> {
    let (name, value) = entry.split_once('=')?;
    Some((name.trim(), value.trim()))
}

fn write_list(f: &mut fmt::Formatter<'_>, entries: impl Iterator<Item = String>) -> fmt::Result {
    f.write_str(&entries.collect::<Vec<_>>().join(","))
}
