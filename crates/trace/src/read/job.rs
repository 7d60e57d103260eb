//! Several runs that are read together, on one clock. The time of day at which each began places it there.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::findings::{self, Findings, Merged};
use super::members::{self, Choice, Member, Members};
use super::{Bookmark, Event, Trace};
use crate::words::name_ranks;

/// The ranks of a job, or one run alone.
#[derive(Default)]
pub struct Job {
    /// In the order of their ranks. Each has its `placement`, `offset` and `title`.
    pub runs: Vec<Trace>,
    /// Those whose journal cannot be opened.
    pub unread: Vec<Unread>,
    /// The directories of ranks that belong to another job.
    pub strangers: Vec<PathBuf>,
    /// Whether all its ranks were looked for, so that one which is not here left no run.
    is_whole: bool,
}

/// A run without a trace. It may still have findings.
pub struct Unread {
    /// Its directory.
    pub path: PathBuf,
    /// Its rank, going by that name.
    pub rank: Option<u32>,
    /// As [`Trace::title`].
    pub title: String,
    /// What is wrong with it.
    pub error: io::Error,
}

impl From<Trace> for Job {
    fn from(trace: Trace) -> Self {
        Self {
            runs: vec![trace],
            ..Self::default()
        }
    }
}

impl Job {
    /// The newest job in `directory`, if it has several ranks.
    pub fn of_ranks(directory: &Path) -> Option<Self> {
        Members::of(directory).newest_job().map(Self::new)
    }

    /// The latest run of every program and rank in `directory`, or the run that it is itself.
    pub fn of_all(directory: &Path) -> Option<Self> {
        let (members, strangers) = Members::of(directory).latest_of_each();
        Some(match members.is_empty() {
            true => Self {
                is_whole: false,
                ..Self::new((vec![Member::read(directory.into())?], strangers))
            },
            false => Self::new((members, strangers)),
        })
    }

    fn new((mut members, strangers): Choice) -> Self {
        members.sort_by_key(|it| (it.placement.rank.is_none(), it.placement.rank, it.started));
        let starts = members
            .iter()
            .filter(|it| it.trace.is_ok())
            .map(|it| it.started);
        let start = starts.filter(|it| !it.is_zero()).min().unwrap_or_default();
        let mut job = Self {
            is_whole: true,
            ..Self::default()
        };
        job.strangers
            .extend(strangers.into_iter().map(|it| it.path));
        job.strangers.sort();
        let (mut seen, is_alone) = (BTreeSet::new(), members.len() == 1);
        for member in members {
            let (path, rank) = (member.path, member.placement.rank);
            // A rank's child processes inherit its number.
            let title = members::title(&path, rank.filter(|&rank| seen.insert(rank)));
            match member.trace {
                Ok(mut trace) => {
                    let offset = member.started.saturating_sub(start).as_nanos();
                    (trace.offset, trace.title) = (offset.try_into().unwrap_or(u64::MAX), title);
                    trace.excused = (!is_alone).then(Default::default);
                    job.runs.push(trace);
                }
                Err(error) => job.unread.push(Unread {
                    path,
                    rank,
                    title,
                    error,
                }),
            }
        }
        job
    }

    /// Its run, if it has no other.
    pub fn single(&self) -> Option<&Trace> {
        match (&self.runs[..], &self.unread[..]) {
            ([run], []) => Some(run),
            _ => None,
        }
    }

    /// The title, rank and directory of each run, and then of each that is unread.
    pub fn members(&self) -> impl Iterator<Item = (&str, Option<u32>, &Path)> {
        let runs = (self.runs.iter()).map(|it| (&*it.title, it.placement.rank, it.directory()));
        runs.chain(
            self.unread
                .iter()
                .map(|it| (&*it.title, it.rank, &*it.path)),
        )
    }

    /// Some of the [members](Self::members), by index, in words such as `ranks 0-5, 7`.
    pub fn name_all(&self, indices: impl IntoIterator<Item = usize>) -> String {
        let members: Vec<_> = self.members().collect();
        let (mut ranks, mut others) = (BTreeSet::new(), Vec::new());
        for (title, rank, _) in indices.into_iter().map(|index| members[index]) {
            match rank {
                Some(rank) => _ = ranks.insert(rank),
                None => others.push(title.to_owned()),
            }
        }
        let ranks = name_ranks(ranks.into_iter().map(|rank| rank..=rank));
        Vec::from_iter(ranks.into_iter().chain(others)).join(", ")
    }

    /// The ranks that the launcher started and that left no run, in the same words.
    pub fn absent(&self) -> Option<String> {
        let sizes = self.runs.iter().filter_map(|it| it.placement.ranks);
        let size = sizes.max().filter(|_| self.is_whole)?;
        let present: BTreeSet<_> = self.members().filter_map(|it| it.1).collect();
        let mut next = 0;
        let ends = present.range(..size).chain([&size]);
        name_ranks(ends.filter_map(|&end| {
            let start = std::mem::replace(&mut next, end.saturating_add(1));
            (start < end).then(|| start..=end - 1)
        }))
    }

    /// The findings of all [members](Self::members), with equal ones as one, and what is wrong with
    /// their files. Those that the program took are left out, as they do not fail a run.
    pub fn findings(&self) -> (Vec<Merged>, Vec<String>) {
        let mut damage = Vec::new();
        let mut merged = Merged::all(self.members().map(|(_, _, path)| {
            let mut findings = Findings::read(path);
            damage.append(&mut findings.damage);
            findings
        }));
        merged.retain(|it| !it.finding.taken);
        (merged, damage)
    }

    /// A warning if no check was on in any run, since an empty report would then look like a clean one.
    pub fn unchecked(&self) -> Option<String> {
        (self.members().all(|it| findings::files(it.2).is_empty())).then(|| {
            "no check was on, so there are no findings; `--checks=all` turns them on".into()
        })
    }

    /// What the runs lack, and which runs are lacking. Only a whole pass finds all damage.
    pub fn notices(&self) -> Vec<String> {
        let (mut notices, is_single) = (Vec::new(), self.single().is_some());
        for run in &self.runs {
            let own = run.notices().into_iter();
            notices.extend(own.map(|notice| match is_single {
                true => notice,
                false => format!("{}: {notice}", run.title),
            }));
        }
        let unread = self.unread.iter();
        notices.extend(unread.map(|it| format!("{} has no trace to read: {}", it.title, it.error)));
        let unfinished = (0..self.runs.len()).filter(|&index| {
            let run = &self.runs[index];
            run.catalog.ending.is_none() && !run.is_live() && !run.has_lost_ending()
        });
        let unfinished = Some(self.name_all(unfinished)).filter(|it| !it.is_empty() && !is_single);
        notices.extend(unfinished.map(|it| format!("{it} did not finish")));
        notices.extend(self.absent().map(|it| format!("{it} left no run")));
        if let [first, more @ ..] = &self.strangers[..] {
            notices.push(match more.len() {
                0 => format!("{} is from another job, and is left out", first.display()),
                more => format!(
                    "{} and {more} more are from another job, and are left out",
                    first.display()
                ),
            });
        }
        notices
    }

    /// Visits every event with the index of its run, in order of the job's time. An event's own
    /// times are still those of its run.
    pub fn each(&self, visit: impl FnMut(usize, &Event<'_>) -> io::Result<()>) -> io::Result<()> {
        let starts = (0..self.runs.len()).map(|index| (index, Bookmark::default()));
        self.each_after(starts, visit).map(drop)
    }

    /// The same for some of the runs, each after its bookmark. Gives the bookmarks at which it ended.
    pub fn each_after(
        &self,
        starts: impl IntoIterator<Item = (usize, Bookmark)>,
        mut visit: impl FnMut(usize, &Event<'_>) -> io::Result<()>,
    ) -> io::Result<Vec<(usize, Bookmark)>> {
        let (mut cursors, mut queue) = (Vec::new(), BinaryHeap::new());
        for (index, bookmark) in starts {
            let (run, place) = (&self.runs[index], cursors.len());
            let mut cursor = run.cursor(bookmark);
            queue.extend(
                cursor
                    .next_time()?
                    .map(|time| Reverse((run.job_time(time), place))),
            );
            cursors.push((index, cursor));
        }
        while let Some(mut first) = queue.peek_mut() {
            let Reverse((_, place)) = *first;
            let (index, cursor) = &mut cursors[place];
            if let Some(event) = cursor.next()? {
                visit(*index, &event)?;
            }
            match cursor.next_time()? {
                Some(time) => *first = Reverse((self.runs[*index].job_time(time), place)),
                None => _ = PeekMut::pop(first),
            }
        }
        let ends = cursors.into_iter().map(|it| (it.0, it.1.into_bookmark()));
        Ok(ends.collect())
    }

    /// Takes a new look at each run that was still going.
    pub fn refresh(&mut self) -> io::Result<()> {
        for run in self.runs.iter_mut().filter(|run| run.is_live()) {
            let next = Trace::open(run.journal())?;
            let identity = |it: &Trace| (it.catalog.run.pid, it.catalog.run.started);
            if identity(&next) != identity(run) {
                let message = "the run has ended, and a new one has taken its directory";
                return Err(io::Error::other(message));
            }
            *run = Trace {
                offset: run.offset,
                title: std::mem::take(&mut run.title),
                excused: run.excused.take(),
                ..next
            };
        }
        Ok(())
    }

    /// Has the passes over all runs report together, as [`Trace::report_progress`] does for one.
    pub fn report_progress(&mut self, progress: impl Fn(u64, u64) + 'static) {
        let bytes = |run: &Trace| run.pieces.iter().map(|it| it.length as u64).sum::<u64>();
        let shared = Rc::new((
            progress,
            Cell::new(0),
            self.runs.iter().map(bytes).sum::<u64>(),
        ));
        for run in &mut self.runs {
            let (shared, own) = (shared.clone(), Cell::new(0));
            run.report_progress(move |done, _| {
                let (progress, all_done, total) = &*shared;
                all_done.set(all_done.get() + done - own.replace(done));
                progress(all_done.get(), *total);
            });
        }
    }

    /// Whether `path` is one of the files that it is read from.
    pub fn is_stored_in(&self, path: &Path) -> bool {
        let mut of_findings = self.members().flat_map(|it| findings::files(it.2));
        self.runs.iter().any(|run| run.is_stored_in(path))
            || (path.canonicalize()).is_ok_and(|path| {
                of_findings.any(|it| it.canonicalize().is_ok_and(|it| it == path))
            })
    }

    /// The indices of the runs, in groups that `describe` says the same of, by their first runs.
    pub fn group<T: PartialEq>(
        &self,
        describe: impl Fn(usize, &Trace) -> T,
    ) -> Vec<(T, Vec<usize>)> {
        let mut groups = Vec::<(T, Vec<usize>)>::new();
        for (index, run) in self.runs.iter().enumerate() {
            let key = describe(index, run);
            match groups.iter_mut().find(|it| it.0 == key) {
                Some(group) => group.1.push(index),
                None => groups.push((key, vec![index])),
            }
        }
        groups
    }

    /// How the runs ended, in words, and whether that was well.
    pub fn endings(&self) -> Vec<(String, bool)> {
        let groups = self.group(|_, run| (run.ending(), run.ended_well()));
        let worded = groups
            .into_iter()
            .map(|((ending, is_well), runs)| match self.single() {
                Some(_) => (ending, is_well),
                None => (format!("{}: {ending}", self.name_all(runs)), is_well),
            });
        worded.collect()
    }
}

impl Trace {
    /// One of its times, on the clock of its job.
    pub fn job_time(&self, time: u64) -> u64 {
        time.saturating_add(self.offset)
    }
}
