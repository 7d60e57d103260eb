//! The page's list of problems: the incidents of all its runs, with equal ones as one.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::excerpt::Excerpt;
use super::incidents::{Account, Incident};
use super::rows::Rows;
use super::tables::{Tables, Text};
use crate::{Findings, Job, Merged, Severity, Trace};

/// How many problems are listed, and how many kinds of consequence under each.
const LISTED: usize = 200;

/// A problem as one run had it.
#[derive(Clone, Default, Serialize)]
struct Occurrence {
    /// The run's index among the members of the job.
    run: usize,
    text: Text,
    count: u64,
    time: Option<u64>,
    row: Option<usize>,
    site: Option<usize>,
    /// How many calls failed because of it.
    failures: u64,
    consequences: Vec<Occurrence>,
    #[serde(skip)]
    is_taken: bool,
}

/// Whether and how a problem counts.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Category {
    /// A finding that the summary counts.
    Finding,
    /// A finding that the program took.
    Taken,
    /// A failed call, a message or a panic.
    Other,
}

#[derive(Serialize)]
struct Problem {
    severity: Severity,
    standing: Category,
    /// Its runs in words, in a job.
    ranks: Option<String>,
    source: Option<Excerpt>,
    occurrences: Vec<Occurrence>,
    #[serde(skip)]
    finding: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Problems {
    /// What the list lacks.
    pub notices: Vec<String>,
    /// The findings of each run, and at the same indices their occurrences.
    findings: Vec<Findings>,
    occurrences: Vec<Vec<Option<Occurrence>>>,
    others: Vec<Problem>,
    indices: FxHashMap<(String, usize), usize>,
}

impl Problems {
    pub fn add_run(&mut self, account: Account, trace: &Trace, rows: &Rows, tables: &mut Tables) {
        let run = self.findings.len();
        let mut describe = |incident: &Incident| Occurrence {
            run,
            text: tables.text(&incident.text),
            count: incident.count,
            time: incident.time,
            row: rows.find(incident.mark),
            site: tables.site(&trace.catalog, incident.site),
            ..Occurrence::default()
        };
        let mut own = vec![None; account.findings.all.len()];
        let mut repeats = FxHashMap::<&str, usize>::default();
        for incident in &account.incidents {
            let (mut occurrence, consequences) = (describe(incident), &incident.consequences);
            let failed = consequences.iter().filter(|it| it.status.is_some());
            occurrence.failures = failed.map(|it| it.count).sum();
            occurrence.consequences = consequences
                .iter()
                .take(LISTED)
                .map(&mut describe)
                .collect();
            if let Some(index) = incident.finding {
                occurrence.is_taken = account.findings.all[index].taken;
                own[index] = Some(occurrence);
                continue;
            }
            // Equal incidents in two contexts of one run remain two problems.
            let repeat = repeats.entry(&incident.identity).or_default();
            *repeat += 1;
            let key = (incident.identity.clone(), *repeat);
            let index = *self.indices.entry(key).or_insert_with(|| {
                self.others
                    .push(Problem::new(incident.severity, Category::Other));
                self.others.len() - 1
            });
            self.others[index].occurrences.push(occurrence);
        }
        if account.unlisted > 0 {
            self.notices.push(format!(
                "{} went wrong in too many places to count: Problems lacks {} of its records",
                trace.title, account.unlisted
            ));
        }
        self.add_findings(account.findings, own);
    }

    /// Adds a run that has findings but no trace.
    pub fn add_unread(&mut self, findings: Findings) {
        self.add_findings(findings, Vec::new());
    }

    fn add_findings(&mut self, mut findings: Findings, own: Vec<Option<Occurrence>>) {
        self.notices.append(&mut findings.damage);
        self.findings.push(findings);
        self.occurrences.push(own);
    }

    /// The first problems, errors before warnings and then by time, and how many there are of each kind.
    pub fn merge(
        mut self,
        traces: &[Trace],
        job: Option<&Job>,
        tables: &mut Tables,
    ) -> impl Serialize + use<> {
        let mut all = Vec::new();
        for merged in Merged::all(&self.findings) {
            let mut problem = Problem::new(merged.finding.severity, Category::Finding);
            problem.finding = merged.runs.first().copied();
            for (run, index) in merged.runs {
                let traced = self.occurrences[run].get_mut(index).and_then(Option::take);
                let finding = &self.findings[run].all[index];
                problem
                    .occurrences
                    .push(traced.unwrap_or_else(|| Occurrence {
                        run,
                        text: tables.text(&finding.to_string()),
                        count: finding.count,
                        is_taken: finding.taken,
                        ..Occurrence::default()
                    }));
            }
            if problem.occurrences.iter().all(|it| it.is_taken) {
                problem.standing = Category::Taken;
            }
            all.push(problem);
        }
        all.append(&mut self.others);
        let first = |problem: &Problem| {
            let time = |it: &Occurrence| Some(traces.get(it.run)?.job_time(it.time?));
            problem.occurrences.iter().filter_map(time).min()
        };
        all.sort_by_cached_key(|it| {
            let is_other = it.standing == Category::Other;
            (
                it.standing == Category::Taken,
                Reverse(it.severity),
                is_other,
                first(it),
            )
        });
        let count = |standing| {
            [Severity::Error, Severity::Warning].map(|severity| {
                let counts = |it: &&Problem| (it.standing, it.severity) == (standing, severity);
                all.iter().filter(counts).count()
            })
        };
        let (findings, others, total) =
            (count(Category::Finding), count(Category::Other), all.len());
        all.truncate(LISTED);
        for problem in &mut all {
            let runs = problem.occurrences.iter().map(|it| it.run);
            problem.ranks = job.map(|job| job.name_all(runs));
            problem.source = problem.finding.and_then(|(run, index)| {
                let about = traces.get(run).map(|it| &it.catalog.run);
                Excerpt::of(&self.findings[run], index, about, tables.style)
            });
        }
        let was_checked = self.findings.iter().any(|it| it.was_checked);
        serde_json::json!({
            "listed": all, "total": total, "findings": findings, "others": others, "wasChecked": was_checked,
        })
    }
}

impl Problem {
    fn new(severity: Severity, standing: Category) -> Self {
        Self {
            severity,
            standing,
            ranks: None,
            source: None,
            occurrences: Vec::new(),
            finding: None,
        }
    }
}
