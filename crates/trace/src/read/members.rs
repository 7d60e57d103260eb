//! Which of the runs in a directory belong together. It also keeps earlier runs, and those of an
//! earlier job that had more ranks.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Trace, findings};
use crate::directory::find_journal;
use crate::{Listing, Placement, RunInfo};

/// A run's directory, whether or not its journal can be read.
pub struct Member {
    pub path: PathBuf,
    pub trace: io::Result<Trace>,
    pub placement: Placement,
    pub started: Duration,
    /// Where the run is that moved this one aside.
    successor: Option<PathBuf>,
}

/// The runs in a directory, sorted out.
#[derive(Default)]
pub struct Members {
    /// The ranks of the newest job.
    pub ranks: Vec<Member>,
    /// Those of other jobs, which no later run has moved aside.
    pub strangers: Vec<Member>,
    /// The latest runs that have no rank, with the earlier ones from the same `ocannl-debug run`.
    pub unranked: Vec<Member>,
}

impl Member {
    pub fn read(path: PathBuf) -> Option<Self> {
        // Tools that upload a directory often leave out hidden files, so a manifest is not required.
        let listing = Listing::read(&path);
        if listing.is_none() && find_journal(&path).is_err() && findings::files(&path).is_empty() {
            return None;
        }
        let trace = Trace::open(&path);
        let known = trace.as_ref().ok();
        let run = known.map(|it| &it.catalog.run).filter(|it| it.pid != 0);
        let program = (listing.as_ref().map(Listing::program)).or(run.map(|it| &*it.program));
        // A program's own name may end as an earlier run's does, as `python3.11` does.
        let is_earlier = path.file_name().and_then(|it| it.to_str()) != program
            && (path.extension().and_then(|it| it.to_str()))
                .is_some_and(|it| it.parse::<u32>().is_ok());
        Some(Self {
            placement: known
                .map_or_else(|| placement_by_name(&path, None), |it| it.placement.clone()),
            started: (run
                .map(|it| it.started)
                .or(listing.as_ref().map(Listing::started)))
            .unwrap_or_default(),
            successor: is_earlier.then(|| path.with_extension("")),
            trace,
            path,
        })
    }

    fn has_records_after(&self, moment: Duration) -> bool {
        let mut last = 0;
        if let Ok(trace) = &self.trace {
            // What can be read is enough here. The pass that uses the run reports the rest.
            _ = trace.each(|event| {
                last = event.time;
                Ok(())
            });
            last = last.max(trace.catalog.ended.unwrap_or(0));
        }
        self.started.saturating_add(Duration::from_nanos(last)) > moment
    }
}

impl Members {
    pub fn of(directory: &Path) -> Self {
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).filter(|it| it.is_dir());
        let (earlier, latest): (Vec<_>, Vec<_>) =
            (paths.filter_map(Member::read)).partition(|it| it.successor.is_some());
        let (ranked, mut unranked): (Vec<_>, Vec<_>) =
            (latest.into_iter()).partition(|it| it.placement.rank.is_some());

        let turnover = last_turnover(&earlier, &ranked);
        let newest = ranked
            .iter()
            .max_by_key(|it| (it.placement.host.is_some(), it.started));
        let newest = newest.map(|it| it.placement.clone()).unwrap_or_default();
        let (ranks, strangers) = ranked.into_iter().partition(|run| {
            let own = &run.placement;
            // Not every launcher names its jobs, and a rank that never started leaves the last one's run.
            let is_left_over = turnover.is_some_and(|(before, after)| {
                !run.started.is_zero()
                    && run.started.abs_diff(before) < run.started.abs_diff(after)
                    && !run.has_records_after(after)
            });
            agree(&own.job, &newest.job)
                && agree(&own.ranks, &newest.ranks)
                && own
                    .rank
                    .zip(newest.ranks)
                    .is_none_or(|(rank, ranks)| rank < ranks)
                && !is_left_over
        });

        let gates: Vec<_> = unranked
            .iter()
            .flat_map(|it| it.placement.gate.clone())
            .collect();
        let shares_gate = |it: &Member| it.placement.gate.iter().any(|it| gates.contains(it));
        unranked.extend(earlier.into_iter().filter(shares_gate));
        Self {
            ranks,
            strangers,
            unranked,
        }
    }
}

/// Damage can take a run's facts, which then say nothing against it.
fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

/// The start of the last rank that was moved aside, and that of the run which took its place.
fn last_turnover(earlier: &[Member], ranked: &[Member]) -> Option<(Duration, Duration)> {
    let pairs = earlier.iter().filter_map(|old| {
        let new = ranked
            .iter()
            .find(|it| Some(&it.path) == old.successor.as_ref())?;
        (old.started < new.started).then_some((old.started, new.started))
    });
    pairs.max()
}

/// What a directory's name tells of a run whose catalog does not say: `app-3` is rank 3, unless that
/// is the process's id.
pub fn placement_by_name(directory: &Path, run: Option<&RunInfo>) -> Placement {
    let (listing, name) = (Listing::read(directory), name(directory));
    let owner = (listing.as_ref().map(|it| (it.program(), it.pid()))).or(run
        .filter(|it| it.pid != 0)
        .map(|it| (&*it.program, it.pid)));
    let suffix = match owner {
        Some((program, _)) => name
            .strip_prefix(program)
            .and_then(|it| it.strip_prefix('-')),
        None => name.rsplit_once('-').map(|it| it.1),
    };
    let number = suffix.and_then(|it| it.split('.').next()?.parse().ok());
    Placement {
        rank: number.filter(|&number| Some(number) != owner.map(|it| it.1)),
        ..Placement::default()
    }
}

pub fn title(directory: &Path, rank: Option<u32>) -> String {
    rank.map_or_else(|| name(directory), |rank| format!("rank {rank}"))
}

pub fn name(directory: &Path) -> String {
    let whole = std::path::absolute(Path::new(".").join(directory)).unwrap_or_default();
    whole
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}
