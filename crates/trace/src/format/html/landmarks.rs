//! The records that the page leads to, which it keeps wherever they are in a run: problems, each
//! kernel's slowest launch, and the buffers that are held at the peak and at the end.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Budget;
use crate::op::{BufferId, MemoryKind, Op};
use crate::query::stats::Stats;
use crate::read::{Memory, Streams};
use crate::store::catalog::Buffer;
use crate::store::record::{Span, Task};
use crate::{Event, Mark, Trace};

/// A rank's work on its device is drawn in this many parts of its run.
const BUSY_PARTS: usize = 400;

pub struct Landmarks {
    /// For each kernel, the duration and the call of its slowest launch, and how many were timed.
    pub slowest: FxHashMap<Task, (u64, Option<Mark>, u64)>,
    /// The largest of the buffers at the peak of device memory, the largest first.
    pub at_peak: Vec<Buffer>,
    /// The same at the end, with pinned memory.
    pub at_end: Vec<Buffer>,
    marks: FxHashSet<Mark>,
    buffers: FxHashSet<BufferId>,
    /// The nanoseconds of work in each part.
    busy: Vec<u64>,
    part_length: u64,
    peak_bytes: u64,
    most: usize,
    memory: Memory,
    streams: Streams,
}

impl Landmarks {
    pub fn new(trace: &Trace, stats: &Stats, budget: Budget) -> Self {
        let mut this = Self {
            slowest: FxHashMap::default(),
            at_peak: Vec::new(),
            at_end: Vec::new(),
            marks: FxHashSet::default(),
            buffers: FxHashSet::default(),
            busy: vec![0; BUSY_PARTS],
            part_length: stats.duration_ns / BUSY_PARTS as u64 + 1,
            peak_bytes: stats.peak_bytes,
            most: budget.landmarks,
            memory: Memory::at_start(&trace.catalog),
            streams: Streams::default(),
        };
        this.watch_for_peak();
        this
    }

    pub fn add(&mut self, event: &Event<'_>) {
        if self.memory.apply(event, |_, _| {}) {
            self.watch_for_peak();
        }
        let Some((span, call)) = self.streams.apply(event) else {
            return;
        };
        self.add_work(span);
        if let Task::Kernel(_) | Task::Graph(_) = span.work.task {
            let time = span.work.submitted;
            let (longest, mark, timed) = self.slowest.entry(span.work.task).or_default();
            if *timed == 0 || span.duration > *longest {
                (*longest, *mark) = (span.duration, call.map(|id| Mark { id, time }));
            }
            *timed += 1;
        }
    }

    /// Ends the pass. `problems` come with the gravest first.
    pub fn finish(&mut self, problems: impl Iterator<Item = Mark>) {
        self.at_end = self.largest(|it| !matches!(it.allocation.kind, MemoryKind::Part(_)));
        let held = self.at_peak.iter().chain(&self.at_end);
        self.buffers = held.map(|it| it.allocation.buffer).collect();
        let slowest = self.slowest.values();
        let mut launches =
            Vec::from_iter(slowest.filter_map(|&(time, call, _)| Some((time, call?))));
        launches.sort_by_key(|&(duration, call)| (Reverse(duration), call.id));
        let launches = launches.into_iter().map(|it| it.1).take(self.most);
        self.marks = launches.chain(problems.take(self.most)).collect();
    }

    pub fn include(&self, event: &Event<'_>) -> bool {
        self.marks.contains(&event.mark())
            || matches!(event.op(), Some(Op::Alloc(new)) if self.buffers.contains(&new.buffer))
    }

    /// For each part of the run, the percentage of it in which the device worked, rounded up.
    pub fn busy(&self) -> Vec<u64> {
        let percent = |&time: &u64| time.saturating_mul(100).div_ceil(self.part_length).min(100);
        self.busy.iter().map(percent).collect()
    }

    fn add_work(&mut self, span: Span) {
        let (mut start, end) = (span.start, span.start.saturating_add(span.duration));
        while start < end
            && let Some(busy) = self.busy.get_mut((start / self.part_length) as usize)
        {
            let length = (self.part_length - start % self.part_length).min(end - start);
            (*busy, start) = (busy.saturating_add(length), start + length);
        }
    }

    fn watch_for_peak(&mut self) {
        if self.at_peak.is_empty() && self.memory.device_bytes() == self.peak_bytes.max(1) {
            self.at_peak = self.largest(|it| it.device_bytes() > 0);
        }
    }

    fn largest(&self, counts: impl Fn(&Buffer) -> bool) -> Vec<Buffer> {
        let mut live = Vec::from_iter(self.memory.live().copied().filter(counts));
        live.sort_by_key(|it| (Reverse(it.allocation.bytes), it.allocation.buffer));
        live.truncate(self.most);
        live
    }
}
