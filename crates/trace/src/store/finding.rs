//! A line of `findings.jsonl`, which the checks write and the formats read.

use std::collections::BTreeSet;
use std::fmt;

use ocannl_debug_core::glob::KernelName;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, Serialize};

/// The version of the objects in `findings.jsonl`.
pub const VERSION: u32 = 1;
/// The name of that file, before its extension. A forked child's has `-PID` after it.
pub const STEM: &str = "findings";

/// An alias, because serde would try to borrow a field declared as `&'static str` from the input.
type CheckName = &'static str;

/// Something that a check found, at one place.
///
/// It is displayed as on the console, and serialized as in `findings.jsonl`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    version: u32,
    /// The check's name, such as `bounds`; or `assert` or `trap`, for a kernel that stopped itself.
    #[serde(deserialize_with = "check_name")]
    pub check: CheckName,
    /// Whether it fails a run.
    pub severity: Severity,
    /// What happened, in one line.
    pub message: String,
    /// How often: once for each thread's access, or for each driver call.
    pub count: u64,
    /// The kernel's name in its source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The kernel's source file, if its module has line information.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The line in that file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// The line in the module's PTX.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ptx_line: Option<u32>,
    /// The text of the source line, or else of the PTX line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Where the program made the driver call, such as `src/main.rs:27`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_site: Option<String>,
    /// The details of its first occurrence.
    pub notes: Vec<String>,
    /// The scopes and NVTX ranges that the call was made in, outermost first, as `step > forward`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The first tests that it was made in, under pytest, nextest or `cargo test`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<String>,
    /// In `findings.jsonl`, whether the program had taken every occurrence when it exited.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub taken: bool,
}

/// How grave a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// It may be meant. `ocannl-debug run` exits as the program did.
    Warning,
    /// It is a bug. `ocannl-debug run` exits with `error_exitcode`.
    Error,
}

impl Finding {
    /// How many tests it names.
    #[doc(hidden)]
    pub const MOST_TESTS: usize = 100;

    /// An error that has happened once, and has no place yet.
    #[doc(hidden)]
    pub fn new(check: &'static str, message: String) -> Self {
        Self {
            version: VERSION,
            check,
            severity: Severity::Error,
            message,
            count: 1,
            kernel: None,
            file: None,
            line: None,
            ptx_line: None,
            source: None,
            call_site: None,
            notes: Vec::new(),
            scope: None,
            tests: Vec::new(),
            taken: false,
        }
    }

    /// Reads back what it is displayed as. That has no count, and the kernel and the call site only
    /// where its words name them.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split("\n  = ");
        let mut opening = parts.next()?.lines();
        let (severity, rest) = opening.next()?.split_once('[')?;
        let (check, message) = rest.split_once("]: ")?;
        let place = opening.next().and_then(|it| it.strip_prefix(" --> "));
        let ptx_line = place.and_then(|it| it.strip_prefix("PTX line ")?.parse::<u32>().ok());
        let (file, line) = (place.and_then(|it| it.rsplit_once(':')))
            .and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)))
            .unzip();
        let notes = Vec::from_iter(parts);
        let launched = notes.iter().find_map(|it| it.strip_prefix("launched at "));
        let object = serde_json::json!({
            "version": VERSION, "check": check, "severity": severity, "message": message, "count": 1,
            "kernel": message.split_once("kernel `").and_then(|it| it.1.split('`').next()),
            "file": file, "line": line, "ptx_line": ptx_line,
            "source": opening.next().and_then(|it| it.strip_prefix("  | ")),
            "call_site": launched.and_then(|it| it.split(" on ").next()).or(place),
            "notes": notes,
        });
        serde_json::from_value(object).ok()
    }

    /// Its first line, such as ``error[bounds]: kernel `saxpy` wrote past the end of buf#2``.
    #[doc(hidden)]
    pub fn headline(&self) -> String {
        format!("{}[{}]: {}", self.severity, self.check, self.message)
    }

    /// `text` as the console shows it, with a long kernel's name shortened.
    #[doc(hidden)]
    pub fn shortened(&self, text: &str) -> String {
        match self.kernel.as_deref() {
            Some(name) => text.replace(name, &KernelName::from(name).short()),
            None => text.into(),
        }
    }

    /// The finding in one line, such as `bounds at k.cu:3: …`.
    #[doc(hidden)]
    pub fn in_brief(&self) -> String {
        let place = self.place().map(|it| format!(" at {it}"));
        let message = self.shortened(&self.message);
        format!("{}{}: {message}", self.check, place.unwrap_or_default())
    }

    /// The line of the kernel, or else of the program.
    #[doc(hidden)]
    pub fn place(&self) -> Option<String> {
        match (&self.file, self.line, self.ptx_line) {
            (Some(file), Some(line), _) => Some(format!("{file}:{line}")),
            (_, _, Some(line)) => Some(format!("PTX line {line}")),
            _ => self.call_site.clone(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        if let Some(place) = self.place() {
            write!(f, "\n --> {place}")?;
        }
        if let Some(source) = &self.source {
            write!(f, "\n  | {source}")?;
        }
        let test = self.tests.first().map(|it| format!("in the test {it}"));
        let mut notes = self.notes.iter().chain(&test);
        notes.try_for_each(|note| write!(f, "\n  = {note}"))
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// Keeps one copy of each name for good. A later build may have checks that this one does not know.
fn check_name<'de, D: Deserializer<'de>>(input: D) -> Result<CheckName, D::Error> {
    static NAMES: Mutex<BTreeSet<CheckName>> = Mutex::new(BTreeSet::new());
    let (name, mut names) = (String::deserialize(input)?, NAMES.lock());
    let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    Ok(name)
}
