//! What `stats` says of a job before its sums: which rank failed first, which is slowest, where each
//! stood at its end, and what the checks found.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use ocannl_debug_core::logging::Escaped;
use ocannl_debug_trace::op::Size;
use ocannl_debug_trace::query::ranks::{JobStats, RunStats, Slowest};
use ocannl_debug_trace::words::counted;
use ocannl_debug_trace::{Job, Style};

use super::{Args, duration, seconds};
use crate::cli::Outcome;
use crate::cli::reading::Reader;

impl Args {
    pub(super) fn run_on_job(&self, reader: &Reader, job: &Job) -> Outcome {
        let stats = JobStats::of(job, self.stretch.range()?, self.stacks)?;
        let mut out = reader.stdout();
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&stats)?)?;
        } else {
            write_verdicts(&mut out, job, &stats, &reader.style)?;
            self.write_standings(&mut out, job, &stats)?;
            self.write_findings(&mut out, &stats)?;
            self.write_runs(&mut out, &stats, &reader.style)?;
            self.write_times(&mut out, &stats.all, &reader.style, Some(&stats))?;
            let whose = format!(", in {}", Escaped(&stats.runs[stats.peak_run].title));
            self.write_memory(&mut out, &stats.all, &whose)?;
        }
        out.flush()?;
        reader.warn(&stats.notes);
        Ok(ExitCode::SUCCESS)
    }

    fn write_standings(&self, out: &mut dyn Write, job: &Job, stats: &JobStats) -> io::Result<()> {
        let mut groups = job.group(|run, _| (&stats.runs[run].ending, &stats.runs[run].standing));
        // The one that is not where the others are is the one to look at.
        groups.sort_by_key(|(_, runs)| {
            (
                stats.failed_first.is_none_or(|it| !runs.contains(&it)),
                runs.len(),
            )
        });
        writeln!(out, "\nWhere each stood at its end")?;
        for ((ending, standing), runs) in groups.iter().take(self.top) {
            let runs = job.name_all(runs.iter().copied());
            writeln!(out, "  {}: {}", Escaped(&runs), Escaped(ending))?;
            if standing.is_partial {
                writeln!(out, "    its trace is damaged, so it may have got further")?;
            }
            if !standing.scopes.is_empty() {
                writeln!(out, "    in {}", Escaped(&standing.scopes.join(" > ")))?;
            }
            if let Some(record) = &standing.record {
                let label = if standing.in_flight {
                    "in flight"
                } else {
                    "last"
                };
                writeln!(out, "    {label}: {}", Escaped(record))?;
            }
        }
        self.write_rest(out, groups.len())
    }

    fn write_findings(&self, out: &mut dyn Write, stats: &JobStats) -> io::Result<()> {
        self.write_section(
            out,
            "Findings",
            vec!["count".into()],
            &stats.findings,
            |it| {
                let brief = format!(
                    "{} in {}: {}",
                    it.finding.severity,
                    it.found_in,
                    it.finding.in_brief()
                );
                vec![vec![
                    it.finding.count.to_string(),
                    Escaped(&brief).to_string(),
                ]]
            },
        )
    }

    fn write_runs(&self, out: &mut dyn Write, stats: &JobStats, style: &Style) -> io::Result<()> {
        let mut runs = Vec::from_iter(&stats.runs);
        runs.sort_by_key(|run| Reverse(run.duration_ns));
        let heading = ["records", "start", "ran for", "on device", "peak"].map(Into::into);
        self.write_section(out, "Ranks", heading.into(), &runs, |run| {
            vec![vec![
                run.records.to_string(),
                seconds(run.start_ns),
                duration(style, run.duration_ns),
                duration(style, run.device_ns),
                Size(run.peak_bytes).to_string(),
                whereabouts(run),
            ]]
        })
    }
}

fn write_verdicts(
    out: &mut dyn Write,
    job: &Job,
    stats: &JobStats,
    style: &Style,
) -> io::Result<()> {
    let programs = BTreeSet::from_iter(job.runs.iter().map(|run| &*run.catalog.run.program));
    let programs = Vec::from_iter(programs.into_iter().filter(|it| !it.is_empty())).join(", ");
    let runs = counted(job.runs.len() as u64, "run");
    let (records, time) = (stats.all.records, seconds(stats.all.duration_ns));
    writeln!(
        out,
        "{}: {runs}, {records} records, {time}",
        Escaped(&programs)
    )?;

    let first = stats.failed_first.map(|run| &stats.runs[run]);
    match first.and_then(|run| Some((whereabouts(run), run.failure.as_ref()?))) {
        None => writeln!(out, "Failed first: none of these runs")?,
        Some((run, it)) if !it.is_timed => {
            let (time, cause) = (seconds(it.time_ns), Escaped(&it.cause));
            writeln!(
                out,
                "Failed first: not known. The first to fall silent was {run}, at {time}: {cause}"
            )?;
        }
        Some((run, it)) => {
            let (time, cause) = (seconds(it.time_ns), Escaped(&it.cause));
            writeln!(out, "Failed first: {run}, at {time}: {cause}")?;
            let earlier = (0..stats.runs.len()).filter(|&run| {
                let other = stats.runs[run].failure.as_ref();
                other.is_some_and(|other| other.time_ns < it.time_ns)
            });
            let earlier = job.name_all(earlier);
            if !earlier.is_empty() {
                writeln!(
                    out,
                    "  But {} fell silent before that, and may have died first",
                    Escaped(&earlier)
                )?;
            }
        }
    }
    if let Some(run) = stats.died_first.map(|run| &stats.runs[run])
        && first
            .and_then(|it| it.failure.as_ref())
            .is_none_or(|it| it.cause != run.ending)
    {
        let time = seconds(run.start_ns.saturating_add(run.duration_ns));
        writeln!(
            out,
            "Died first: {}, at {time}: {}",
            whereabouts(run),
            Escaped(&run.ending)
        )?;
    }
    for (label, slowest) in [
        ("Slowest", stats.slowest),
        ("Slowest on the device", stats.slowest_on_device),
    ] {
        if let Some(Slowest { run, ns, median_ns }) = slowest {
            let (own, median) = (duration(style, ns), duration(style, median_ns));
            writeln!(
                out,
                "{label}: {}, {own}; the median is {median}",
                whereabouts(&stats.runs[run])
            )?;
        }
    }
    Ok(())
}

fn whereabouts(run: &RunStats) -> String {
    match &run.host {
        Some(host) => format!("{} on {}", Escaped(&run.title), Escaped(host)),
        None => Escaped(&run.title).to_string(),
    }
}

/// A cell that names a run, and says how many times the median it took.
pub fn straggler(stats: &JobStats, slowest: Option<&Slowest>) -> String {
    slowest.map_or_else(String::new, |it| {
        let ratio = it.ns as f64 / it.median_ns.max(1) as f64;
        format!("{} ({ratio:.1}×)", Escaped(&stats.runs[it.run].title))
    })
}
