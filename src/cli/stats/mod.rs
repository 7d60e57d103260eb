//! `ocannl-debug stats`: where the time and memory of a run or a job went.

mod ranks;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ocannl_debug_core::config::Sources;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_trace::op::Size;
use ocannl_debug_trace::query::ranks::JobStats;
use ocannl_debug_trace::query::stats::{Holding, Stats, Timing};
use ocannl_debug_trace::{Style, Unit};

use super::reading::{Ranks, Reader, Stretch};
use super::table::write_table;
use super::{Outcome, settings};

#[derive(clap::Args)]
pub struct Args {
    /// A run's directory, such as log_files/app, or one that holds a job's runs [default: the newest run]
    run: Option<PathBuf>,
    #[command(flatten)]
    ranks: Ranks,
    #[command(flatten)]
    stretch: Stretch,
    /// Group allocations by their whole call stack, and print it
    #[arg(long)]
    stacks: bool,
    /// How many rows of each table to print
    #[arg(long, value_name = "N", default_value_t = 15)]
    top: usize,
    /// Print one JSON object, with every row
    #[arg(long)]
    json: bool,
}

/// A column of numbers: its heading, and its cell for an entry.
type Column<'a> = (&'a str, &'a dyn Fn(&Timing) -> String);

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let reader = Reader::new(&settings(sources)?);
        let job = reader.open_job(self.run.as_deref(), &self.ranks)?;
        let Some(trace) = job.single() else {
            return self.run_on_job(&reader, &job);
        };
        let stats = Stats::of(trace, self.stretch.range()?, self.stacks)?;
        let mut out = reader.stdout();
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&stats)?)?;
        } else {
            let program = Escaped(&trace.catalog.run.program);
            writeln!(
                out,
                "{program}: {} records, {}, {}",
                stats.records,
                seconds(stats.duration_ns),
                Escaped(&trace.ending())
            )?;
            stats
                .in_flight
                .iter()
                .try_for_each(|call| writeln!(out, "In flight: {}", Escaped(call)))?;
            self.write_times(&mut out, &stats, &reader.style, None)?;
            self.write_memory(&mut out, &stats, "")?;
        }
        out.flush()?;
        reader.warn_of_gaps_in(&job);
        Ok(ExitCode::SUCCESS)
    }

    fn write_times(
        &self,
        out: &mut dyn Write,
        stats: &Stats,
        style: &Style,
        job: Option<&JobStats>,
    ) -> io::Result<()> {
        let time = |nanoseconds| duration(style, nanoseconds);
        let by_kernel: Column = ("slowest", &|it| {
            job.map(|job| ranks::straggler(job, job.slowest_by_kernel.get(&it.name)))
                .unwrap_or_default()
        });
        let by_scope: Column = ("slowest", &|it| {
            job.map(|job| ranks::straggler(job, job.slowest_by_scope.get(&it.name)))
                .unwrap_or_default()
        });
        let in_job = |columns: usize| columns - usize::from(job.is_none());
        let count: Column = ("count", &|it| it.count.to_string());
        let total: Column = ("total", &|it| time(it.total_ns));
        let own: Column = ("self", &|it| time(it.self_ns));
        let mean: Column = ("mean", &|it| time(it.total_ns / it.count.max(1)));
        let max: Column = ("max", &|it| time(it.max_ns));
        let failed: Column = ("failed", &|it| it.failures.to_string());
        let bytes: Column = ("bytes", &|it| Size(it.bytes).to_string());

        let remark = if stats.submission_times {
            " (time to submit; the run has no device times)"
        } else {
            ""
        };
        for (title, entries, columns) in [
            (
                format!("Kernels{remark}"),
                &stats.kernels,
                &[count, total, mean, max, failed, by_kernel][..in_job(6)],
            ),
            (
                "Scopes".into(),
                &stats.scopes,
                &[count, total, own, max, by_scope][..in_job(5)],
            ),
            (
                format!("Copies{remark}"),
                &stats.copies,
                &[count, bytes, total],
            ),
            (
                "Driver calls".into(),
                &stats.calls,
                &[count, total, mean, max, failed],
            ),
        ] {
            let heading = columns.iter().map(|column| column.0.to_owned()).collect();
            self.write_section(out, &title, heading, entries, |entry| {
                vec![
                    columns
                        .iter()
                        .map(|column| column.1(entry))
                        .chain([Escaped(&entry.name).to_string()])
                        .collect(),
                ]
            })?;
        }
        Ok(())
    }

    /// `whose` says which run the peak is in.
    fn write_memory(&self, out: &mut dyn Write, stats: &Stats, whose: &str) -> io::Result<()> {
        let peak = format!(
            "Device memory at its peak: {} at {}{whose}",
            Size(stats.peak_bytes),
            seconds(stats.peak_ns)
        );
        let (growth, plus) = match (self.stretch.since, self.stretch.until) {
            (None, None) => ("Memory still held at the end".into(), ""),
            (since, until) => {
                let (since, until) = (
                    seconds(since.unwrap_or(0)),
                    seconds(until.unwrap_or(stats.duration_ns)),
                );
                (format!("Memory growth from {since} to {until}"), "+")
            }
        };
        for (title, holdings, plus) in [(peak, &stats.at_peak, ""), (growth, &stats.growth, plus)] {
            let sign = |number: i64| if number < 0 { "-" } else { plus };
            self.write_section(
                out,
                &title,
                vec!["bytes".into(), "buffers".into()],
                holdings,
                |it: &Holding| {
                    let function = Escaped(&it.function).to_string();
                    let function = if function == it.site { "" } else { &function };
                    let first = vec![
                        format!("{}{}", sign(it.bytes), Size(it.bytes.unsigned_abs())),
                        format!("{}{}", sign(it.buffers), it.buffers.unsigned_abs()),
                        format!(
                            "{}  {function}{}",
                            it.site,
                            if it.pinned { " (pinned)" } else { "" }
                        ),
                    ];
                    let frames = it
                        .stack
                        .iter()
                        .map(|frame| vec![String::new(), String::new(), format!("  {frame}")]);
                    std::iter::once(first).chain(frames).collect()
                },
            )?;
        }
        Ok(())
    }

    /// A table whose columns are numbers, but for the last.
    fn write_section<T>(
        &self,
        out: &mut dyn Write,
        title: &str,
        heading: Vec<String>,
        entries: &[T],
        rows: impl Fn(&T) -> Vec<Vec<String>>,
    ) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        writeln!(out, "\n{title}")?;
        let numbers = heading.len();
        let rows = std::iter::once(heading).chain(entries.iter().take(self.top).flat_map(rows));
        let indented: Vec<_> = rows
            .map(|row| [vec![String::new()], row].concat())
            .collect();
        write_table(out, &indented, |column| column <= numbers)?;
        self.write_rest(out, entries.len())
    }

    fn write_rest(&self, out: &mut dyn Write, entries: usize) -> io::Result<()> {
        match entries.saturating_sub(self.top) {
            0 => Ok(()),
            more => writeln!(out, "  and {more} more, which `--top` shows"),
        }
    }
}

/// Durations are what was asked for here, whatever the setting.
fn duration(style: &Style, nanoseconds: u64) -> String {
    let mut style = style.clone();
    style.unit.get_or_insert(Unit::Milliseconds);
    let text = style.duration(nanoseconds).map(|it| it.to_string());
    text.unwrap_or_default()
}

fn seconds(nanoseconds: u64) -> String {
    format!("{:.6} s", nanoseconds as f64 / 1e9)
}
