//! Which of the runs in a directory belong together. The directory may also hold earlier runs, and
//! the ranks that are left of an earlier, larger job.

use std::collections::BTreeSet;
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
    program: Option<String>,
    /// Where the run is that moved this one aside.
    successor: Option<PathBuf>,
}

/// The runs in a directory.
pub struct Members {
    /// The latest run of each rank, of whichever job.
    ranked: Vec<Member>,
    /// The latest runs that have no rank.
    unranked: Vec<Member>,
    /// Those that later runs have moved aside.
    earlier: Vec<Member>,
}

/// The runs to read, and the ranks of other jobs, which are to be named.
pub type Choice = (Vec<Member>, Vec<Member>);

/// Each run keeps its journal open. They must not take the last descriptors, without which the other
/// ranks could not even be named, and no finding could be read.
fn leave_descriptors_free(directory: &Path) -> io::Result<()> {
    const SPARE: usize = 8;
    let spare = std::iter::repeat_with(|| std::fs::File::open(directory)).take(SPARE);
    spare.collect::<io::Result<Vec<_>>>().map(drop)
}

impl Member {
    pub fn read(path: PathBuf) -> Option<Self> {
        // Tools that upload a directory often leave out hidden files, so a manifest is not required.
        let listing = Listing::read(&path);
        if listing.is_none() && find_journal(&path).is_err() && findings::files(&path).is_empty() {
            return None;
        }
        let trace =
            Trace::open(&path).and_then(|trace| leave_descriptors_free(&path).map(|()| trace));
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
            program: program.map(Into::into),
            successor: is_earlier.then(|| path.with_extension("")),
            trace,
            path,
        })
    }

    /// Whether it is known to have been silent from `moment` on.
    fn is_over_by(&self, moment: Duration) -> bool {
        if self.started.is_zero() || self.trace.as_ref().is_ok_and(Trace::is_live) {
            return false;
        }
        let trace = self.trace.as_ref().ok();
        let ended = trace.and_then(|it| it.catalog.ended);
        let mut last = ended.unwrap_or(0);
        if let Some(trace) = trace.filter(|_| ended.is_none()) {
            // What can be read is enough here. The pass that uses the run reports the rest.
            _ = trace.each(|event| {
                last = event.time;
                Ok(())
            });
        }
        self.started.saturating_add(Duration::from_nanos(last)) <= moment
    }
}

impl Members {
    pub fn of(directory: &Path) -> Self {
        let entries = directory.read_dir().into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path()).filter(|it| it.is_dir());
        let (earlier, latest): (_, Vec<_>) =
            (paths.filter_map(Member::read)).partition(|it| it.successor.is_some());
        let (ranked, unranked) = (latest.into_iter()).partition(|it| it.placement.rank.is_some());
        Self {
            ranked,
            unranked,
            earlier,
        }
    }

    /// The newest job, if it has several ranks.
    pub fn newest_job(mut self) -> Option<Choice> {
        let job = self.take_job();
        // Slurm gives rank 0 to every program of a batch script.
        let has_several = job
            .iter()
            .any(|it| it.placement.rank > Some(0) || it.placement.ranks > Some(1));
        has_several.then_some((job, self.ranked))
    }

    /// The latest run or job of each program, and all else that the same `ocannl-debug run` started.
    pub fn latest_of_each(mut self) -> Choice {
        let (mut chosen, mut strangers) = (Vec::<Member>::new(), Vec::new());
        while !self.ranked.is_empty() {
            let is_superseded = |run: &Member| chosen.iter().any(|it| it.program == run.program);
            let (old, new): (Vec<_>, Vec<_>) = self.take_job().into_iter().partition(is_superseded);
            strangers.extend(old);
            chosen.extend(new);
        }
        chosen.append(&mut self.unranked);
        let gates = BTreeSet::from_iter(chosen.iter().flat_map(|it| it.placement.gate.clone()));
        let shares_gate = |it: &mut Member| it.placement.gate.iter().any(|it| gates.contains(it));
        chosen.extend(self.earlier.extract_if(.., shares_gate));
        chosen.extend(strangers.extract_if(.., shares_gate));
        (chosen, strangers)
    }

    /// Takes the newest of the ranked runs, and those of its job.
    fn take_job(&mut self) -> Vec<Member> {
        let Some(newest) = self.ranked.iter().max_by_key(|it| it.started) else {
            return Vec::new();
        };
        let (own, others): (Vec<_>, Vec<_>) = self
            .ranked
            .iter()
            .partition(|it| it.program == newest.program);
        let turnover = last_turnover(&self.earlier, &own);
        let (job, path) = (newest.placement.clone(), newest.path.clone());
        // Not every launcher names its jobs. Then the times tell a rank that was not started again, and
        // one that ran another program before this one.
        let left_over = own.iter().filter(|run| {
            turnover.is_some_and(|(before, after)| {
                run.started.abs_diff(before) < run.started.abs_diff(after) && run.is_over_by(after)
            })
        });
        let replaced = others.iter().filter(|run| {
            let successor = own
                .iter()
                .find(|it| it.placement.rank == run.placement.rank);
            successor.is_some_and(|it| run.is_over_by(it.started))
        });
        let past = BTreeSet::from_iter(left_over.chain(replaced).map(|it| it.path.clone()));
        let belongs = |run: &mut Member| {
            let own = &run.placement;
            let is_in_range = own
                .rank
                .zip(job.ranks)
                .is_none_or(|(rank, ranks)| rank < ranks);
            let agrees = agree(&own.job, &job.job) && agree(&own.ranks, &job.ranks);
            run.path == path || (agrees && is_in_range && !past.contains(&run.path))
        };
        self.ranked.extract_if(.., belongs).collect()
    }
}

/// A damaged run may lack a fact, so a missing one agrees with anything.
fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

/// The start of the last rank that was moved aside, and that of the run which took its place.
fn last_turnover(earlier: &[Member], ranked: &[&Member]) -> Option<(Duration, Duration)> {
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
