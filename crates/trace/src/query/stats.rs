//! Where a run's time and memory went.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::op::{MemoryKind, Op};
use crate::read::{Change, Memory, Streams, direction_name};
use crate::store::catalog::{Buffer, Catalog};
use crate::store::record::{Task, ThreadId};
use crate::{Body, Event, FunctionId, SiteId, Trace};

/// The sums of a run, or of a stretch of it. Each list has its largest entry first.
#[derive(Debug, Default, Serialize)]
pub struct Stats {
    /// The calls, scopes and messages.
    pub records: u64,
    /// The time of the run's end, or of its last record.
    pub duration_ns: u64,
    /// Whether the times of kernels and copies are only those of submitting them.
    pub submission_times: bool,
    /// Kernels, and graphs that were launched whole.
    pub kernels: Vec<Timing>,
    /// Scopes, by name.
    pub scopes: Vec<Timing>,
    /// Driver functions.
    pub calls: Vec<Timing>,
    /// Copies, by direction.
    pub copies: Vec<Timing>,
    /// The most device memory that was held at once.
    pub peak_bytes: u64,
    /// When that was.
    pub peak_ns: u64,
    /// Who held it.
    pub at_peak: Vec<Holding>,
    /// How holdings changed from the start of the stretch to its end, pinned memory included.
    pub growth: Vec<Holding>,
    /// The calls that had not returned.
    pub in_flight: Vec<String>,
}

/// The sums for one name.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Timing {
    /// The kernel, scope, function or direction.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// How many of them failed or panicked.
    pub failures: u64,
    /// Their time in all. A recursive scope counts only where it is outermost.
    pub total_ns: u64,
    /// For a scope, its time outside the scopes within it.
    pub self_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// For copies, the bytes moved.
    pub bytes: u64,
}

/// The memory that one call site holds.
#[derive(Debug, Serialize)]
pub struct Holding {
    /// Its file and line, or its function.
    pub site: String,
    /// Its function.
    pub function: String,
    /// Whether this is pinned host memory.
    pub pinned: bool,
    /// The bytes, which growth can make negative.
    pub bytes: i64,
    /// The number of buffers.
    pub buffers: i64,
    /// The stack, innermost first, when sites are told apart by it.
    pub stack: Vec<String>,
    #[serde(skip)]
    pub(crate) id: Option<SiteId>,
}

impl Timing {
    fn add(&mut self, duration: u64) {
        self.total_ns = self.total_ns.saturating_add(duration);
        self.max_ns = self.max_ns.max(duration);
    }
}

/// Bytes and buffers, by call site and whether they are pinned.
type Holdings = FxHashMap<(Option<SiteId>, bool), (i64, i64)>;

fn tally(holdings: &mut Holdings, change: Change, buffer: &Buffer) {
    // Its bytes are counted with the buffer that it lies in.
    if let MemoryKind::Part(_) = buffer.allocation.kind {
        return;
    }
    let sign = if change == Change::Allocated { 1 } else { -1 };
    let (bytes, count) = holdings
        .entry((buffer.site, buffer.allocation.kind == MemoryKind::Pinned))
        .or_default();
    *bytes = bytes.wrapping_add((buffer.allocation.bytes as i64).wrapping_mul(sign));
    *count += sign;
}

struct OpenScope {
    site: Option<SiteId>,
    start: u64,
    in_children: u64,
    is_outermost: bool,
}

#[derive(Default)]
struct Collector {
    stats: Stats,
    streams: Streams,
    tasks: FxHashMap<Task, Timing>,
    calls: FxHashMap<FunctionId, Timing>,
    scopes: FxHashMap<Option<SiteId>, Timing>,
    open: FxHashMap<ThreadId, Vec<OpenScope>>,
    open_sites: FxHashSet<(ThreadId, Option<SiteId>)>,
    memory: Memory,
    has_begun: bool,
    at_peak: Holdings,
    /// The changes since the peak, which the next peak adds to it.
    since_peak: Holdings,
    growth: Holdings,
}

impl Stats {
    /// Sums the events within `stretch`. With `by_stack`, a call site counts once for each stack.
    pub fn of(trace: &Trace, stretch: RangeInclusive<u64>, by_stack: bool) -> io::Result<Self> {
        Self::observed(trace, stretch, by_stack, |_| {})
    }

    /// The same, in a pass of which `observe` sees every event.
    pub(super) fn observed(
        trace: &Trace,
        stretch: RangeInclusive<u64>,
        by_stack: bool,
        mut observe: impl FnMut(&Event<'_>),
    ) -> io::Result<Self> {
        let catalog = &trace.catalog;
        let mut it = Collector {
            memory: Memory::at_start(catalog),
            ..Collector::default()
        };
        for buffer in it.memory.live() {
            tally(&mut it.since_peak, Change::Allocated, buffer);
            if stretch.contains(&buffer.time) {
                tally(&mut it.growth, Change::Allocated, buffer);
            }
        }
        trace.each(|event| {
            it.stats.duration_ns = event.time;
            it.add(event, &stretch);
            observe(event);
            Ok(())
        })?;
        let end = it.stats.duration_ns.max(catalog.ended.unwrap_or(0));
        for thread in it.open.keys().copied().collect::<Vec<_>>() {
            it.close_scopes(thread, 0, end, &stretch);
        }
        it.begin(*stretch.start());

        let (mut kernels, mut copies) = (Vec::new(), Vec::new());
        for (task, timing) in it.tasks {
            match task {
                Task::Kernel(_) | Task::Graph(_) => {
                    kernels.push((catalog.task_title(task), timing))
                }
                Task::Copy(direction) => copies.push((direction_name(direction).into(), timing)),
                Task::Fill | Task::HostFunction => {}
            }
        }
        let scope_name = |id| {
            catalog
                .site(id)
                .map_or("?", |site| &site.function)
                .to_owned()
        };
        it.at_peak.retain(|&(_, pinned), _| !pinned);
        Ok(Self {
            duration_ns: end,
            submission_times: catalog.lacks_device_times(),
            kernels: by_name(kernels),
            copies: by_name(copies),
            scopes: by_name(
                it.scopes
                    .into_iter()
                    .map(|(id, timing)| (scope_name(id), timing)),
            ),
            calls: by_name(
                it.calls
                    .into_iter()
                    .map(|(id, timing)| (catalog.function(id).0.into(), timing)),
            ),
            at_peak: by_site(it.at_peak, catalog, by_stack),
            growth: by_site(it.growth, catalog, by_stack),
            ..it.stats
        })
    }
}

impl Collector {
    fn add(&mut self, event: &Event<'_>, stretch: &RangeInclusive<u64>) {
        let counts = stretch.contains(&event.time);
        if let Some((span, _)) = self.streams.apply(event)
            && stretch.contains(&span.work.submitted)
        {
            self.tasks
                .entry(span.work.task)
                .or_default()
                .add(span.duration);
        }
        if event.time <= *stretch.end() {
            self.follow_memory(event, counts, *stretch.start());
        }
        self.follow_scopes(event, stretch);
        if !counts {
            return;
        }
        self.stats.records += u64::from(event.kind().is_some());
        let (&Body::Call { function, .. }, Some(op)) = (&event.body, event.op()) else {
            return;
        };
        let timing = self.calls.entry(function).or_default();
        timing.count += 1;
        timing.failures += u64::from(event.is_failure());
        timing.add(event.duration.unwrap_or(0));
        if event.is_in_flight() {
            let site = event
                .site()
                .map(|site| format!(" at {}", site.place(true)))
                .unwrap_or_default();
            self.stats.in_flight.push(format!(
                "{}{site}, on thread {}",
                event.content(),
                event.thread
            ));
        }
        if let Some(work) = event
            .work()
            .filter(|work| !self.streams.is_capturing(work.stream))
        {
            let timing = self.tasks.entry(work.task).or_default();
            timing.count += 1;
            timing.failures += u64::from(event.is_failure());
            if let (Op::Copy(copy), Some(_)) = (op, event.done()) {
                timing.bytes = timing.bytes.saturating_add(copy.bytes);
            }
        }
    }

    fn follow_memory(&mut self, event: &Event<'_>, counts: bool, start: u64) {
        if counts {
            self.begin(start);
        }
        let changed = self.memory.apply(event, |change, buffer| {
            tally(&mut self.since_peak, change, buffer);
            if counts {
                tally(&mut self.growth, change, buffer);
            }
        });
        if changed && counts && self.memory.device_bytes() > self.stats.peak_bytes {
            self.mark_peak(event.time);
        }
    }

    /// What is held as the stretch begins is its first peak.
    fn begin(&mut self, time: u64) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.mark_peak(time);
        }
    }

    fn mark_peak(&mut self, time: u64) {
        (self.stats.peak_bytes, self.stats.peak_ns) = (self.memory.device_bytes(), time);
        for (key, (bytes, count)) in self.since_peak.drain() {
            let held = self.at_peak.entry(key).or_default();
            *held = (held.0.wrapping_add(bytes), held.1 + count);
        }
    }

    fn follow_scopes(&mut self, event: &Event<'_>, stretch: &RangeInclusive<u64>) {
        let (thread, site) = (event.thread, event.site_id());
        match event.body {
            Body::Enter(_) => {
                self.close_scopes(thread, event.nesting, event.time, stretch);
                let is_outermost = self.open_sites.insert((thread, site));
                self.open.entry(thread).or_default().push(OpenScope {
                    site,
                    start: event.time,
                    in_children: 0,
                    is_outermost,
                });
            }
            Body::Leave { panicked, .. } => {
                self.close_scopes(thread, event.nesting, event.time, stretch);
                if panicked && stretch.contains(&event.time) {
                    self.scopes.entry(site).or_default().failures += 1;
                }
            }
            _ => {}
        }
    }

    /// Ends all but the outermost `keep` scopes of `thread`. Only time within `stretch` counts.
    fn close_scopes(
        &mut self,
        thread: ThreadId,
        keep: usize,
        time: u64,
        stretch: &RangeInclusive<u64>,
    ) {
        let open = self.open.entry(thread).or_default();
        while open.len() > keep
            && let Some(scope) = open.pop()
        {
            if scope.is_outermost {
                self.open_sites.remove(&(thread, scope.site));
            }
            let Some(duration) = time
                .min(*stretch.end())
                .checked_sub(scope.start.max(*stretch.start()))
            else {
                continue;
            };
            let timing = self.scopes.entry(scope.site).or_default();
            timing.count += 1;
            let own = duration.saturating_sub(scope.in_children);
            timing.self_ns = timing.self_ns.saturating_add(own);
            if scope.is_outermost {
                timing.add(duration);
            }
            if let Some(parent) = open.last_mut() {
                parent.in_children = parent.in_children.saturating_add(duration);
            }
        }
    }
}

/// Adds up the entries that have one name, such as a kernel that two modules define.
pub(super) fn by_name(entries: impl IntoIterator<Item = (String, Timing)>) -> Vec<Timing> {
    let mut merged = BTreeMap::<String, Timing>::new();
    for (name, timing) in entries {
        let sum = merged.entry(name).or_default();
        sum.count += timing.count;
        sum.failures += timing.failures;
        sum.total_ns = sum.total_ns.saturating_add(timing.total_ns);
        sum.self_ns = sum.self_ns.saturating_add(timing.self_ns);
        sum.max_ns = sum.max_ns.max(timing.max_ns);
        sum.bytes = sum.bytes.saturating_add(timing.bytes);
    }
    let mut list: Vec<_> = merged
        .into_iter()
        .map(|(name, timing)| Timing { name, ..timing })
        .collect();
    list.sort_by_key(|timing| Reverse((timing.bytes, timing.total_ns)));
    list
}

fn by_site(holdings: Holdings, catalog: &Catalog, by_stack: bool) -> Vec<Holding> {
    let mut merged = BTreeMap::new();
    for ((id, pinned), (bytes, buffers)) in holdings {
        let known = catalog.site(id);
        let site = known.map_or("an unknown site".into(), |site| {
            site.place(true).to_string()
        });
        let function = known.map_or("", |site| &site.function);
        let frames = known
            .filter(|_| by_stack)
            .into_iter()
            .flat_map(|site| catalog.stack(site));
        let stack: Vec<_> = frames.map(|frame| frame.to_string()).collect();
        let new = Holding {
            site: site.clone(),
            function: function.into(),
            pinned,
            bytes: 0,
            buffers: 0,
            stack: stack.clone(),
            id,
        };
        let sum = merged.entry((site, stack, pinned)).or_insert(new);
        sum.bytes = sum.bytes.wrapping_add(bytes);
        sum.buffers += buffers;
    }
    let mut list: Vec<_> = merged
        .into_values()
        .filter(|it| (it.bytes, it.buffers) != (0, 0))
        .collect();
    list.sort_by_key(|holding| Reverse(holding.bytes));
    list
}
