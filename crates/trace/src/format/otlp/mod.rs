//! Runs as OpenTelemetry's spans. Each run is a resource, with one span around all its records.

mod context;
mod wire;

use std::io::{self, Write};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use self::context::Context;
use self::wire::{Lines, Span, Status, Value, attributes, number, text};
use super::fields::distinct_keys;
use crate::read::{Kind, ScopeEnds, Streams};
use crate::{Body, Event, Placement, Trace};

const KIND_INTERNAL: u8 = 1;
const STATUS_ERROR: u8 = 2;
const SAMPLED: u32 = 1;
/// The flags that say of a span's parent that it is, or is not, in another process.
const REMOTE_PARENT: u32 = 0x300;
const LOCAL_PARENT: u32 = 0x100;
/// Added to a call's number, for the span of its work on the device.
const ON_DEVICE: u64 = 1 << 62;

/// What makes a run's ids its own, and the same in every export.
fn identity(trace: &Trace) -> String {
    let (run, place) = (&trace.catalog.run, &trace.placement);
    format!("{:?}", (&place.host, place.rank, run.pid, run.started))
}

pub fn notices(runs: &[Trace]) -> Vec<String> {
    let own = Placement::current();
    let placements = runs.iter().map(|run| &run.placement).chain([&own]);
    let mut invalid = placements.filter(|it| Context::of(it).is_none());
    let invalid = invalid.find_map(|it| it.traceparent.as_ref());
    let notice =
        |it| format!("TRACEPARENT is `{it}`, which is no W3C trace context, so it is not used");
    invalid.map(notice).into_iter().collect()
}

pub fn write(runs: &[Trace], out: &mut impl Write) -> io::Result<()> {
    // A launcher may hand its environment only to the ranks on its own host.
    let recorded = runs.iter().find_map(|run| Context::of(&run.placement));
    let shared = recorded.or_else(|| Context::of(&Placement::current()));
    let shared = shared.unwrap_or_else(|| Context {
        trace: xxh3_128(runs.first().map(identity).unwrap_or_default().as_bytes()).max(1),
        parent: None,
        flags: SAMPLED,
    });
    let mut lines = Lines::new(out);
    for trace in runs {
        begin_resource(trace, &mut lines);
        let context = Context::of(&trace.placement).unwrap_or(shared);
        let run = Run {
            trace,
            context,
            trace_id: format!("{:032x}", context.trace),
            // With the top bit set and the next two clear, no sum wraps around to 0.
            first_id: xxh3_64(identity(trace).as_bytes()) >> 3 | 1 << 63,
            ends: ScopeEnds::of(trace)?,
        };
        run.write(&mut lines)?;
    }
    lines.end()
}

fn begin_resource(trace: &Trace, lines: &mut Lines<impl Write>) {
    let (catalog, place) = (&trace.catalog, &trace.placement);
    let instance = format!("{:016x}", xxh3_64(identity(trace).as_bytes()));
    let program = text(&catalog.run.program).or(text("unknown_service"));
    let attributes = attributes([
        ("service.name", program),
        ("service.instance.id", text(&instance)),
        ("host.name", place.host.as_deref().and_then(text)),
        ("process.pid", number(catalog.run.pid)),
        ("ocannl.rank", place.rank.and_then(number)),
        ("ocannl.ranks", place.ranks.and_then(number)),
        ("ocannl.job", place.job.as_deref().and_then(text)),
        ("ocannl.backend", text(&catalog.backend)),
    ]);
    lines.begin_resource(&attributes);
}

struct Run<'a> {
    trace: &'a Trace,
    context: Context,
    trace_id: String,
    /// That of the run's own span. A record's is its number more.
    first_id: u64,
    ends: ScopeEnds,
}

impl Run<'_> {
    fn span<'a>(
        &'a self,
        name: &'a str,
        id: u64,
        parent: u64,
        start: u64,
        duration: Option<u64>,
    ) -> Span<'a> {
        let catalog = &self.trace.catalog;
        let end_of_run = self.ends.last_time.max(catalog.ended.unwrap_or(0));
        let end = duration.map_or(end_of_run.max(start), |it| start.saturating_add(it));
        Span {
            trace_id: &self.trace_id,
            span_id: Some(self.first_id + id),
            parent_span_id: Some(self.first_id + parent),
            flags: self.context.flags | LOCAL_PARENT,
            name,
            kind: KIND_INTERNAL,
            start_time_unix_nano: catalog.run.unix_time(start),
            end_time_unix_nano: catalog.run.unix_time(end),
            attributes: &[],
            status: None,
        }
    }

    fn write(&self, lines: &mut Lines<impl Write>) -> io::Result<()> {
        let (trace, catalog) = (self.trace, &self.trace.catalog);
        let name = match trace.placement.rank {
            Some(rank) => format!("{} rank {rank}", catalog.run.program),
            None => catalog.run.program.clone(),
        };
        let (ending, notes) = (trace.ending(), trace.notices().join("\n"));
        let has_failed = !(trace.ended_well() || trace.is_live() || trace.has_lost_ending());
        lines.put(&Span {
            parent_span_id: self.context.parent,
            flags: self.context.flags | self.context.parent.map_or(LOCAL_PARENT, |_| REMOTE_PARENT),
            attributes: &attributes([
                ("ocannl.ending", text(&ending)),
                ("ocannl.notes", text(&notes)),
            ]),
            status: has_failed.then_some(Status {
                code: STATUS_ERROR,
                message: &ending,
            }),
            ..self.span(name.trim_start(), 0, 0, 0, None)
        })?;

        let mut streams = Streams::default();
        trace.each(|event| {
            self.record(event, lines)?;
            // Where nothing was measured, the call's own span is all that is known.
            if let (Some((span, Some(call))), Body::Ran(_)) = (streams.apply(event), &event.body) {
                let name = catalog.task_title(span.work.task);
                lines.put(&Span {
                    attributes: &attributes(self.on_stream(Some(span.work.stream))),
                    ..self.span(
                        &name,
                        ON_DEVICE + call,
                        call,
                        span.start,
                        Some(span.duration),
                    )
                })?;
            }
            Ok(())
        })
    }

    fn on_stream(&self, stream: Option<crate::op::StreamId>) -> [(&str, Option<Value<'_>>); 3] {
        let device = stream.and_then(|it| self.trace.catalog.devices.get(usize::from(it.device)));
        [
            ("ocannl.device", stream.and_then(|it| number(it.device))),
            ("ocannl.device.name", device.and_then(|it| text(it))),
            ("ocannl.stream", stream.and_then(|it| number(it.index))),
        ]
    }

    /// A message is a span of no length. As an event, it would have to be held until its scope ends.
    fn record(&self, event: &Event<'_>, lines: &mut Lines<impl Write>) -> io::Result<()> {
        let Some(kind) = event.kind() else {
            return Ok(());
        };
        let mut said = String::new();
        event.write_text(&mut said);
        let end = self.ends.get(event);
        let (name, duration) = match (kind, event.kernel()) {
            (Kind::Message, _) => (
                said.lines()
                    .find(|it| !it.is_empty())
                    .unwrap_or(event.name())
                    .into(),
                Some(0),
            ),
            (_, Some(kernel)) => (format!("{} {kernel}", event.name()), event.duration),
            _ => (
                event.name().into(),
                event.duration.or(end.map(|it| it.duration)),
            ),
        };
        let (site, result) = (event.site(), self.ends.result(event));
        let fields = event.fields().iter();
        let keys = distinct_keys(fields.clone().map(|it| it.0));
        let keys = Vec::from_iter(keys.map(|key| format!("ocannl.field.{key}")));
        let fields = keys
            .iter()
            .zip(fields)
            .map(|(key, it)| (&**key, Some(Value::Text(it.1))));
        let own = [
            ("thread.id", number(event.thread.get())),
            ("code.function.name", site.and_then(|it| text(&it.function))),
            ("code.file.path", site.and_then(|it| text(&it.file))),
            (
                "code.line.number",
                site.filter(|it| it.line > 0).and_then(|it| number(it.line)),
            ),
            ("ocannl.text", text(&said)),
            ("ocannl.result", result.and_then(text)),
            ("ocannl.kernel", event.kernel().and_then(text)),
            ("ocannl.bytes", event.bytes().and_then(number)),
            (
                "ocannl.in_flight",
                duration.is_none().then_some(Value::Flag(true)),
            ),
        ];
        let failure = match end {
            Some(end) if end.panicked => Some("panicked"),
            _ => (event.is_alarming() && !event.is_in_flight()).then(|| result.unwrap_or(&name)),
        };
        lines.put(&Span {
            attributes: &attributes(
                own.into_iter()
                    .chain(self.on_stream(event.stream()))
                    .chain(fields),
            ),
            status: failure.map(|message| Status {
                code: STATUS_ERROR,
                message,
            }),
            ..self.span(
                &name,
                event.id,
                event.parent.unwrap_or(0),
                event.time,
                duration,
            )
        })
    }
}
