//! Several runs that are read together, on one clock: that of the time of day, by which each began.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeSet, BinaryHeap};
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::findings::{Findings, Merged};
use super::members::{self, Member, Members};
use super::{Bookmark, Event, Trace};

/// The ranks of a job, or one run alone.
#[derive(Default)]
pub struct Job {
    /// In the order of their ranks. Each has its `placement`, `offset` and `title`.
    pub runs: Vec<Trace>,
    /// Those whose journal cannot be opened.
    pub unread: Vec<Unread>,
    /// The directories of ranks that belong to another job.
    pub strangers: Vec<PathBuf>,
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
    /// The job of the newest run in `directory`, if that run is one rank of several.
    pub fn of_ranks(directory: &Path) -> Option<Self> {
        let all = Members::of(directory);
        let newest = |runs: &[Member]| runs.iter().map(|it| it.started).max();
        let is_job = newest(&all.ranks) > newest(&all.unranked) && all.ranks.len() > 1;
        is_job.then(|| Self::new(all.ranks, all.strangers))
    }

    /// The latest run of every program and rank in `directory`, or the run that it is itself.
    pub fn of_all(directory: &Path) -> Option<Self> {
        let mut all = Members::of(directory);
        all.ranks.append(&mut all.unranked);
        if all.ranks.is_empty() {
            all.ranks.push(Member::read(directory.into())?);
        }
        Some(Self::new(all.ranks, all.strangers))
    }

    fn new(mut members: Vec<Member>, strangers: Vec<Member>) -> Self {
        members.sort_by_key(|it| (it.placement.rank.is_none(), it.placement.rank, it.started));
        let starts = members
            .iter()
            .filter(|it| it.trace.is_ok())
            .map(|it| it.started);
        let start = starts.filter(|it| !it.is_zero()).min().unwrap_or_default();
        let mut job = Self::default();
        job.strangers
            .extend(strangers.into_iter().map(|it| it.path));
        job.strangers.sort();
        let mut seen = BTreeSet::new();
        for member in members {
            let (path, rank) = (member.path, member.placement.rank);
            // A rank's child processes inherit its number.
            let title = members::title(&path, rank.filter(|&rank| seen.insert(rank)));
            match member.trace {
                Ok(mut trace) => {
                    let offset = member.started.saturating_sub(start).as_nanos();
                    (trace.offset, trace.title) = (offset.try_into().unwrap_or(u64::MAX), title);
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
        let size = self.runs.iter().filter_map(|it| it.placement.ranks).max()?;
        let present: BTreeSet<_> = self.members().filter_map(|it| it.1).collect();
        let mut next = 0;
        let ends = present.range(..size).chain([&size]);
        name_ranks(ends.filter_map(|&end| {
            let start = std::mem::replace(&mut next, end.saturating_add(1));
            (start < end).then(|| start..=end - 1)
        }))
    }

    /// The findings of all [members](Self::members), with equal ones as one, and what is wrong with
    /// their files.
    pub fn findings(&self) -> (Vec<Merged>, Vec<String>) {
        let mut damage = Vec::new();
        let merged = Merged::all(self.members().map(|(_, _, path)| {
            let mut findings = Findings::read(path);
            damage.append(&mut findings.damage);
            findings
        }));
        (merged, damage)
    }

    /// What the runs lack, and which runs are lacking. Only a whole pass finds all damage.
    pub fn notices(&self) -> Vec<String> {
        if let Some(run) = self.single() {
            return run.notices();
        }
        let mut notices = Vec::new();
        for run in &self.runs {
            let own = run.notices().into_iter();
            notices.extend(own.map(|notice| format!("{}: {notice}", run.title)));
        }
        let unread = self.unread.iter();
        notices.extend(unread.map(|it| format!("{} is left out: {}", it.title, it.error)));
        let unfinished = (0..self.runs.len()).filter(|&index| {
            let run = &self.runs[index];
            run.catalog.ending.is_none() && !run.is_live()
        });
        let unfinished = Some(self.name_all(unfinished)).filter(|it| !it.is_empty());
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
    pub fn each(
        &self,
        mut visit: impl FnMut(usize, &Event<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut cursors = Vec::from_iter(self.runs.iter().map(|it| it.cursor(Bookmark::default())));
        let key = |index: usize, time: u64| Reverse((self.runs[index].job_time(time), index));
        let mut queue = BinaryHeap::new();
        for (index, cursor) in cursors.iter_mut().enumerate() {
            queue.extend(cursor.next_time()?.map(|time| key(index, time)));
        }
        while let Some(mut first) = queue.peek_mut() {
            let Reverse((_, index)) = *first;
            if let Some(event) = cursors[index].next()? {
                visit(index, &event)?;
            }
            match cursors[index].next_time()? {
                Some(time) => *first = key(index, time),
                None => _ = PeekMut::pop(first),
            }
        }
        Ok(())
    }
}

impl Trace {
    /// One of its times, on the clock of its job.
    pub fn job_time(&self, time: u64) -> u64 {
        time.saturating_add(self.offset)
    }
}

/// `ranges` are in order. Those that touch are joined.
fn name_ranks(ranges: impl Iterator<Item = RangeInclusive<u32>>) -> Option<String> {
    let mut joined = Vec::<(u32, u32)>::new();
    for (start, end) in ranges.map(RangeInclusive::into_inner) {
        match joined.last_mut() {
            Some(last) if last.1 + 1 == start => last.1 = end,
            _ => joined.push((start, end)),
        }
    }
    let words = joined.iter().map(|&(start, end)| match start == end {
        true => start.to_string(),
        false => format!("{start}-{end}"),
    });
    match joined[..] {
        [] => None,
        [(start, end)] if start == end => Some(format!("rank {start}")),
        _ => Some(format!("ranks {}", Vec::from_iter(words).join(", "))),
    }
}
