//! Reads a run's findings, traces each to its call, and merges those that several runs share.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::{Event, Trace};
use crate::op::{KernelId, Names, Subject};
use crate::store::finding::{STEM, VERSION};
use crate::{Body, Finding, SiteId, ThreadId};

/// The findings of one run.
#[derive(Debug, Default)]
pub struct Findings {
    /// In the order in which they were made. Those of forked children come last.
    pub all: Vec<Finding>,
    /// The lines that could not be read, each with its place and its fault.
    pub damage: Vec<String>,
    /// Whether the run had a file of findings, as it does when any check is on.
    pub was_checked: bool,
    directory: PathBuf,
}

/// A record of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// As [`Event::id`].
    pub id: u64,
    /// As [`Event::time`].
    pub time: u64,
}

/// Where a finding first came up in its run's trace. Its records may have been dropped since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lead {
    /// The message that reports it.
    pub message: Option<Mark>,
    /// The launch or other call: the latest before that message, from its call site and of its kernel.
    pub call: Option<Mark>,
}

/// A finding that one or more runs have.
#[derive(Clone, Debug)]
pub struct Merged {
    /// As the first of them has it, with the counts and the tests of all.
    pub finding: Finding,
    /// The index of each such run, and that of the finding among the run's own.
    pub runs: Vec<(usize, usize)>,
}

/// `findings.jsonl` and then each `findings-PID.jsonl`.
pub(super) fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.filter_map(|entry| {
        let name = entry.file_name();
        let pid = match name.to_str()?.strip_prefix(STEM)?.strip_suffix(".jsonl")? {
            "" => 0,
            suffix => suffix.strip_prefix('-')?.parse::<u32>().ok()?,
        };
        // A FIFO or a device would have no end.
        Some((pid, entry.path())).filter(|it| it.1.is_file())
    }));
    files.sort();
    files.into_iter().map(|it| it.1).collect()
}

fn parse(line: &[u8]) -> Result<Finding, String> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let fault = |error: serde_json::Error| error.to_string().replace(" line 1 column", " column");
    match serde_json::from_slice::<Versioned>(line)
        .map_err(fault)?
        .version
    {
        VERSION => serde_json::from_slice(line).map_err(fault),
        other => Err(format!(
            "it has format version {other}, and this build reads version {VERSION}"
        )),
    }
}

impl Findings {
    /// Reads all that is sound in a run's `directory`.
    pub fn read(directory: &Path) -> Self {
        let mut this = Self {
            directory: directory.into(),
            ..Self::default()
        };
        for path in files(directory) {
            this.was_checked = true;
            let (bytes, path) = (std::fs::read(&path), path.display());
            let bytes =
                bytes.inspect_err(|error| this.damage.push(format!("cannot read {path}: {error}")));
            let bytes = bytes.unwrap_or_default();
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
            let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
            for (number, line) in lines.filter(|it| !it.1.trim_ascii().is_empty()) {
                match parse(line) {
                    Ok(finding) => this.all.push(finding),
                    Err(fault) => this
                        .damage
                        .push(format!("{path}:{number} is not a finding: {fault}")),
                }
            }
        }
        this
    }

    /// A lead for each finding, from one pass over the run's `trace`, or none if there is no finding.
    pub fn leads(&self, trace: &Trace) -> io::Result<Vec<Lead>> {
        let mut leads = vec![Lead::default(); self.all.len()];
        let mut awaited = FxHashMap::<String, VecDeque<usize>>::default();
        for (index, finding) in self.all.iter().enumerate() {
            awaited
                .entry(opening(&finding.to_string()).into())
                .or_default()
                .push_back(index);
        }
        let mut latest = LatestCalls::default();
        let mut cursor = trace.cursor(Default::default());
        let mut left = leads.len();
        while left > 0
            && let Some(event) = cursor.next()?
        {
            let mark = Mark {
                id: event.id,
                time: event.time,
            };
            if let Some(op) = event.op() {
                latest.insert((event.thread, event.site_id(), op.kernel()), mark);
            } else if let Body::Message { statement, .. } = &event.body
                && let Some(index) = awaited
                    .get_mut(opening(statement.text))
                    .and_then(VecDeque::pop_front)
            {
                let call = call_behind(&self.all[index], &event, &latest);
                leads[index] = Lead {
                    message: Some(mark),
                    call,
                };
                left -= 1;
            }
        }
        Ok(leads)
    }

    /// The copy in the run's directory of a finding's `file`, if that is a source which only NVRTC saw.
    pub fn saved_source(&self, file: &str) -> Option<PathBuf> {
        let (_, name) = file.rsplit_once("/sources/")?;
        Some(self.directory.join("sources").join(name)).filter(|it| it.is_file())
    }

    /// What is the same for one bug in any run. Buffers' numbers and sizes differ between ranks, and
    /// each rank has its own copy of a generated source.
    fn identity(&self, finding: &Finding) -> String {
        let saved = finding
            .file
            .as_deref()
            .and_then(|file| self.saved_source(file));
        let place = match saved {
            Some(path) => Some(format!(
                "{:?}",
                (path.file_name(), finding.line, &finding.source)
            )),
            None => finding.place(),
        };
        let wording = finding
            .message
            .replace(|it: char| it.is_ascii_digit() || it == '.', "");
        // A leak's size may differ by its unit too.
        let wording = Some(wording).filter(|_| finding.check != "leaks" || place.is_none());
        format!(
            "{:?}",
            (
                finding.check,
                finding.severity,
                &finding.kernel,
                place,
                wording
            )
        )
    }
}

/// The latest call of each thread, call site and kernel.
type LatestCalls = FxHashMap<(ThreadId, Option<SiteId>, Option<KernelId>), Mark>;

/// A finding's text up to its notes, which can grow after it is reported.
fn opening(text: &str) -> &str {
    text.split("\n  = ").next().unwrap_or(text)
}

fn call_behind(finding: &Finding, message: &Event<'_>, latest: &LatestCalls) -> Option<Mark> {
    let catalog = message.catalog;
    let candidates = latest
        .iter()
        .filter_map(|(&(thread, site, kernel), &mark)| {
            let place = catalog.site(site).map(|it| it.place(true).to_string());
            let has_site = place.is_some() && place == finding.call_site;
            let kernel = kernel.and_then(|it| catalog.name(Subject::Kernel(it)));
            let has_kernel = kernel.is_some() && kernel == finding.kernel.as_deref();
            let fit = (has_site, has_kernel, thread == message.thread, mark.id);
            (has_site || has_kernel).then_some((fit, mark))
        });
    candidates.max_by_key(|it| it.0).map(|it| it.1)
}

impl Merged {
    /// Merges the findings of `runs`. Errors come first. What one run tells apart stays apart.
    pub fn all(runs: impl IntoIterator<Item = Findings>) -> Vec<Self> {
        let mut merged = Vec::<Self>::new();
        let mut places = FxHashMap::default();
        for (run, findings) in runs.into_iter().enumerate() {
            let mut repeats = FxHashMap::<String, usize>::default();
            for (index, finding) in findings.all.iter().enumerate() {
                let identity = findings.identity(finding);
                let repeat = repeats.entry(identity.clone()).or_default();
                *repeat += 1;
                let place = *places.entry((identity, *repeat)).or_insert(merged.len());
                match merged.get_mut(place) {
                    Some(known) => known.add(finding),
                    None => merged.push(Self {
                        finding: finding.clone(),
                        runs: Vec::new(),
                    }),
                }
                merged[place].runs.push((run, index));
            }
        }
        merged.sort_by_key(|it| std::cmp::Reverse(it.finding.severity));
        merged
    }

    fn add(&mut self, other: &Finding) {
        let own = &mut self.finding;
        own.count = own.count.saturating_add(other.count);
        for test in &other.tests {
            if !own.tests.contains(test) {
                own.tests.push(test.clone());
            }
        }
    }
}
