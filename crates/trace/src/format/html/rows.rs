//! The records of one run that the page keeps, with their bars on the timeline and the buffers
//! that they name. `page/data.js` reads the fields of each tuple in the same order.

use std::collections::BTreeMap;
use std::io;

use ocannl_debug_core::logging::Level;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Budget;
use super::landmarks::Landmarks;
use super::tables::{Tables, Text};
use crate::op::{BufferId, Op, StreamId, Subject};
use crate::query::stats::Stats;
use crate::read::{Kind, Memory, Streams};
use crate::store::catalog::{Buffer, Catalog};
use crate::store::record::{Span, Task, ThreadId};
use crate::{Body, Event, Mark, SiteId, Trace};

/// A record.
#[derive(Serialize)]
struct Row(
    /// The parent's index among the rows.
    Option<usize>,
    ThreadId,
    /// The time and the duration.
    u64,
    Option<u64>,
    Kind,
    /// The label, the name, the text and the result.
    [Text; 4],
    /// The call site.
    Option<usize>,
    /// Whether it failed, is an error, or is a call in flight.
    bool,
    /// The kernel that it launches, and the buffers that it names.
    Option<Text>,
    Vec<BufferId>,
);

/// Work on a stream: its start, duration, title, colour, and the row of its call.
#[derive(Serialize)]
struct Bar(u64, u64, Text, &'static str, usize);

/// A buffer's name, and its size and call site unless it was gone before the page met it.
#[derive(Serialize)]
struct NamedBuffer(Text, Option<u64>, Option<usize>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rows {
    rows: Vec<Row>,
    threads: BTreeMap<ThreadId, String>,
    streams: Vec<(String, Vec<Bar>)>,
    /// Times, with the bytes that are reserved and those that are in use from then on.
    memory: Vec<(u64, u64, u64)>,
    /// The times of the first and the last record that were left out.
    gap: Option<(u64, u64)>,
    buffers: BTreeMap<BufferId, NamedBuffer>,
    at_peak: Vec<BufferId>,
    at_end: Vec<BufferId>,
    /// Each kernel's slowest launch: its name, duration and row, and how many launches were timed.
    slowest: Vec<(Text, u64, Option<usize>, u64)>,
    #[serde(skip)]
    indices: FxHashMap<Mark, usize>,
}

/// A scope that is open, and has a row only once something within it does.
enum Ancestor {
    Shown(Mark),
    Waiting(Box<Draft>),
}

/// A row whose texts are not in the page yet.
struct Draft {
    row: Row,
    mark: Mark,
    texts: [String; 4],
    site: Option<SiteId>,
}

struct Builder<'a, 's> {
    kept: Rows,
    catalog: &'a Catalog,
    tables: &'a mut Tables<'s>,
    open: FxHashMap<ThreadId, Vec<Ancestor>>,
    bars: BTreeMap<StreamId, Vec<Bar>>,
    memory: Memory,
}

impl Rows {
    pub fn of(
        trace: &Trace,
        stats: &Stats,
        landmarks: &Landmarks,
        budget: Budget,
        tables: &mut Tables<'_>,
    ) -> io::Result<Self> {
        let skipped = budget.first + 1..=stats.records.saturating_sub(budget.last);
        let part = stats.duration_ns / budget.memory_parts + 1;
        let (mut streams, mut alarms) = (Streams::default(), 0);
        let mut it = Builder {
            kept: Self::default(),
            catalog: &trace.catalog,
            tables,
            open: FxHashMap::default(),
            bars: BTreeMap::new(),
            memory: Memory::at_start(&trace.catalog),
        };
        it.plot_memory(0, None);
        trace.each(|event| {
            let is_skipped = event.kind().is_some() && skipped.contains(&event.id);
            if is_skipped {
                let gap = &mut it.kept.gap;
                *gap = Some((gap.map_or(event.time, |gap| gap.0), event.time));
            }
            let is_alarm = is_skipped && (event.is_alarming() || event.level() <= Level::WARN);
            alarms += usize::from(is_alarm);
            let is_wanted = !is_skipped
                || (is_alarm && alarms <= budget.landmarks)
                || event.is_in_flight()
                || landmarks.include(event);
            it.add_record(event, is_wanted);
            if it.memory.apply(event, |_, _| {}) {
                it.plot_memory(event.time, is_skipped.then_some(part));
            }
            if let Some((span, Some(id))) = streams.apply(event) {
                it.add_bar(span, id);
            }
            Ok(())
        })?;
        Ok(it.finish(landmarks))
    }

    pub fn count(&self) -> u64 {
        self.rows.len() as u64
    }

    /// The row of a record, if it was kept.
    pub fn find(&self, mark: Option<Mark>) -> Option<usize> {
        self.indices.get(&mark?).copied()
    }

    /// Frees what only [`Self::find`] needs.
    pub fn close(mut self) -> Self {
        self.indices = FxHashMap::default();
        self
    }
}

impl Builder<'_, '_> {
    fn add_record(&mut self, event: &Event<'_>, is_wanted: bool) {
        match &event.body {
            Body::Thread { thread, name } => _ = self.kept.threads.insert(*thread, (*name).into()),
            Body::Leave {
                statement,
                panicked,
            } => self.end_scope(event, statement.text, *panicked),
            _ => {}
        }
        let Some(kind) = event.kind().filter(|&it| is_wanted || it == Kind::Scope) else {
            return;
        };
        let mut open = self.open.remove(&event.thread).unwrap_or_default();
        open.truncate(event.nesting);
        let mut draft = Draft::of(event, kind);
        if is_wanted {
            let mut parent = None;
            // Those that are shown come first, so only the last of them matters.
            let shown = open.iter().rposition(|it| matches!(it, Ancestor::Shown(_)));
            for ancestor in &mut open[shown.unwrap_or(0)..] {
                let mark = match std::mem::replace(ancestor, Ancestor::Shown(draft.mark)) {
                    Ancestor::Shown(mark) => mark,
                    Ancestor::Waiting(scope) => self.add_row(*scope, parent),
                };
                (*ancestor, parent) = (Ancestor::Shown(mark), Some(mark));
            }
            self.note_uses(event, &mut draft.row);
            let mark = self.add_row(draft, parent);
            open.extend((kind == Kind::Scope).then_some(Ancestor::Shown(mark)));
        } else {
            open.push(Ancestor::Waiting(Box::new(draft)));
        }
        self.open.insert(event.thread, open);
    }

    fn add_row(&mut self, mut draft: Draft, parent: Option<Mark>) -> Mark {
        draft.row.0 = self.kept.find(parent);
        draft.row.5 = draft.texts.map(|it| self.tables.text(&it));
        draft.row.6 = self.tables.site(self.catalog, draft.site);
        self.kept.indices.insert(draft.mark, self.kept.rows.len());
        self.kept.rows.push(draft.row);
        draft.mark
    }

    fn end_scope(&mut self, event: &Event<'_>, result: &str, panicked: bool) {
        let start = event.duration.map(|duration| Mark {
            id: event.id,
            time: event.time - duration,
        });
        if let Some(index) = self.kept.find(start) {
            let row = &mut self.kept.rows[index];
            row.3 = event.duration;
            row.5[3] = self.tables.text(if panicked { "panicked" } else { result });
            row.7 |= panicked;
        }
    }

    fn note_uses(&mut self, event: &Event<'_>, row: &mut Row) {
        if let Some(task @ (Task::Kernel(_) | Task::Graph(_))) = event.work().map(|it| it.task) {
            row.8 = Some(self.tables.text(&self.catalog.task_title(task)));
        }
        row.9 = event.op().map(Op::buffers).unwrap_or_default();
        for &id in &row.9 {
            let known = match event.op() {
                Some(&Op::Alloc(new)) if new.buffer == id => Some((new.bytes, event.site_id())),
                _ => self.memory.get(id).map(|it| (it.allocation.bytes, it.site)),
            };
            self.name_buffer(id, known);
        }
    }

    fn name_buffer(&mut self, id: BufferId, known: Option<(u64, Option<SiteId>)>) {
        if self.kept.buffers.get(&id).is_none_or(|it| it.1.is_none()) {
            let name = Subject::Buffer(id).text(self.catalog).to_string();
            let site = self.tables.site(self.catalog, known.and_then(|it| it.1));
            let buffer = NamedBuffer(self.tables.text(&name), known.map(|it| it.0), site);
            self.kept.buffers.insert(id, buffer);
        }
    }

    /// Within the gap, each `part` of the run keeps its highest point and its last.
    fn plot_memory(&mut self, time: u64, part: Option<u64>) {
        let point = (time, self.memory.device_bytes(), self.memory.bytes_in_use());
        match (&mut self.kept.memory[..], part, self.kept.gap) {
            ([.., highest, last], Some(part), Some(gap))
                if highest.0 / part == time / part && highest.0 >= gap.0 =>
            {
                if (last.1, last.2) > (highest.1, highest.2) {
                    *highest = *last;
                }
                *last = point;
            }
            _ => self.kept.memory.push(point),
        }
    }

    fn add_bar(&mut self, span: Span, id: u64) {
        let time = span.work.submitted;
        let Some(row) = self.kept.find(Some(Mark { id, time })) else {
            return;
        };
        let colour = match span.work.task {
            Task::Kernel(_) | Task::Graph(_) => "Kernel",
            Task::Copy(_) | Task::Fill => "Memory",
            Task::HostFunction => "Queue",
        };
        let title = self.tables.text(&self.catalog.task_title(span.work.task));
        let bar = Bar(span.start, span.duration, title, colour, row);
        self.bars.entry(span.work.stream).or_default().push(bar);
    }

    fn finish(mut self, landmarks: &Landmarks) -> Rows {
        let mut name_all = |buffers: &[Buffer]| {
            Vec::from_iter(buffers.iter().map(|it| {
                self.name_buffer(it.allocation.buffer, Some((it.allocation.bytes, it.site)));
                it.allocation.buffer
            }))
        };
        let (at_peak, at_end) = (name_all(&landmarks.at_peak), name_all(&landmarks.at_end));
        let slowest = landmarks
            .slowest
            .iter()
            .map(|(&task, &(duration, call, timed))| {
                let name = self.tables.text(&self.catalog.task_title(task));
                (name, duration, self.kept.find(call), timed)
            });
        let title = |(stream, bars)| (self.catalog.stream_title(stream), bars);
        Rows {
            at_peak,
            at_end,
            slowest: slowest.collect(),
            streams: self.bars.into_iter().map(title).collect(),
            ..self.kept
        }
    }
}

impl Draft {
    fn of(event: &Event<'_>, kind: Kind) -> Self {
        let mut text = String::new();
        match kind {
            Kind::Message => event.write_content(&mut text),
            _ => event.write_text(&mut text),
        }
        let result = event.status.map_or("", |status| &status.name);
        Self {
            row: Row(
                None,
                event.thread,
                event.time,
                event.duration,
                kind,
                [0; 4],
                None,
                event.is_alarming() && !event.is_probe(),
                None,
                Vec::new(),
            ),
            mark: event.mark(),
            texts: [
                event.label().into(),
                event.name().into(),
                text,
                result.into(),
            ],
            site: event.site_id(),
        }
    }
}
