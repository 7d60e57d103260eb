//! The Trace Event Format, which ui.perfetto.dev and chrome://tracing open.
//!
//! Each run is one process with a track for each thread. Each of its devices is another, with a track
//! for each stream. A flow is the arrow from a call to the work that it submitted.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::json;

use super::fields::Fields;
use super::overview::Labelled;
use crate::op::StreamId;
use crate::read::{Kind, Memory, ScopeEnds, Streams};
use crate::store::record::{Span, ThreadId};
use crate::{Body, Event, Trace};

/// Viewers take the ids of threads to be unique across processes, so those of streams start here.
const FIRST_STREAM: u32 = 1_000_000;

/// What the runs so far have used up.
#[derive(Clone, Copy, Default)]
struct Used {
    pid: u32,
    tid: u32,
    streams: u32,
    flows: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Track {
    pid: u32,
    tid: u32,
}

#[derive(Default, Serialize)]
struct TraceEvent<'a, A> {
    ph: &'a str,
    name: &'a str,
    cat: &'a str,
    /// In microseconds.
    ts: f64,
    #[serde(flatten)]
    track: Track,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    /// What pairs the two ends of a flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    /// `e` ties the end of a flow to the slice around it.
    #[serde(skip_serializing_if = "Option::is_none")]
    bp: Option<&'a str>,
    /// `g` gives an instant to the whole trace, and not to a thread.
    #[serde(skip_serializing_if = "Option::is_none")]
    s: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<A>,
}

#[derive(Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Fields<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_flight: bool,
}

struct Writer<'a, W> {
    out: W,
    trace: &'a Trace,
    threads: FxHashSet<(ThreadId, String)>,
    devices: FxHashSet<u16>,
    /// Each stream's track, and the end of the last slice on it.
    streams: FxHashMap<StreamId, (Track, u64)>,
    /// What the earlier runs used, and the same with this one.
    before: Used,
    used: Used,
    /// What goes before the names of its processes.
    prefix: String,
    separator: &'static str,
}

/// `known` is what was known to be missing before the runs were read.
pub fn write(
    runs: &[Trace],
    facts: Vec<Labelled>,
    known: &[String],
    out: &mut impl Write,
) -> io::Result<()> {
    out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut used = Used::default();
    for (index, trace) in runs.iter().enumerate() {
        let mut writer = Writer {
            out: &mut *out,
            trace,
            threads: FxHashSet::default(),
            devices: FxHashSet::default(),
            streams: FxHashMap::default(),
            before: used,
            used: Used {
                pid: used.pid + 1,
                ..used
            },
            prefix: if runs.len() > 1 {
                format!("{}: ", trace.title)
            } else {
                String::new()
            },
            separator: if index == 0 { "\n" } else { ",\n" },
        };
        writer.run()?;
        used = writer.used;
    }
    let damage = runs.iter().flat_map(Trace::damage);
    let found = damage.filter(|damage| !known.iter().any(|it| it.ends_with(damage)));
    let notes = known
        .iter()
        .cloned()
        .chain(found)
        .map(|text| ("note", text));
    let notes = Vec::from_iter(notes.filter(|note| !facts.contains(note)));
    let about = facts
        .iter()
        .chain(&notes)
        .map(|(label, text)| format!("{label}: {text}"));
    writeln!(
        out,
        "\n],\"metadata\":{}}}",
        json!({ "run": Vec::from_iter(about) })
    )
}

fn micros(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e3
}

impl<W: Write> Writer<'_, W> {
    fn run(&mut self) -> io::Result<()> {
        let trace = self.trace;
        let ends = ScopeEnds::of(trace)?;
        let end_of_run = ends.last_time.max(trace.catalog.ended.unwrap_or(0));
        let mut name = format!("{}{}", self.prefix, trace.catalog.run.program);
        if let Some(host) = trace
            .placement
            .host
            .as_ref()
            .filter(|_| !self.prefix.is_empty())
        {
            name += &format!(" on {host}");
        }
        self.title("process_name", self.process(), &name)?;
        for notice in trace.notices() {
            self.put(TraceEvent::<()> {
                ph: "i",
                name: &format!("{}{notice}", self.prefix),
                cat: "note",
                s: Some("g"),
                ts: self.at(0),
                track: self.process(),
                ..TraceEvent::default()
            })?;
        }
        let (mut memory, mut streams) = (Memory::at_start(&trace.catalog), Streams::default());
        self.count(0, &memory)?;
        trace.each(|event| {
            self.record(event, &ends, end_of_run)?;
            if memory.apply(event, |_, _| {}) {
                self.count(event.time, &memory)?;
            }
            streams
                .apply(event)
                .map_or(Ok(()), |(span, call)| self.work(span, call.is_some()))
        })
    }

    /// One of the run's times, as the format has it.
    fn at(&self, time: u64) -> f64 {
        micros(self.trace.job_time(time))
    }

    fn process(&self) -> Track {
        Track {
            pid: self.before.pid + 1,
            tid: 0,
        }
    }

    fn thread(&mut self, thread: ThreadId) -> Track {
        let tid = self.before.tid.saturating_add(thread.get());
        if tid < FIRST_STREAM {
            self.used.tid = self.used.tid.max(tid);
        }
        let tid = tid.min(u32::MAX - self.before.pid);
        Track {
            tid,
            ..self.process()
        }
    }

    fn put(&mut self, entry: TraceEvent<'_, impl Serialize>) -> io::Result<()> {
        self.out
            .write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
        Ok(serde_json::to_writer(&mut self.out, &entry)?)
    }

    fn title(&mut self, what: &str, track: Track, title: &str) -> io::Result<()> {
        self.put(TraceEvent {
            ph: "M",
            name: what,
            track,
            args: Some(json!({ "name": title })),
            ..TraceEvent::default()
        })
    }

    fn count(&mut self, time: u64, memory: &Memory) -> io::Result<()> {
        let (track, args) = (
            self.process(),
            Some(match (memory.device_bytes(), memory.bytes_in_use()) {
                (all, used) if used == all && !memory.has_parts() => json!({ "bytes": all }),
                (all, used) => json!({ "bytes": all, "in use": used }),
            }),
        );
        self.put(TraceEvent {
            ph: "C",
            name: "device memory",
            cat: "memory",
            ts: self.at(time),
            track,
            args,
            ..TraceEvent::default()
        })
    }

    fn record(&mut self, event: &Event<'_>, ends: &ScopeEnds, end_of_run: u64) -> io::Result<()> {
        let track = self.thread(event.thread);
        if let Body::Thread { thread, name } = event.body
            && self.threads.insert((thread, name.into()))
        {
            self.title("thread_name", track, &format!("T{thread} {name}"))?;
        }
        let Some(kind) = event.kind() else {
            return Ok(());
        };
        let mut text = String::new();
        event.write_text(&mut text);
        let is_instant = kind == Kind::Message;
        let duration = event.duration.or(ends.get(event).map(|end| end.duration));
        self.put(TraceEvent {
            ph: if is_instant { "i" } else { "X" },
            name: if is_instant { &text } else { event.name() },
            cat: event.label(),
            ts: self.at(event.time),
            track,
            dur: (!is_instant)
                .then(|| micros(duration.unwrap_or(end_of_run.saturating_sub(event.time)))),
            args: Some(Details {
                text: if is_instant { "" } else { &text },
                result: ends.result(event),
                site: event.site().map(|site| site.place(true).to_string()),
                fields: (!event.fields().is_empty()).then(|| Fields(event.fields())),
                in_flight: !is_instant && duration.is_none(),
            }),
            ..TraceEvent::default()
        })
    }

    fn work(
        &mut self,
        Span {
            work,
            start,
            duration,
        }: Span,
        has_call: bool,
    ) -> io::Result<()> {
        let catalog = &self.trace.catalog;
        let (track, busy_until) = match self.streams.get(&work.stream) {
            Some(&known) => known,
            None => (self.add_stream(work.stream)?, 0),
        };
        // Slices of one track must not overlap, as the calls of two threads can. One with no length
        // would get the arrow of the next.
        let end = start.saturating_add(duration);
        let start = start.max(busy_until);
        let end = end.max(start.saturating_add(1));
        self.streams.insert(work.stream, (track, end));

        let (ts, name) = (self.at(start), &catalog.task_title(work.task));
        self.put(TraceEvent::<()> {
            ph: "X",
            name,
            cat: "stream",
            ts,
            track,
            dur: Some(micros(end - start)),
            ..TraceEvent::default()
        })?;
        // An arrow cannot start outside a slice.
        if !has_call {
            return Ok(());
        }
        self.used.flows += 1;
        let flow = || TraceEvent::<()> {
            name: "submit",
            cat: "flow",
            ..TraceEvent::default()
        };
        let (id, caller) = (Some(self.used.flows), self.thread(work.thread));
        self.put(TraceEvent {
            ph: "s",
            id,
            ts: self.at(work.submitted),
            track: caller,
            ..flow()
        })?;
        self.put(TraceEvent {
            ph: "f",
            id,
            ts,
            track,
            bp: Some("e"),
            ..flow()
        })
    }

    fn add_stream(&mut self, stream: StreamId) -> io::Result<Track> {
        let catalog = &self.trace.catalog;
        let track = Track {
            pid: self.process().pid + 1 + u32::from(stream.device),
            tid: FIRST_STREAM + self.used.streams,
        };
        self.used.pid = self.used.pid.max(track.pid);
        self.used.streams += 1;
        if self.devices.insert(stream.device) {
            let name = catalog
                .devices
                .get(usize::from(stream.device))
                .map_or("", String::as_str);
            self.title(
                "process_name",
                track,
                format!("{}device {} {name}", self.prefix, stream.device).trim_end(),
            )?;
        }
        self.title("thread_name", track, &catalog.stream_title(stream))?;
        Ok(track)
    }
}
