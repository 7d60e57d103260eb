//! The protocol's framing, and its three kinds of message.

use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::Sender;

use serde_json::{Value, json};

use crate::Result;
use crate::front::debuggee::Message;

/// The most bytes in a message, and in a line of its header.
const MESSAGE_BYTES: u64 = 16 << 20;
const HEADER_BYTES: u64 = 1 << 10;

/// Reads one message. It gives nothing at the end of the input, and an error if the framing is lost.
pub fn read(input: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    let mut length = None;
    loop {
        let mut line = String::new();
        let read = input.take(HEADER_BYTES).read_line(&mut line);
        if read.map_err(|error| format!("cannot read a message's header: {error}"))? == 0 {
            return Ok(None);
        }
        match (line.trim().split_once(':'), length) {
            (Some((name, value)), _) if name.trim().eq_ignore_ascii_case("Content-Length") => {
                let fits = value.trim().parse().ok().filter(|&it| it <= MESSAGE_BYTES);
                length = Some(fits.ok_or(format!(
                    "{:?} is not a length within the limit of {MESSAGE_BYTES} bytes",
                    line.trim()
                ))?);
            }
            (Some((name, _)), _) if !name.contains(['{', '"']) => {}
            (None, None) if line.trim().is_empty() => {}
            (None, Some(length)) if line.trim().is_empty() => {
                let mut body = Vec::new();
                _ = input.take(length).read_to_end(&mut body);
                return Ok((body.len() as u64 == length).then_some(body));
            }
            _ => {
                return Err(format!(
                    "expected a header such as `Content-Length: 80`, and found {:?}",
                    line.trim()
                ));
            }
        }
    }
}

/// Passes on each message of the standard input, and then says that the client has gone.
pub fn listen(sender: Sender<Message>) {
    let mut input = io::stdin().lock();
    let send = |message| _ = sender.send(Message::Client(message));
    loop {
        match read(&mut input) {
            Ok(Some(body)) => send(Some(
                serde_json::from_slice(&body)
                    .map_err(|error| format!("a message is not JSON: {error}")),
            )),
            Ok(None) => break,
            Err(why) => break send(Some(Err(why))),
        }
    }
    send(None);
}

/// Numbers the messages to the client, and writes them.
#[derive(Default)]
pub struct Client {
    sent: u64,
    pub is_gone: bool,
}

impl Client {
    fn send(&mut self, mut message: Value) {
        self.sent += 1;
        message["seq"] = self.sent.into();
        drop_nulls(&mut message);
        let (text, mut out) = (message.to_string(), io::stdout().lock());
        let mut write = || {
            write!(out, "Content-Length: {}\r\n\r\n{text}", text.len()).and_then(|()| out.flush())
        };
        self.is_gone = self.is_gone || write().is_err();
    }

    pub fn event(&mut self, event: &str, body: Value) {
        self.send(json!({ "type": "event", "event": event, "body": body }));
    }

    /// Writes lines to the editor's console.
    pub fn say(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            self.event(
                "output",
                json!({ "category": "console", "output": line + "\n" }),
            );
        }
    }

    pub fn respond(&mut self, request: &Value, result: Result<Value>) {
        let mut response = json!({
            "type": "response",
            "request_seq": request["seq"].as_i64().unwrap_or(0),
            "command": request["command"].as_str().unwrap_or(""),
            "success": result.is_ok(),
        });
        match result {
            Ok(body) => response["body"] = body,
            Err(why) => {
                // Braces in a format are for variables, so the text goes into one.
                response["body"] = json!({ "error": { "id": 1, "format": "{_why}", "variables": { "_why": why } } });
                response["message"] = why.into();
            }
        }
        self.send(response);
    }
}

/// The protocol leaves out what is not there. Only a `dataId` may be null.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, it| !it.is_null() || name == "dataId");
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
