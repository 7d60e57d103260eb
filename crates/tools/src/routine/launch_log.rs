//! One launch's part of a log: its heading, its buffers before and after, and what it printed.

use std::fmt::{Display, Write};
use std::sync::Arc;

use ocannl_debug_core::logging::Escaped;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::StreamId;

use super::given::{Given, Read};
use super::writer::WriterThread;
use super::{Output, Selected};

/// Text is written out when this much has gathered.
const CHUNK: usize = 64 << 10;
/// After this many, a writer takes over.
const OWN_CHUNKS: usize = 8;

/// Lines on their way to one stream's log. Dropping it writes the rest.
pub struct LaunchLog<'a> {
    output: &'a Arc<Output>,
    stream: StreamId,
    text: String,
    /// Whether `printf` has left a line open.
    is_mid_line: bool,
    chunks: usize,
    writer: Option<WriterThread>,
}

impl<'a> LaunchLog<'a> {
    pub fn new(output: &'a Arc<Output>, stream: StreamId) -> Self {
        Self {
            output,
            stream,
            text: String::new(),
            is_mid_line: false,
            chunks: 0,
            writer: None,
        }
    }

    /// Starts a line, which the caller fills with escaped text and ends.
    pub fn start_line(&mut self) -> &mut String {
        if std::mem::take(&mut self.is_mid_line) {
            self.text.push('\n');
        }
        if self.text.len() >= CHUNK {
            self.pass_on();
        }
        &mut self.text
    }

    #[cold]
    fn pass_on(&mut self) {
        self.chunks += 1;
        if self.writer.is_none() && self.chunks > OWN_CHUNKS && self.output.has_files() {
            self.writer = WriterThread::start(self.output.clone(), self.stream);
        }
        match &self.writer {
            Some(writer) => {
                let next = String::with_capacity(CHUNK + CHUNK / 16);
                writer.send(std::mem::replace(&mut self.text, next))
            }
            None => self.flush(),
        }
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

    /// Returns when all so far is written.
    pub fn flush(&mut self) {
        self.writer
            .take()
            .into_iter()
            .for_each(WriterThread::finish);
        self.output.write(self.stream, &self.text);
        self.text.clear();
    }
}

impl Drop for LaunchLog<'_> {
    fn drop(&mut self) {
        self.start_line();
        self.flush();
    }
}
