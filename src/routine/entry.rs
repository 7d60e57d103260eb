//! One launch's part of a log: its heading, its buffers before and after, and what it printed.

use std::fmt::{Display, Write};

use super::{Output, Selected};
use crate::driver::model;
use crate::driver::model::Buffer;
use crate::host::Stack;
use crate::logging::Escaped;
use crate::observers::site;
use crate::op::{Element, Layout, Size, StreamId, Subject};
use crate::ptx::{Certainty, Usage};
use crate::tensor::Tensor;

/// Text is written out when this much has gathered.
const CHUNK: usize = 64 << 10;
/// Of a larger buffer, only this much is copied and summarized.
const MAX_SUMMARIZED: u64 = 1 << 30;

/// Copies this many bytes from an address, or says why it cannot.
pub type Read<'a> = &'a dyn Fn(u64, u64) -> Result<Vec<u8>, String>;

/// A buffer that a launch's arguments point into.
pub struct Given {
    pub buffer: Buffer,
    /// The type that the kernel's code accesses it with.
    pub element: Option<Element>,
    may_be_written: bool,
}

impl Given {
    /// Adds the buffers that the aligned words of `params` point into, each once.
    pub fn add(all: &mut Vec<Self>, params: &[u8], usage: Option<&Usage>) {
        let model = model();
        for (offset, word) in (0..).step_by(8).zip(params.as_chunks().0) {
            let Some(&buffer) = model.buffers.holding(u64::from_le_bytes(*word)) else {
                continue;
            };
            let pointer = usage.and_then(|usage| usage.at(offset));
            let element = pointer.and_then(|pointer| Element::of_ptx(pointer.element?));
            let may_be_written =
                usage.is_none() || pointer.is_some_and(|it| it.writes != Certainty::Never);
            match all
                .iter_mut()
                .find(|given| given.buffer.start == buffer.start)
            {
                Some(given) => {
                    given.element = given.element.or(element);
                    given.may_be_written |= may_be_written;
                }
                None => all.push(Self {
                    buffer,
                    element,
                    may_be_written,
                }),
            }
        }
    }

    fn describe(&self, read: Read<'_>) -> String {
        let Buffer {
            start,
            new,
            freed_at,
            ..
        } = self.buffer;
        let (name, declared) = {
            let model = model();
            let name = Subject::Buffer(new.buffer).text(&*model).to_string();
            (name, model.layout(new.buffer).cloned())
        };
        let known = declared.or(self.element.map(|element| Layout::flat(element, new.bytes)));
        let mut text = match &known {
            Some(layout) => format!("{name}: {layout}"),
            None => format!("{name}: {} bytes of unknown type", new.bytes),
        };
        if freed_at.is_some() {
            return text + ", freed";
        }
        let layout = known.unwrap_or(Layout::flat(Element::U8, new.bytes));
        if layout.bytes() > MAX_SUMMARIZED {
            _ = write!(text, ", of which the first {}", Size(MAX_SUMMARIZED));
        }
        let bytes = read(start, layout.bytes().min(MAX_SUMMARIZED));
        let tensor = bytes.and_then(|bytes| {
            Tensor::from_bytes(layout.element, bytes, ..).map_err(|it| it.to_string())
        });
        match tensor {
            Ok(tensor) => format!("{text} {} {}", tensor.entries(), tensor.summary()),
            Err(why) => format!("{text}, which cannot be read: {why}"),
        }
    }
}

/// Lines on their way to one stream's log. Dropping it writes the rest.
pub struct Entry<'a> {
    output: &'a Output,
    stream: StreamId,
    text: String,
    /// Whether `printf` has left a line open.
    is_mid_line: bool,
}

impl<'a> Entry<'a> {
    pub fn new(output: &'a Output, stream: StreamId) -> Self {
        Self {
            output,
            stream,
            text: String::new(),
            is_mid_line: false,
        }
    }

    /// Starts a line, which the caller fills with escaped text and ends.
    pub fn start_line(&mut self) -> &mut String {
        if std::mem::take(&mut self.is_mid_line) {
            self.text.push('\n');
        }
        if self.text.len() >= CHUNK {
            self.flush();
        }
        &mut self.text
    }

    pub fn line(&mut self, text: impl Display) {
        _ = writeln!(self.start_line(), "{}", Escaped(&text.to_string()));
    }

    /// `launch` is the kernel with its shape and arguments.
    pub fn heading(&mut self, selected: Selected, launch: &str, stack: Option<&Stack>) {
        let place = stack
            .map(|stack| format!(" at {}", site(stack)))
            .unwrap_or_default();
        self.line(format_args!(
            "launch {} of {launch}{place}",
            selected.number
        ));
    }

    pub fn before(&mut self, buffers: &[Given], read: Read<'_>) {
        for given in buffers {
            self.line(format_args!("  before {}", given.describe(read)));
        }
    }

    pub fn after(&mut self, buffers: &[Given], read: Read<'_>) {
        for given in buffers.iter().filter(|given| given.may_be_written) {
            self.line(format_args!("  after  {}", given.describe(read)));
        }
    }

    /// Adds a kernel's output, which may start and end within a line.
    pub fn printed(&mut self, bytes: &[u8]) {
        for piece in String::from_utf8_lossy(bytes).split_inclusive('\n') {
            if !self.is_mid_line {
                self.start_line().push_str("  printf: ");
            }
            self.is_mid_line = !piece.ends_with('\n');
            let end = if self.is_mid_line { "" } else { "\n" };
            _ = write!(
                self.text,
                "{}{end}",
                Escaped(piece.trim_end_matches(['\r', '\n']))
            );
        }
    }

    pub fn flush(&mut self) {
        self.output.write(self.stream, &self.text);
        self.text.clear();
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.start_line();
        self.flush();
    }
}
