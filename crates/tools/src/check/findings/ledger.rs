//! This process's findings, one for each place, and what could not be checked.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::ThreadId;

use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_core::guest::Process;
use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_trace::RunDir;
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::outputs::{self, FindingsFile};
use super::suppress;
use super::verdict::Verdict;
use super::{Draft, Finding, Severity, summary};
use crate::debugger;

#[derive(Default)]
pub(super) struct Ledger {
    pub checks: Vec<Check>,
    /// Those that are on only for some kernels.
    pub for_some: Vec<Check>,
    pub entries: Vec<Occurrences>,
    pub suppressed: u64,
    /// The launches that no check was on for.
    pub left_out: u64,
    /// How often each thing went unchecked, by what and why.
    pub unchecked: BTreeMap<(String, String), u64>,
    /// What the summary says that is no finding.
    pub remarks: Vec<String>,
    places: FxHashMap<Place, usize>,
    file: FindingsFile,
    verdict: Option<Verdict>,
    is_finished: bool,
    /// How many places have an error that nobody has taken.
    standing_errors: usize,
    /// How many warnings and how many errors there have been.
    shown: [usize; 2],
    /// The process that these findings are of, and the directory for their files.
    opened: Option<(Process, Option<&'static RunDir>)>,
}

/// How many warnings the console shows, and how many errors.
const SHOWN: usize = 100;

/// The check, the kind of finding, its severity, the kernel and the line.
type Place = (
    &'static str,
    String,
    Severity,
    Option<String>,
    Option<String>,
);

pub(super) struct Occurrences {
    /// The first occurrence, with the count of all.
    pub finding: Finding,
    /// The same for each thread, since it last took its findings.
    pub untaken: FxHashMap<ThreadId, Finding>,
}

static LAUNCHES: AtomicU64 = AtomicU64::new(0);

fn ledger() -> MutexGuard<'static, Ledger> {
    static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);
    let mut ledger = LEDGER.lock();
    if let Some((process, directory)) = ledger.opened
        && !process.is_current()
    {
        // A child that was forked before `cuInit` has findings of its own.
        *ledger = Ledger {
            checks: ledger.checks.clone(),
            for_some: ledger.for_some.clone(),
            ..Ledger::default()
        };
        ledger.create_files(directory, &format!("findings-{}.jsonl", std::process::id()));
    }
    ledger
}

/// Starts collecting findings. With checks, `findings.jsonl` goes into `directory`, even if it stays empty.
pub fn open(settings: &Settings, directory: Option<&'static RunDir>) {
    let mut ledger = ledger();
    let mut asked = settings.checks.clone();
    settings
        .by_table()
        .for_each(|own| asked.extend(&own.checks));
    ledger.checks = Check::among(&asked).collect();
    let is_off_for_some = |check: &Check| settings.anywhere(|it| !check.is_in(&it.checks));
    ledger.for_some = Check::among(&asked).filter(is_off_for_some).collect();
    ledger.create_files(directory, outputs::NAME);
}

pub(super) fn enter(draft: Draft) {
    let (settings, mut ledger) = (draft.settings(), ledger());
    if suppress::hides(&settings, &draft) {
        ledger.suppressed += draft.finding.count;
        return;
    }
    let Draft {
        mut finding,
        kind,
        thread,
        place,
        ..
    } = draft;
    if let Some((_, Some(directory))) = ledger.opened {
        outputs::save_generated(directory, &mut finding);
    }
    let key = (
        finding.check,
        kind,
        finding.severity,
        finding.kernel.clone(),
        finding.place(),
    );
    let next = ledger.entries.len();
    let index = *ledger.places.entry(key).or_insert(next);
    if index == next {
        ledger.file.append(&finding);
        let mut uncounted = finding.clone();
        uncounted.count = 0;
        ledger.entries.push(Occurrences {
            finding: uncounted,
            untaken: FxHashMap::default(),
        });
    }
    let entry = &mut ledger.entries[index];
    let begins_to_stand = entry.untaken.is_empty() && entry.finding.severity == Severity::Error;
    entry.finding.count += finding.count;
    let tests = &mut entry.finding.tests;
    let has_new_test =
        tests.len() < Finding::MOST_TESTS && finding.tests.iter().any(|it| !tests.contains(it));
    if has_new_test {
        tests.extend_from_slice(&finding.tests);
    }
    let own = entry.untaken.entry(thread);
    own.and_modify(|own| own.count += finding.count)
        .or_insert_with(|| finding.clone());
    if begins_to_stand || has_new_test || index == next {
        ledger.standing_errors += usize::from(begins_to_stand);
        ledger.publish();
    }
    if index < next {
        return;
    }
    let severity = finding.severity;
    ledger.shown[severity as usize] += 1;
    let number = ledger.shown[severity as usize];
    drop(ledger);
    logging::record(level(severity), &finding);
    if number <= SHOWN {
        let text = finding.shortened(&finding.to_string());
        logging::report_unrecorded(level(severity), &outputs::from_here(&text));
    }
    if number == SHOWN + 1 {
        let text =
            format!("ocannl-debug: further {severity}s go only to findings.jsonl and the trace");
        logging::report_unrecorded(level(severity), &text);
    }
    // A leak is found when the program has ended, and there is nothing left to look at.
    if finding.check != "leaks" {
        debugger::stop_at_finding(&settings, &finding.headline(), place);
    }
}

/// Whether `suppress` would hide it.
pub fn is_suppressed(draft: &Draft) -> bool {
    suppress::hides(&draft.settings(), draft)
}

pub(super) fn level(severity: Severity) -> Level {
    match severity {
        Severity::Warning => Level::WARN,
        Severity::Error => Level::ERROR,
    }
}

/// Counts a launch of a kernel or a graph, for the summary.
pub fn count_launch() {
    LAUNCHES.fetch_add(1, Relaxed);
}

/// Counts one that no check is on for.
pub fn count_left_out() {
    ledger().left_out += 1;
}

/// How many have been checked.
pub fn launches() -> u64 {
    LAUNCHES.load(Relaxed)
}

/// Notes for the summary that something which was asked for could not be done.
pub fn not_checked(what: impl Into<String>, why: impl Into<String>) {
    *ledger()
        .unchecked
        .entry((what.into(), why.into()))
        .or_default() += 1;
}

/// Adds a line to the summary that is neither a finding nor a gap.
pub fn remark(text: String) {
    ledger().remarks.push(text);
}

/// Takes the findings that this thread's driver calls have led to since it last took them, oldest
/// first. Tests that run side by side each get their own.
///
/// What is taken is the program's to judge, and no longer makes `ocannl-debug run` fail. For work
/// that has to queue behind a host function, synchronize first.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let scratch = tempfile::tempdir()?;
/// # std::env::set_current_dir(&scratch)?;
/// ocannl_debug::builder().default("checks", "all").init()?;
/// let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let zeros = stream.alloc_zeros::<f32>(1024)?;
/// stream.clone_dtoh(&zeros)?;
/// assert_eq!(ocannl_debug::check::take(), []);
/// # Ok(()) }
/// ```
pub fn take() -> Vec<Finding> {
    let thread = std::thread::current().id();
    ledger().take(|owner| owner == thread)
}

/// Like [`take`], for all threads.
pub fn take_all() -> Vec<Finding> {
    ledger().take(|_| true)
}

/// Completes `findings.jsonl` and shows the summary, the first time. Returns whether any error stands.
pub fn finish() -> bool {
    let mut guard = ledger();
    let ledger = &mut *guard;
    let is_first = !std::mem::replace(&mut ledger.is_finished, true);
    for entry in &mut ledger.entries {
        entry.finding.taken = entry.untaken.is_empty();
    }
    ledger
        .file
        .rewrite(ledger.entries.iter().map(|entry| &entry.finding));
    let has_errors = ledger.standing(Severity::Error) > 0;
    let summary = summary::of(ledger, launches()).filter(|_| is_first);
    drop(guard);
    if let Some((level, text)) = summary {
        logging::report(level, text);
    }
    has_errors
}

impl Ledger {
    /// The places with a finding of this severity that nobody has taken.
    pub fn standing(&self, severity: Severity) -> usize {
        let stands =
            |entry: &&Occurrences| entry.finding.severity == severity && !entry.untaken.is_empty();
        self.entries.iter().filter(stands).count()
    }

    fn create_files(&mut self, directory: Option<&'static RunDir>, name: &str) {
        self.opened = Some((Process::current(), directory));
        if !self.checks.is_empty() {
            self.file = directory
                .map(|it| FindingsFile::create(it, name))
                .unwrap_or_default();
            self.verdict = Verdict::create();
        }
    }

    fn publish(&mut self) {
        if let Some(verdict) = &mut self.verdict {
            // Each new finding has this read again, so a flood of them must not all count.
            let first = self.entries.iter().take(super::verdict::MOST_BY_TEST);
            let standing = first.filter(|it| !it.untaken.is_empty());
            verdict.set(self.standing_errors, standing.map(|it| &it.finding));
        }
    }

    fn take(&mut self, is_wanted: impl Fn(ThreadId) -> bool) -> Vec<Finding> {
        let from_entry = |entry: &mut Occurrences| {
            let taken = entry.untaken.extract_if(|owner, _| is_wanted(*owner));
            let add = |mut first: Finding, other: Finding| {
                first.count += other.count;
                first
            };
            taken.map(|(_, finding)| finding).reduce(add)
        };
        let taken = self.entries.iter_mut().filter_map(from_entry).collect();
        self.standing_errors = self.standing(Severity::Error);
        self.publish();
        taken
    }
}
