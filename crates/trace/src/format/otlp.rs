//! OTLP/JSON: each line is an `ExportTraceServiceRequest`, as in OpenTelemetry's own files.
//!
//! It is protobuf's JSON mapping, in which 64-bit integers are strings, but ids are hexadecimal and
//! enums are numbers. Each run is a resource, with one span around all its records.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::fields::distinct_keys;
use crate::read::{Kind, ScopeEnds, Streams};
use crate::{Body, Event, Placement, Trace};

/// A line ends once it is this long. A collector reads lines of up to 1 MiB unless it is told more.
const LINE: usize = 512 << 10;
const KIND_INTERNAL: u8 = 1;
const STATUS_ERROR: u8 = 2;
const SAMPLED: u32 = 1;
/// The flags that say of a span's parent that it is, or is not, in another process.
const REMOTE_PARENT: u32 = 0x300;
const LOCAL_PARENT: u32 = 0x100;
/// Added to a call's number, for the span of its work on the device.
const ON_DEVICE: u64 = 1 << 62;

/// A W3C trace context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Context {
    trace: u128,
    parent: Option<u64>,
    flags: u32,
}

impl Context {
    fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut number = |digits| {
            let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields
                .next()
                .filter(|it| it.len() == digits && it.bytes().all(is_hex))?;
            u128::from_str_radix(field, 16).ok()
        };
        let (version, trace, parent, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        // A later version may have more fields.
        let is_whole = version > 0 || fields.next().is_none();
        (is_whole && version != 0xff && trace != 0 && parent != 0).then_some(Self {
            trace,
            parent: Some(parent as u64),
            flags: flags as u32,
        })
    }

    fn of(placement: &Placement) -> Option<Self> {
        Self::parse(placement.traceparent.as_ref()?)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Span<'a> {
    trace_id: &'a str,
    #[serde(serialize_with = "hexadecimal")]
    span_id: Option<u64>,
    #[serde(
        serialize_with = "hexadecimal",
        skip_serializing_if = "Option::is_none"
    )]
    parent_span_id: Option<u64>,
    flags: u32,
    name: &'a str,
    kind: u8,
    #[serde(serialize_with = "decimal")]
    start_time_unix_nano: u64,
    #[serde(serialize_with = "decimal")]
    end_time_unix_nano: u64,
    attributes: &'a [Attribute<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
}

#[derive(Serialize)]
struct Status<'a> {
    code: u8,
    message: &'a str,
}

#[derive(Serialize)]
struct Attribute<'a> {
    key: &'a str,
    value: Value<'a>,
}

#[derive(Serialize)]
enum Value<'a> {
    #[serde(rename = "stringValue")]
    Text(&'a str),
    #[serde(rename = "intValue", serialize_with = "decimal")]
    Number(u64),
    #[serde(rename = "boolValue")]
    Flag(bool),
}

fn decimal<S: Serializer>(number: &u64, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(number)
}

fn hexadecimal<S: Serializer>(id: &Option<u64>, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{:016x}", id.unwrap_or(0)))
}

fn text(text: &str) -> Option<Value<'_>> {
    (!text.is_empty()).then_some(Value::Text(text))
}

/// Integers are signed here. Only a size that no call could succeed with is beyond them.
fn number<'a>(number: impl Into<u64>) -> Option<Value<'a>> {
    Some(Value::Number(number.into().min(i64::MAX as u64)))
}

fn attributes<'a>(
    all: impl IntoIterator<Item = (&'a str, Option<Value<'a>>)>,
) -> Vec<Attribute<'a>> {
    let known = all.into_iter();
    known
        .filter_map(|(key, value)| Some(Attribute { key, value: value? }))
        .collect()
}

/// Packs spans into lines, in each of which a resource comes before its spans.
struct Lines<W> {
    out: W,
    line: Vec<u8>,
    /// The current run's resource, up to its first span.
    opening: String,
    has_opened: bool,
}

impl<W: Write> Lines<W> {
    fn put(&mut self, span: &Span<'_>) -> io::Result<()> {
        self.line
            .extend(match (self.line.is_empty(), self.has_opened) {
                (true, _) => &br#"{"resourceSpans":["#[..],
                (false, true) => b",",
                (false, false) => b"]}]},",
            });
        if !std::mem::replace(&mut self.has_opened, true) {
            self.line.extend(self.opening.as_bytes());
        }
        serde_json::to_writer(&mut self.line, span)?;
        if self.line.len() >= LINE {
            self.end()
        } else {
            Ok(())
        }
    }

    fn end(&mut self) -> io::Result<()> {
        if !self.line.is_empty() {
            self.line.extend(b"]}]}]}\n");
            self.out.write_all(&self.line)?;
            self.line.clear();
        }
        self.has_opened = false;
        Ok(())
    }
}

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
    let mut lines = Lines {
        out,
        line: Vec::new(),
        opening: String::new(),
        has_opened: false,
    };
    for trace in runs {
        (lines.opening, lines.has_opened) = (opening(trace), false);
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

fn opening(trace: &Trace) -> String {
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
    format!(
        r#"{{"resource":{},"scopeSpans":[{{"scope":{},"spans":["#,
        json!({ "attributes": attributes }),
        json!({ "name": "ocannl-debug", "version": env!("CARGO_PKG_VERSION") }),
    )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traceparent_is_read_by_the_rules_of_w3c() {
        let (trace, parent) = ("0af7651916cd43dd8448eb211c80319c", "00f067aa0ba902b7");
        let parse =
            |pattern: &str| Context::parse(&pattern.replace('T', trace).replace('P', parent));
        let expected = Context {
            trace: 0x0af7_6519_16cd_43dd_8448_eb21_1c80_319c,
            parent: Some(0x00f0_67aa_0ba9_02b7),
            flags: 1,
        };
        assert_eq!(
            [parse("00-T-P-01"), parse("cc-T-P-01-more")],
            [Some(expected); 2]
        );
        let zeros = format!("00-{:032}-P-01", 0);
        for invalid in [
            "00-T-P-01-more",
            "ff-T-P-01",
            "00-T-P",
            "00-P-T-01",
            "00-T-P-+1",
            "00-T-P-0A",
            "00-T-0000000000000000-01",
            &zeros,
        ] {
            assert_eq!(parse(invalid), None, "{invalid}");
        }
    }
}
