//! The sums of a job: those of all its runs together, and how the runs compare. It reads one run at
//! a time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use serde::Serialize;

use super::standing::Tracker;
pub use super::standing::{Failure, Standing};
use super::stats::{Holding, Stats, Timing, by_name};
use crate::{Finding, Job, Trace};

/// The sums of a job, or of a stretch of it. A number called `run` is an index into `runs`.
#[derive(Debug, Default, Serialize)]
pub struct JobStats {
    /// The sums of all runs, but for the peak, which is that of the run with the highest.
    #[serde(flatten)]
    pub all: Stats,
    /// That run.
    pub peak_run: usize,
    /// In the order of [`Job::runs`].
    pub runs: Vec<RunStats>,
    /// The run whose failure came first. One that is not timed counts only if no other is.
    pub failed_first: Option<usize>,
    /// The first run that was seen to end badly. A failure need not end a run, so it may be another.
    pub died_first: Option<usize>,
    /// The run that took longest from its start to its end.
    pub slowest: Option<Slowest>,
    /// The run whose kernels and copies took longest.
    pub slowest_on_device: Option<Slowest>,
    /// For each kernel, the run in which its mean time is longest.
    pub slowest_by_kernel: BTreeMap<String, Slowest>,
    /// The same for each scope.
    pub slowest_by_scope: BTreeMap<String, Slowest>,
    /// Errors first.
    pub findings: Vec<SharedFinding>,
    /// What is damaged or missing.
    pub notes: Vec<String>,
}

/// What there is to say of one run.
#[derive(Debug, Serialize)]
pub struct RunStats {
    /// As [`Trace::title`].
    pub title: String,
    /// Its rank.
    pub rank: Option<u32>,
    /// Its machine.
    pub host: Option<String>,
    /// Its calls, scopes and messages.
    pub records: u64,
    /// When it began, on the job's clock.
    pub start_ns: u64,
    /// How long it ran.
    pub duration_ns: u64,
    /// The time of its kernels and copies.
    pub device_ns: u64,
    /// The most device memory that it held.
    pub peak_bytes: u64,
    /// How it ended, in words.
    pub ending: String,
    /// Where it stood then.
    pub standing: Standing,
    /// What went wrong first.
    pub failure: Option<Failure>,
}

/// The run that took longest over something.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Slowest {
    /// Which it is.
    pub run: usize,
    /// Its time.
    pub ns: u64,
    /// That of the median run, or of the faster of the middle two.
    pub median_ns: u64,
}

/// A finding, and who has it.
#[derive(Debug, Serialize)]
pub struct SharedFinding {
    /// With the count of all runs.
    #[serde(flatten)]
    pub finding: Finding,
    /// The runs, in words.
    pub found_in: String,
}

/// Each run's mean time for each name.
type Means = BTreeMap<String, Vec<(u64, usize)>>;

impl JobStats {
    /// As [`Stats::of`], with `stretch` on the job's clock. Failures, standings and findings are
    /// those of the whole runs.
    pub fn of(job: &Job, stretch: RangeInclusive<u64>, by_stack: bool) -> io::Result<Self> {
        let mut this = Self::default();
        let (mut kernels, mut scopes) = (Means::new(), Means::new());
        for (index, trace) in job.runs.iter().enumerate() {
            let start = stretch.start().saturating_sub(trace.offset);
            let end = stretch.end().checked_sub(trace.offset);
            // A stretch that ends before the run begins has nothing of it.
            let own = end.map_or(RangeInclusive::new(1, 0), |end| start..=end);
            let mut tracker = Tracker::default();
            let stats = Stats::observed(trace, own, by_stack, |event| tracker.follow(event))?;
            for (means, timings) in [(&mut kernels, &stats.kernels), (&mut scopes, &stats.scopes)] {
                for it in timings {
                    let mean = it.total_ns / it.count.max(1);
                    means
                        .entry(it.name.clone())
                        .or_default()
                        .push((mean, index));
                }
            }
            let work = stats.kernels.iter().chain(&stats.copies);
            this.runs.push(RunStats {
                title: trace.title.clone(),
                rank: trace.placement.rank,
                host: trace.placement.host.clone(),
                records: stats.records,
                start_ns: trace.offset,
                duration_ns: stats.duration_ns,
                device_ns: work.fold(0, |sum, it| sum.saturating_add(it.total_ns)),
                peak_bytes: stats.peak_bytes,
                ending: trace.ending(),
                standing: tracker.standing(trace)?,
                failure: tracker.failure(trace)?,
            });
            this.add(index, trace, stats);
        }

        let runs = || this.runs.iter().zip(0..);
        let failures = runs().filter_map(|(run, index)| Some((run.failure.as_ref()?, index)));
        this.failed_first = failures
            .min_by_key(|it| (!it.0.is_timed, it.0.time_ns))
            .map(|it| it.1);
        let deaths = job.runs.iter().zip(0..).filter(|it| !it.0.ended_well());
        let deaths =
            deaths.filter_map(|(run, index)| Some((run.job_time(run.catalog.ended?), index)));
        this.died_first = deaths.min().map(|it| it.1);
        this.slowest = slowest(
            runs()
                .map(|(run, index)| (run.duration_ns, index))
                .collect(),
        );
        this.slowest_on_device =
            slowest(runs().map(|(run, index)| (run.device_ns, index)).collect());
        [this.slowest_by_kernel, this.slowest_by_scope] = [kernels, scopes].map(|means| {
            let each = means.into_iter();
            each.filter_map(|(name, means)| Some((name, slowest(means)?)))
                .collect()
        });
        let (findings, damage) = job.findings();
        this.findings
            .extend(findings.into_iter().map(|it| SharedFinding {
                found_in: job.name_all(it.runs.iter().map(|it| it.0)),
                finding: it.finding,
            }));
        this.notes = [job.notices(), damage].concat();
        Ok(this)
    }

    fn add(&mut self, index: usize, trace: &Trace, run: Stats) {
        let all = &mut self.all;
        all.records += run.records;
        all.duration_ns = all.duration_ns.max(trace.job_time(run.duration_ns));
        all.submission_times |=
            run.submission_times && !(run.kernels.is_empty() && run.copies.is_empty());
        for (sums, more) in [
            (&mut all.kernels, run.kernels),
            (&mut all.scopes, run.scopes),
            (&mut all.calls, run.calls),
            (&mut all.copies, run.copies),
        ] {
            let named = sums
                .drain(..)
                .chain(more)
                .map(|it: Timing| (it.name.clone(), it));
            *sums = by_name(named);
        }
        if run.peak_bytes > all.peak_bytes {
            (all.peak_bytes, all.peak_ns) = (run.peak_bytes, trace.job_time(run.peak_ns));
            (all.at_peak, self.peak_run) = (run.at_peak, index);
        }
        let mut growth = BTreeMap::<_, Holding>::new();
        for more in all.growth.drain(..).chain(run.growth) {
            let (bytes, buffers) = (more.bytes, more.buffers);
            let sum = growth.entry((more.site.clone(), more.stack.clone(), more.pinned));
            sum.and_modify(|sum| {
                sum.bytes = sum.bytes.wrapping_add(bytes);
                sum.buffers += buffers;
            })
            .or_insert(more);
        }
        all.growth.extend(growth.into_values());
        all.growth.sort_by_key(|it| Reverse(it.bytes));
        let calls = run.in_flight.into_iter();
        all.in_flight
            .extend(calls.map(|call| format!("{}: {call}", trace.title)));
    }
}

/// Of times and their runs, if any took time at all.
fn slowest(mut times: Vec<(u64, usize)>) -> Option<Slowest> {
    times.sort_unstable();
    let &(ns, run) = times.last().filter(|it| it.0 > 0)?;
    let median_ns = times[(times.len() - 1) / 2].0;
    Some(Slowest { run, ns, median_ns })
}
