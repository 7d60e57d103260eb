//! `debug.html`: one file, with a run or the ranks of a job as JSON, and a script that draws them.
//!
//! The script builds every element from that data with `textContent`, so a program's text never
//! meets the HTML parser. Runs are read one after another, and share one [`Budget`], so neither the
//! page nor our memory grows with their records.

mod excerpt;
mod incidents;
mod landmarks;
mod problems;
mod rows;
mod tables;

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use self::incidents::Incidents;
use self::landmarks::Landmarks;
use self::problems::Problems;
use self::rows::Rows;
use self::tables::Tables;
use crate::query::ranks::JobStats;
use crate::query::stats::{Holding, Stats};
use crate::{Findings, Job, Style, Trace};

/// How much of each run the page holds.
#[derive(Clone, Copy)]
struct Budget {
    /// A longer run keeps this many of its first records,
    first: u64,
    /// and this many of its last,
    last: u64,
    /// and from between them up to this many of each kind that something leads to.
    landmarks: usize,
    /// Between them, memory is drawn by its highest and last points in each of this many parts of the run.
    memory_parts: u64,
}

impl Budget {
    fn of_each(runs: usize) -> Self {
        let share = |whole: u64, least: u64| (whole / runs.max(1) as u64).max(least);
        Self {
            first: share(10_000, 10),
            last: share(90_000, 90),
            landmarks: share(1_000, 50) as usize,
            memory_parts: share(2_000, 100),
        }
    }
}

/// What the page knows of one run.
#[derive(Serialize)]
struct Run {
    #[serde(flatten)]
    facts: Value,
    #[serde(flatten)]
    rows: Rows,
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    facts: Value,
    #[serde(flatten)]
    tables: Tables<'a>,
    runs: Vec<Run>,
}

const SCRIPT: &str = concat!(
    include_str!("../page/words.js"),
    include_str!("../page/data.js"),
    include_str!("../page/heading.js"),
    include_str!("../page/cards.js"),
    include_str!("../page/ranks.js"),
    include_str!("../page/tracks.js"),
    include_str!("../page/drawing.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/search.js"),
    include_str!("../page/detail.js"),
    include_str!("../page/tree.js"),
    include_str!("../page/problems.js"),
);

/// Writes the page of `traces`, which are the runs of `job` if there is one.
pub fn write(
    traces: &[Trace],
    job: Option<&Job>,
    style: &Style,
    out: &mut impl Write,
) -> io::Result<()> {
    let data = serde_json::to_string(&gather(traces, job, style)?)?;
    let (before, after) = include_str!("../page/page.html")
        .split_once("<!-- content -->")
        .unwrap_or_default();
    write!(
        out,
        "{before}<style>\n{}</style>\n<script id=\"data\" type=\"application/json\">{}</script>\n<script>\n{SCRIPT}</script>{after}",
        include_str!("../page/page.css"),
        // With no `<` in it, nothing in the data can end its element.
        data.replace('<', "\\u003c"),
    )
}

fn gather<'a>(traces: &[Trace], job: Option<&Job>, style: &'a Style) -> io::Result<Data<'a>> {
    let budget = Budget::of_each(traces.len());
    let (mut tables, mut problems) = (Tables::new(style), Problems::default());
    let (mut runs, mut records, mut shown) = (Vec::new(), 0, 0);
    for trace in traces {
        let stats = Stats::of(trace, 0..=u64::MAX, false)?;
        let mut incidents = Incidents::new(trace);
        let mut landmarks = Landmarks::new(trace, &stats, budget);
        trace.each(|event| {
            incidents.add(event);
            landmarks.add(event);
            Ok(())
        })?;
        let account = incidents.settle()?;
        landmarks.finish(account.marks());
        let rows = Rows::of(trace, &stats, &landmarks, budget, &mut tables)?;
        let mut facts = describe(trace, &stats, &mut tables);
        facts["summary"] = json!(account.summary);
        facts["probes"] = json!(account.probes);
        if job.is_some() {
            facts["busy"] = json!(landmarks.busy());
        }
        (records, shown) = (records + stats.records, shown + rows.count());
        problems.add_run(account, trace, &rows, &mut tables);
        let rows = rows.close();
        runs.push(Run { facts, rows });
    }
    for unread in job.iter().flat_map(|job| &job.unread) {
        problems.add_unread(Findings::read(&unread.path));
    }

    let mut notices = match job {
        Some(job) => job.notices(),
        None => traces.iter().flat_map(Trace::notices).collect(),
    };
    notices.append(&mut problems.notices);
    if let left_out @ 1.. = records.saturating_sub(shown) {
        let Budget { first, last, .. } = budget;
        let (each, whole) = match job {
            Some(_) => (" of each run", "job"),
            None => ("", "run"),
        };
        notices.push(format!(
            "this page leaves out {left_out} of {records} records. It has the first {first} and the last {last}{each}, \
             and from between them the problems, the slowest launches and the largest buffers. Its sums and charts \
             cover the whole {whole}; `ocannl-debug show` and `search` read all of it",
        ));
    }
    let unread = job.iter().flat_map(|job| &job.unread);
    let facts = json!({
        "comparison": job.map(compare).transpose()?,
        "unread": Vec::from_iter(unread.map(|it| &it.title)),
        "absent": job.and_then(Job::absent),
        "notices": notices,
        "problems": problems.merge(traces, job, &mut tables),
        "timeTagged": style.time,
        "elapsedTimes": style.unit,
        "highlights": style.highlights,
    });
    Ok(Data {
        facts,
        tables,
        runs,
    })
}

/// What `stats` says of the runs of a job.
fn compare(job: &Job) -> io::Result<Value> {
    let stats = JobStats::of(job, 0..=u64::MAX, false)?;
    Ok(json!({
        "runs": stats.runs,
        "failedFirst": stats.failed_first,
        "slowest": stats.slowest.map(|it| it.run),
        "slowestOnDevice": stats.slowest_on_device.map(|it| it.run),
    }))
}

fn describe(trace: &Trace, stats: &Stats, tables: &mut Tables<'_>) -> Value {
    let (catalog, run) = (&trace.catalog, &trace.catalog.run);
    let settings = Vec::from_iter(run.settings.iter().map(|it| {
        let texts = [&it.key, &it.value, &it.origin].map(|text| tables.text(text));
        (texts, it.is_set)
    }));
    let mut sites =
        |all: &[Holding]| Vec::from_iter(all.iter().map(|it| tables.site(catalog, it.id)));
    json!({
        "title": trace.title,
        "host": trace.placement.host,
        "offset": trace.offset,
        "program": run.program,
        "pid": run.pid,
        "command": run.command_line(),
        "started": run.clock(0).to_string(),
        "ending": trace.ending(),
        "health": match (trace.ended_well(), trace.is_live()) {
            (true, _) => "good",
            (_, true) => "live",
            _ if trace.has_lost_ending() => "doubtful",
            _ => "bad",
        },
        "backend": catalog.backend,
        "devices": catalog.devices,
        "settings": settings,
        "stats": stats,
        "peakSites": sites(&stats.at_peak),
        "growthSites": sites(&stats.growth),
    })
}
