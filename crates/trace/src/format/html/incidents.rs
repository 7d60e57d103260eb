//! What went wrong in one run, with each consequence folded under its cause.
//!
//! A fault on the device makes every later call fail. The trace does not know which statuses do
//! that, but our own reports name them, in the phrases of [`fault_named_in`].

use std::cmp::Reverse;
use std::io;

use ocannl_debug_core::logging::Level;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tables::cut;
use crate::op::Op;
use crate::read::findings::opening;
use crate::{Body, Event, Finding, Findings, Mark, Severity, SiteId, ThreadId, Trace};

/// How many different incidents a run can have, besides its findings.
const MOST: usize = 1_000;
/// How the text that ends a checked run begins.
const SUMMARY: &str = "ocannl-debug: summary: ";

/// Something that went wrong at one place, once or many times.
pub struct Incident {
    pub severity: Severity,
    /// The key by which it is merged with its like in other runs.
    pub identity: String,
    /// As it was the first time.
    pub text: String,
    pub count: u64,
    /// When it was first recorded.
    pub time: Option<u64>,
    /// The record that it leads to.
    pub mark: Option<Mark>,
    pub site: Option<SiteId>,
    /// Its index among the run's findings.
    pub finding: Option<usize>,
    /// For a failed call, what it returned.
    pub status: Option<String>,
    /// What happened because of it.
    pub consequences: Vec<Incident>,
    is_our_report: bool,
}

/// Everything that went wrong in a run.
pub struct Account {
    /// Errors first, and then in order of time.
    pub incidents: Vec<Incident>,
    pub findings: Findings,
    pub summary: Option<String>,
    /// How many failed calls only probed the driver.
    pub probes: u64,
    /// How many records went wrong at places beyond [`MOST`].
    pub unlisted: u64,
}

pub struct Incidents<'a> {
    trace: &'a Trace,
    account: Account,
    /// By identity, and by the number of resets before them.
    indices: FxHashMap<(String, usize), usize>,
    /// How the text of each finding in the run's files begins.
    filed: FxHashSet<String>,
    /// The threads whose latest call failed, each with that incident.
    failed: FxHashMap<ThreadId, usize>,
    /// When each thread last left a scope by a panic.
    panics: FxHashMap<ThreadId, u64>,
    /// When a context ended after a fault. The fault does not reach the next context.
    resets: Vec<u64>,
    has_fault: bool,
}

/// The status that a report of ours gives as that of a fault on the device.
fn fault_named_in(text: &str) -> Option<&str> {
    let announced = || {
        text.split_once("the next synchronization returns ")?
            .1
            .lines()
            .next()
    };
    let surfaced = || {
        text.split_once(", a fault in earlier work")?
            .0
            .rsplit(' ')
            .next()
    };
    let waited_for = || Some(text.strip_prefix("error: ")?.split_once(" in ")?.0);
    announced()
        .or_else(surfaced)
        .or_else(|| waited_for().filter(|it| it.starts_with("CUDA_ERROR_") && !it.contains(' ')))
}

impl<'a> Incidents<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let findings = Findings::read(trace.directory());
        let texts = findings.all.iter().map(Finding::to_string);
        Self {
            trace,
            filed: texts.map(|text| opening(&text).into()).collect(),
            account: Account {
                incidents: Vec::new(),
                findings,
                summary: None,
                probes: 0,
                unlisted: 0,
            },
            indices: FxHashMap::default(),
            failed: FxHashMap::default(),
            panics: FxHashMap::default(),
            resets: Vec::new(),
            has_fault: false,
        }
    }

    pub fn add(&mut self, event: &Event<'_>) {
        match &event.body {
            Body::Call { .. } => self.add_call(event),
            Body::Message { statement, .. } if event.is_our_report() => {
                self.add_report(event, statement.text);
            }
            Body::Message { .. } if event.level() <= Level::WARN => _ = self.add_message(event),
            Body::Leave { panicked: true, .. } => self.add_panic(event),
            _ => {}
        }
    }

    fn add_call(&mut self, event: &Event<'_>) {
        self.failed.remove(&event.thread);
        if let Some(Op::CloseContext { last: true, .. }) = event.done()
            && std::mem::take(&mut self.has_fault)
        {
            self.resets.push(event.time);
        }
        let (outcome, severity) = match event.status {
            _ if event.is_probe() => return self.account.probes += 1,
            Some(status) if status.failure => (format!("→ {}", status.name), Severity::Error),
            _ if !event.is_in_flight() => return,
            _ if self.trace.is_live() => ("has not returned yet".into(), Severity::Warning),
            _ => ("never returned".into(), Severity::Error),
        };
        let what = format!(
            "{} {} {outcome}",
            event.name(),
            event.kernel().unwrap_or("")
        );
        let text = || format!("{} {outcome}", event.content());
        if let Some((index, status)) = self.count(event, severity, &what, text).zip(event.status) {
            self.account.incidents[index].status = Some(status.name.clone());
            self.failed.insert(event.thread, index);
        }
    }

    fn add_report(&mut self, event: &Event<'_>, text: &str) {
        if text.starts_with(SUMMARY) {
            return self.account.summary = Some(text.into());
        }
        if event.level() > Level::WARN {
            return;
        }
        self.has_fault |= fault_named_in(text).is_some();
        if let Some(finding) = Finding::parse(text) {
            // With no check on, a fault is reported all the same, but not filed.
            let is_new = !self.filed.contains(opening(text));
            return self.account.findings.all.extend(is_new.then_some(finding));
        }
        let failure = self.failed.get(&event.thread);
        let failure = failure.map(|&index| &mut self.account.incidents[index]);
        match failure.filter(|it| it.status.as_ref().is_some_and(|it| text.contains(it))) {
            Some(explained) if explained.is_our_report => {}
            Some(call) => (call.text, call.is_our_report) = (cut(text), true),
            None => {
                if let Some(index) = self.add_message(event) {
                    self.account.incidents[index].is_our_report = true;
                }
            }
        }
    }

    fn add_message(&mut self, event: &Event<'_>) -> Option<usize> {
        let (text, is_error) = (event.content(), event.level() <= Level::ERROR);
        let severity = [Severity::Warning, Severity::Error][usize::from(is_error)];
        // A loop says the same with other numbers, and so does another rank.
        let headline = text.lines().next().unwrap_or("");
        let wording = cut(headline).replace(|it: char| it.is_ascii_digit(), "");
        self.count(event, severity, &wording, || text)
    }

    /// A panic leaves every scope around it too. Only the innermost counts.
    fn add_panic(&mut self, event: &Event<'_>) {
        let time = event.time - event.duration.unwrap_or(0);
        let earlier = self.panics.insert(event.thread, event.time);
        let text = format!("a panic in {}", event.name());
        if earlier.is_none_or(|earlier| earlier < time)
            && let Some(index) = self.count(event, Severity::Error, &text, || text.clone())
            && let Incident { count: 1, mark, .. } = &mut self.account.incidents[index]
        {
            *mark = Some(Mark { id: event.id, time });
        }
    }

    fn count(
        &mut self,
        event: &Event<'_>,
        severity: Severity,
        what: &str,
        text: impl FnOnce() -> String,
    ) -> Option<usize> {
        let place = event.site().map(|site| site.place(true).to_string());
        let identity = format!("{severity} {what} {}", place.unwrap_or_default());
        let (key, incidents) = ((identity, self.resets.len()), &mut self.account.incidents);
        let index = match self.indices.get(&key) {
            Some(&known) => known,
            None if incidents.len() < MOST || event.is_in_flight() => {
                incidents.push(Incident {
                    identity: key.0.clone(),
                    time: Some(event.time),
                    mark: Some(event.mark()),
                    site: event.site_id(),
                    ..Incident::new(severity, &text(), 0)
                });
                *self.indices.entry(key).or_insert(incidents.len() - 1)
            }
            None => {
                self.account.unlisted += 1;
                return None;
            }
        };
        incidents[index].count += 1;
        Some(index)
    }

    /// Adds the findings, and puts each consequence under its cause.
    pub fn settle(self) -> io::Result<Account> {
        let mut account = self.account;
        let leads = account.findings.leads(self.trace)?;
        let mut all = std::mem::take(&mut account.incidents);
        for (index, (finding, lead)) in account.findings.all.iter().zip(leads).enumerate() {
            all.push(Incident {
                time: lead.message.map(|it| it.time),
                mark: lead.call.or(lead.message),
                finding: Some(index),
                is_our_report: true,
                ..Incident::new(finding.severity, &finding.to_string(), finding.count)
            });
        }
        // A finding without a time has lost its record, which was then among the oldest.
        all.sort_by_key(|it| it.time);
        let causes = causes(&all, &account.findings.all, &self.resets);
        let mut all = Vec::from_iter(all.into_iter().map(Some));
        for (index, cause) in causes.into_iter().enumerate() {
            if let Some(cause) = cause.filter(|&it| it != index && all[it].is_some()) {
                let consequence = all[index].take();
                all[cause]
                    .iter_mut()
                    .zip(consequence)
                    .for_each(|(cause, it)| cause.adopt(it));
            }
        }
        account.incidents = all.into_iter().flatten().collect();
        account.incidents.sort_by_key(|it| Reverse(it.severity));
        Ok(account)
    }
}

/// For each of `all`, which are in order of time, the index of what led to it.
fn causes(all: &[Incident], findings: &[Finding], resets: &[u64]) -> Vec<Option<usize>> {
    let epoch = |it: &Incident| resets.partition_point(|&reset| Some(reset) < it.time);
    let (mut faults, mut by_call) = (FxHashMap::default(), FxHashMap::default());
    let mut stuck = None;
    for (index, incident) in all.iter().enumerate() {
        if let Some(finding) = incident.finding.map(|it| &findings[it]) {
            by_call.entry(incident.mark).or_insert(index);
            // These end a launch too, but leave it to a later report to say how.
            if ["hang", "barriers"].contains(&finding.check) {
                stuck = finding.kernel.as_deref().map(|it| (index, it)).or(stuck);
            }
        }
        if let Some(status) = incident.fault() {
            let is_about =
                |it: &(_, &str)| incident.finding.is_none() && incident.text.contains(it.1);
            let cause = stuck.take().filter(is_about).map_or(index, |it| it.0);
            faults.entry((epoch(incident), status)).or_insert(cause);
        }
    }
    let cause = |it: &Incident| {
        let status = it.status.as_deref().or(it.fault());
        let fault = status.and_then(|status| faults.get(&(epoch(it), status)));
        let finding = it.status.as_ref().and(by_call.get(&it.mark));
        fault.or(finding).copied().filter(|_| it.finding.is_none())
    };
    all.iter().map(cause).collect()
}

impl Incident {
    fn new(severity: Severity, text: &str, count: u64) -> Self {
        Self {
            severity,
            identity: String::new(),
            text: cut(text),
            count,
            time: None,
            mark: None,
            site: None,
            finding: None,
            status: None,
            consequences: Vec::new(),
            is_our_report: false,
        }
    }

    fn fault(&self) -> Option<&str> {
        fault_named_in(&self.text).filter(|_| self.is_our_report)
    }

    fn adopt(&mut self, mut consequence: Self) {
        let further = std::mem::take(&mut consequence.consequences);
        self.consequences.push(consequence);
        self.consequences.extend(further);
    }
}

impl Account {
    /// The records that it leads to, the gravest first.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        let consequences = self.incidents.iter().flat_map(|it| &it.consequences);
        (self.incidents.iter().chain(consequences)).filter_map(|it| it.mark)
    }
}
