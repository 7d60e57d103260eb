//! OTLP's JSON encoding: each line is an `ExportTraceServiceRequest`, as in OpenTelemetry's own files.
//!
//! It is protobuf's JSON mapping, in which 64-bit integers are strings, but ids are hexadecimal and
//! enums are numbers.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

/// A line ends once it is this long. A collector reads lines of up to 1 MiB unless it is told more.
const LINE: usize = 512 << 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span<'a> {
    pub trace_id: &'a str,
    #[serde(serialize_with = "hexadecimal")]
    pub span_id: Option<u64>,
    #[serde(
        serialize_with = "hexadecimal",
        skip_serializing_if = "Option::is_none"
    )]
    pub parent_span_id: Option<u64>,
    pub flags: u32,
    pub name: &'a str,
    pub kind: u8,
    #[serde(serialize_with = "decimal")]
    pub start_time_unix_nano: u64,
    #[serde(serialize_with = "decimal")]
    pub end_time_unix_nano: u64,
    pub attributes: &'a [Attribute<'a>],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status<'a>>,
}

#[derive(Serialize)]
pub struct Status<'a> {
    pub code: u8,
    pub message: &'a str,
}

#[derive(Serialize)]
pub struct Attribute<'a> {
    pub key: &'a str,
    pub value: Value<'a>,
}

#[derive(Serialize)]
pub enum Value<'a> {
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

pub fn text(text: &str) -> Option<Value<'_>> {
    (!text.is_empty()).then_some(Value::Text(text))
}

/// Integers are signed here. Only a size that no call could succeed with is beyond them.
pub fn number<'a>(number: impl Into<u64>) -> Option<Value<'a>> {
    Some(Value::Number(number.into().min(i64::MAX as u64)))
}

pub fn attributes<'a>(
    all: impl IntoIterator<Item = (&'a str, Option<Value<'a>>)>,
) -> Vec<Attribute<'a>> {
    let known = all.into_iter();
    known
        .filter_map(|(key, value)| Some(Attribute { key, value: value? }))
        .collect()
}

/// Packs spans into lines, in each of which a resource comes before its spans.
pub struct Lines<W> {
    out: W,
    line: Vec<u8>,
    /// The current run's resource, up to its first span.
    opening: String,
    has_opened: bool,
}

impl<W: Write> Lines<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            line: Vec::new(),
            opening: String::new(),
            has_opened: false,
        }
    }

    /// The spans that follow are of a resource with these attributes.
    pub fn begin_resource(&mut self, attributes: &[Attribute<'_>]) {
        self.has_opened = false;
        self.opening = format!(
            r#"{{"resource":{},"scopeSpans":[{{"scope":{},"spans":["#,
            json!({ "attributes": attributes }),
            json!({ "name": "ocannl-debug", "version": env!("CARGO_PKG_VERSION") }),
        );
    }

    pub fn put(&mut self, span: &Span<'_>) -> io::Result<()> {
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

    pub fn end(&mut self) -> io::Result<()> {
        if !self.line.is_empty() {
            self.line.extend(b"]}]}]}\n");
            self.out.write_all(&self.line)?;
            self.line.clear();
        }
        self.has_opened = false;
        Ok(())
    }
}
