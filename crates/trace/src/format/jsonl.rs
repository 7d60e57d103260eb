//! JSON Lines: an object for each call, scope or message, run by run and in order of time.

use std::io::{self, Write};

use serde::Serialize;

use super::fields::Fields;
use crate::Trace;
use crate::read::{Kind, ScopeEnds};
use crate::store::catalog::Site;

#[derive(Serialize)]
struct Object<'a> {
    id: u64,
    parent: Option<u64>,
    kind: Kind,
    name: &'a str,
    text: &'a str,
    channels: Vec<&'static str>,
    level: i8,
    time_ns: u64,
    duration_ns: Option<u64>,
    thread: u32,
    depth: u16,
    rank: Option<u32>,
    host: Option<&'a str>,
    pid: u32,
    unix_ns: u64,
    #[serde(flatten)]
    site: Option<Frame<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stack: Vec<Frame<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Fields<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    failed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    in_flight: bool,
    #[serde(flatten)]
    stream: Option<Stream>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

#[derive(Serialize)]
struct Frame<'a> {
    function: &'a str,
    file: &'a str,
    line: u32,
}

impl<'a> From<&'a Site> for Frame<'a> {
    fn from(site: &'a Site) -> Self {
        Self {
            function: &site.function,
            file: &site.file,
            line: site.line,
        }
    }
}

#[derive(Serialize)]
struct Stream {
    device: u16,
    stream: u32,
}

pub fn write(runs: &[Trace], out: &mut impl Write) -> io::Result<()> {
    runs.iter().try_for_each(|run| write_run(run, out))
}

fn write_run(trace: &Trace, out: &mut impl Write) -> io::Result<()> {
    let ends = ScopeEnds::of(trace)?;
    let mut text = String::new();
    trace.each(|event| {
        let Some(kind) = event.kind() else {
            return Ok(());
        };
        text.clear();
        event.write_text(&mut text);
        let end = ends.get(event);
        let duration_ns = event.duration.or(end.map(|end| end.duration));
        let stack = event
            .site()
            .into_iter()
            .flat_map(|site| trace.catalog.stack(site));
        let object = Object {
            id: event.id,
            parent: event.parent,
            kind,
            name: event.name(),
            text: &text,
            channels: event.channels().names().collect(),
            level: event.level().to_i8(),
            time_ns: trace.job_time(event.time),
            duration_ns,
            thread: event.thread.get(),
            depth: event.depth(),
            rank: trace.placement.rank,
            host: trace.placement.host.as_deref(),
            pid: trace.catalog.run.pid,
            unix_ns: trace.catalog.run.unix_time(event.time),
            site: event.site().map(Frame::from),
            stack: stack.map(Frame::from).collect(),
            fields: Some(Fields(event.fields())).filter(|it| !it.0.is_empty()),
            result: ends.result(event),
            failed: event.is_failure() || end.is_some_and(|end| end.panicked),
            in_flight: kind != Kind::Message && duration_ns.is_none(),
            stream: event.stream().map(|it| Stream {
                device: it.device,
                stream: it.index,
            }),
            kernel: event.kernel(),
            bytes: event.bytes(),
        };
        serde_json::to_writer(&mut *out, &object)?;
        out.write_all(b"\n")
    })
}
