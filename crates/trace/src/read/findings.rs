//! Reads a run's findings, traces each to its call, and merges those that several runs share.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Event, Mark, Trace};
use crate::op::KernelId;
use crate::store::finding::{STEM, VERSION};
use crate::words::counted;
use crate::{Body, Finding, Job, SiteId, ThreadId};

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

/// Where a finding first came up in its run's trace. Its records may have been dropped since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lead {
    /// The message that reports it.
    pub message: Option<Mark>,
    /// The latest call before that message that has the finding's call site and kernel. For a leak,
    /// or for work that waited in a queue, an earlier call from that site may be the one at fault.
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
        let mut latest = LatestCalls::new(&self.all);
        let mut cursor = trace.cursor(Default::default());
        let mut left = leads.len();
        while left > 0
            && let Some(event) = cursor.next()?
        {
            let mark = event.mark();
            if let Some(op) = event.op() {
                latest.note(&event, op.kernel(), mark);
            } else if let Body::Message { statement, .. } = &event.body
                && let Some(index) = awaited
                    .get_mut(opening(statement.text))
                    .and_then(VecDeque::pop_front)
            {
                let call = latest.behind(&self.all[index], event.thread);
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
        Self::saved_in(&self.directory, file)
    }

    pub(crate) fn saved_in(directory: &Path, file: &str) -> Option<PathBuf> {
        let (_, name) = file.rsplit_once("/sources/")?;
        Some(directory.join("sources").join(name)).filter(|it| it.is_file())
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
        let wording = wording(finding);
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

/// A finding's message without its numbers. A leak's message has only sizes and counts, so it is empty.
pub(crate) fn wording(finding: &Finding) -> String {
    match finding.check {
        "leaks" => String::new(),
        _ => finding
            .message
            .replace(|it: char| it.is_ascii_digit() || it == '.', ""),
    }
}

/// A finding's text up to its notes, which can grow after it is reported.
pub(crate) fn opening(text: &str) -> &str {
    text.split("\n  = ").next().unwrap_or(text)
}

/// A call site and a kernel, as findings name them. `None` stands for any.
type Origin<'a> = (Option<&'a str>, Option<&'a str>);

/// The latest calls from the sites and of the kernels that some findings name.
#[derive(Default)]
struct LatestCalls<'a> {
    named: FxHashSet<&'a str>,
    origins: FxHashMap<(Option<SiteId>, Option<KernelId>), Origin<'a>>,
    marks: FxHashMap<(Origin<'a>, Option<ThreadId>), Mark>,
}

impl<'a> LatestCalls<'a> {
    fn new(findings: &'a [Finding]) -> Self {
        let named = findings.iter().flat_map(|it| [&it.call_site, &it.kernel]);
        Self {
            named: named.flat_map(Option::as_deref).collect(),
            ..Self::default()
        }
    }

    /// What a call is filed under, with the closest fit first.
    fn keys(
        (site, kernel): Origin<'a>,
        thread: ThreadId,
    ) -> impl Iterator<Item = (Origin<'a>, Option<ThreadId>)> {
        let origins = [(site, kernel), (site, None), (None, kernel)].into_iter();
        let origins = origins.filter(|&origin| origin != (None, None));
        origins.flat_map(move |origin| [(origin, Some(thread)), (origin, None)])
    }

    fn note(&mut self, call: &Event<'_>, kernel: Option<KernelId>, mark: Mark) {
        let origin = self
            .origins
            .entry((call.site_id(), kernel))
            .or_insert_with(|| {
                let site = call.site().map(|it| it.place(true).to_string());
                let named = |name: Option<&str>| self.named.get(name?).copied();
                (named(site.as_deref()), named(call.kernel()))
            });
        self.marks
            .extend(Self::keys(*origin, call.thread).map(|key| (key, mark)));
    }

    fn behind(&self, finding: &'a Finding, thread: ThreadId) -> Option<Mark> {
        let origin = (finding.call_site.as_deref(), finding.kernel.as_deref());
        Self::keys(origin, thread).find_map(|key| self.marks.get(&key).copied())
    }
}

impl Merged {
    /// Merges the findings of `runs`. Errors come first. What one run tells apart stays apart.
    pub fn all(runs: impl IntoIterator<Item = impl Borrow<Findings>>) -> Vec<Self> {
        let mut merged = Vec::<Self>::new();
        let mut places = FxHashMap::default();
        for (run, findings) in runs.into_iter().enumerate() {
            let findings = findings.borrow();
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

    /// The finding as the console shows it, followed by how often and in which runs of `job` it happened.
    pub fn describe(&self, job: &Job) -> String {
        let mut text = self.finding.to_string();
        text.extend(
            self.finding
                .tests
                .iter()
                .skip(1)
                .map(|it| format!("\n  = in the test {it}")),
        );
        text += &format!("\n  = found {}", counted(self.finding.count, "time"));
        if job.members().nth(1).is_some() {
            text += &format!(", in {}", job.name_all(self.runs.iter().map(|it| it.0)));
        }
        text
    }

    fn add(&mut self, other: &Finding) {
        let own = &mut self.finding;
        own.taken &= other.taken;
        own.count = own.count.saturating_add(other.count);
        for test in &other.tests {
            if own.tests.len() < Finding::MOST_TESTS && !own.tests.contains(test) {
                own.tests.push(test.clone());
            }
        }
    }
}
